"""Keeps one incident for each attacker, from its first verdict until it has been quiet for a while."""

import logging
from dataclasses import dataclass
from itertools import count

import numpy as np

from weirgate.controller_apps.metrics import Metrics
from weirgate.controller_apps.records import Incident, Record, Rule, Saved, Sender, Victim
from weirgate.controller_apps.rules import step_of
from weirgate.controller_apps.suspect import Suspect
from weirgate.detectors.addresses import ip_packed, ip_text, mac_number, mac_text
from weirgate.detectors.devices import Device
from weirgate.detectors.evidence import explain
from weirgate.detectors.monitor import Monitor
from weirgate.models.detector import Detector
from weirgate.models.policy.ladder import Step

# An attack that returns this soon after its last suspect was released is the same incident.
LINGER_S = 1.0

log = logging.getLogger(__name__)


@dataclass
class Case:
    incident: Incident
    sender: Device
    victim: int | None
    suspected_at: float


class Incidents:
    def __init__(
        self,
        monitor: Monitor,
        detector: Detector,
        saved: Saved,
        journal: list[Record],
        metrics: Metrics,
        now: float,
    ) -> None:
        self.open: dict[int, Case] = {}  # by sender id
        self._monitor = monitor
        self._detector = detector
        self._journal = journal
        self._metrics = metrics
        self._ids = count(saved.last_incident_id + 1)
        for incident in saved.incidents:
            self._resume(incident, [rule for rule in saved.rules if rule.incident == incident.id], now)

    def report(self, suspect: Suspect, now: float) -> Incident:
        """The sender's incident, opened now if it has none."""
        if suspect.sender.id not in self.open:
            incident = self._describe(suspect, now)
            victim = int(self._monitor.streams.table["receiver"][suspect.stream])
            self.open[suspect.sender.id] = Case(incident, suspect.sender, victim, now)
            self._journal.append(incident)
            self._metrics.incidents.labels(incident.kind).inc()
            log.warning(
                "incident %d: %s from %s: %s", incident.id, incident.kind, incident.device, incident.reason
            )
        return self.open[suspect.sender.id].incident

    def note_activity(self, suspect: Suspect, now: float) -> None:
        if case := self.open.get(suspect.sender.id):
            case.suspected_at = now
            rate_pps = round(self._monitor.streams.rate_pps(suspect.stream))
            if rate_pps > 1.05 * case.incident.peak_pps:
                case.incident.peak_pps = rate_pps
                self._journal.append(case.incident)

    def note_rule(self, rule: Rule, live: list[Rule], now: float) -> None:
        """Follow a change in one rule's state; `live` are all rules that have not ended."""
        for incident in (case.incident for case in self.open.values() if case.incident.id == rule.incident):
            if rule.state in ("active", "advised") and step_of(rule) > Step[incident.action.upper()]:
                incident.action = rule.action
            if rule.state == "active" and not incident.enforced:
                incident.enforced = True
                self._metrics.time_to_mitigate.observe(now - incident.started)
            if rule.state in ("refused", "active"):
                incident.note = rule.error and f"The switch refused the rule: {rule.error}."
            incident.blocked = any(each.incident == incident.id and each.state == "active" for each in live)
            self._journal.append(incident)

    def close(self, case: Case, now: float) -> None:
        del self.open[case.sender.id]
        case.incident.ended, case.incident.blocked = now, False
        self._journal.append(case.incident)
        log.info("incident %d has ended", case.incident.id)

    def _resume(self, incident: Incident, rules: list[Rule], now: float) -> None:
        devices, named = self._monitor.devices, incident.device
        if named.key is None or any(rule.device.key is None and rule.action != "shut_port" for rule in rules):
            sender: Device | None = devices.strangers(self._monitor.ports.row(named.place))
        else:
            sender = devices.by_mac.get(named.key)
        incident.blocked = False
        if sender is None or sender.id in self.open:
            incident.ended = now
        else:
            victim = devices.by_mac.get((sender.vlan, mac_number(incident.victim.mac or "0" * 12)))
            self.open[sender.id] = Case(incident, sender, victim.id if victim else None, now)
        self._journal.append(incident)

    def _describe(self, suspect: Suspect, now: float) -> Incident:
        streams, devices, conversation = self._monitor.streams, self._monitor.devices, suspect.conversation
        assert conversation is not None
        headers = streams.table["headers"][suspect.stream]
        covered = conversation.covers(headers) & streams.current(np.array([suspect.stream]), now)[0]
        culprit = self._culprit(suspect.sender, headers[covered])
        device = Sender.of(culprit, self._monitor.ports.places[suspect.sender.port])
        source = conversation.src_ip
        owner = source and devices.owner(suspect.sender.vlan, ip_packed(source))
        if culprit.gateway or (device.ip is None and not owner):
            device.ip = source or device.ip
        receiver = devices.by_id.get(int(streams.table["receiver"][suspect.stream]))
        evidence = explain(self._detector, suspect.features)
        autoencoder, svm, odds, _ = suspect.evidence.tolist()
        return Incident(
            id=next(self._ids),
            kind=suspect.kind,
            started=float(streams.table["sampled_at"][suspect.stream][covered].min(initial=now)),
            device=device,
            victim=Victim(
                ip=conversation.dst_ip,
                mac=mac_text(receiver.mac) if receiver and receiver.mac else None,
                service_port=conversation.dst_port,
            ),
            forged_sources=source is None or source not in (device.ip, *map(ip_text, culprit.addresses)),
            peak_pps=round(streams.rate_pps(suspect.stream)),
            reason="; ".join(map(str, evidence)),
            evidence=evidence,
            scores={
                "autoencoder": round(autoencoder, 2),
                "svm": round(svm, 2),
                "attack_log_odds": round(odds, 2),
            },
        )

    def _culprit(self, sender: Device, headers: np.ndarray) -> Device:
        """For strangers, the one MAC that they use if it is nobody else's, or else the port's only device."""
        devices = self._monitor.devices
        if sender.mac is not None:
            return sender
        used = set(zip(headers["vlan"].tolist(), headers["src_mac"].tolist(), strict=True))
        if len(used) == 1 and not used & devices.by_mac.keys():
            vlan, mac = used.pop()
            return Device(sender.id, sender.port, mac, vlan, 0.0, 0.0)
        known = devices.at_port[sender.port]
        return next(iter(known)) if len(known) == 1 else sender
