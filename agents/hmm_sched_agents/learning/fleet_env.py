"""A fleet as a learner sees it: each row is one member, which sleeps or looks, and a look has a price."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from hmm_sched_agents.policies.fleet_network import N_FEATURES, SensorFeatures
from hmm_sched_agents.vec_env import BatchVecEnv
from hmm_sched_env import Fleet, SensorModel
from hmm_sched_env.simulation.fleet_simulator import FleetSimulator
from hmm_sched_env.simulation.fleet_stepping import UNUSED

_PRICE_STEP = 0.004  # of its logarithm
_LEAST_PRICE = 1e-3  # in units


class MemberVecEnv(BatchVecEnv):
    """The price moves until the members look as often as the fleet allows. A row has one of its member's sensors."""

    render_mode = None

    def __init__(self, fleet: Fleet, n_envs: int, seed: int) -> None:
        rng = np.random.default_rng([seed, 3])
        seen = np.unique(fleet.owners)
        members = np.resize(rng.permutation(seen), n_envs)
        passes = np.arange(n_envs) // len(seen) + rng.integers(2**20, size=fleet.n_members)[members]
        models = [_with_one_sensor(fleet.members[member], turn) for member, turn in zip(members, passes, strict=True)]
        rows = Fleet(models, n_envs, weights=fleet.weights[members])
        self.unit = float(np.ptp(fleet.member_ranges, axis=1).mean() / np.log(2)) or 1.0
        self.price = 1.0
        self.batch: Any = self
        self._allowed = min(1.0, fleet.looks / len(seen))
        self._simulator = FleetSimulator(rows, 1, threads=1)
        self._features = SensorFeatures(rows, self.unit)
        super().__init__(n_envs, gym.spaces.Box(-np.inf, np.inf, (N_FEATURES,), np.float32), gym.spaces.Discrete(2))

    @property
    def has_spare_looks(self) -> bool:
        return self.price < 10 * _LEAST_PRICE

    def reset(self) -> np.ndarray:
        self._simulator.reset(self._seeds[0])
        self._reset_seeds()
        return self._observe()

    def step_wait(self) -> VecEnvStepReturn:
        is_look, rows = self._actions, np.arange(self.num_envs)
        rewards = -self._losses[rows, is_look] / self.unit - self.price * is_look
        self.price = max(
            _LEAST_PRICE, self.price * np.exp(_PRICE_STEP * np.clip(is_look.mean() / self._allowed - 1, -1, 1))
        )
        self._simulator.step(np.where(is_look, rows, UNUSED)[None])
        return self._observe(), rewards.astype(np.float32), np.zeros(self.num_envs, bool), [{} for _ in rows]

    def close(self) -> None:
        pass

    def _observe(self) -> np.ndarray:
        features, losses = self._features(self._simulator.beliefs)
        self._losses = losses[0]
        return features[0]


def _with_one_sensor(member: SensorModel, turn: int) -> SensorModel:
    active = member.active_sensors
    return member if len(active) == 1 else member.replace(sensors=[member.sensors[active[turn % len(active)]]])
