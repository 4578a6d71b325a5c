"""The flow tables and every entry that goes in them.

    PORT        port drops; LLDP; a trunk goes straight to FORWARD, and a port not yet known stops here
    SOURCE      counts each known device; drops the strangers of a shared port
    MITIGATION  drops and throttles
    FORWARD     to the destination's port, or along the spanning tree
    SAMPLE      counts known conversations, and copies the rest to the controller through the port's meter

SAMPLE comes after FORWARD because a meter drops the whole packet, not just the controller's copy.
"""

from collections.abc import Iterable
from enum import IntEnum

from weirgate.controller_apps.openflow.messages import TO_CONTROLLER, Entry, Match
from weirgate.detectors.addresses import mac_text
from weirgate.detectors.conversation import Conversation
from weirgate.detectors.headers import ETH_ARP, ETH_IPV4, ETH_LLDP, IP_TCP, UNTAGGED
from weirgate.models.policy.ladder import Step


class Table(IntEnum):
    PORT = 0
    SOURCE = 1
    MITIGATION = 2
    FORWARD = 3
    SAMPLE = 4


_MISS, _BY_PORT, _SPECIFIC, _LOOK = 1, 100, 20_000, 30_000
_ABOVE_DEVICES, _BELOW_DEVICES = 40_000, 10_000
# Where rules overlap, the one that stops more wins.
_RULE_ORDER = [
    Step.THROTTLE_DEVICE,
    Step.THROTTLE_CONVERSATION,
    Step.DROP_CONVERSATION,
    Step.QUARANTINE,
    Step.SHUT_PORT,
]
_VLAN_PRESENT = 0x1000
_COPY = (TO_CONTROLLER,)


def base() -> list[Entry]:
    return [
        Entry(Table.PORT, _MISS),
        Entry(Table.SOURCE, _MISS, goto=Table.MITIGATION),
        Entry(Table.MITIGATION, _MISS, goto=Table.FORWARD),
        Entry(Table.SAMPLE, _MISS),
    ]


def lldp(port: int, meter: int | None) -> Entry:
    return Entry(Table.PORT, _SPECIFIC, (("in_port", port), ("eth_type", ETH_LLDP)), meter, _COPY)


def edge(port: int) -> Entry:
    return Entry(Table.PORT, _BY_PORT, (("in_port", port),), goto=Table.SOURCE)


def trunk(port: int) -> Entry:
    return Entry(Table.PORT, _BY_PORT, (("in_port", port),), goto=Table.FORWARD)


def source(port: int, vlan: int, mac: int) -> Entry:
    return Entry(Table.SOURCE, _SPECIFIC, _sender(port, vlan, mac), goto=Table.MITIGATION)


def route(vlan: int, mac: int, port: int) -> Entry:
    match = (_vlan(vlan), ("eth_dst", mac_text(mac)))
    return Entry(Table.FORWARD, _SPECIFIC, match, outputs=(port,), goto=Table.SAMPLE, polled=False)


def flooding(ports: Iterable[int], off_tree: Iterable[int]) -> list[Entry]:
    """A switch never sends a packet back out of the port it came in at, so one list serves all ports."""
    return [
        Entry(Table.FORWARD, _MISS, outputs=tuple(sorted(ports)), goto=Table.SAMPLE),
        *(Entry(Table.FORWARD, _BY_PORT, (("in_port", port),)) for port in off_tree),
    ]


def sampling(port: int, meter: int | None, closer_look: bool = False) -> Entry:
    return Entry(Table.SAMPLE, _LOOK if closer_look else _BY_PORT, (("in_port", port),), meter, _COPY)


def counting(port: int, mac: int, conversation: Conversation) -> Entry:
    return Entry(Table.SAMPLE, _SPECIFIC, _conversation(port, mac, conversation))


def restriction(
    step: Step,
    port: int,
    *,
    device: tuple[int, int] | None,
    conversation: Conversation | None,
    spare_known: bool,
    by_operator: bool,
    meter: int | None,
    lease_s: int,
) -> list[Entry]:
    """The entries for a rule against a `device` (VLAN, MAC), or against whoever sends at `port`.

    `meter` is the throttle's, or else the port's: what is dropped is still sampled.
    """
    if conversation:
        matches = [_conversation(port, device[1] if device else None, conversation)]
    elif device:
        # A receiver takes a frame with VLAN id 0 as untagged, so a device must not get past with one.
        vlans = (UNTAGGED, 0) if device[0] <= 0 else device[:1]
        matches = [_sender(port, vlan, device[1]) for vlan in vlans]
    else:
        matches = [(("in_port", port),)]
    if device:
        table, priority, onward = Table.MITIGATION, _ABOVE_DEVICES, Table.FORWARD
    elif spare_known:
        table, priority, onward = Table.SOURCE, _BELOW_DEVICES, Table.MITIGATION
    else:
        # Ahead of every MAC match, or Open vSwitch would cache a flow for each forged MAC.
        table, priority, onward = Table.PORT, _ABOVE_DEVICES, Table.SOURCE
    priority += 2 * _RULE_ORDER.index(step) + by_operator
    outputs, goto = ((), onward) if step.throttles else (_COPY, None)
    return [Entry(table, priority, match, meter, outputs, goto, lease_s=lease_s) for match in matches]


def _vlan(vlan: int | None) -> tuple[str, int]:
    return "vlan_vid", 0 if vlan is None or vlan == UNTAGGED else _VLAN_PRESENT | vlan


def _sender(port: int, vlan: int, mac: int) -> Match:
    return ("in_port", port), _vlan(vlan), ("eth_src", mac_text(mac))


def _conversation(port: int, mac: int | None, conversation: Conversation) -> Match:
    family = "ipv4" if conversation.eth_type == ETH_IPV4 else "ipv6"
    arp = conversation.eth_type == ETH_ARP
    transport = "tcp" if conversation.ip_proto == IP_TCP else "udp"
    fields = (
        ("in_port", port),
        _vlan(conversation.vlan),
        ("eth_src", None if mac is None else mac_text(mac)),
        ("eth_type", conversation.eth_type),
        ("ip_proto", conversation.ip_proto),
        ("arp_spa" if arp else f"{family}_src", conversation.src_ip),
        ("arp_tpa" if arp else f"{family}_dst", conversation.dst_ip),
        (f"{transport}_src", conversation.src_port),
        (f"{transport}_dst", conversation.dst_port),
        ("icmpv4_type" if family == "ipv4" else "icmpv6_type", conversation.icmp_type),
    )
    return tuple((name, value) for name, value in fields if value is not None)
