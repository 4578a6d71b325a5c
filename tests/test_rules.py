"""The life of a rule: advised or confirmed, renewed, released, and carried over a restart."""

import pytest

from tests.support import packets
from weirgate.controller_apps import commands
from weirgate.controller_apps.pipeline import Table
from weirgate.errors import InputError
from weirgate.models.policy.ladder import Step
from weirgate.models.policy.shield import LIFT_S


def attack(network, bot, broker, length_s):
    return network.stream(bot, packets.flood("syn_flood", bot, broker, 1883), 2_000, length_s, to=broker)


def block(network, name, step=Step.QUARANTINE, for_s=None, vlan=None):
    rule = commands.block(network.controller, name, vlan, step, for_s, "a test", network.now)
    network.settle()
    return rule


def release(network, name):
    rules = commands.release(network.controller, name, None, network.now)
    network.settle()
    return rules


def test_a_block_outlasts_its_lease_with_no_gap_and_lifts_although_ordinary_traffic_goes_on(office):
    network, bot, _, broker = office(rules={"lease_s": 3})
    ordinary = network.stream(
        bot, packets.segments(bot, broker, 40_000, 1883, 60), 20, 12 + LIFT_S + 4, to=broker
    )
    flood = attack(network, bot, broker, 12)
    network.run(12)
    assert flood.stopped_after_s < 0.1
    network.run(LIFT_S + 2)
    (rule,), (incident,) = network.rules(live_only=False), network.incidents()
    assert (rule.state, incident.blocked) == ("released", False)
    assert incident.ended
    assert flood.lost <= rule.dropped_packets <= flood.lost + ordinary.lost
    assert ordinary.arrived[-1] == ordinary.sent[-1]


def test_a_pulsing_flood_stays_blocked_between_its_pulses(office):
    network, bot, _, broker = office()
    pulses = []
    for _ in range(4):
        pulses.append(attack(network, bot, broker, 0.4))
        network.run(1.6)
    assert [len(pulse.arrived) for pulse in pulses[1:]] == [0, 0, 0]
    assert len(network.incidents()) == 1


def test_a_block_expires_in_the_switch_when_the_controller_is_gone(office):
    network, bot, camera, broker = office(rules={"lease_s": 3})
    flood = attack(network, bot, broker, 5)
    network.run(0.5)
    network.stop_controller()
    network.run(2)
    assert flood.stopped_after_s < 0.1
    assert network.delivers(camera, broker)
    network.run(2.5)
    assert flood.arrived[-1] == flood.sent[-1]


def test_observing_gives_the_same_incident_and_drops_nothing(office):
    network, bot, _, broker = office(enforce=False)
    flood = attack(network, bot, broker, 3)
    network.run(3)
    (incident,), (rule,) = network.incidents(), network.rules()
    assert flood.lost == 0
    assert (incident.kind, incident.action) == ("syn_flood", "drop_conversation")
    assert (incident.enforced, incident.blocked, rule.state) == (False, False, "advised")
    assert network.controller.status(network.now).active_rules == 0


def test_a_refused_rule_is_never_shown_as_a_block_and_is_tried_again(office):
    network, bot, _, broker = office()
    network.switches[1].refuses = lambda entry: entry.table == Table.MITIGATION
    flood = attack(network, bot, broker, 6)
    network.run(3)
    (incident,), (rule,) = network.incidents(), network.rules()
    assert (rule.state, rule.error, flood.lost) == ("refused", "OFPFMFC_TABLE_FULL", 0)
    assert (incident.action, incident.enforced, incident.blocked) == ("watch", False, False)
    network.switches[1].refuses = lambda entry: False
    network.run(3)
    assert network.rules()[0].state == "active"
    assert network.incidents()[0].note is None


def test_a_rule_is_not_active_while_its_switch_is_away(office):
    network, bot, _, broker = office()
    attack(network, bot, broker, 9)
    network.run(1)
    network.disconnect(1)
    network.run(6)
    assert (network.rules()[0].state, network.incidents()[0].blocked) == ("pending", False)
    network.connect(1)
    network.run(1)
    assert [rule.state for rule in network.rules(live_only=False)] == ["active"]


@pytest.mark.parametrize("forged_macs", [False, True])
def test_a_block_holds_through_a_restart_and_is_then_released(office, forged_macs):
    network, bot, _, broker = office()
    pool = packets.flood("syn_flood", bot, broker)
    if forged_macs:
        pool = [pool[n % 64].from_mac(f"06:00:00:00:{n >> 8:02x}:{n & 255:02x}") for n in range(20_000)]
    flood = network.stream(bot, pool, 2_000, 10, to=broker)
    network.run(1)
    network.stop_controller()
    network.run(1)
    network.start_controller()
    network.run(8)
    assert flood.stopped_after_s < 0.1
    assert [rule.state for rule in network.rules(live_only=False)] == ["active"]
    assert [incident.blocked for incident in network.incidents()] == [True]
    network.run(LIFT_S + 2)
    assert network.rules() == []
    assert network.delivers(bot, broker, packets.flood("syn_flood", bot, broker)[0])


def test_a_restart_without_enforce_takes_automatic_blocks_out(office):
    network, bot, _, broker = office()
    flood = attack(network, bot, broker, 2)
    network.run(1)
    network.stop_controller()
    network.config.enforce = False
    network.start_controller()
    network.run(1)
    assert flood.arrived[-1] == flood.sent[-1]
    assert (network.rules()[0].state, network.incidents()[0].blocked) == ("advised", False)


@pytest.mark.parametrize("restart", [False, True])
def test_an_operators_release_lasts_for_this_attack_and_not_for_the_next(office, restart):
    network, bot, _, broker = office()
    flood = attack(network, bot, broker, 5)
    network.run(1)
    assert [rule.state for rule in release(network, bot.ip)] == ["released"]
    lost = flood.lost
    if restart:
        network.stop_controller()
        network.start_controller()
    network.run(4)
    assert flood.lost == lost
    (incident,) = network.incidents()
    assert (network.rules(), incident.blocked, incident.released_by_operator) == ([], False, True)
    network.run(LIFT_S + 2)
    again = attack(network, bot, broker, 1)
    network.run(1)
    assert again.stopped_after_s < 0.1


def test_an_operators_block_applies_when_observing_and_its_release_restores_the_tables(office):
    network, bot, camera, broker = office(enforce=False)
    before = network.switches[1].cookies(), set(network.switches[1].meters)
    assert block(network, bot.mac.upper().replace(":", "-")).state == "active"
    assert not network.delivers(bot, broker)
    assert network.delivers(camera, broker)
    block(network, bot.ip, Step.THROTTLE_DEVICE)
    slowed = network.stream(bot, packets.video(bot, broker), 500, 0.4, to=broker)
    network.run(0.4)
    assert len(slowed.arrived) == pytest.approx(20 + 40, abs=2)
    assert len(release(network, bot.ip)) == 1
    assert (network.switches[1].cookies(), set(network.switches[1].meters)) == before


def test_an_operators_block_follows_the_device_outlives_a_restart_and_ends_on_time(office):
    network, bot, _, broker = office()
    block(network, bot.ip, for_s=6)
    network.set_port(1, bot.port, up=False)
    network.move(bot, 2)
    network.run(0.3)
    network.announce(bot)
    network.run(0.1)
    network.stop_controller()
    network.start_controller()
    network.run(5)
    assert not network.delivers(bot, broker)
    network.run(1)
    assert network.delivers(bot, broker)
    assert [rule.state for rule in network.rules(live_only=False)] == ["expired"]


def test_an_address_that_names_no_one_device_is_refused(build):
    network = build()
    for vlan in (10, 20):
        network.add_host(f"plc{vlan}", vlan=vlan, ip="10.0.0.9")
    network.start()
    for name, message in (
        ("10.0.0.9", "VLAN 10.*VLAN 20"),
        ("10.9.9.9", "no known device"),
        ("plc", "neither"),
    ):
        with pytest.raises(InputError, match=message):
            block(network, name)
    assert block(network, "10.0.0.9", vlan=20).device.port == 2


def test_a_permanent_block_that_replaces_a_timed_one_does_not_time_out(office):
    network, bot, _, broker = office()
    block(network, bot.ip, for_s=3)
    block(network, bot.ip)
    network.stop_controller()
    network.run(10)
    assert not network.delivers(bot, broker)


def test_a_priority_tag_does_not_get_a_device_past_its_block(office):
    network, bot, _, broker = office()
    block(network, bot.mac)
    bot.vlan = 0
    network.announce(bot)
    network.run(1)
    assert not network.delivers(bot, broker)
    assert len(release(network, bot.mac)) == 1
    assert network.delivers(bot, broker)


def test_releasing_one_rule_of_an_incident_reports_all_that_end(office):
    network, bot, _, broker = office()
    attack(network, bot, broker, 1)
    network.stream(bot, packets.flood("udp_flood", bot, broker), 2_003, 1)
    network.run(1)
    assert [rule.id for rule in release(network, "1")] == [1, 2]


def test_a_throttle_waits_for_a_meter(build):
    network = build()
    network.switches[1].usable_meters = 4
    first, second = network.add_host("first"), network.add_host("second")
    network.start()
    states = [block(network, host.ip, Step.THROTTLE_DEVICE).state for host in (first, second)]
    assert states == ["active", "refused"]
    release(network, first.ip)
    network.run(2.5)
    assert [rule.state for rule in network.rules()] == ["active"]
