"""The frames that the controller sends of its own accord."""

import secrets

from os_ken.lib.packet import arp, ethernet, icmpv6, ipv6, lldp, packet, vlan

from weirgate.detectors.addresses import ip_text, is_ipv4, mac_text
from weirgate.detectors.devices import Device
from weirgate.detectors.headers import ETH_ARP, ETH_IPV6, ETH_LLDP, IP_ICMPV6, UNTAGGED
from weirgate.detectors.ports import Place

OWN_MAC = "02:57:47:00:00:01"
OWN_LINK_LOCAL = "fe80::57:47ff:fe00:1"


def link_probe(place: Place) -> bytes:
    """An LLDP frame with a random token, so that no host can make one up for another port."""
    fields = [
        lldp.ChassisID(subtype=lldp.ChassisID.SUB_LOCALLY_ASSIGNED, chassis_id=b"dpid:%016x" % place.switch),
        lldp.PortID(subtype=lldp.PortID.SUB_LOCALLY_ASSIGNED, port_id=b"%d" % place.port),
        lldp.TTL(ttl=120),
        lldp.PortDescription(port_description=b"weirgate " + secrets.token_hex(12).encode()),
        lldp.End(),
    ]
    return _frame(ethernet.ethernet(lldp.LLDP_MAC_NEAREST_BRIDGE, OWN_MAC, ETH_LLDP), lldp.lldp(fields))


def challenge(device: Device, address: bytes) -> bytes:
    """A question that `device` answers if it is still there. It claims no address of the network."""
    assert device.mac is not None
    if is_ipv4(address):
        eth_type = ETH_ARP
        layers = [arp.arp_ip(arp.ARP_REQUEST, OWN_MAC, "0.0.0.0", "00:00:00:00:00:00", ip_text(address))]
    else:
        eth_type = ETH_IPV6
        asking = icmpv6.nd_neighbor(dst=ip_text(address), option=icmpv6.nd_option_sla(hw_src=OWN_MAC))
        layers = [
            ipv6.ipv6(src=OWN_LINK_LOCAL, dst=ip_text(address), nxt=IP_ICMPV6),
            icmpv6.icmpv6(icmpv6.ND_NEIGHBOR_SOLICIT, data=asking),
        ]
    if device.vlan != UNTAGGED:
        layers, eth_type = [vlan.vlan(vid=device.vlan, ethertype=eth_type), *layers], 0x8100
    return _frame(ethernet.ethernet(mac_text(device.mac), OWN_MAC, eth_type), *layers)


def _frame(*layers: object) -> bytes:
    frame = packet.Packet(protocols=list(layers))
    frame.serialize()
    return bytes(frame.data)
