"""Chooses the conversations that a switch counts in place of sampling them, and when to look again.

Steady, harmless traffic gets an entry of its own, which leaves the port's sampling allowance to whatever
is new. A *closer look* samples all of a port's traffic for a moment, in case an attack hides in there.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np

from weirgate.detectors.addresses import BROADCAST
from weirgate.detectors.conversation import Conversation, common_conversation
from weirgate.detectors.devices import Device, Devices
from weirgate.detectors.headers import ETH_ARP, Protocol
from weirgate.detectors.streams import Streams

MAX_PER_DEVICE = 8
MAX_PER_PORT = 64
# A stream must go this long without doubt before it is counted.
TRUST_AFTER_S = 0.5
IDLE_S = 30.0
LOOK_S = 0.3
# Ports that carry much counted traffic get a look this often, even if their rate never jumps.
ROUTINE_LOOK_S = 5.0
ROUTINE_LOOK_PPS = 200

_REPEATED_ARPS = 3
_STILL_SENDING = 0.2  # recent samples
_NARROWING_SAMPLES = 12


@dataclass(eq=False, slots=True)
class Counted:
    id: int
    device: Device
    port: int
    conversation: Conversation
    active_at: float
    rate_pps: float = 0.0


class Counting:
    def __init__(self) -> None:
        self.at_port: dict[int, list[Counted]] = defaultdict(list)
        self.looking: dict[int, float] = {}  # until when, by port
        # For the caller to act on and clear.
        self.changed: list[Counted] = []  # each once when it is added, and once when it is removed
        self.looks_changed: set[int] = set()
        self._looked_at: dict[int, float] = {}
        self._ids = count()

    def rate_pps(self, port: int) -> float:
        return sum(counted.rate_pps for counted in self.at_port.get(port, ()))

    def look(self, port: int, now: float) -> bool:
        """Start or prolong a closer look, if the port has anything to hide. True if it starts one."""
        if not self.at_port.get(port):
            return False
        starts = port not in self.looking
        self.looking[port] = self._looked_at[port] = now + LOOK_S
        if starts:
            self.looks_changed.add(port)
        return starts

    def read(self, counted: Counted, rate_pps: float, now: float) -> None:
        # On a busy shared port, one conversation can surge without moving the port's total.
        if counted.rate_pps and rate_pps > 2 * counted.rate_pps + ROUTINE_LOOK_PPS:
            self.look(counted.port, now)
        counted.rate_pps = rate_pps
        if rate_pps:
            counted.active_at = now

    def uncover(self, port: int, attack: np.ndarray) -> None:
        """Stop counting whatever would keep packets like `attack` from the sampler."""
        self._drop(
            port, [counted for counted in self.at_port[port] if counted.conversation.covers(attack).any()]
        )

    def review(self, streams: Streams, devices: Devices, now: float) -> None:
        for port in [port for port, until in self.looking.items() if until <= now]:
            del self.looking[port]
            self.looks_changed.add(port)
        for port, entries in list(self.at_port.items()):
            self._drop(port, [c for c in entries if now - c.active_at > IDLE_S or c.device.port != port])
            if now - self._looked_at[port] > ROUTINE_LOOK_S and self.rate_pps(port) > ROUTINE_LOOK_PPS:
                self.look(port, now)

        table = streams.table
        trusted = (table["recent_samples"] > _STILL_SENDING) & (table["doubted_at"] < now - TRUST_AFTER_S)
        rows = np.flatnonzero(trusted & ~table["pinned"] & (table["samples"] >= _REPEATED_ARPS))
        busy = streams.current(rows, now).all(axis=1)
        for row in rows[busy | (table["protocol"][rows] == Protocol.ARP)].tolist():
            device = devices.by_id.get(int(table["sender"][row]))
            headers = streams.latest(row, _NARROWING_SAMPLES)
            if table["protocol"][row] == Protocol.ARP:
                # Asking the same again says nothing new, but an answer may be to a challenge.
                headers = headers[headers["dst_mac"] == BROADCAST]
            if device is None or device.mac is None or len(headers) < _REPEATED_ARPS:
                continue
            conversation = common_conversation(headers)
            if conversation.eth_type == ETH_ARP and conversation.dst_ip is None:
                continue
            if not conversation.covers(streams.doubted_headers(device.id, now - TRUST_AFTER_S)).any():
                self._count(device, conversation, now)

    def _count(self, device: Device, conversation: Conversation, now: float) -> None:
        entries = self.at_port[device.port]
        own = [counted for counted in entries if counted.device is device]
        if any(counted.conversation == conversation for counted in own):
            return
        self._looked_at.setdefault(device.port, now)
        if len(own) >= (MAX_PER_PORT if device.gateway else MAX_PER_DEVICE) or len(entries) >= MAX_PER_PORT:
            idlest = min(own, key=lambda counted: counted.active_at, default=None)
            if idlest is None or now - idlest.active_at < ROUTINE_LOOK_S:
                return
            self._drop(device.port, [idlest])
        counted = Counted(next(self._ids), device, device.port, conversation, now)
        self.at_port[device.port].append(counted)
        self.changed.append(counted)

    def _drop(self, port: int, gone: list[Counted]) -> None:
        self.changed += gone
        self.at_port[port] = [counted for counted in self.at_port[port] if counted not in gone]
        if not self.at_port[port]:
            del self.at_port[port]
