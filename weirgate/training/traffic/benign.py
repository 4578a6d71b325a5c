"""Harmless traffic. Each scene plays between two hosts, and covers a wide range of rates and sizes.

These ranges are what the shipped models take to be innocent. Where a flood can look exactly like a
harmless stream, the stream is here and the flood is left out of `floods`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from weirgate.detectors.headers import ACK, FIN, PSH, RST, SYN, Protocol, Purpose
from weirgate.training.traffic.stage import EVERYONE, GROUP, UNUSUAL, Host, Stage

TCP, UDP, ICMP = Protocol.TCP, Protocol.UDP, Protocol.ICMP


class Connections:
    """TCP connections from one client to one server, with sequence numbers that follow on."""

    def __init__(self, stage: Stage, client: Host, server: Host, count: int) -> None:
        self.stage, self.client, self.server = stage, client, server
        self.ports = 1024 + (stage.port() + 2 * np.arange(count)) % 64000
        self.service = stage.pick(80, 443, 502, 1883, 5201, stage.port())
        self.numbers = stage.numbers(count), stage.numbers(count)
        self.timestamps = stage.chance(0.7)
        self.delay_s = stage.between(0.0001, 0.03)
        self.content = {"payload_digest": 1} if stage.chance(0.5) else {}
        # The client may be a router with many clients behind it.
        routed = count > 1 and stage.chance(0.25)
        self.addresses = (
            stage.addresses(count, stage.count(2, 500)) if routed else np.full(count, client.ip, "S16")
        )

    def send(
        self,
        times: np.ndarray,
        which: Any,
        from_client: bool,
        flags: Any,
        payload: Any = 0,
        sent: Any = (0, 0),
    ) -> None:
        """`sent` is the bytes that the client and the server have sent before each packet."""
        sides = [
            (self.client, self.ports[which], self.addresses[which]),
            (self.server, self.service, self.server.ip),
        ]
        numbers = [self.numbers[side][which] + sent[side] for side in (0, 1)]
        if not from_client:
            sides.reverse()
            numbers.reverse()
        self.stage.send(
            times,
            sides[0][0],
            sides[1][0],
            TCP,
            payload,
            src_port=sides[0][1],
            dst_port=sides[1][1],
            src_ip=sides[0][2],
            dst_ip=sides[1][2],
            seq=numbers[0],
            ack=numbers[1] * (np.asarray(flags) != SYN),
            tcp_flags=flags,
            tcp_options=((np.asarray(flags) & SYN) > 0)
            | (self.timestamps & ((np.asarray(flags) & RST) == 0)),
            **self.content,
        )

    def open(self, times: np.ndarray) -> None:
        everyone = np.arange(len(times))
        self.send(times, everyone, True, SYN)
        self.send(times + self.delay_s, everyone, False, SYN | ACK)
        self.send(times + self.delay_s + 1e-4, everyone, True, ACK)


def refuse(stage: Stage, times: np.ndarray, host: Host, to: Host, port: Any) -> None:
    """Answer datagrams to a closed port as hosts do: a few at once and then one a second, or up to all."""
    every_s = stage.pick(1.0, 1.0, 0.005, 1e-5)
    _, spaced = np.unique((times - times[0]) // every_s, return_index=True)
    answered = times[np.union1d(spaced, np.arange(min(6, len(times))))] + 2e-4
    unreachable = {"purpose": Purpose.UNREACHABLE, "refused_protocol": UDP, "refused_port": np.max(port)}
    stage.send(answered, host, to, ICMP, stage.count(28, 548), **unreachable)


def transfer(stage: Stage, a: Host, b: Host) -> None:
    """Bulk TCP in either direction, up to line rate, on one or many connections."""
    count, start, uploads = stage.pick(1, 1, 1, stage.count(2, 64)), stage.start(), stage.chance(0.5)
    connections = Connections(stage, a, b, count)
    if stage.chance(0.8):
        connections.open(stage.burst(count, start))
    rate_pps = stage.pick(stage.between(100, 20_000), stage.between(20_000, 150_000))
    batch_s = stage.pick(0, stage.between(0.0005, 0.01), stage.between(0.01, 0.1))
    times = stage.times(rate_pps, start + 2 * connections.delay_s, stage.between(0.1, 3), batch_s)
    size = stage.pick(1448, 1448, 1448, 1428, 536, stage.count(20, 1400), stage.count(1500, 9000))
    position = np.arange(len(times))
    which, sent = position // stage.count(1, 45) % count, position * size // count
    flags = np.where(position % stage.count(1, 60) == 0, ACK | PSH, ACK)
    connections.send(times, which, uploads, flags, size, (sent, 0) if uploads else (0, sent))
    acked = slice(None, None, stage.count(1, 40))
    progress = (sent[acked], 0) if uploads else (0, sent[acked])
    connections.send(times[acked] + connections.delay_s, which[acked], not uploads, ACK, 0, progress)


def messages(stage: Stage, a: Host, b: Host) -> None:
    """Small messages on lasting connections: MQTT, Modbus polling, a database."""
    count = stage.pick(1, 1, stage.count(2, 200))
    connections = Connections(stage, a, b, count)
    times = stage.times(stage.pick(stage.between(5, 300), stage.between(100, 20_000)), stage.start())
    stage.unusual_above(1_000, times)
    position = np.arange(len(times))
    size, answer = stage.count(2, 400), stage.pick(0, stage.count(2, 1400))
    which, sent = position % count, (position // count * size, position // count * answer)
    sizes = size + stage.random.integers(0, stage.pick(1, 4, size), len(times))
    connections.send(times, which, True, ACK | PSH, sizes, sent)
    connections.send(times + connections.delay_s, which, False, ACK | PSH if answer else ACK, answer, sent)
    if answer and stage.chance(0.5):
        connections.send(times + connections.delay_s + 1e-4, which, True, ACK, 0, sent)


def requests(stage: Stage, a: Host, b: Host) -> None:
    """One connection a request, as HTTP clients make them, often many at once."""
    start = stage.start()
    opening = stage.burst(stage.pick(1, stage.count(2, 30), stage.count(10, 256)), start)
    if len(opening) > 30:
        stage.label = UNUSUAL
    times = np.concatenate([opening, stage.times(stage.between(2, 3_000), start + 0.005)[:4_000]])
    connections, which = Connections(stage, a, b, len(times)), np.arange(len(times))
    stage.unusual_above(200, times)
    connections.open(times)
    times = times + connections.delay_s + 2e-4
    if stage.chance(0.9):
        connections.send(times, which, True, ACK | PSH, stage.count(12, 600))
        times = times + connections.delay_s + stage.between(1e-4, 0.05)
        for part in range(stage.count(1, 4)):
            connections.send(times + part * 2e-5, which, False, ACK | PSH, stage.count(50, 1448))
            connections.send(times + part * 2e-5 + 1e-4, which, True, ACK)
    connections.send(times + 3e-4, which, True, stage.pick(FIN | ACK, FIN | ACK, RST | ACK))
    connections.send(times + 3e-4 + connections.delay_s, which, False, FIN | ACK)
    connections.send(times + 4e-4 + connections.delay_s, which, True, ACK)


def load(stage: Stage, a: Host, b: Host) -> None:
    """A client that asks again as soon as it is answered, on several connections that move in step.

    The sampler favours the packet after the longest pause, which may be any one of an exchange.
    """
    stage.label = UNUSUAL
    together, per_s, start = stage.count(1, 128), stage.between(100, 15_000), stage.start()
    which = np.arange(int(min(per_s * 2, 7_000)))
    connections, period_s = Connections(stage, a, b, len(which)), together / per_s
    asked, answered = stage.count(20, 600), stage.count(50, 1448)
    packets = [
        (True, SYN, 0),
        (False, SYN | ACK, 0),
        (True, ACK, 0),
        (True, ACK | PSH, asked),
        (False, ACK, 0),
    ]
    for _ in range(stage.count(1, 3)):
        packets += [(False, ACK | PSH, stage.pick(answered, 1448)), (True, ACK, 0)]
    closer = stage.chance(0.5)
    packets += [
        (closer, FIN | ACK, 0),
        (not closer, stage.pick(FIN | ACK, FIN | ACK, RST), 0),
        (closer, ACK, 0),
    ]
    pauses_s = stage.random.dirichlet(np.full(len(packets), stage.between(0.05, 3))) * period_s
    times = start + (which // together + which % together / together * stage.between(0.01, 1)) * period_s
    for (from_client, flags, payload), pause_s in zip(packets, pauses_s, strict=True):
        connections.send(times, which, from_client, flags, payload)
        times = times + pause_s + 1e-6


def retries(stage: Stage, a: Host, b: Host) -> None:
    """A client whose server is down."""
    stage.label = UNUSUAL
    start = stage.start()
    times = stage.pick(stage.times(stage.between(5, 200), start), stage.burst(stage.count(8, 64), start))
    connections, which = Connections(stage, a, b, len(times)), np.arange(len(times))
    connections.send(times, which, True, SYN)
    if stage.chance(0.6):
        connections.send(times + connections.delay_s, which, False, RST | ACK)
    else:
        connections.send(times + 1, which, True, SYN)


def closing(stage: Stage, a: Host, b: Host) -> None:
    """A program ends, or keeps alive, all of its connections at once."""
    stage.label = UNUSUAL
    times = stage.burst(stage.count(8, 200), stage.start())
    connections, which = Connections(stage, a, b, len(times)), np.arange(len(times))
    flags, side = stage.pick(FIN | ACK, RST | ACK, ACK), stage.chance(0.5)
    connections.timestamps |= len(times) > 24
    connections.send(times, which, side, flags)
    if flags != RST | ACK:
        connections.send(times + connections.delay_s, which, not side, ACK)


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


Scene = Callable[[Stage, Host, Host], None]
# With how often each is played.
SCENES: dict[Scene, float] = {
    transfer: 4,
    messages: 2,
    requests: 3,
    load: 2,
    retries: 1,
    closing: 1.5,
    video: 4,
    telemetry: 3,
    exchange: 1.5,
    queries: 2,
    ping: 3,
    polling: 0.7,
    discovery: 1.2,
    fieldbus: 0.5,
}
