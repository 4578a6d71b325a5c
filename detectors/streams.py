"""Streams: what one sender sends to one receiver in one protocol. They are what the models score.

A stream keeps its latest sampled headers and its packet rate. The rate is its samples plus its share of
the packets that the port's sampling cap left out.
"""

from collections import Counter, defaultdict

import numpy as np

from weirgate.detectors.apportion import apportion
from weirgate.detectors.conversation import Conversation
from weirgate.detectors.counters import FAST, SCALES_S, averaged
from weirgate.detectors.devices import NOBODY
from weirgate.detectors.headers import HEADER, Purpose
from weirgate.detectors.ports import Ports
from weirgate.detectors.rows import Rows

KEPT_SAMPLES = 32
# A sample counts for this long, and a stream with none left has ended.
WINDOW_S = 2.0
# Beyond these, a sender's further receivers share one stream per protocol. A flood that is spread thinly
# over many victims therefore still adds up in one place.
MAX_STREAMS_PER_SENDER = 8
MAX_STREAMS = 30_000

_RECENT_S = 0.1

Key = tuple[int, int, int]  # sender, receiver, protocol


class Streams:
    def __init__(self) -> None:
        self.table = Rows(
            sender=np.int64,
            receiver=np.int64,
            protocol=np.int64,
            port=np.int64,
            started=float,
            last_sample=float,
            doubted_at=float,
            samples=np.int64,
            recent_samples=float,
            refusals=np.int64,
            refused_port=np.int64,
            withheld=float,  # packets that a throttle kept from the sampler since the last update
            pinned=bool,
            rate_pps=(float, (len(SCALES_S),)),
            headers=(HEADER, (KEPT_SAMPLES,)),
            sampled_at=(float, (KEPT_SAMPLES,)),
        )
        self._open: dict[Key, int] = {}
        self._open_count: Counter[int] = Counter()
        self._pinned: dict[int, dict[int, Conversation]] = defaultdict(dict)  # by sender, then by row

    def find(self, sender: int, receiver: int, protocol: int) -> int:
        """That stream's row, or NOBODY. One that is under a rule comes first."""
        key = (sender, receiver, protocol)
        pinned = (row for row in self._pinned.get(sender, ()) if self._key(row) == key)
        return next(pinned, self._open.get(key, NOBODY))

    def rate_pps(self, row: int) -> float:
        return float(self.table["rate_pps"][row, FAST])

    def latest(self, row: int, count: int) -> np.ndarray:
        """Up to `count` of a stream's headers, newest first."""
        samples = self.table["samples"][row]
        return self.table["headers"][row, (samples - 1 - np.arange(min(count, samples))) % KEPT_SAMPLES]

    def forwarded_share(self, row: int, since: float) -> float:
        recent = self.table["sampled_at"][row] > since
        return float(self.table["headers"]["forwarded"][row, recent].sum() / max(recent.sum(), 1))

    def doubted_headers(self, sender: int, since: float) -> np.ndarray:
        """The latest headers of a sender's streams that are under a rule, or have been in doubt `since`."""
        table = self.table
        doubted = table["pinned"] | (table["doubted_at"] >= since)
        rows = np.flatnonzero(doubted & table["used"] & (table["sender"] == sender))
        return np.concatenate(
            [np.zeros(0, HEADER), *(self.latest(row, KEPT_SAMPLES) for row in rows.tolist())]
        )

    def current(self, rows: np.ndarray, now: float) -> np.ndarray:
        """(n, KEPT_SAMPLES): which of the kept samples still count."""
        filled = np.arange(KEPT_SAMPLES) < self.table["samples"][rows, None]
        return filled & (self.table["sampled_at"][rows] > now - WINDOW_S)

    def pin(self, row: int, conversation: Conversation) -> None:
        """Tie a stream to the conversation that a rule covers.

        The sender's other packets start streams of their own, so its ordinary traffic is not judged
        together with the attack, and an attack that slips past the rule is seen afresh.
        """
        self._close(row)
        self.table["pinned"][row] = True
        self._pinned[int(self.table["sender"][row])][row] = conversation

    def add_pinned(self, sender: int, port: int, conversation: Conversation, now: float) -> int:
        row = self.table.add(sender=sender, receiver=NOBODY, port=port, started=now, last_sample=now)
        self.pin(row, conversation)
        return row

    def remove(self, row: int) -> None:
        sender = int(self.table["sender"][row])
        self._close(row)
        self._pinned[sender].pop(row, None)
        if not self._pinned[sender]:
            del self._pinned[sender]
        self.table.remove(row)

    def expire(self, now: float, keep: set[int]) -> None:
        table = self.table
        ended = table["used"] & ~table["pinned"] & (table["last_sample"] < now - WINDOW_S)
        for row in set(np.flatnonzero(ended).tolist()) - keep:
            self.remove(row)

    def add_samples(
        self, ports: np.ndarray, senders: list[int], receivers: list[int], headers: np.ndarray, now: float
    ) -> np.ndarray:
        """File samples under their streams. Returns each one's row, less those that found no room."""
        rows = [NOBODY] * len(headers)
        for sender in self._pinned.keys() & senders:
            own = np.array(senders) == sender
            for row, conversation in self._pinned[sender].items():
                for index in np.flatnonzero(own & conversation.covers(headers)).tolist():
                    rows[index] = row
        keys = zip(senders, receivers, headers["protocol"].tolist(), strict=True)
        for index, (key, port) in enumerate(zip(keys, ports.tolist(), strict=True)):
            if rows[index] == NOBODY:
                rows[index] = self._open[key] if key in self._open else self._start(key, port, now)
        for index in np.flatnonzero(headers["purpose"] == Purpose.UNREACHABLE).tolist():
            refused = self.find(receivers[index], senders[index], int(headers["refused_protocol"][index]))
            if refused != NOBODY:
                self.table["refusals"][refused] += 1
                self.table["refused_port"][refused] = headers["refused_port"][index]

        filed = np.array(rows)
        order = np.argsort(filed, kind="stable")[np.count_nonzero(filed == NOBODY) :]
        filed = filed[order]
        rank = np.arange(len(filed)) - np.searchsorted(filed, filed)
        slots = (self.table["samples"][filed] + rank) % KEPT_SAMPLES
        self.table["headers"][filed, slots] = headers[order]
        self.table["sampled_at"][filed, slots] = self.table["last_sample"][filed] = now
        self.table["port"][filed] = ports[order]
        np.add.at(self.table["samples"], filed, 1)
        return filed

    def update_rates(self, sampled: np.ndarray, ports: Ports, elapsed_s: float, now: float) -> np.ndarray:
        """Advance every rate by `elapsed_s`. Returns the rows of the streams that carried packets."""
        table, missed = self.table, ports.table["missed"]
        packets = np.bincount(sampled, minlength=len(table["used"])).astype(float)
        table["recent_samples"][:] = table["recent_samples"] * np.exp(-elapsed_s / _RECENT_S) + packets
        if missed.any():
            rows = np.flatnonzero(table["used"] & (missed[table["port"], 0] > 0))
            port, current = table["port"][rows], self.current(rows, now)
            sizes = (table["headers"]["length"][rows] * current).sum(axis=1) / np.maximum(
                current.sum(axis=1), 1
            )
            # A slow counter tells of a time before a young stream began.
            was_there = now - table["started"][rows] > ports.table["missed_span_s"][port] - _RECENT_S
            known = current.any(axis=1)
            rows, port = rows[known], port[known]
            packets[rows] += was_there[known] * apportion(
                port, table["recent_samples"][rows], sizes[known], *missed.T
            )
            missed[:] = 0
        packets += table["withheld"]
        table["withheld"][:] = 0
        table["rate_pps"][:] = averaged(table["rate_pps"], packets / elapsed_s, elapsed_s)
        return np.flatnonzero(packets >= 1)

    def _start(self, key: Key, port: int, now: float) -> int:
        sender, receiver, protocol = key
        if receiver != NOBODY and self._open_count[sender] >= MAX_STREAMS_PER_SENDER:
            shared = (sender, NOBODY, protocol)
            return self._open[shared] if shared in self._open else self._start(shared, port, now)
        if len(self.table) >= MAX_STREAMS:
            return NOBODY
        self._open_count[sender] += 1
        self._open[key] = self.table.add(
            sender=sender, receiver=receiver, protocol=protocol, port=port, started=now, doubted_at=now
        )
        return self._open[key]

    def _key(self, row: int) -> Key:
        return (
            self.table["sender"].item(row),
            self.table["receiver"].item(row),
            self.table["protocol"].item(row),
        )

    def _close(self, row: int) -> None:
        key = self._key(row)
        if self._open.get(key) == row:
            del self._open[key]
            self._open_count[key[0]] -= 1
            if not self._open_count[key[0]]:
                del self._open_count[key[0]]
