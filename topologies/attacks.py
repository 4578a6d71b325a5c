"""The lab's floods. Each packet carries its attack's mark in the traffic class, which no detector reads."""

import functools
import logging
import math
import random
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from weirgate.errors import WeirgateError
from weirgate.topologies.lab import INTERFACE, Lab, LabHost, run
from weirgate.topologies.schema import FORGERIES, Attack
from weirgate.topologies.seal import FOLDER

_PREPARED_FRAMES = 1_024
# One hping3 cannot hold a steady rate much above this.
_HPING3_MAX_PPS = 12_500

Command = list[object]


def mark_of(index: int) -> int:
    """The lowest bit, ECT(1), is one that no program in the lab sets."""
    return (index + 1) << 2 | 1


def prepare(lab: Lab, attack: Attack, index: int, length_s: float, seed: int) -> Callable[[], None]:
    """Returns the function that plays the attack from all of its sources."""
    write = _hping3 if attack.tool == "hping3" else _builtin
    chance = random.Random(f"{seed} {index}")
    sources = [lab.hosts[name] for name in attack.sources]
    commands = [
        (host, each) for host in sources for each in write(lab, attack, host, index, length_s, chance)
    ]

    def play() -> None:
        senders = [host.start(*command, stderr=subprocess.PIPE) for host, command in commands]
        if attack.tool == "hping3":
            time.sleep(length_s)
            for sender in senders:
                sender.kill()
        for sender in senders:
            errors = sender.communicate()[1]
            if attack.tool == "builtin" and sender.returncode:
                raise WeirgateError(f"attacks[{index}] failed: {errors.strip()}")

    return play


def _hping3(
    lab: Lab, attack: Attack, source: LabHost, index: int, length_s: float, chance: random.Random
) -> list[Command]:
    kind = "--" + attack.kind.removesuffix("_flood")
    forging: list[object] = []
    if attack.forge:
        forging = (
            ["--rand-source"] if attack.forge == "addresses" else ["--spoof", lab.hosts[attack.forge].ipv4]
        )
    processes = math.ceil(attack.rate_pps / _HPING3_MAX_PPS)
    rate_pps = attack.rate_pps / processes
    interval_us = max(round(1e6 / rate_pps - _hping3_overhead_us()), 1)
    return [
        [
            *("hping3", "--quiet", "--numeric", kind, *forging, "--interface", INTERFACE),
            *("--interval", f"u{interval_us}", "--count", round(1.5 * rate_pps * length_s)),
            *("--baseport", chance.randrange(1_024, 30_000), "--destport", attack.port),
            *("--data", attack.payload_bytes, "--tos", f"{mark_of(index):02x}", lab.hosts[attack.to].ipv4),
        ]
        for _ in range(processes)
    ]


@functools.cache
def _hping3_overhead_us() -> float:
    """hping3 starts each interval only after it has sent, so it runs slow. This times by how much."""
    interval_us, counts, took_s = 50, (500, 4_500), []
    for count in counts:
        start = time.monotonic()
        run("hping3", "--quiet", "--numeric", "--icmp", "-i", f"u{interval_us}", "-c", count, "127.0.0.1")
        took_s.append(time.monotonic() - start)
    return (took_s[1] - took_s[0]) / (counts[1] - counts[0]) * 1e6 - interval_us


def _builtin(
    lab: Lab, attack: Attack, source: LabHost, index: int, length_s: float, chance: random.Random
) -> list[Command]:
    logging.getLogger("scapy").setLevel(logging.ERROR)
    from scapy.layers.inet import ICMP, IP, TCP, UDP
    from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
    from scapy.layers.l2 import Ether

    victim, frames = lab.hosts[attack.to], []
    for number in range(_PREPARED_FRAMES):
        if attack.forge in FORGERIES:
            high, low = chance.randrange(256), chance.randrange(1, 255)
            # These ranges are set aside for benchmarks and for documentation.
            sender = f"2001:db8::{high:x}:{low:x}" if attack.ipv6 else f"198.18.{high}.{low}"
        else:
            sender = lab.hosts[attack.forge or source.name].address(attack.ipv6)
        ends: dict[str, Any] = {"src": sender, "dst": victim.address(attack.ipv6)}
        network = IPv6(tc=mark_of(index), **ends) if attack.ipv6 else IP(tos=mark_of(index), **ends)
        transport: Any
        ports: dict[str, Any] = {"sport": chance.randrange(1_024, 65_536), "dport": attack.port}
        if attack.kind == "icmp_flood":
            transport = ICMPv6EchoRequest(seq=number) if attack.ipv6 else ICMP(seq=number)
        elif attack.kind == "udp_flood":
            transport = UDP(**ports)
        else:
            flags = "S" if attack.kind == "syn_flood" else "A"
            transport = TCP(flags=flags, seq=chance.getrandbits(32), ack=chance.getrandbits(32), **ports)
        frame = (
            Ether(src=source.mac, dst=victim.mac)
            / network
            / transport
            / chance.randbytes(attack.payload_bytes)
        )
        frames.append(bytes(frame).hex())
    path = FOLDER / f"attack-{index}-{source.name}.hex"
    path.write_text("\n".join(frames))
    mac_seed = [chance.getrandbits(32)] if attack.forge == "macs" else []
    flooder = (sys.executable, "-P", "-m", "weirgate.topologies.flooder")
    return [[*flooder, path, INTERFACE, attack.rate_pps, length_s, *mac_seed]]
