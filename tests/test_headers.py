import functools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import (
    ICMPv6DestUnreach,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    PadN,
)
from scapy.layers.l2 import ARP, LLC, SNAP, Dot1AD, Dot1Q, Dot3, Ether

from weirgate.controller_apps import pipeline
from weirgate.controller_apps.openflow import messages as m
from weirgate.controller_apps.openflow.requests import encode
from weirgate.detectors.addresses import ip_packed, ip_text, mac_text
from weirgate.detectors.conversation import common_conversation
from weirgate.detectors.headers import UNTAGGED, Protocol, Purpose, read_headers

ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
IPV4, IPV6 = IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="fd00::1", dst="fd00::2")
PORTS = st.integers(0, 65_535)
# Random bytes behind a type that leads the reader further in.
FRAMES = st.builds(
    lambda kind, rest: bytes(ETHER)[:12] + bytes.fromhex(kind) + rest,
    st.sampled_from(["", "0800", "080045", "86dd", "86dd60000000000800", "0806", "8100", "810000050800"]),
    st.binary(max_size=200),
)


def read(*frames):
    frames = [bytes(frame) for frame in frames]
    return read_headers(frames, [len(frame) for frame in frames])


@settings(max_examples=60)
@given(st.data(), st.none() | st.integers(0, 4_095), PORTS, PORTS, st.binary(max_size=300))
def test_fields_agree_with_scapy(data, vlan, src_port, dst_port, payload):
    version = data.draw(st.sampled_from([4, 6]))
    addresses = (
        st.ip_addresses(v=version).filter(lambda each: not getattr(each, "ipv4_mapped", None)).map(str)
    )
    ends = {"src": data.draw(addresses), "dst": data.draw(addresses)}
    plain, extended = (
        (IP(**ends), IP(**ends, options=[IPOption_NOP()] * 8))
        if version == 4
        else (IPv6(**ends), IPv6(**ends) / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt())
    )
    transport = data.draw(
        st.sampled_from([TCP(flags="PA", seq=2**32 - 1, options=[("MSS", 9)]), UDP()])
    ).copy()
    transport.sport, transport.dport = src_port, dst_port
    link = ETHER if vlan is None else ETHER / Dot1Q(vlan=vlan, prio=5)
    (header,) = read(link / data.draw(st.sampled_from([plain, extended])) / transport / payload)
    assert (mac_text(int(header["src_mac"])), header["vlan"]) == (
        ETHER.src,
        UNTAGGED if vlan is None else vlan,
    )
    assert {"src": ip_text(header["src_ip"]), "dst": ip_text(header["dst_ip"])} == ends
    assert (header["src_port"], header["dst_port"], header["payload_length"]) == (
        src_port,
        dst_port,
        len(payload),
    )
    tcp = isinstance(transport, TCP)
    assert (header["tcp_flags"], header["seq"], header["tcp_options"]) == (
        (0x18, 2**32 - 1, True) if tcp else (0, 0, False)
    )
    assert not header["malformed"]


@settings(max_examples=300)
@given(st.lists(FRAMES, min_size=1, max_size=5))
def test_any_bytes_are_read_alone_as_in_a_batch_and_give_an_entry_that_can_be_sent(frames):
    headers = read(*frames)
    for index, frame in enumerate(frames):
        alone = read(frame)
        alone["index"] = index
        assert alone[0] == headers[index]
    conversation = common_conversation(headers)
    assert conversation.covers(headers).any()
    assert encode(1, pipeline.counting(1, 2, conversation))


def test_padding_is_not_payload():
    (header,) = read(bytes(ETHER / IPV4 / UDP()) + b"\xaa" * 18)
    assert (header["payload_length"], header["payload_digest"], header["malformed"]) == (0, 0, False)


def test_only_the_first_fragment_has_ports():
    first, later = read(*(ETHER / part for part in fragment(IPV4 / UDP(sport=7, dport=9) / bytes(2_000))))
    (sixth,) = read(ETHER / IPV6 / IPv6ExtHdrFragment(offset=10, nh=17) / (b"\1" * 16))
    assert [(h["fragment"], h["dst_port"], h["protocol"]) for h in (first, later, sixth)] == [
        (True, port, Protocol.UDP) for port in (9, 0, 0)
    ]
    assert common_conversation(np.array([first])).dst_port is None, "a switch matches no port in any fragment"


@pytest.mark.parametrize(
    "error",
    [IPV4 / ICMP(type=3, code=3) / IPV4, IPV6 / ICMPv6DestUnreach(code=4) / IPV6],
    ids=["ipv4", "ipv6"],
)
def test_a_refusal_says_what_was_refused(error):
    (header,) = read(ETHER / error / UDP(sport=7, dport=5004))
    assert (header["purpose"], header["refused_protocol"], header["refused_port"]) == (
        Purpose.UNREACHABLE,
        Protocol.UDP,
        5004,
    )


def test_frames_that_are_not_ip():
    asked, stacked, old = read(
        ETHER / ARP(psrc="10.0.0.0", pdst="10.0.0.2"),
        ETHER / Dot1AD(vlan=3) / Dot1Q(vlan=4) / IPV4 / TCP(),
        Dot3(src=ETHER.src, dst=ETHER.dst) / LLC(),
    )
    assert (asked["protocol"], asked["src_ip"]) == (Protocol.ARP, ip_packed("10.0.0.0"))
    assert (stacked["vlan"], stacked["eth_type"], stacked["protocol"]) == (3, 0x8100, Protocol.OTHER)
    assert old["eth_type"] == 0x05FF


def test_hostile_frames_are_counted_and_the_controller_carries_on(office):
    network, bot, camera, broker = office()
    whole = bytes(ETHER / IPV4 / TCP(dport=6653) / bytes.fromhex("0400000000000000"))
    for frame in (whole, whole[:40], whole[:15], b"", bytes(ETHER / Dot1Q() / Dot1Q() / IPV4 / TCP())):
        network.tell(1, m.Sample(bot.port, len(frame), frame))
    network.run(0.1)
    metrics = network.controller.metrics.render(network.controller.status(network.now)).decode()
    assert "weirgate_malformed_samples_total 3.0" in metrics
    assert network.delivers(camera, broker)


def test_ip_inside_llc_snap_is_ip():
    (header,) = read(Dot3(src=ETHER.src, dst=ETHER.dst) / LLC() / SNAP(code=0x0800) / IPV4 / UDP(dport=9))
    assert (header["eth_type"], header["dst_port"], header["malformed"]) == (0x0800, 9, False)


@pytest.mark.parametrize(
    "extensions",
    [
        [IPv6ExtHdrDestOpt()] * 5,
        [IPv6ExtHdrDestOpt(options=[PadN(optdata=bytes(150))])],
        [IPv6ExtHdrFragment(offset=9)],
    ],
    ids=["many", "long", "later fragment"],
)
def test_no_protocol_or_port_is_named_that_a_switch_may_read_otherwise(extensions):
    frame = functools.reduce(operator.truediv, [ETHER, IPV6, *extensions, TCP(dport=80)])
    assert str(common_conversation(read(frame))) == "ipv6 fd00::1 > fd00::2"
