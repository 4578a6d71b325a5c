"""What passes between the logic and a switch, as plain values."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

# Weirgate touches only entries whose cookie starts with these bits, "WG".
COOKIE_TAG = 0x5747 << 48
COOKIE_TAG_MASK = 0xFFFF << 48
COOKIE_POLLED = 1 << 47

TO_CONTROLLER = 0xFFFFFFFD

Match = tuple[tuple[str, int | str], ...]  # OXM fields by os-ken's names


@dataclass(frozen=True)
class Entry:
    """A flow entry. Its cookie is a digest of what it does, so a dump of cookies shows what is installed."""

    table: int
    priority: int
    match: Match = ()
    meter: int | None = None
    outputs: tuple[int, ...] = ()
    goto: int | None = None
    polled: bool = True
    lease_s: int = field(default=0, compare=False)  # the switch removes it after this long; 0 for never

    @cached_property
    def cookie(self) -> int:
        content = repr(
            (self.table, self.priority, self.match, self.meter, self.outputs, self.goto, bool(self.lease_s))
        )
        digest = int.from_bytes(hashlib.blake2b(content.encode(), digest_size=6).digest()) >> 1
        return COOKIE_TAG | COOKIE_POLLED * self.polled | digest


@dataclass(frozen=True)
class DeleteEntry:
    cookie: int


@dataclass(frozen=True)
class SetMeter:
    id: int
    rate_pps: int
    burst: int
    exists: bool = False


@dataclass(frozen=True)
class DeleteMeter:
    id: int


@dataclass(frozen=True)
class SendFrame:
    port: int
    frame: bytes


@dataclass(frozen=True)
class ReadFlows:
    polled_only: bool


@dataclass(frozen=True)
class ReadPorts: ...


@dataclass(frozen=True)
class ReadMeters: ...


@dataclass(frozen=True)
class ReadMeterFeatures: ...


@dataclass(frozen=True)
class Barrier: ...


Request = (
    Entry
    | DeleteEntry
    | SetMeter
    | DeleteMeter
    | SendFrame
    | Barrier
    | ReadFlows
    | ReadPorts
    | ReadMeters
    | ReadMeterFeatures
)


@dataclass(frozen=True)
class PortState:
    number: int
    name: str
    up: bool


@dataclass(frozen=True)
class Connected:
    address: str
    tables: int
    ports: tuple[PortState, ...]


@dataclass(frozen=True)
class Disconnected:
    reason: str


@dataclass(frozen=True, slots=True)
class Sample:
    port: int
    length: int
    frame: bytes
    table: int = 0  # that of the entry that sent it


@dataclass(frozen=True)
class PortCounters:
    numbers: np.ndarray
    totals: np.ndarray  # (n, 4): packets in, packets out, bytes in, bytes out


@dataclass(frozen=True)
class MeterCounters:
    ids: np.ndarray
    dropped: np.ndarray  # (n, 2): packets and bytes


@dataclass(frozen=True)
class FlowCounters:
    xid: int
    cookies: np.ndarray
    packets: np.ndarray


@dataclass(frozen=True)
class MeterFeatures:
    usable: int  # how many meters can drop by packets/s


@dataclass(frozen=True)
class Confirmed:
    xid: int


@dataclass(frozen=True)
class Refused:
    xid: int
    reason: str


Event = (
    Connected
    | Disconnected
    | PortState
    | Sample
    | Confirmed
    | Refused
    | PortCounters
    | MeterCounters
    | FlowCounters
    | MeterFeatures
)
