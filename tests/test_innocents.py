"""Harmless traffic that resembles a flood raises no incident and loses no packet."""

import pytest

from tests.support import packets


@pytest.mark.parametrize("burst", [1, 40])
def test_a_quiet_device_starts_a_large_transfer_while_it_pings(office, burst):
    network, _, client, server = office()
    pinging = network.stream(client, packets.pings(client, server), 50, 2, to=server)
    network.run(0.5)
    data = network.stream(
        client, packets.segments(client, server, 40_000, 5201, 1_448), 20_000, 1.2, server, burst
    )
    acks = network.stream(
        server, packets.segments(server, client, 5201, 40_000, 0), 10_000, 1.2, client, burst
    )
    network.run(1.5)
    assert (network.incidents(), data.lost, acks.lost, pinging.lost) == ([], 0, 0, 0)


@pytest.mark.parametrize("burst", [1, 60, 300])
def test_a_camera_starts_to_stream_beside_a_steady_ping(office, burst):
    network, _, camera, recorder = office()
    pinging = network.stream(camera, packets.pings(camera, recorder), 200, 8, to=recorder)
    picture = network.stream(camera, packets.video(camera, recorder), 1_800, 8, recorder, burst)
    network.run(8.1)
    assert (network.incidents(), picture.lost, pinging.lost) == ([], 0, 0)


@pytest.mark.parametrize(("kind", "flags"), [("syn_flood", "SA"), ("syn_flood", "RA"), ("ack_flood", "R")])
def test_a_victim_that_answers_is_never_accused(office, kind, flags):
    network, bot, camera, broker = office(enforce=False)
    network.stream(bot, packets.flood(kind, bot, broker, addresses=[camera.ip]), 5_000, 2)
    network.stream(broker, packets.answers(flags, broker, camera), 5_000, 2)
    network.run(2)
    assert [incident.device.mac for incident in network.incidents()] == [bot.mac]


def test_twenty_probes_are_not_a_flood(office):
    network, tester, _, broker = office()
    probes = network.stream(tester, packets.flood("syn_flood", tester, broker), 2_000, 0.01, to=broker)
    network.run(1)
    assert (network.incidents(), probes.lost) == ([], 0)


def test_counters_that_refresh_every_twenty_seconds_raise_no_alarm(office):
    network, _, client, server = office()
    for switch in network.switches.values():
        switch.refresh_s = 20
    network.stream(client, packets.pings(client, server), 150, 65)
    network.stream(client, packets.video(client, server), 500, 30, burst=20)
    network.run(65)
    assert network.incidents() == []


def test_a_switch_that_reboots_raises_no_alarm_and_forwards_again(office):
    network, _, camera, recorder = office()
    network.stream(camera, packets.video(camera, recorder), 1_000, 4)
    network.run(2)
    network.disconnect(1)
    network.switches[1].wipe()
    network.switches[1].ports = {number: [0] * 4 for number in network.switches[1].ports}
    network.connect(1)
    network.run(2)
    assert network.incidents() == []
    assert network.send(camera, packets.datagram(camera, recorder)) == [recorder]
