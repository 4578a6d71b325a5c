"""Plays recorded packets to a monitor as a switch would: capped samples, and counters only when polled."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from weirgate.detectors.counters import Counters
from weirgate.detectors.counting import Counted
from weirgate.detectors.monitor import BURST_SAMPLES, Measured, Monitor
from weirgate.detectors.polling import Poll
from weirgate.detectors.ports import Place, SamplingCap, sampling_rate_pps

_SWITCH = 1
_UNCOUNTED = -1


class Recording(NamedTuple):
    """Packets in order of time. Ports are numbered from 0."""

    times: np.ndarray
    headers: np.ndarray
    in_ports: np.ndarray
    out_ports: np.ndarray  # -1 for a packet that leaves at no one port


class Replay:
    def __init__(self, recording: Recording, start: float, flow_counters: bool = True) -> None:
        self.monitor = Monitor(start)
        self.now = start
        self._recording = recording
        self._flow_counters = flow_counters
        ports = int(max(recording.in_ports.max(), recording.out_ports.max())) + 1
        self._numbers = np.arange(ports, dtype=np.uint64)
        self._rows = np.array([self.monitor.ports.row(Place(_SWITCH, port)) for port in range(ports)])
        self._traffic = np.zeros((ports, 4), np.uint64)
        self._missed = np.zeros((ports, 2), np.uint64)
        self._caps = [SamplingCap() for _ in range(ports)]
        self._played = 0
        self._entry_of = np.full(len(recording.times), _UNCOUNTED)
        self._counted: dict[int, Counted] = {}
        self._counted_packets = np.zeros(0, np.uint64)
        self._flows = Counters(1)
        self.monitor.connect(_SWITCH)

    def next_step(self) -> float:
        """When a live controller would take its next step."""
        times = self._recording.times
        burst_at = times[min(self._played + BURST_SAMPLES, len(times)) - 1]
        return float(np.clip(burst_at, self.monitor.next_step(BURST_SAMPLES), self.monitor.next_step(0)))

    def step(self, now: float) -> Measured:
        """Play the packets up to `now`, and let the monitor take a step."""
        self.now = now
        first, self._played = self._played, int(np.searchsorted(self._recording.times, now, "right"))
        span = slice(first, self._played)
        self._count_traffic(span)
        sampled = first + self._sample(span)
        ports = self._rows[self._recording.in_ports[sampled]]
        measured = self.monitor.step(ports, self._recording.headers[sampled], now)
        self._install_entries()
        for _, poll in self.monitor.polls(now):
            self._answer(poll, now)
        return measured

    def _count_traffic(self, span: slice) -> None:
        lengths = self._recording.headers["length"][span]
        size = len(self._numbers) + 1
        for direction, ports in enumerate((self._recording.in_ports[span], self._recording.out_ports[span])):
            for column, weights in ((direction, None), (direction + 2, lengths)):
                self._traffic[:, column] += np.bincount(ports + 1, weights, size)[1:].astype(np.uint64)

    def _sample(self, span: slice) -> np.ndarray:
        ports, entries = self._recording.in_ports[span], self._entry_of[span]
        looked_at = np.zeros(len(self.monitor.ports.table["used"]), bool)
        looked_at[list(self.monitor.counting.looking)] = True
        offered = (entries == _UNCOUNTED) | looked_at[self._rows[ports]]
        self._counted_packets += np.bincount(entries[~offered], minlength=len(self._counted_packets)).astype(
            np.uint64
        )

        indices = np.flatnonzero(offered)
        indices = indices[np.argsort(ports[indices], kind="stable")]
        times = self._recording.times[span][indices].tolist()
        counts = np.bincount(ports[indices], minlength=len(self._numbers))
        taken: list[int] = []
        end = 0
        for port in np.flatnonzero(counts).tolist():
            start, end = end, end + int(counts[port])
            while (start := bisect_left(times, self._caps[port].next_at, start, end)) < end:
                self._caps[port].take(times[start])
                taken.append(start)
                start += 1
        left_out = np.delete(indices, taken)
        for column, weights in enumerate((None, self._recording.headers["length"][span][left_out])):
            self._missed[:, column] += np.bincount(ports[left_out], weights, len(self._numbers)).astype(
                np.uint64
            )
        return np.sort(indices[taken])

    def _install_entries(self) -> None:
        counting, devices, recording = self.monitor.counting, self.monitor.devices, self._recording
        for counted in counting.changed:
            if counted.id in self._counted:
                del self._counted[counted.id]
                self._entry_of[self._entry_of == counted.id] = _UNCOUNTED
                continue
            self._counted[counted.id] = counted
            self._counted_packets = np.append(self._counted_packets, np.uint64(0))
            port = self.monitor.ports.places[counted.port].port
            rest = self._played + np.flatnonzero(recording.in_ports[self._played :] == port)
            headers = recording.headers[rest]
            matches = counted.conversation.covers(headers) & (headers["src_mac"] == counted.device.mac)
            self._entry_of[rest[matches]] = counted.id
        for port in {device.port for device in devices.changed}:
            self._caps[self.monitor.ports.places[port].port].rate_pps = sampling_rate_pps(
                len(devices.at_port[port])
            )
        for device in devices.challenges:
            device.challenges += 1
        for requests in (
            counting.changed,
            counting.looks_changed,
            devices.changed,
            devices.removed,
            devices.challenges,
        ):
            requests.clear()

    def _answer(self, poll: Poll, now: float) -> None:
        if poll is Poll.PORTS:
            self.monitor.read_ports(_SWITCH, self._numbers, self._traffic.copy(), now)
        elif poll is Poll.METERS:
            self.monitor.ports.read_missed(_SWITCH, self._numbers, self._missed.copy(), now)
        elif self._flow_counters:
            # A real dump also holds an entry for each port, from which the refresh period is learned.
            ids = np.array(list(self._counted), np.uint64)
            keys = np.concatenate([ids + len(self._numbers), self._numbers])
            totals = np.concatenate([self._counted_packets[ids], self._traffic[:, 0]])
            rates = self._flows.read(keys, totals[:, None], now)[: len(ids), 0]
            for counted, rate_pps in zip(self._counted.values(), rates.tolist(), strict=True):
                self.monitor.counting.read(counted, rate_pps, now)
