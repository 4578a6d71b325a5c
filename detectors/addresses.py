"""Addresses as text and as column values.

In columns a MAC address is an integer, and an IP address is 16 bytes with IPv4 mapped into IPv6.
NumPy drops the trailing zero bytes of such a value, so packed addresses never carry any.
"""

import ipaddress
import re

IPV4_PREFIX = b"\0" * 10 + b"\xff\xff"
GROUP_BIT = 1 << 40
BROADCAST = (1 << 48) - 1


def mac_text(mac: int) -> str:
    return mac.to_bytes(6).hex(":")


def mac_number(text: str) -> int:
    """Accepts the spellings of Linux, Windows and Cisco."""
    digits = re.sub(r"[:.-]", "", text.strip())
    if not re.fullmatch(r"[0-9a-fA-F]{12}", digits):
        raise ValueError(f"{text!r} is not a MAC address; write it as 02:00:00:aa:bb:cc")
    return int(digits, 16)


def ip_text(packed: bytes, as_ipv6: bool = False) -> str:
    """`as_ipv6` is for an address from an IPv6 header, where a sender can forge a mapped one."""
    address = ipaddress.IPv6Address(packed.ljust(16, b"\0"))
    return str(address if as_ipv6 else address.ipv4_mapped or address)


def ip_packed(text: str) -> bytes:
    packed = ipaddress.ip_address(text).packed
    return (IPV4_PREFIX + packed if len(packed) == 4 else packed).rstrip(b"\0")


def is_ipv4(packed: bytes) -> bool:
    return packed.startswith(IPV4_PREFIX)


def is_unspecified(packed: bytes) -> bool:
    return packed in (b"", IPV4_PREFIX)
