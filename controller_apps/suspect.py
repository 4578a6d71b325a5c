"""A stream that has raised an alarm and has not been released."""

from dataclasses import dataclass, field

import numpy as np

from weirgate.controller_apps.records import Rule
from weirgate.detectors.conversation import Conversation
from weirgate.detectors.devices import Device
from weirgate.models.policy.ladder import Step
from weirgate.models.policy.observation import SUSPECT


@dataclass(eq=False)
class Suspect:
    stream: int
    sender: Device
    decided_at: float
    memory: np.ndarray = field(default_factory=lambda: np.zeros(1, SUSPECT))
    # The strongest evidence since the last decision, as note_evidence takes it, and what it came from.
    evidence: np.ndarray = field(default_factory=lambda: np.full(4, np.nan))
    features: np.ndarray = field(default_factory=lambda: np.zeros(0))
    kind: str = ""
    conversation: Conversation | None = None
    rule: Rule | None = None
    dropping_since: float | None = None  # when its rule was first seen to be active

    @property
    def step(self) -> Step:
        return Step(self.memory["step"][0])

    @property
    def has_evidence(self) -> bool:
        return not np.isnan(self.evidence[0])
