"""Builds a network with Mininet on a private Open vSwitch, and runs programs on its hosts."""

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mininet.net import Mininet
from mininet.node import OVSSwitch

from weirgate.errors import WeirgateError
from weirgate.topologies.schema import SUBNET, Network
from weirgate.topologies.seal import FOLDER, is_sealed

INTERFACE = "eth0"  # every host's


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise WeirgateError(f"`{' '.join(done.args)}` failed: {done.stderr.strip()}")
    return done.stdout


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = 30) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise WeirgateError(f"waited {timeout_s:g} s for {what}")
        time.sleep(0.02)


@dataclass
class LabHost:
    name: str
    node: Any
    mac: str
    ipv4: str
    ipv6: str

    def address(self, ipv6: bool) -> str:
        return self.ipv6 if ipv6 else self.ipv4

    def command(self, *words: object) -> list[str]:
        return ["mnexec", "-a", str(self.node.pid), *map(str, words)]

    def run(self, *words: object) -> str:
        return run(*self.command(*words))

    def start(self, *words: object, **options: Any) -> subprocess.Popen[str]:
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(self.command(*words), text=True, start_new_session=True, **quiet | options)

    def listens(self, port: int) -> bool:
        tables = (
            Path(f"/proc/{self.node.pid}/net/{name}").read_text() for name in ("tcp", "tcp6", "udp", "udp6")
        )
        return any(
            line.split()[1].endswith(f":{port:04X}") for table in tables for line in table.splitlines()
        )

    def packets(self) -> tuple[int, int]:
        """How many it has received, and how many sent."""
        lines = Path(f"/proc/{self.node.pid}/net/dev").read_text().splitlines()
        fields = next(line.split() for line in lines if line.split()[0] == f"{INTERFACE}:")
        return int(fields[2]), int(fields[10])


class Lab:
    def __init__(self, network: Network) -> None:
        if not is_sealed():
            raise WeirgateError("a lab network is built only inside the sealed lab")
        self.network = network
        _start_open_vswitch()
        Mininet.inited = True  # or it would raise limits for the whole machine
        self.mininet = net = Mininet(switch=OVSSwitch, controller=None, build=False)
        for number, name in enumerate(network.switches, 1):
            own: dict[str, Any] = {"protocols": "OpenFlow13"}
            if network.stock_switches:
                own = {"failMode": "standalone", "inband": True}
            net.addSwitch(name, dpid=f"{number:016x}", datapath="user", **own)
        self.hosts: dict[str, LabHost] = {}
        access_ports = {}
        for number, (name, host) in enumerate(network.hosts.items(), 1):
            mac, ipv6 = f"02:00:00:00:00:{number:02x}", f"fd00::{int(host.ip or 0) & 0xFFFF:x}"
            node, first_hop = net.addHost(name, ip=f"{host.ip}/{SUBNET.prefixlen}"), net[host.switch]
            if host.vlan:
                # A plain bridge does the tagging, because a kernel may lack VLAN interfaces.
                first_hop = net.addSwitch(
                    f"_tag{number}", dpid=f"{number:02x}ffff", datapath="user", failMode="standalone"
                )
                net.addLink(first_hop, net[host.switch])
            link = net.addLink(node, first_hop, intfName1=INTERFACE, addr1=mac)
            if host.vlan:
                access_ports[link.intf2.name] = host.vlan
            self.hosts[name] = LabHost(name, node, mac, str(host.ip), ipv6)
        for ends in network.links:
            net.addLink(*ends)
        net.build()
        for each in self.hosts.values():
            # The userspace datapath passes on packets whose checksums were left to the card.
            each.run("ethtool", "-K", INTERFACE, "tx", "off")
            each.run("ip", "address", "add", f"{each.ipv6}/64", "dev", INTERFACE, "nodad")
        for switch in net.switches:
            # Outside a batch the command goes through a terminal, which cuts off that of a large switch.
            switch.batch = True
            switch.start([])
            OVSSwitch.batchStartup([switch])
            if switch.name in network.switches:
                # Left to itself, a stock switch would flood round any loop until it has a controller.
                run("ovs-ofctl", "-O", "OpenFlow13", "del-flows", switch.name)
        for port, vlan in access_ports.items():
            run("ovs-vsctl", "set", "Port", port, f"tag={vlan}")

    def connect(self, address: str) -> None:
        for name in self.network.switches:
            run("ovs-vsctl", "set-controller", name, f"tcp:{address}")


def _start_open_vswitch() -> None:
    os.environ |= dict.fromkeys(
        ("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR", "TMPDIR"), str(FOLDER)
    )
    # The switches' own ends of the links must stay silent.
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    daemon = ("--detach", "--no-chdir", "--pidfile", "--log-file", "-vconsole:off", "-vsyslog:off")
    run("ovsdb-tool", "create")
    run("ovsdb-server", f"--remote=punix:{FOLDER}/db.sock", *daemon)
    run("ovs-vsctl", "--no-wait", "init")
    run("ovs-vswitchd", "--disable-system", *daemon)
