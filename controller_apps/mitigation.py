"""From scores to rules: opens suspects, asks the policy, applies the shield, and carries out the step."""

from collections import Counter

import numpy as np

from weirgate.controller_apps.config import Config
from weirgate.controller_apps.incidents import LINGER_S, Incidents
from weirgate.controller_apps.records import Rule, Sender
from weirgate.controller_apps.rules import Rules, step_of
from weirgate.controller_apps.suspect import Suspect
from weirgate.controller_apps.switch import Switch
from weirgate.detectors.conversation import Conversation, common_conversation
from weirgate.detectors.counters import FAST
from weirgate.detectors.devices import Device
from weirgate.detectors.headers import ACK, SYN
from weirgate.detectors.monitor import Measured, Monitor
from weirgate.models.detector import Detector
from weirgate.models.policy.actor import Actor
from weirgate.models.policy.ladder import Step
from weirgate.models.policy.observation import DECISION_S, FIRST_EVIDENCE_S, note_evidence
from weirgate.models.policy.shield import FACTS, shield

MAX_RULES_PER_SENDER = 8
MAX_RULES_PER_GATEWAY = 128

_NARROWING_SAMPLES = 20


class Mitigation:
    def __init__(
        self,
        config: Config,
        models: tuple[Detector, Actor],
        switches: dict[int, Switch],
        monitor: Monitor,
        rules: Rules,
        incidents: Incidents,
        now: float,
    ) -> None:
        self.suspects: dict[int, Suspect] = {}  # by stream
        self._config = config
        self._detector, self._actor = models
        self._switches = switches
        self._monitor = monitor
        self._rules = rules
        self._incidents = incidents
        for rule in [rule for rule in rules.live.values() if rule.origin == "automatic"]:
            self._resume(rule, now)

    def step(self, measured: Measured, now: float) -> None:
        if len(measured.streams):
            self._weigh(measured, now)
        due = [suspect for suspect in list(self.suspects.values()) if self._is_due(suspect, now)]
        if due:
            self._decide(due, now)
        suspected = {suspect.sender.id for suspect in self.suspects.values()}
        for case in list(self._incidents.open.values()):
            # Nothing can be told of a switch that is away, for as long as a rule might last there.
            patience_s = LINGER_S if self._switch_of(case.sender) else self._config.rules.lease_s
            if case.sender.id not in suspected and now - case.suspected_at > patience_s:
                self._incidents.close(case, now)
        self._monitor.devices.suspected = suspected
        self._monitor.held = set(self.suspects)

    def add_withheld(self, dropped: dict[int, int]) -> None:
        """Credit streams with the packets that their throttles kept from the sampler, by rule id."""
        for suspect in self.suspects.values():
            if suspect.rule and suspect.rule.id in dropped:
                self._monitor.streams.table["withheld"][suspect.stream] += dropped[suspect.rule.id]

    def pardon(self, rule: Rule) -> None:
        """An operator has ended an automatic rule: leave its sender alone for the rest of this incident."""
        for case in self._incidents.open.values():
            if case.incident.id == rule.incident:
                case.incident.released_by_operator = True
        for suspect in self.suspects.values():
            if suspect.rule is rule:
                suspect.rule, suspect.memory["step"] = None, Step.WATCH

    def forget_port(self, port: int, now: float) -> None:
        for suspect in [suspect for suspect in self.suspects.values() if suspect.sender.port == port]:
            self._release(suspect, now)

    def _weigh(self, measured: Measured, now: float) -> None:
        scores, streams = self._detector.score(measured.features), self._monitor.streams
        self._monitor.doubt(measured.streams[scores.doubted], now)
        raised = scores.doubted & scores.alarm
        if not raised.any() and not self.suspects:
            return
        rates_pps = streams.table["rate_pps"][measured.streams, FAST]
        evidence = np.column_stack([scores.autoencoder, scores.svm, scores.attack, rates_pps])
        confined = {each.sender.id: each for each in self.suspects.values() if each.step.whole_device}
        for index in np.flatnonzero(raised | np.isin(measured.streams, list(self.suspects))).tolist():
            stream = int(measured.streams[index])
            sender = self._monitor.devices.by_id.get(int(streams.table["sender"][stream]))
            if sender is None:
                continue
            # A rule against a whole device lasts while any of its traffic is an attack.
            suspect = self.suspects.get(stream) or confined.get(sender.id)
            if suspect is None:
                suspect = self.suspects[stream] = Suspect(stream, sender, now - FIRST_EVIDENCE_S)
            if not suspect.evidence[2] > scores.attack[index]:
                suspect.evidence, suspect.features = evidence[index], measured.features[index]
                suspect.kind = self._detector.card.kinds[scores.kind[index]]

    def _is_due(self, suspect: Suspect, now: float) -> bool:
        if suspect.rule and suspect.rule.ended:
            self._release(suspect, now)
            return False
        if suspect.rule and not self._switch_of(suspect.sender):
            suspect.decided_at = now
        return now - suspect.decided_at >= DECISION_S or (suspect.has_evidence and not suspect.rule)

    def _decide(self, due: list[Suspect], now: float) -> None:
        ruled = Counter(suspect.sender.id for suspect in self.suspects.values() if suspect.rule)
        memory = np.concatenate([suspect.memory for suspect in due])
        memory["escapes"] = [ruled[suspect.sender.id] - bool(suspect.rule) for suspect in due]
        elapsed_s = np.array([now - suspect.decided_at for suspect in due])
        note_evidence(memory, np.array([suspect.evidence for suspect in due]), elapsed_s)
        # The shield sees suspects one by one, because each new rule changes what is left for the next.
        for index, (suspect, wanted) in enumerate(zip(due, self._actor.choose(memory), strict=True)):
            suspect.memory, suspect.decided_at = memory[index : index + 1], now
            self._incidents.note_activity(suspect, now)
            if wanted != suspect.step or suspect.rule:
                self._carry_out(suspect, Step(wanted), now)
            elif suspect.memory["quiet_s"][0] > LINGER_S:
                self._carry_out(suspect, Step.RELEASE, now)
            suspect.evidence = np.full(4, np.nan)

    def _carry_out(self, suspect: Suspect, wanted: Step, now: float) -> None:
        accused = wanted.restricts and suspect.memory["attack"][0] > 0
        pinned = self._monitor.streams.table["pinned"][suspect.stream]
        if accused and not pinned:
            suspect.conversation = self._narrow(suspect)
        step = Step(shield(np.array([wanted]), suspect.memory, self._facts(suspect))[0])
        if step is Step.RELEASE or (accused and not pinned and self._is_covered(suspect)):
            self._release(suspect, now)
            return
        if (
            suspect.conversation
            and accused
            and not pinned
            and (step.restricts or suspect.memory["hostile_s"][0] > DECISION_S)
        ):
            self._incidents.report(suspect, now)
            self._monitor.pin(suspect.stream, suspect.conversation)
        if step != suspect.step:
            self._replace_rule(suspect, step, now)
        elif (
            suspect.rule
            and suspect.rule.expires
            and suspect.rule.expires - now < self._config.rules.lease_s * 2 / 3
        ):
            self._rules.renew(suspect.rule, now + self._config.rules.lease_s, now)

    def _narrow(self, suspect: Suspect) -> Conversation:
        headers = self._monitor.streams.latest(suspect.stream, _NARROWING_SAMPLES)
        requests = headers[headers["tcp_flags"] & (SYN | ACK) == SYN]
        return common_conversation(requests if suspect.kind == "syn_flood" and len(requests) else headers)

    def _is_covered(self, suspect: Suspect) -> bool:
        return any(
            other.rule and other.sender is suspect.sender and other.conversation == suspect.conversation
            for other in self.suspects.values()
        )

    def _facts(self, suspect: Suspect) -> np.ndarray:
        sender, devices, limits = suspect.sender, self._monitor.devices, self._config.rules
        at_port = devices.at_port[sender.port]
        # A rule against the strangers of a port may fall on its only device too.
        touched = [sender] if sender.mac is not None else at_port if len(at_port) == 1 else []
        ruled = [each for each in self.suspects.values() if each.rule]
        cases, switch = self._incidents.open, self._switch_of(sender)
        victims = {case.victim for case in cases.values()}
        facts = {
            "victim": any(device.id in victims for device in touched),
            "gateway": any(device.gateway for device in touched),
            "protected": any(device.mac in self._config.protected for device in touched),
            "shared_port": len(at_port) > 1,
            "mixed_conversation": sender.gateway
            and not (suspect.conversation and suspect.conversation.src_ip),
            "pardoned": sender.id in cases and cases[sender.id].incident.released_by_operator,
            "no_rule_left": len(ruled) >= limits.max_rules
            or suspect.memory["escapes"][0]
            >= (MAX_RULES_PER_GATEWAY if sender.gateway else MAX_RULES_PER_SENDER),
            "no_quarantine_left": sum(each.step.whole_device for each in ruled)
            >= max(1, int(limits.max_quarantined_share * len(devices.by_mac))),
            "no_meters": not (switch and switch.usable_meters),
        }
        return np.array([tuple(facts[name] for name in FACTS.names or ())], FACTS)

    def _replace_rule(self, suspect: Suspect, step: Step, now: float) -> None:
        earlier, suspect.rule, suspect.memory["step"] = suspect.rule, None, step
        if step.restricts:
            sender, incident = suspect.sender, self._incidents.report(suspect, now)
            place, known = self._monitor.ports.places[sender.port], self._monitor.devices.at_port[sender.port]
            whole_port = step is Step.SHUT_PORT
            precious = any(device.gateway or device.mac in self._config.protected for device in known)
            suspect.rule = self._rules.add(
                "automatic",
                step,
                now,
                device=Sender.of(
                    self._monitor.devices.strangers(sender.port) if whole_port else sender, place
                ),
                conversation=None if step.whole_device else suspect.conversation,
                spares_known_devices=sender.mac is None
                and not whole_port
                and (step.whole_device or precious or len(known) > 1),
                incident=incident.id,
                reason=suspect.kind or incident.kind,
                expires=now + self._config.rules.lease_s,
            )
        if earlier:
            self._rules.end(earlier, "released", "automatic", now)

    def _release(self, suspect: Suspect, now: float) -> None:
        if suspect.rule and not suspect.rule.ended:
            self._rules.end(suspect.rule, "released", "automatic", now)
        del self.suspects[suspect.stream]
        if self._monitor.streams.table["pinned"][suspect.stream]:
            self._monitor.streams.remove(suspect.stream)

    def _resume(self, rule: Rule, now: float) -> None:
        """Carry on with a rule from before a restart."""
        sender = self._incidents.find_sender(rule.device)
        if sender is None or sender.id not in self._incidents.open:
            self._rules.end(rule, "released", "automatic", now)
            return
        conversation = rule.conversation or Conversation(eth_type=0)
        stream = self._monitor.streams.add_pinned(sender.id, sender.port, conversation, now)
        suspect = self.suspects[stream] = Suspect(stream, sender, now, conversation=conversation, rule=rule)
        suspect.memory["step"] = step_of(rule)
        suspect.memory["age_s"] = suspect.memory["hostile_s"] = now - rule.created

    def _switch_of(self, sender: Device) -> Switch | None:
        return self._switches.get(self._monitor.ports.places[sender.port].switch)
