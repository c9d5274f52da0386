"""Settings for PPO and DQN, from a model's size and mixing time alone."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from hmm_sched_env import SensorModel

E = lambda k, d: type(d)(os.environ.get(k, d))


@dataclass(frozen=True)
class Recipe:
    steps: int
    n_envs: int
    learning_rate: float  # at the start; it falls in a line to zero
    floor: float  # The features are log(n * belief + floor) / scale.
    scale: float
    settings: dict[str, Any]  # for the algorithm's constructor


def recipe_for(model: SensorModel, algorithm: str) -> Recipe:
    is_large, slowness = model.n_states > 16, float(np.clip(model.mixing_time / 260, 1, 4))
    gamma = float(np.clip(1 - 1 / model.mixing_time, 0.9, E("GAM", 0.995)))
    layers = [128, 128] if is_large else [64, 64]
    effort = 8 if is_large else slowness
    if algorithm == "ppo":
        settings = {
            "n_steps": E("NS", 8),
            "batch_size": E("BS", 512),
            "n_epochs": E("EP", 4),
            "gae_lambda": E("LAM", 0.8),
            "ent_coef": E("ENT", 0.05),
        }
        settings |= {"gamma": gamma, "policy_kwargs": {"net_arch": layers}}
        return Recipe(int(E("ST", 400_000) * effort), 256, E("LR", 3e-3), E("FL", 0.002), 3.0, settings)
    steps = int(E("ST", 300_000) * effort)
    settings = {
        "batch_size": E("BS", 256),
        "train_freq": 1,
        "target_update_interval": E("TU", 3200),
        "learning_starts": 512,
        "n_steps": E("NS", 1),
    }
    settings |= {"exploration_fraction": 0.1, "exploration_final_eps": E("EPS", 0.1), "buffer_size": 300_000}
    settings |= {"gamma": gamma, "policy_kwargs": {"net_arch": layers}}
    return Recipe(steps, E("NE", 64), E("LR", 3e-3), E("FL", 0.05), E("SC", 1.5), settings)
