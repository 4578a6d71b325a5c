"""Finds out, with LLDP, which ports lead to other switches and which to devices.

A port that comes up carries nothing until it has been probed. A link then lasts until one of its ports
goes down: a switch that has lost its controller still forwards, and treating the ports that face it as
edges would close a loop.
"""

from dataclasses import dataclass
from enum import Enum

from weirgate.controller_apps import probes
from weirgate.controller_apps.topology import Link, Paths
from weirgate.detectors.ports import Place

PROBING_S = 0.25
SILENT_S = 5.0


class Role(Enum):
    PROBING = "probing"
    EDGE = "edge"
    TRUNK = "trunk"


_PROBE_EVERY_S = {Role.PROBING: 0.08, Role.TRUNK: 1.0, Role.EDGE: 5.0}


@dataclass(slots=True)
class _Port:
    role: Role
    since: float
    probe: bytes
    probe_at: float


class Discovery:
    def __init__(self, links: list[Link]) -> None:
        self.changed: set[Place] = set()  # ports with a new role, for the caller to act on and clear
        self.paths = Paths(set(links), set())
        self._ports: dict[Place, _Port] = {}  # those that are up, on connected switches
        self._senders: dict[bytes, Place] = {}
        self._link_at = {place: link for link in links for place in link}
        self._heard_at = dict.fromkeys(links, 0.0)
        self._silent: set[Link] = set()
        self._due_at = 0.0

    @property
    def links(self) -> list[Link]:
        return sorted(self._heard_at)

    def role(self, place: Place) -> Role | None:
        port = self._ports.get(place)
        return port.role if port else None

    def port_up(self, place: Place, now: float, was: Role = Role.PROBING) -> None:
        """`was` is the role that the switch's own entries still give the port."""
        if place in self._ports:
            return
        link = self._link_at.get(place)
        if link and was is not Role.TRUNK and self.role(link[link[0] == place]) is not Role.TRUNK:
            self._unlink(link, now)
        elif link:
            self._heard_at[link] = now
        role = Role.TRUNK if place in self._link_at else Role.EDGE if was is Role.EDGE else Role.PROBING
        self._ports[place] = _Port(role, now, probes.link_probe(place), now)
        self._senders[self._ports[place].probe] = place
        self.changed.add(place)
        self._due_at = now

    def port_down(self, place: Place, now: float) -> None:
        if port := self._ports.pop(place, None):
            del self._senders[port.probe]
            self.changed.add(place)
        if link := self._link_at.get(place):
            self._unlink(link, now)

    def disconnect(self, switch: int) -> None:
        for place in [place for place in self._ports if place.switch == switch]:
            del self._senders[self._ports.pop(place).probe]

    def hear(self, place: Place, frame: bytes, now: float) -> None:
        sender = self._senders.get(frame)
        if sender is None or sender == place or place not in self._ports:
            return
        link = (min(sender, place), max(sender, place))
        if link not in self._heard_at:
            for end in link:
                if end in self._link_at:
                    self._unlink(self._link_at[end], now)
                self._link_at[end] = link
                self._set_role(end, Role.TRUNK, now)
        known, self._heard_at[link] = link in self._heard_at, now
        if not known or link in self._silent:
            self._silent.discard(link)
            self._find_paths()

    def due_probes(self, now: float) -> list[tuple[Place, bytes]]:
        if now < self._due_at:
            return []
        due = []
        for place, port in self._ports.items():
            if port.role is Role.PROBING and now - port.since >= PROBING_S:
                self._set_role(place, Role.EDGE, now)
            if now >= port.probe_at:
                port.probe_at = now + _PROBE_EVERY_S[port.role]
                due.append((place, port.probe))
        probing = any(port.role is Role.PROBING for port in self._ports.values())
        self._due_at = now + (0 if probing else _PROBE_EVERY_S[Role.TRUNK])
        silent = {
            link
            for link, heard_at in self._heard_at.items()
            if now - heard_at > SILENT_S and all(end in self._ports for end in link)
        }
        if silent - self._silent:
            self._silent |= silent
            self._find_paths()
        return due

    def _set_role(self, place: Place, role: Role, now: float) -> None:
        if port := self._ports.get(place):
            port.role, port.since = role, now
            if role is Role.PROBING:
                port.probe_at = self._due_at = now
            self.changed.add(place)

    def _unlink(self, link: Link, now: float) -> None:
        self._heard_at.pop(link, None)
        self._silent.discard(link)
        for end in link:
            del self._link_at[end]
            self._set_role(end, Role.PROBING, now)
        self._find_paths()

    def _find_paths(self) -> None:
        self.paths = Paths(set(self._heard_at), self._silent)
