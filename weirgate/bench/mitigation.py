"""Time to mitigate: Weirgate and FastNetMon against the same hping3 floods, on a stock Open vSwitch."""

import random
from statistics import median
from typing import Any

from weirgate.topologies.requirements import require
from weirgate.topologies.seal import Tell, run_sealed

KINDS = ("syn_flood", "ack_flood", "udp_flood", "icmp_flood")
RATES_PPS = (2_000, 5_000, 10_000, 20_000, 50_000)
FLOOD_S = 3.0
# The hosts have been seen for this long when the first flood starts.
SEEN_S = 2.0

_FLOODS_PER_LAB = len(KINDS) * len(RATES_PPS)
_DEFENDERS = ("weirgate", "fastnetmon")


def compare(floods: int, seed: int, tell: Tell) -> dict[str, Any]:
    require("lab", "bench")
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in _DEFENDERS}
    for first in range(0, floods, _FLOODS_PER_LAB):
        count = min(floods - first, _FLOODS_PER_LAB)
        for name in _DEFENDERS:
            tell(f"Floods {first + 1} to {first + count} against {name}...")
            order = {"defender": name, "floods": count, "seed": seed + first}
            results[name] += run_sealed(f"{__name__}:face_floods", order, tell)

    figures: dict[str, float] = {"floods": floods}
    for name, outcomes in results.items():
        # A flood that was never stopped counts with its whole length, which flatters that defender.
        times_ms = [
            FLOOD_S * 1e3 if (took := each["time_to_mitigate_ms"]) is None else took for each in outcomes
        ]
        figures[f"{name}_median_ms"] = round(median(times_ms), 1)
        figures[f"{name}_slowest_ms"] = max(times_ms)
        figures[f"{name}_stopped"] = (
            sum(each["time_to_mitigate_ms"] is not None for each in outcomes) / floods
        )
    figures["speedup"] = round(figures["fastnetmon_median_ms"] / figures["weirgate_median_ms"], 1)
    return {
        "figures": figures,
        "floods": [
            {
                "kind": ours["kind"],
                "offered_pps": ours["offered_pps"],
                "fastnetmon_offered_pps": theirs["offered_pps"],
                "weirgate_ms": ours["time_to_mitigate_ms"],
                "fastnetmon_ms": theirs["time_to_mitigate_ms"],
            }
            for ours, theirs in zip(*results.values(), strict=True)
        ],
    }


def face_floods(order: dict[str, Any], tell: Tell) -> list[dict[str, Any]]:
    """Inside the lab. Each flood comes from a fresh host, at a random moment of FastNetMon's cycle."""
    from weirgate.bench.fastnetmon import MIRROR_HOST, FastNetMon
    from weirgate.topologies.defender import Defender, Weirgate
    from weirgate.topologies.lab import Lab
    from weirgate.topologies.narration import Narrator
    from weirgate.topologies.playing import play
    from weirgate.topologies.schema import Scenario

    chance, start_s, attacks = random.Random(order["seed"]), SEEN_S, []
    bots = [f"bot{number}" for number in range(order["floods"])]
    for number, bot in enumerate(bots):
        kind, rate_pps = KINDS[number % len(KINDS)], RATES_PPS[number % len(RATES_PPS)]
        attacks.append(
            {"kind": kind, "from": bot, "to": "victim", "rate_pps": rate_pps, "tool": "hping3"}
            | {"start_s": start_s, "duration_s": FLOOD_S}
        )
        start_s += FLOOD_S + 0.2 + chance.random()
    hosts = dict.fromkeys([*bots, MIRROR_HOST], "s1") | {"victim": {"switch": "s1", "ip": "10.0.1.1"}}
    scenario = Scenario.model_validate(
        {
            "network": {"switches": ["s1"], "hosts": hosts, "stock_switches": True},
            "duration_s": start_s,
            "traffic": [{"kind": "http", "from": bots, "to": "victim", "per_s": 1, "duration_s": 1}],
            "attacks": attacks,
        }
    )
    defender: Defender = Weirgate(enforce=True) if order["defender"] == "weirgate" else FastNetMon()
    return play(Lab(scenario.network), scenario, defender, order["seed"], Narrator(lambda line: None))[
        "attacks"
    ]
