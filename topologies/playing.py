"""Plays a scenario inside the sealed lab, and reports what the hosts saw."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from weirgate.errors import WeirgateError
from weirgate.topologies import attacks
from weirgate.topologies.defender import Defender
from weirgate.topologies.lab import Lab
from weirgate.topologies.measure import Capture, outcome
from weirgate.topologies.narration import Narrator
from weirgate.topologies.schema import Scenario
from weirgate.topologies.workloads import Workload

# Workloads start at random within this time, so that they do not all tick together.
_SPREAD_S = 0.2


def workloads_of(lab: Lab, scenario: Scenario) -> list[Workload]:
    return [
        Workload(traffic, lab.hosts[source], lab.hosts[traffic.to], scenario.length_s(traffic))
        for traffic in (*scenario.network.traffic, *scenario.traffic)
        for source in traffic.sources
        if scenario.length_s(traffic) > 0
    ]


def play(lab: Lab, scenario: Scenario, defender: Defender, seed: int, narrator: Narrator) -> dict[str, Any]:
    chance, workloads = random.Random(seed), workloads_of(lab, scenario)
    timeline = [(each.traffic.start_s + chance.uniform(0, _SPREAD_S), each.prepare()) for each in workloads]
    for index, attack in enumerate(scenario.attacks):
        flood = attacks.prepare(lab, attack, index, scenario.length_s(attack), seed)
        timeline.append((attack.start_s, narrator.around(attack, flood)))
    watched = {(name, "out") for attack in scenario.attacks for name in attack.sources}
    watched |= {(attack.to, "in") for attack in scenario.attacks}
    captures = {(name, direction): Capture(lab.hosts[name], direction) for name, direction in watched}
    defender.start(lab)

    start = narrator.begin(lab, scenario)

    def at(start_s: float, action: Callable[[], None]) -> None:
        time.sleep(max(start + start_s - time.monotonic(), 0))
        action()

    with ThreadPoolExecutor(len(timeline) + 1) as pool:
        running = [pool.submit(at, *each) for each in (*timeline, (scenario.duration_s, lambda: None))]
        while wait(running, timeout=1).not_done:
            narrator.tick()
        for each in running:
            each.result()
    last_attack_s = max(
        (attack.start_s + scenario.length_s(attack) for attack in scenario.attacks), default=0
    )
    for capture in captures.values():
        capture.stop(start + last_attack_s + _SPREAD_S)
    return _report(scenario, workloads, captures)


def _report(
    scenario: Scenario, workloads: list[Workload], captures: dict[tuple[str, str], Capture]
) -> dict[str, Any]:
    floods: list[dict[str, Any]] = []
    for index, attack in enumerate(scenario.attacks):
        mark = attacks.mark_of(index)
        offered_at = np.concatenate([captures[name, "out"].times(mark) for name in set(attack.sources)])
        if len(offered_at) < 2:
            raise WeirgateError(f"attacks[{index}] sent no packets")
        result = outcome(offered_at, captures[attack.to, "in"].times(mark))
        described = {"kind": attack.kind, "from": attack.sources, "to": attack.to}
        floods.append(described | result._asdict() | {"offered_pps": round(result.offered_pps)})
    traffic = [
        {
            "kind": each.traffic.kind,
            "from": each.client.name,
            "to": each.server.name,
            "tried": each.tried,
            "delivered": each.delivered,
        }
        for each in workloads
    ]

    figures: dict[str, float] = {}
    if floods:
        times_ms = [flood["time_to_mitigate_ms"] for flood in floods]
        if None not in times_ms:
            figures["time_to_mitigate_ms"] = max(times_ms)
        figures["attacks_mitigated"] = 1 - times_ms.count(None) / len(floods)
        figures["attack_stopped"] = 1 - sum(f["delivered"] for f in floods) / sum(
            f["offered"] for f in floods
        )
    if workloads:
        kept = [min(each.delivered / each.tried, 1) for each in workloads]
        figures |= {"benign_kept": sum(kept) / len(kept), "benign_kept_worst": min(kept)}
    return {
        "figures": {name: round(value, 4) for name, value in figures.items()},
        "attacks": floods,
        "traffic": traffic,
    }
