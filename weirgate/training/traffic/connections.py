"""Harmless TCP traffic."""

from typing import Any

import numpy as np

from weirgate.detectors.headers import ACK, FIN, PSH, RST, SYN, Protocol
from weirgate.training.traffic.stage import UNUSUAL, Host, Stage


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
            Protocol.TCP,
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
