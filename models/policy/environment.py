"""The world in which a policy learns: one suspect an episode, many episodes side by side.

The evidence is not invented here. It is played from traces of a real detector's scores on attacks and on
innocent traffic that raised an alarm, and then shifted at random, because a detector errs more on a
network that it has not seen.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from weirgate.models.policy.ladder import THROTTLE_PPS, Step
from weirgate.models.policy.observation import (
    DECISION_S,
    FIRST_EVIDENCE_S,
    OBSERVATION_NAMES,
    SUSPECT,
    note_evidence,
    observe,
)
from weirgate.models.policy.shield import FACTS, shield

TRACE_STEP_S = 0.01

_EPISODE_S = 20.0
_MAX_ESCAPES = 8
# By step, and for release: the share of the suspect traffic that is stopped, and of the device's other
# traffic. A throttle's first figure depends on the rate.
_STOPS = np.array([0, np.nan, 1, np.nan, 1, 1, 0])
_STOPS_REST = np.array([0, 0, 0.05, 0.7, 1, 1.5, 0])


class Traces(NamedTuple):
    evidence: np.ndarray  # (n, time, 4) as note_evidence takes it, from each stream's first alarm
    hostile: np.ndarray  # (n,)


@dataclass(frozen=True)
class Costs:
    attack_per_s: float = 10.0
    innocent_per_s: float = 10.0
    innocent_blocked: float = 10.0
    # The ordinary traffic of an attacking device, and of one whose attack has ended.
    culprit_per_s: float = 1.0
    rule_per_s: float = 0.1
    rule_change: float = 1.0
    watch_per_s: float = 0.05
    # Without this a policy leans on the shield, and asks for the strongest step at every turn.
    veto: float = 0.5


class MitigationEnv(VectorEnv):
    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]

    def __init__(self, traces: Traces, num_envs: int, costs: Costs | None = None) -> None:
        self.num_envs = num_envs
        self.single_observation_space = spaces.Box(-1, 1, (len(OBSERVATION_NAMES),), np.float32)
        self.single_action_space = spaces.Discrete(len(Step))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.costs = costs or Costs()
        self.suspects = np.zeros(num_envs, SUSPECT)
        self.facts = np.zeros(num_envs, FACTS)
        self._traces = traces
        peak = np.nanmax(traces.evidence[:, :, 2], axis=1).astype(float)
        # Innocent streams that fool the detector come up far more often than they do in the traces.
        innocent = ~traces.hostile * (0.005 + 1 / (1 + np.exp(-np.clip(peak + 2, -30, 30))))
        # Against an attack that the detector never suspects, the shield leaves no choice to learn.
        hostile = traces.hostile & (np.nanmedian(traces.evidence[:, :, 2], axis=1) > 0)
        self._chances = 0.5 * hostile / hostile.sum() + 0.5 * innocent / innocent.sum()
        self._world = np.zeros(
            num_envs,
            [
                ("trace", "i8"),
                ("hostile", "?"),
                ("rotates", "?"),
                ("shift", "f8"),
                ("unfamiliar", "f8"),
                ("time_s", "f8"),
                ("began_s", "f8"),
                ("ends_s", "f8"),
                ("returns", "f8"),
            ],
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._begin_episodes(np.arange(self.num_envs))
        return observe(self.suspects), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        world, suspects, random = self._world, self.suspects, self.np_random
        steps = shield(actions, suspects, self.facts)
        sending = (world["began_s"] <= world["time_s"]) & (world["time_s"] < world["ends_s"])
        # A watched suspect is judged at each scoring. Past the first moments, fewer steps teach as much.
        watched_s = np.clip((world["time_s"] - world["began_s"]) / 4, TRACE_STEP_S, DECISION_S)
        elapsed_s = np.where((steps == Step.WATCH) & sending, watched_s, DECISION_S)
        cost = self._cost(steps, sending, elapsed_s) + self.costs.veto * (steps != actions)

        released = steps == Step.RELEASE
        suspects["step"] = np.where(released, Step.WATCH, steps)
        world["time_s"] += elapsed_s
        self._pause(np.flatnonzero(sending & (world["time_s"] >= world["ends_s"])))
        note_evidence(suspects, self._evidence(slice(None)), elapsed_s)

        # An attack that returns after a release, or slips past a narrow rule, is a new suspect.
        coming_back = released & world["hostile"] & np.isfinite(world["began_s"])
        world["time_s"] = np.where(
            coming_back, np.maximum(world["time_s"], world["began_s"]), world["time_s"]
        )
        narrow = (steps == Step.THROTTLE_CONVERSATION) | (steps == Step.DROP_CONVERSATION)
        escaping = sending & narrow & world["rotates"] & (random.random(self.num_envs) < 0.7)
        escapes = np.where(escaping, suspects["escapes"] + 1, 0)
        self._begin_suspicion(np.flatnonzero(coming_back | escaping), escapes)

        terminated = released & ~coming_back
        truncated = ~terminated & (world["time_s"] > _EPISODE_S)
        info = {"final_obs": observe(suspects), "steps": steps, "hostile": world["hostile"].copy()}
        self._begin_episodes(np.flatnonzero(terminated | truncated))
        return observe(suspects), -cost, terminated, truncated, info

    def _cost(self, steps: np.ndarray, sending: np.ndarray, elapsed_s: np.ndarray) -> np.ndarray:
        costs, hostile, before = self.costs, self._world["hostile"], self.suspects["step"]
        throttled = 1 - THROTTLE_PPS / np.maximum(self.suspects["rate_pps"], THROTTLE_PPS)
        # What a throttle lets through is still an attack that the victim must handle.
        stopped = np.where(np.isnan(_STOPS[steps]), 0.9 * throttled, _STOPS[steps]) * sending
        restricted = (steps > Step.WATCH) & (steps < Step.RELEASE)
        per_s = (
            np.where(hostile, costs.attack_per_s * (sending - stopped), costs.innocent_per_s * stopped)
            + np.where(hostile, costs.culprit_per_s, costs.innocent_per_s) * _STOPS_REST[steps]
            + np.where(restricted, costs.rule_per_s, costs.watch_per_s)
        )
        once = restricted * (steps != before) * (costs.rule_change + costs.innocent_blocked * ~hostile)
        return per_s * elapsed_s * (steps != Step.RELEASE) + once

    def _evidence(self, which: np.ndarray | slice) -> np.ndarray:
        world, traces = self._world[which], self._traces.evidence
        sending = (world["began_s"] <= world["time_s"]) & (world["time_s"] < world["ends_s"])
        at = (np.where(sending, world["time_s"] - world["began_s"], 0) / TRACE_STEP_S).astype(np.int64)
        half = traces.shape[1] // 2
        evidence = traces[world["trace"], np.where(at < half, at, half + at % half)].astype(float)
        evidence[:, 2] = np.minimum(evidence[:, 2], world["unfamiliar"])
        evidence[:, 2] += world["shift"] + self.np_random.normal(0, 0.5, len(world))
        evidence[~sending] = np.nan
        return evidence

    def _pause(self, which: np.ndarray) -> None:
        world, random = self._world, self.np_random
        returns = random.random(len(which)) < world["returns"][which]
        pause_s = np.exp(random.uniform(np.log(0.3), np.log(4.0), len(which)))
        world["began_s"][which] = np.where(returns, world["time_s"][which] + pause_s, np.inf)
        world["ends_s"][which] = world["began_s"][which] + random.uniform(0.3, 1.5, len(which))

    def _begin_episodes(self, which: np.ndarray) -> None:
        world, random, count = self._world, self.np_random, len(which)
        world[which] = self.facts[which] = 0
        world["trace"][which] = trace = random.choice(len(self._chances), count, p=self._chances)
        # Some innocents are unlike anything that the detector has seen: they look like a flood for as long
        # as they last, though never clearly so.
        unfamiliar = self._traces.hostile[trace] & (random.random(count) < 0.08)
        world["unfamiliar"][which] = np.where(unfamiliar, random.normal(-0.5, 1, count), np.inf)
        world["hostile"][which] = hostile = self._traces.hostile[trace] & ~unfamiliar
        world["rotates"][which] = hostile & (random.random(count) < 0.15)
        world["returns"][which] = 0.7 * (hostile & (random.random(count) < 0.6))
        world["shift"][which] = random.normal(0, 1.0, count)
        world["ends_s"][which] = np.exp(random.uniform(np.log(0.3), np.log(8.0), count))
        for name, share in (
            ("gateway", 0.05),
            ("victim", 0.05),
            ("shared_port", 0.3),
            ("mixed_conversation", 0.02),
        ):
            self.facts[name][which] = random.random(count) < share
        self._begin_suspicion(which, np.zeros(self.num_envs, np.int64))

    def _begin_suspicion(self, which: np.ndarray, escapes: np.ndarray) -> None:
        self._world["began_s"][which] = self._world["time_s"][which]
        fresh = np.zeros(len(which), SUSPECT)
        fresh["escapes"] = escapes[which]
        note_evidence(fresh, self._evidence(which), np.full(len(which), FIRST_EVIDENCE_S))
        self.suspects[which] = fresh
        self.facts["no_rule_left"][which] = fresh["escapes"] >= _MAX_ESCAPES
