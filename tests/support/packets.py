"""Test packets, built and dissected by scapy, so that the switch's view owes nothing to Weirgate's reader."""

import random
from dataclasses import dataclass

from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

BROADCAST = "ff:ff:ff:ff:ff:ff"


@dataclass
class Host:
    name: str
    switch: int
    port: int
    mac: str
    ip: str
    ipv6: str
    vlan: int | None = None


class Packet:
    def __init__(self, layers):
        self.frame = bytes(layers)
        self.fields = _match_fields(Ether(self.frame))

    def from_mac(self, mac):
        """A cheap copy with another source MAC."""
        copy = object.__new__(Packet)
        copy.frame = self.frame[:6] + bytes.fromhex(mac.replace(":", "")) + self.frame[12:]
        copy.fields = self.fields | {"eth_src": mac}
        return copy


def _match_fields(frame):
    tag = frame.getlayer(Dot1Q)
    fields = {
        "eth_src": frame.src,
        "eth_dst": frame.dst,
        "vlan_vid": 0x1000 | tag.vlan if tag else 0,
        "eth_type": getattr(tag or frame, "type", 0x05FF),
    }
    if ARP in frame:
        fields |= {"arp_spa": frame[ARP].psrc, "arp_tpa": frame[ARP].pdst}
    if IP in frame:
        fields |= {"ipv4_src": frame[IP].src, "ipv4_dst": frame[IP].dst, "ip_proto": frame[IP].proto}
    if IPv6 in frame:
        fields |= {"ipv6_src": frame[IPv6].src, "ipv6_dst": frame[IPv6].dst, "ip_proto": frame[IPv6].nh}
        if frame[IPv6].nh == 58:
            fields["icmpv6_type"] = frame[IPv6].payload.type
    for name, layer in (("tcp", TCP), ("udp", UDP)):
        if layer in frame:
            fields |= {f"{name}_src": frame[layer].sport, f"{name}_dst": frame[layer].dport}
    if ICMP in frame:
        fields["icmpv4_type"] = frame[ICMP].type
    return fields


def ethernet(source, to_mac):
    frame = Ether(src=source.mac, dst=to_mac)
    return frame / Dot1Q(vlan=source.vlan) if source.vlan is not None else frame


def between(source, to, ipv6=False, **fields):
    """The layers up to IP."""
    if ipv6:
        return ethernet(source, to.mac) / IPv6(**{"src": source.ipv6, "dst": to.ipv6} | fields)
    return ethernet(source, to.mac) / IP(**{"src": source.ip, "dst": to.ip} | fields)


def arp(source, target_ip, op=1, to_mac=BROADCAST):
    return Packet(ethernet(source, to_mac) / ARP(op=op, hwsrc=source.mac, psrc=source.ip, pdst=target_ip))


def datagram(source, to, port=5683, ipv6=False, **fields):
    return Packet(between(source, to, ipv6, **fields) / UDP(sport=40_000, dport=port) / b"21.5 degrees")


def flood(kind, source, to, port=80, ipv6=False, addresses=(), **fields):
    """A pool of packets as hping3 makes them. `addresses` are forged as sources in turn."""
    chance, pool = random.Random(1), []
    for number in range(64):
        ports = {"sport": 2_000 + number, "dport": port}
        numbers = {"seq": chance.getrandbits(31), "ack": chance.getrandbits(31)}
        transport = {
            "syn_flood": TCP(flags="S", **ports, **numbers),
            "ack_flood": TCP(flags="A", **ports, **numbers),
            "udp_flood": UDP(**ports),
            "icmp_flood": ICMPv6EchoRequest(seq=number) if ipv6 else ICMP(seq=number),
        }[kind]
        forged = {"src": addresses[number % len(addresses)]} if addresses else {}
        pool.append(Packet(between(source, to, ipv6, **fields | forged) / transport))
    return pool


def answers(flags, source, to, port=80):
    """What a stack sends back for each packet of `flood`."""
    chance = random.Random(2)
    options = [("MSS", 1460)] if "S" in flags else []
    return [
        Packet(
            between(source, to)
            / TCP(sport=port, dport=2_000 + n, flags=flags, seq=chance.getrandbits(32), options=options)
        )
        for n in range(64)
    ]


def segments(source, to, sport, dport, size):
    """One direction of an established TCP connection."""
    chance, options = random.Random(3), [("NOP", None), ("NOP", None), ("Timestamp", (1, 1))]
    return [
        Packet(
            between(source, to)
            / TCP(
                sport=sport,
                dport=dport,
                flags="A",
                seq=10**9 + n * size,
                ack=10**9 + n * 999,
                options=options,
            )
            / chance.randbytes(size)
        )
        for n in range(64)
    ]


def video(source, to):
    chance = random.Random(4)
    return [
        Packet(between(source, to) / UDP(sport=5004, dport=5004) / chance.randbytes(1_400)) for _ in range(64)
    ]


def pings(source, to):
    chance = random.Random(5)
    return [Packet(between(source, to) / ICMP(seq=n) / chance.randbytes(56)) for n in range(64)]
