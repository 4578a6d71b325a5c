"""Trains the mitigation policy with PPO."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from rich.progress import Progress
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from weirgate.models.export import torch_graph
from weirgate.models.policy.actor import PolicyCard
from weirgate.models.policy.environment import Costs, MitigationEnv, Traces
from weirgate.models.policy.observation import OBSERVATION_NAMES

_ENVIRONMENTS = 256
_DISCOUNT = 0.99


class _Batched(VecEnv):
    """A Gymnasium vector environment in the form that Stable-Baselines3 takes."""

    def __init__(self, environment: MitigationEnv) -> None:
        self._environment = environment
        super().__init__(
            environment.num_envs, environment.single_observation_space, environment.single_action_space
        )

    def reset(self) -> np.ndarray:
        observations, _ = self._environment.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self._environment.step(self._actions)
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        for index in np.flatnonzero(truncated):
            infos[index] = {"TimeLimit.truncated": True, "terminal_observation": info["final_obs"][index]}
        return observations, rewards, terminated | truncated, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._environment, attr_name)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._environment, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        return [getattr(self._environment, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        self._environment.close()


def train_policy(
    traces: Traces, seed: int, steps: int, progress: Progress
) -> tuple[PolicyCard, dict[str, bytes]]:
    torch.set_num_threads(1)
    agent = PPO(
        "MlpPolicy",
        VecNormalize(
            _Batched(MitigationEnv(traces, _ENVIRONMENTS)), norm_obs=False, gamma=_DISCOUNT, clip_reward=100
        ),
        learning_rate=lambda remaining: 2e-3 * remaining,
        n_steps=64,
        batch_size=2048,
        n_epochs=4,
        gamma=_DISCOUNT,
        gae_lambda=0.9,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    )
    task = progress.add_task("Training the policy", total=steps)

    def advance(*_: object) -> bool:
        progress.advance(task, _ENVIRONMENTS)
        return True

    agent.learn(steps, callback=advance)
    actor = torch.nn.Sequential(agent.policy.mlp_extractor.policy_net, agent.policy.action_net)
    training = {"algorithm": "PPO", "steps": steps, "seed": seed, "costs": asdict(Costs())}
    return PolicyCard(inputs=list(OBSERVATION_NAMES), training=training), {
        "actor": torch_graph(actor, len(OBSERVATION_NAMES))
    }


def mean_cost(
    choose: Callable[[np.ndarray], np.ndarray], traces: Traces, seed: int, episodes: int = 4_096
) -> float:
    """The mean cost of an episode."""
    environment = MitigationEnv(traces, episodes)
    environment.reset(seed=seed)
    total, running = 0.0, np.ones(episodes, bool)
    while running.any():
        _, rewards, terminated, truncated, _ = environment.step(choose(environment.suspects))
        total -= rewards[running].sum()
        running &= ~(terminated | truncated)
    return total / episodes
