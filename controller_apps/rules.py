"""The life of a rule: pushed to its switch, confirmed, renewed, and ended.

A rule's state follows what the switch has said, never what was sent to it.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from weirgate.controller_apps import pipeline
from weirgate.controller_apps.metrics import Metrics
from weirgate.controller_apps.openflow.messages import Entry, FlowCounters, MeterCounters
from weirgate.controller_apps.records import AuditEntry, Origin, Record, Rule, RuleState, Saved, Sender
from weirgate.controller_apps.switch import RETRY_S, Switch
from weirgate.controller_apps.switching import sampling_meter
from weirgate.detectors.counters import UNSUPPORTED
from weirgate.models.policy.ladder import THROTTLE_PPS, Step

_MAX_LEASE_S = 65_535  # OpenFlow's hard timeout has 16 bits
_THROTTLE_BURST = 20

log = logging.getLogger(__name__)


@dataclass
class _Installed:
    entries: Sequence[Entry] = ()
    renew_at: float = math.inf
    counted: int | None = None  # the switch's total of what it dropped, at the last reading


class Rules:
    def __init__(
        self,
        switches: dict[int, Switch],
        enforce: bool,
        saved: Saved,
        journal: list[Record],
        metrics: Metrics,
    ) -> None:
        self.live: dict[int, Rule] = {}
        self.changed: list[Rule] = []  # those in a new state, for the caller to act on and clear
        self._switches = switches
        self._enforce = enforce
        self._journal = journal
        self._metrics = metrics
        self._installed: dict[int, _Installed] = {}
        self._ids = count(saved.last_rule_id + 1)
        for rule in saved.rules:
            self._adopt(rule)

    def add(self, origin: Origin, step: Step, now: float, **fields: Any) -> Rule:
        rule = Rule(
            id=next(self._ids), origin=origin, action=step.label, state="pending", created=now, **fields
        )
        self._adopt(rule)
        self._install(rule, now)
        self._metrics.rules.labels(rule.action, origin).inc()
        self._audit(origin, f"added rule {rule.id}: {describe(rule)}", now)
        return rule

    def renew(self, rule: Rule, expires: float, now: float) -> None:
        rule.expires = expires
        self._save(rule)
        self._install(rule, now)

    def move(self, device: Sender, now: float) -> None:
        """A rule against a device follows it."""
        for rule in self.against(device):
            if rule.device.place != device.place:
                self._uninstall(rule)
                rule.device = device
                self._save(rule)
                self._install(rule, now)

    def against(self, device: Sender) -> list[Rule]:
        return [rule for rule in self.live.values() if rule.device.identity == device.identity]

    def end(self, rule: Rule, state: RuleState, actor: Origin, now: float) -> None:
        self._uninstall(rule)
        del self.live[rule.id], self._installed[rule.id]
        rule.ended = now
        self._set_state(rule, state)
        self._audit(actor, f"rule {rule.id} {state}", now)

    def start(self, switch: Switch, now: float) -> None:
        self.expire(now)
        for rule in self._on(switch):
            self._installed[rule.id] = _Installed()
            self._install(rule, now)

    def expire(self, now: float) -> None:
        for rule in list(self.live.values()):
            if rule.expires is not None and now >= rule.expires:
                self.end(rule, "expired", rule.origin, now)
            elif now >= self._installed[rule.id].renew_at:
                self._install(rule, now)

    def check(self, dpid: int) -> None:
        """Bring the states of a switch's rules in line with what it holds."""
        switch = self._switches.get(dpid)
        for rule in self.live.values():
            if rule.device.place.switch != dpid or rule.state == "advised":
                continue
            entries = self._installed[rule.id].entries
            if switch is None:
                self._set_state(rule, "pending", "its switch is not connected")
            elif entries and all(map(switch.holds, entries)):
                self._set_state(rule, "active")
            elif refusals := [
                switch.refused[each.cookie] for each in entries if each.cookie in switch.refused
            ]:
                self._set_state(rule, "refused", refusals[0])
            elif entries:
                self._set_state(rule, "pending")

    def count_drops(self, switch: Switch, counters: FlowCounters | MeterCounters) -> dict[int, int]:
        """Returns the packets that each rule has dropped since the last reading, by rule id."""
        by_meter, dropped = isinstance(counters, MeterCounters), {}
        for rule in self._on(switch):
            installed = self._installed[rule.id]
            if not installed.entries or step_of(rule).throttles != by_meter:
                continue
            if isinstance(counters, MeterCounters):
                totals = counters.dropped[counters.ids == installed.entries[0].meter, 0]
            else:
                totals = counters.packets[
                    np.isin(counters.cookies, [entry.cookie for entry in installed.entries])
                ]
            if not len(totals) or UNSUPPORTED in totals:
                continue
            total = int(totals.sum())
            # After a restart the switch's total holds packets that are already on the rule's record.
            before = min(total, rule.dropped_packets) if installed.counted is None else installed.counted
            installed.counted = total
            if total != before:
                dropped[rule.id] = total - before if total > before else total
                rule.dropped_packets += dropped[rule.id]
                self._metrics.dropped.inc(dropped[rule.id])
                self._journal.append(rule)
        return dropped

    def _on(self, switch: Switch) -> list[Rule]:
        return [rule for rule in self.live.values() if rule.device.place.switch == switch.id]

    def _adopt(self, rule: Rule) -> None:
        self.live[rule.id], self._installed[rule.id] = rule, _Installed()
        rule.state = "pending" if self._enforce or rule.origin == "operator" else "advised"
        self._journal.append(rule)
        self.changed.append(rule)

    def _install(self, rule: Rule, now: float) -> None:
        switch, step, device = self._switches.get(rule.device.place.switch), step_of(rule), rule.device
        if switch is None or rule.state == "advised":
            return
        if step.throttles:
            meter = switch.meter(("rule", rule.id), THROTTLE_PPS, _THROTTLE_BURST)
            if meter is None:
                self._set_state(rule, "refused", "the switch has no meter for a throttle")
                self._installed[rule.id].renew_at = now + RETRY_S
                return
        else:
            meter = sampling_meter(switch, device.port)
        lease_s = 0 if rule.expires is None else min(max(math.ceil(rule.expires - now), 1), _MAX_LEASE_S)
        installed = self._installed[rule.id]
        installed.renew_at = now + _MAX_LEASE_S / 2 if lease_s == _MAX_LEASE_S else math.inf
        installed.entries = pipeline.restriction(
            step,
            device.port,
            device=device.key,
            conversation=rule.conversation,
            spare_known=rule.spares_known_devices,
            by_operator=rule.origin == "operator",
            meter=meter,
            lease_s=lease_s,
        )
        switch.put(("rule", rule.id), installed.entries)
        if not all(map(switch.holds, installed.entries)) and rule.state == "active":
            self._set_state(rule, "pending")

    def _uninstall(self, rule: Rule) -> None:
        self._installed[rule.id] = _Installed()
        if switch := self._switches.get(rule.device.place.switch):
            switch.put(("rule", rule.id))
            switch.free_meter(("rule", rule.id))

    def _set_state(self, rule: Rule, state: RuleState, error: str | None = None) -> None:
        if (rule.state, rule.error) != (state, error):
            rule.state, rule.error = state, error
            self._save(rule)
            self.changed.append(rule)
            log.info("rule %d is %s%s: %s", rule.id, state, f" ({error})" if error else "", describe(rule))

    def _save(self, rule: Rule) -> None:
        rule.version += 1
        self._journal.append(rule)

    def _audit(self, actor: Origin, what: str, now: float) -> None:
        self._journal.append(AuditEntry(at=now, actor=actor, what=what))


def step_of(rule: Rule) -> Step:
    return Step[rule.action.upper()]


def describe(rule: Rule) -> str:
    return f"{rule.action} {rule.traffic} from {rule.device}"
