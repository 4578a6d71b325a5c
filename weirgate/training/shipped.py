"""Rebuilds the models that Weirgate ships, from nothing but a seed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress

from weirgate.models.detector import Detector
from weirgate.models.format import SHIPPED, save_model
from weirgate.models.policy.actor import Actor
from weirgate.models.policy.ladder import Step
from weirgate.training.flood_detector import judge, trace_scores, train_detector
from weirgate.training.policy import mean_cost, train_policy
from weirgate.training.traffic.dataset import generate


@dataclass(frozen=True)
class Effort:
    networks: int = 1_400
    detector_steps: int = 90_000
    policy_steps: int = 8_000_000


def build(folder: Path, effort: Effort, seed: int = 0) -> dict[str, float]:
    """Write `folder`/detector and `folder`/policy. Returns their figures on traffic that trained nothing."""
    with Progress(console=Console(stderr=True)) as progress:
        train, held_out, test = (
            generate(seed, part, max(round(effort.networks * share), 1), progress)
            for part, share in enumerate((1, 0.2, 0.2))
        )
        fitting = progress.add_task("Fitting the detector", total=None)
        detector_card, detector_graphs = train_detector(train, held_out, seed, effort.detector_steps)
        progress.update(fitting, total=1, completed=1)
        detector = Detector(detector_card, detector_graphs)
        policy_card, policy_graphs = train_policy(
            trace_scores(detector, held_out), seed, effort.policy_steps, progress
        )

    detector_card.results = judge(detector, test)
    traces = trace_scores(detector, test)
    policy_card.results = {
        name: round(mean_cost(choose, traces, seed), 3)
        for name, choose in (
            ("mean_episode_cost", Actor(policy_graphs["actor"]).choose),
            ("mean_episode_cost_doing_nothing", lambda suspects: np.full(len(suspects), Step.RELEASE)),
        )
    }
    save_model(folder / "detector", detector_card, detector_graphs)
    save_model(folder / "policy", policy_card, policy_graphs)
    return detector_card.results | policy_card.results


if __name__ == "__main__":
    for name, figure in build(SHIPPED, Effort()).items():
        print(f"{name}: {figure}")
