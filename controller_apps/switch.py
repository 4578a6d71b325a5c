"""One connected switch: the entries that it should hold, against those that it does.

Owners say what they want with `put`. Only differences are sent, and an entry counts as confirmed only
after a barrier that the switch answered without refusing it.
"""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import count

from weirgate.controller_apps.openflow import messages as m

RETRY_S = 2.0
# While a read is unanswered for less than this, it is not asked again.
READ_PATIENCE_S = 1.0

MeterOwner = tuple[str, int]  # what it is for, and the number of that port or rule

log = logging.getLogger(__name__)


class Switch:
    def __init__(self, dpid: int, connected: m.Connected) -> None:
        self.id = dpid
        self.address = connected.address
        self.tables = connected.tables
        self.ports = {port.number: port for port in connected.ports}
        self.usable_meters = 0
        self.meters: dict[MeterOwner, m.SetMeter] = {}
        self.refused: dict[int, str] = {}  # by cookie
        self.surveyed = False  # true once it is known what the switch held on connecting
        self._wanted: dict[int, m.Entry] = {}
        self._wanted_by: Counter[int] = Counter()
        self._owned: dict[Hashable, tuple[int, ...]] = {}
        self._dirty: set[int] = set()
        self._sent: dict[int, int] = {}  # the xid that added each cookie; 0 if it was found there
        self._unconfirmed: dict[int, int] = {}  # the other way round
        self._found_meters: set[int] = set()
        self._meter_requests: list[m.SetMeter | m.DeleteMeter] = []
        self._reading: dict[type, float] = {}
        self._outgoing: list[tuple[int, m.Request]] = []
        self._xids = count(1)
        self._survey_xid: int | None = None
        self._flows_asked = 0
        self._retry_at = 0.0
        self._survey()

    @property
    def name(self) -> str:
        return f"{self.id:016x}"

    @property
    def entry_count(self) -> int:
        return len(self._wanted)

    def put(self, owner: Hashable, entries: Iterable[m.Entry] = ()) -> None:
        """Replace all that `owner` wants. An entry with a lease is sent again, which renews it."""
        new = {entry.cookie: entry for entry in entries}
        old = self._owned.pop(owner, ())
        if new:
            self._owned[owner] = tuple(new)
        self._wanted |= new
        self._wanted_by.update(new.keys())
        self._wanted_by.subtract(old)
        for cookie in old:
            if not self._wanted_by[cookie]:
                del self._wanted[cookie], self._wanted_by[cookie]
                self.refused.pop(cookie, None)
        self._dirty.update(old, new)

    def holds(self, entry: m.Entry) -> bool:
        """Whether the switch is known to hold `entry`."""
        return entry.cookie in self._sent and self._sent[entry.cookie] not in self._unconfirmed

    def meter(self, owner: MeterOwner, rate_pps: int, burst: int, prefer: int | None = None) -> int | None:
        """The id of `owner`'s meter, or None if the switch has none to spare."""
        if owner not in self.meters:
            taken = {meter.id for meter in self.meters.values()}
            if prefer is None or not 0 < prefer <= self.usable_meters // 2 or prefer in taken:
                prefer = next((each for each in range(self.usable_meters, 0, -1) if each not in taken), None)
            if prefer is None:
                return None
            self.meters[owner] = m.SetMeter(prefer, rate_pps, burst)
            self._meter_requests.append(self.meters[owner])
        return self.meters[owner].id

    def set_rate(self, owner: MeterOwner, rate_pps: int) -> None:
        if owner in self.meters and self.meters[owner].rate_pps != rate_pps:
            self.meters[owner] = replace(self.meters[owner], rate_pps=rate_pps)
            self._meter_requests.append(self.meters[owner])

    def free_meter(self, owner: MeterOwner) -> None:
        if meter := self.meters.pop(owner, None):
            self._meter_requests.append(m.DeleteMeter(meter.id))

    def send(self, request: m.Request) -> int:
        xid = next(self._xids)
        self._outgoing.append((xid % 2**32, request))
        return xid

    def read(self, request: m.ReadPorts | m.ReadMeters | m.ReadFlows, now: float) -> None:
        if now - self._reading.get(type(request), -READ_PATIENCE_S) < READ_PATIENCE_S or self._survey_xid:
            return
        self._reading[type(request)] = now
        xid = self.send(request)
        if isinstance(request, m.ReadFlows):
            self._flows_asked = xid

    def take(self, event: m.Event) -> None:
        match event:
            case m.PortCounters():
                self._reading.pop(m.ReadPorts, None)
            case m.MeterCounters():
                self._reading.pop(m.ReadMeters, None)
                if self._survey_xid:
                    self._found_meters = set(event.ids.tolist())
            case m.FlowCounters() if event.xid == self._flows_asked % 2**32:
                self._reading.pop(m.ReadFlows, None)
                self._compare(set(event.cookies.tolist()))
            case m.MeterFeatures(usable):
                self.usable_meters = usable
            case m.Confirmed(xid):
                self._confirm(self._unwrapped(xid))
            case m.Refused(xid, reason):
                self._refuse(self._unwrapped(xid), reason)
            case m.PortState(number):
                self.ports[number] = event

    def flush(self, now: float) -> list[tuple[int, m.Request]]:
        """All that is now to be sent, each with its xid."""
        if self.refused and now >= self._retry_at:
            self._retry_at = now + RETRY_S
            self._dirty.update(self.refused)
        if (self._dirty or self._meter_requests) and not self._survey_xid:
            queued, self._outgoing = self._outgoing, []
            self._patch(now)
            self._outgoing += queued  # a probe frame must find its entries in place
        outgoing, self._outgoing = self._outgoing, []
        return outgoing

    def _patch(self, now: float) -> None:
        # Deleting a meter deletes the entries that use it, so one that is wanted again is only changed.
        meters = {request.id: request for request in self._meter_requests}
        for request in meters.values():
            if isinstance(request, m.SetMeter):
                self.send(replace(request, exists=request.id in self._found_meters))
                self._found_meters.add(request.id)
        if self._outgoing:
            self.send(m.Barrier())
        added = [self._wanted[cookie] for cookie in self._dirty if cookie in self._wanted]
        for entry in sorted(added, key=lambda entry: (-entry.table, -entry.priority, entry.cookie)):
            if entry.lease_s or entry.cookie not in self._sent:
                renews = self.holds(entry)
                xid = self.send(entry)
                self._unconfirmed[xid] = entry.cookie
                if not renews:
                    self._sent[entry.cookie] = xid
        for cookie in sorted(self._dirty - self._wanted.keys()):
            if self._sent.pop(cookie, None) is not None:
                self.send(m.DeleteEntry(cookie))
        for request in meters.values():
            if isinstance(request, m.DeleteMeter) and request.id in self._found_meters:
                self.send(request)
                self._found_meters.remove(request.id)
        if self._outgoing:
            self.send(m.Barrier())
        if not self.refused:
            self._retry_at = now + RETRY_S
        self._dirty.clear()
        self._meter_requests.clear()

    def _survey(self) -> None:
        self.send(m.ReadMeterFeatures())
        self.send(m.ReadMeters())
        self._flows_asked = self.send(m.ReadFlows(polled_only=False))
        self._survey_xid = self.send(m.Barrier())

    def _compare(self, found: set[int]) -> None:
        if self._survey_xid:
            self._dirty |= found | self._wanted.keys()
            self._sent = dict.fromkeys(found, 0)
            self._unconfirmed.clear()
            return
        asked = self._flows_asked
        missing = [c for c in self._sent.keys() - found if c & m.COOKIE_POLLED and self._sent[c] < asked]
        if missing:
            log.warning(
                "switch %s has lost %d of Weirgate's entries; putting them back", self.name, len(missing)
            )
            for cookie in missing:
                del self._sent[cookie]
            self._survey()

    def _confirm(self, xid: int) -> None:
        if xid == self._survey_xid:
            self._survey_xid, self.surveyed = None, True
            self._meter_requests += self.meters.values()
        for earlier in [each for each in self._unconfirmed if each < xid]:
            self.refused.pop(self._unconfirmed.pop(earlier), None)

    def _refuse(self, xid: int, reason: str) -> None:
        cookie = self._unconfirmed.pop(xid, None)
        if cookie is None or cookie not in self._wanted:
            return
        if not self.refused:
            log.warning(
                "switch %s refused an entry for table %d: %s", self.name, self._wanted[cookie].table, reason
            )
        self._sent.pop(cookie, None)
        self.refused[cookie] = reason

    def _unwrapped(self, xid: int) -> int:
        """The latest of our ever-growing xids that reads as `xid` in 32 bits."""
        latest = next(self._xids)
        return latest - (latest - xid) % 2**32
