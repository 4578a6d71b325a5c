"""Finds out, with LLDP, which ports lead to other switches and which to devices.

A port that comes up carries nothing until it has been probed. A switch that has lost its controller still
forwards, and treating two ports that face it as edges would close a loop. So its links last until a port
goes down, and of the ports that then come back, only one opens.
"""

from dataclasses import dataclass
from enum import Enum

from weirgate.controller_apps import probes
from weirgate.controller_apps.topology import Link, Paths
from weirgate.detectors.ports import Place

PROBING_S = 0.25
# A link between connected switches is avoided after this much silence, and probed afresh after this.
SILENT_S, DEAD_S = 5.0, 15.0
# A port that stays down for longer than this may have been plugged into something else.
FLAP_S = 30.0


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
        self._faced: dict[Place, tuple[int, float]] = {}  # the switch at a lost link's far end, and when
        self._due_at = 0.0

    @property
    def links(self) -> list[Link]:
        return sorted(self._heard_at)

    def role(self, place: Place) -> Role | None:
        port = self._ports.get(place)
        return port.role if port else None

    def is_held(self, place: Place) -> bool:
        """Whether a port stays closed because it faced a switch that is away and has another way in."""
        if place not in self._faced or self.role(place) is not Role.PROBING:
            return False
        away = self._faced[place][0]
        if any(other.switch == away for other in self._ports):
            return False
        opened = (
            other
            for other, (switch, _) in self._faced.items()
            if switch == away and self.role(other) is Role.EDGE
        )
        return any(end.switch == away for end in self._link_at) or any(opened)

    def port_up(self, place: Place, now: float, was: Role = Role.PROBING) -> None:
        """`was` is the role that the switch's own entries still give the port."""
        if place in self._ports:
            return
        if place in self._faced and now - self._faced[place][1] > FLAP_S:
            del self._faced[place]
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
                self._faced.pop(end, None)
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
            if port.role is Role.PROBING and now - port.since >= PROBING_S and not self.is_held(place):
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
        for link in silent:
            if now - self._heard_at[link] > DEAD_S:
                self._unlink(link, now)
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
            self._faced[end] = link[link[0] == end].switch, now
            self._set_role(end, Role.PROBING, now)
        self._find_paths()

    def _find_paths(self) -> None:
        self.paths = Paths(set(self._heard_at), self._silent)
