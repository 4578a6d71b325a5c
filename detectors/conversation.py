"""A conversation: the part of a device's traffic that one switch entry can match."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weirgate.detectors.addresses import ip_packed, ip_text
from weirgate.detectors.headers import (
    ETH_ARP,
    ETH_IPV4,
    ETH_IPV6,
    IP_ICMP,
    IP_ICMPV6,
    IP_TCP,
    IP_UDP,
    UNTAGGED,
    Protocol,
)

# A field is part of a conversation when this share of the sampled packets agrees on it.
AGREEMENT = 0.6

_ETH_NAMES = {ETH_ARP: "arp", ETH_IPV4: "ipv4", ETH_IPV6: "ipv6"}
_IP_NAMES = {IP_TCP: "tcp", IP_UDP: "udp", IP_ICMP: "icmp", IP_ICMPV6: "icmpv6"}


@dataclass(frozen=True)
class Conversation:
    """None stands for any value, except in `vlan`, where it stands for untagged frames."""

    eth_type: int
    vlan: int | None = None
    ip_proto: int | None = None
    src_ip: str | None = None
    dst_ip: str | None = None
    src_port: int | None = None
    dst_port: int | None = None
    icmp_type: int | None = None

    @property
    def names_service(self) -> bool:
        return (self.src_port, self.dst_port, self.icmp_type) != (None, None, None)

    def wider(self) -> "Conversation":
        """The next wider conversation, or this one if there is none."""
        if self.names_service:
            return replace(self, src_port=None, dst_port=None, icmp_type=None)
        if self.ip_proto is not None:
            return replace(self, ip_proto=None)
        return replace(self, src_ip=None, dst_ip=None)

    @cached_property
    def _columns(self) -> dict[str, Any]:
        columns = {
            "eth_type": self.eth_type,
            "vlan": UNTAGGED if self.vlan is None else self.vlan,
            "ip_proto": self.ip_proto,
            "src_ip": self.src_ip and ip_packed(self.src_ip),
            "dst_ip": self.dst_ip and ip_packed(self.dst_ip),
            "src_port": self.src_port,
            "dst_port": self.dst_port,
            "icmp_type": self.icmp_type,
            # A switch sees no ports in a fragment, nor in IPv6 the protocol of a later one.
            "fragment": False
            if self.names_service or (self.eth_type == ETH_IPV6 and self.ip_proto)
            else None,
        }
        return {name: value for name, value in columns.items() if value is not None}

    def covers(self, headers: np.ndarray) -> np.ndarray:
        """Which of `headers` belong to this conversation."""
        return np.logical_and.reduce([headers[name] == value for name, value in self._columns.items()])

    def __str__(self) -> str:
        if self.ip_proto is None:
            what = _ETH_NAMES.get(self.eth_type, f"ethertype {self.eth_type:#06x}")
        else:
            what = _IP_NAMES.get(self.ip_proto, f"ip protocol {self.ip_proto}")
        source = _endpoint(self.src_ip, self.src_port)
        vlan = "" if self.vlan is None else f" vlan {self.vlan}"
        return f"{what} {source} > {_endpoint(self.dst_ip, self.dst_port)}{vlan}"


def _endpoint(address: str | None, port: int | None) -> str:
    if port is None:
        return address or "*"
    return f"[{address}]:{port}" if address and ":" in address else f"{address or '*'}:{port}"


def common_conversation(headers: np.ndarray) -> Conversation:
    """The narrowest conversation that most of `headers` belong to."""

    def agreed(field: str, share: float = AGREEMENT) -> Any:
        nonlocal headers
        values, counts = np.unique(headers[field], return_counts=True)
        if counts.max() < share * len(headers):
            return None
        value = values[counts.argmax()].item()
        headers = headers[headers[field] == value]
        return value

    vlan, eth_type = agreed("vlan", 0), agreed("eth_type", 0)
    fields: dict[str, Any] = {"eth_type": eth_type, "vlan": None if vlan == UNTAGGED else vlan}
    if eth_type not in (ETH_IPV4, ETH_IPV6, ETH_ARP):
        return Conversation(**fields)
    if eth_type == ETH_IPV4 or (eth_type == ETH_IPV6 and not headers["fragment"].any()):
        fields["ip_proto"] = agreed("ip_proto")
    destination = agreed("dst_ip")
    if fields.get("ip_proto") is not None and not (headers["fragment"] | headers["malformed"]).any():
        protocol = headers["protocol"][0]
        if fields["ip_proto"] == (IP_ICMP if eth_type == ETH_IPV4 else IP_ICMPV6):
            fields["icmp_type"] = agreed("icmp_type")
        elif protocol in (Protocol.TCP, Protocol.UDP):
            fields["dst_port"] = agreed("dst_port")
            if fields["dst_port"] is None:
                fields["src_port"] = agreed("src_port")
    for name, packed in (("src_ip", agreed("src_ip")), ("dst_ip", destination)):
        fields[name] = None if packed is None else ip_text(packed, as_ipv6=eth_type == ETH_IPV6)
    return Conversation(**fields)
