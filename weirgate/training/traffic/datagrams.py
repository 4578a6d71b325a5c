"""Harmless traffic without connections, and polling in any protocol."""

from typing import Any

import numpy as np

from weirgate.detectors.headers import ACK, PSH, Protocol, Purpose
from weirgate.training.traffic.stage import EVERYONE, GROUP, UNUSUAL, Host, Stage

TCP, UDP, ICMP = Protocol.TCP, Protocol.UDP, Protocol.ICMP


def refuse(stage: Stage, times: np.ndarray, host: Host, to: Host, port: Any) -> None:
    """Answer datagrams to a closed port as hosts do: a few at once and then one a second, or up to all."""
    every_s = stage.pick(1.0, 1.0, 0.005, 1e-5)
    _, spaced = np.unique((times - times[0]) // every_s, return_index=True)
    answered = times[np.union1d(spaced, np.arange(min(6, len(times))))] + 2e-4
    unreachable = {"purpose": Purpose.UNREACHABLE, "refused_protocol": UDP, "refused_port": np.max(port)}
    stage.send(answered, host, to, ICMP, stage.count(28, 548), **unreachable)


def video(stage: Stage, a: Host, b: Host) -> None:
    """One-way UDP in large packets: evenly paced, or a burst for each picture with larger key frames."""
    size = stage.pick(stage.count(900, 1472), stage.count(900, 1472), stage.count(400, 1472))
    bits_per_s = (
        stage.pick(stage.between(3e5, 1e8), stage.between(1e7, 4e7))
        if size > 900
        else stage.between(3e5, 3e7)
    )
    rate_pps, start = bits_per_s / 8 / size, stage.start()
    times = stage.times(rate_pps, start, batch_s=stage.pick(0, 0.001, stage.between(0.005, 0.1)))
    stage.unusual_above(4_000, times)
    if stage.chance(0.4):
        key_frame = int(min(rate_pps * stage.between(0.05, 0.3), 1e6 / size))
        key_times = [stage.burst(key_frame, start + at) for at in np.arange(0, 3, stage.pick(0.5, 1, 2))]
        times = np.sort(np.concatenate([times, *key_times]))
    sizes = np.where(stage.random.random(len(times)) < stage.pick(0, 0, 0.1), stage.count(20, size), size)
    fields: dict[str, Any] = {"src_port": stage.port(), "dst_port": stage.port()}
    if stage.chance(0.1):
        first = np.arange(len(times)) % stage.count(2, 44) == 0
        fields = {name: port * first for name, port in fields.items()} | {"fragment": True}
    elif stage.chance(0.15):
        channel = stage.random.integers(0, stage.count(2, 4), len(times))
        fields = {name: port + channel * stage.pick(0, 2) for name, port in fields.items()}
    if stage.chance(0.3):
        fields["payload_digest"] = 1  # a test pattern
    elif stage.chance(0.2):
        stage.label = UNUSUAL
        refuse(
            stage, times[stage.random.integers(len(times)) * stage.chance(0.5) :], b, a, fields["dst_port"]
        )
    stage.send(times, a, GROUP if stage.chance(0.1) else b, UDP, sizes, **fields)
    if stage.chance(0.4):
        stage.send(stage.times(stage.between(0.5, 20), start), b, a, UDP, 60, src_port=5005, dst_port=5005)


def telemetry(stage: Stage, a: Host, b: Host) -> None:
    """One-way UDP in small packets: sensors, voice, logs."""
    size, start, fields = stage.count(4, 900), stage.start(), dict[str, Any]()
    rate_pps = stage.pick(stage.between(5, 200), stage.between(50, 5_000))
    batch_s = stage.pick(0, 0, 0.001, stage.between(0.002, 0.05))
    if stage.chance(0.25):
        rate_pps, fields["payload_digest"], batch_s = stage.between(5, 1_050), 1, min(batch_s, 0.01)
    if rate_pps > 1_000 or (fields and rate_pps > 100):
        stage.label = UNUSUAL
    times = stage.times(rate_pps, start, batch_s=batch_s)
    if not fields and stage.chance(0.2):
        times = np.sort(np.concatenate([times, stage.burst(stage.count(10, 400), start)]))
    src_port = stage.numbers(len(times), 16) if len(times) < 400 and stage.chance(0.4) else stage.port()
    sizes = size + stage.random.integers(0, stage.pick(1, 1, 4, size), len(times))
    to = GROUP if stage.chance(0.1) else b
    dst_port = stage.port()
    stage.send(times, a, to, UDP, sizes, src_port=src_port, dst_port=dst_port, **fields)
    if (not fields or rate_pps < 100) and stage.chance(0.2):
        stage.label = UNUSUAL
        refuse(stage, times, b, a, dst_port)


def exchange(stage: Stage, a: Host, b: Host) -> None:
    """Two-way traffic on one pair of ports: cyclic I/O, TFTP, QUIC, a tunnel."""
    protocol = stage.pick(UDP, UDP, UDP, Protocol.OTHER)
    size = stage.pick(stage.count(4, 600), stage.count(1000, 1472))
    times = stage.times(
        stage.between(20, 80_000 if size > 600 else 25_000), stage.start(), stage.between(0.3, 3)
    )
    stage.unusual_above(1_200 if size <= 600 else 8_000, times)
    there, back = (stage.port(), stage.port()) if protocol is UDP else (0, 0)
    same = {"payload_digest": 1} if len(times) < 2_000 and stage.chance(0.3) else {}
    stage.send(times, a, b, protocol, size, src_port=there, dst_port=back, **same)
    answers = times[:: stage.count(1, 12) if size > 600 else 1] + stage.between(1e-4, 0.01)
    stage.send(answers, b, a, protocol, stage.pick(size, stage.count(4, 100)), src_port=back, dst_port=there)


def queries(stage: Stage, a: Host, b: Host) -> None:
    """A new source port for each question: DNS, SNMP, CoAP."""
    start = stage.start()
    times = np.concatenate(
        [stage.burst(stage.count(1, 100), start), stage.times(stage.between(2, 1_200), start)]
    )
    stage.unusual_above(150, times)
    ports, sizes = stage.numbers(len(times), 16), 25 + stage.random.integers(0, stage.pick(1, 40), len(times))
    asking = stage.addresses(len(times), stage.count(2, 300)) if stage.chance(0.2) else a.ip
    same = {"payload_digest": 1} if len(times) < 300 and stage.chance(0.15) else {}
    stage.send(times, a, b, UDP, sizes, src_port=ports, dst_port=53, src_ip=asking, **same)
    if len(times) < 200 and stage.chance(0.3):
        stage.label = UNUSUAL  # the server is down
        if stage.chance(0.5):
            refuse(stage, times, b, a, 53)
    else:
        answers = times + stage.between(1e-4, 0.05)
        stage.send(
            answers, b, a, UDP, sizes + stage.count(1, 400), src_port=53, dst_port=ports, dst_ip=asking
        )


def ping(stage: Stage, a: Host, b: Host) -> None:
    """Up to a thousand a second, as used to measure a link."""
    same = {"payload_digest": 1} if stage.chance(0.25) else {}
    rate_pps, start = stage.between(5, 200 if same else 1_100), stage.start()
    preload = stage.burst(stage.pick(1, stage.count(1, 16 if same else 64)), start)
    times = np.concatenate([preload, stage.times(rate_pps, start)])
    if rate_pps > 100 or len(preload) > 10:
        stage.label = UNUSUAL
    size = stage.pick(56, 56, 32, stage.count(16, 1472), 0 if same else 56)
    stage.send(times, a, b, ICMP, size, purpose=Purpose.ECHO_REQUEST, icmp_type=8, **same)
    if stage.chance(0.8):
        stage.send(times + stage.between(1e-4, 0.01), b, a, ICMP, size, purpose=Purpose.ECHO_REPLY, **same)


def polling(stage: Stage, a: Host, b: Host) -> None:
    """A master that asks many devices in one go, and again after a pause."""
    slaves = [b, *(stage.host() for _ in range(stage.count(8, 14)))]
    count, protocol, start = stage.count(10, 250), stage.pick(TCP, TCP, UDP, ICMP), stage.start()
    rounds = np.arange(start, 3, stage.between(max(0.05, count / 1_000), 2))
    times = (rounds[:, None] + stage.burst(count, 0)).ravel()
    # The devices past those on the stage stand behind the last one's port.
    slave_of = np.tile(np.arange(count), len(rounds))
    addresses = stage.addresses(count, 10_000)[slave_of]
    ports, numbers = stage.numbers(count, 16)[slave_of], stage.numbers(count)[slave_of]
    asks: dict[str, Any] = (
        {"purpose": Purpose.ECHO_REQUEST} if protocol is ICMP else {"src_port": ports, "dst_port": 502}
    )
    tells: dict[str, Any] = (
        {"purpose": Purpose.ECHO_REPLY} if protocol is ICMP else {"src_port": 502, "dst_port": ports}
    )
    if protocol is TCP:
        shared = {"tcp_flags": ACK | PSH, "tcp_options": stage.chance(0.5), "seq": numbers, "ack": numbers}
        asks, tells = asks | shared, tells | shared
    if stage.chance(0.4):
        asks["payload_digest"] = 1
    stage.unusual_above(300, times)
    size, delay_s = stage.count(12, 80), stage.between(2e-4, 0.02)
    for index, slave in enumerate(slaves):
        own = np.minimum(slave_of, len(slaves) - 1) == index
        ask, tell = ({k: v[own] if np.ndim(v) else v for k, v in each.items()} for each in (asks, tells))
        stage.send(times[own], a, slave, protocol, size, dst_ip=addresses[own], **ask)
        stage.send(times[own] + delay_s, slave, a, protocol, 2 * size, src_ip=addresses[own], **tell)


def discovery(stage: Stage, a: Host, b: Host) -> None:
    """Bursts of ARP, mDNS or SSDP, and the probes of a traceroute."""
    start, what = stage.start(), stage.pick("arp", "arp", "multicast", "multicast", "traceroute")
    if what == "arp":
        times = stage.times(stage.between(10, 20_000), start, stage.between(0.05, 2))[:3_000]
        targets = stage.addresses(len(times), stage.pick(1, 250))
        stage.send(times, a, stage.pick(EVERYONE, EVERYONE, b), Protocol.ARP, dst_ip=targets)
    elif what == "multicast":
        times = np.concatenate(
            [stage.burst(stage.count(4, 40), start + at) for at in np.arange(stage.count(1, 4)) / 4]
        )
        sizes = stage.count(30, 400) + stage.random.integers(0, stage.pick(1, 100), len(times))
        ports = stage.pick(1900, stage.numbers(len(times), 16))
        same = {"payload_digest": 1} if stage.chance(0.6) else {}
        stage.send(
            times, a, stage.pick(GROUP, EVERYONE, b), UDP, sizes, src_port=ports, dst_port=1900, **same
        )
    else:
        stage.label = UNUSUAL
        times = stage.burst(stage.count(10, 40), start)
        ports = {"src_port": stage.numbers(len(times), 16), "dst_port": 33434 + np.arange(len(times))}
        stage.send(times, a, b, UDP, 32, payload_digest=1, **ports)
        refuse(stage, times, b, a, ports["dst_port"])


def fieldbus(stage: Stage, a: Host, b: Host) -> None:
    """Cyclic frames that are not IP: Profinet, GOOSE, sampled values."""
    times = stage.times(stage.between(10, 10_000), stage.start())
    stage.unusual_above(5_000, times)
    same = {"payload_digest": 1} if stage.chance(0.5) else {}
    frames: dict[str, Any] = {"eth_type": 0x8892, "src_ip": b"", "dst_ip": b"", **same}
    stage.send(times, a, stage.pick(b, GROUP), Protocol.OTHER, stage.count(26, 800), **frames)
    if stage.chance(0.5):
        stage.send(times + 1e-4, b, a, Protocol.OTHER, stage.count(26, 800), **frames)
