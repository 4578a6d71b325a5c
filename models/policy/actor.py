"""A trained policy, ready to choose."""

from pathlib import Path
from typing import Literal

import numpy as np

from weirgate.models.format import Card, load_model, run_graph
from weirgate.models.policy.observation import OBSERVATION_NAMES, observe


class PolicyCard(Card):
    type: Literal["policy"] = "policy"


class Actor:
    def __init__(self, graph: bytes) -> None:
        self._logits = run_graph(graph)

    @classmethod
    def load(cls, folder: Path) -> "Actor":
        _, graphs = load_model(folder, PolicyCard, ["actor"], OBSERVATION_NAMES)
        return cls(graphs["actor"])

    def choose(self, suspects: np.ndarray) -> np.ndarray:
        """The step that it wants for each of `suspects` (n,), before the shield."""
        return self._logits(observe(suspects)).argmax(axis=1)
