from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import packets
from weirgate.controller_apps.openflow import messages as m
from weirgate.controller_apps.probes import link_probe
from weirgate.detectors.ports import Place

RING = [(1, 2), (2, 3), (3, 1)]


def ring(build):
    network = build(links=RING)
    return network, *(network.add_host(name, switch) for switch, name in enumerate("abc", 1))


def trunk_packets(network):
    return sum(switch.ports[port][1] for switch in network.switches.values() for port in (1, 2))


def changes(network):
    kinds = m.Entry | m.DeleteEntry | m.DeleteMeter
    return [r for switch in network.switches.values() for r in switch.requests if isinstance(r, kinds)]


@settings(max_examples=20)
@given(st.data())
def test_on_any_graph_every_host_gets_each_packet_once(build, data):
    count = data.draw(st.integers(2, 6))
    tree = [(data.draw(st.integers(1, switch - 1)), switch) for switch in range(2, count + 1)]
    extra = data.draw(st.lists(st.tuples(st.integers(1, count), st.integers(1, count)), max_size=5))
    network = build(links=tree + extra)
    hosts = [network.add_host(f"h{switch}", switch) for switch in range(1, count + 1)]
    network.start()
    for source in hosts:
        others = [host for host in hosts if host is not source]
        assert sorted(network.send(source, packets.arp(source, "10.0.9.9")), key=hosts.index) == others
        for to in others:
            assert network.send(source, packets.datagram(source, to)) == [to]


def test_known_devices_talk_over_the_shortest_path(build):
    network, *hosts = ring(build)
    network.start()
    for source in hosts:
        for to in (host for host in hosts if host is not source):
            before = trunk_packets(network)
            assert network.delivers(source, to, packets.datagram(source, to, ipv6=True))
            assert trunk_packets(network) - before == 1


def test_asking_a_ring_for_an_absent_address_causes_no_storm_and_few_packet_ins(build):
    network, a, b, _ = ring(build)
    network.start()
    before = network.packet_ins
    asking = network.stream(a, [packets.arp(a, "10.0.9.9")], 3, 40, to=b)
    network.run(40)
    assert len(asking.arrived) == len(asking.sent) == 120
    assert network.packet_ins - before < 8


def test_a_lost_link_is_routed_round_and_its_return_restores_the_tables(build):
    network, a, b, _ = ring(build)
    network.start()
    before = [switch.cookies() for switch in network.switches.values()]
    network.set_port(1, 1, up=False)
    assert network.delivers(a, b)
    network.set_port(1, 1, up=True)
    network.run(0.5)
    assert [switch.cookies() for switch in network.switches.values()] == before


def test_a_switch_that_loses_its_controller_closes_no_loop(build):
    network, a, b, c = ring(build)
    network.start()
    network.disconnect(3)
    network.run(20)
    assert network.send(a, packets.arp(a, "10.0.9.9")) in ([b, c], [c, b])


def test_a_restart_changes_nothing_in_the_switches(build):
    network, a, b, _ = ring(build)
    network.start()
    talking = network.stream(a, [packets.datagram(a, b)], 10, 4, to=b)
    network.stop_controller()
    network.run(1)
    before = len(changes(network))
    network.start_controller()
    network.run(3)
    assert len(changes(network)) == before
    assert talking.lost == 0


def test_entries_that_someone_deletes_come_back(build):
    network, a, b, _ = ring(build)
    network.start()
    before = network.switches[1].cookies()
    network.switches[1].wipe()
    assert not network.delivers(a, b)
    network.run(1.5)
    assert network.switches[1].cookies() == before


def test_one_address_in_two_vlans_is_two_devices(build):
    network = build()
    first, second = (network.add_host(f"plc{vlan}", vlan=vlan, ip="10.0.0.9") for vlan in (10, 20))
    second.mac = first.mac
    ten, twenty = (network.add_host(f"hmi{vlan}", vlan=vlan) for vlan in (10, 20))
    network.start()
    assert network.send(ten, packets.datagram(ten, first)) == [first]
    assert network.send(twenty, packets.datagram(twenty, second)) == [second]
    assert [(d.vlan, d.port) for d in network.devices() if d.ip == "10.0.0.9"] == [(10, 1), (20, 2)]


def test_a_device_that_moves_is_followed(office):
    network, _, camera, broker = office()
    network.move(camera, 2)
    network.stream(camera, [packets.datagram(camera, broker)], 5, 2)
    network.run(2)
    assert network.send(broker, packets.datagram(broker, camera)) == [camera]


def test_a_forged_mac_does_not_draw_away_its_owners_traffic(office):
    network, bot, camera, broker = office()
    network.stream(bot, [packets.datagram(camera, broker)], 5, 5)
    network.run(5)
    assert network.send(broker, packets.datagram(broker, camera)) == [camera]


def test_forged_lldp_makes_no_link(office):
    network, bot, _, broker = office()
    network.send(bot, packets.Packet(link_probe(Place(broker.switch, broker.port))))
    network.run(0.1)
    assert network.controller.status(network.now).links == 1


def test_a_switch_with_too_few_tables_is_left_alone_and_reported(build):
    network = build()
    network.switches[1].tables = 1
    network.add_host("a")
    network.start()
    assert not network.switches[1].entries
    assert "1 flow tables" in network.controller.status(network.now).switches[0].degraded[0]


def test_links_that_flap_beside_a_switch_without_its_controller_close_no_loop(build):
    network, a, b, c = ring(build)
    network.start()
    network.disconnect(1)
    for port in (1, 2):
        for up in (False, True):
            network.set_port(1, port, up)
        network.run(1)
        assert network.send(b, packets.arp(b, "10.0.9.9")).count(c) == 1
    assert any(
        "stays closed" in line for s in network.controller.status(network.now).switches for line in s.degraded
    )
    network.connect(1)
    network.run(1)
    assert network.controller.status(network.now).links == 3
    assert network.delivers(a, b)


def test_a_link_made_of_one_relayed_probe_does_not_last(office):
    network, bot, camera, _ = office()
    probe = next(
        r for r in network.switches[1].requests if isinstance(r, m.SendFrame) and r.port == camera.port
    )
    network.send(bot, packets.Packet(probe.frame))
    network.run(18)
    assert network.controller.status(network.now).links == 1
    assert network.delivers(camera, bot)


def test_a_device_that_cannot_be_asked_is_not_moved(office):
    network, bot, camera, broker = office()
    network.disconnect(2)
    network.stream(bot, [packets.datagram(broker, camera)], 5, 3)
    network.run(3)
    network.connect(2)
    network.run(2)
    assert network.send(camera, packets.datagram(camera, broker)) == [broker]
