"""What an agent may answer, and the sensors that this means."""

from typing import Any

import gymnasium as gym
import numpy as np

from hmm_sched_agents.agent import check_sensor
from hmm_sched_env import Fleet
from hmm_sched_env._support.arrays import IntArray
from hmm_sched_env._support.checks import as_indices
from hmm_sched_env.model.problem import Problem
from hmm_sched_env.simulation.fleet_simulator import sensors_to_read
from hmm_sched_env.simulation.stepping import all_below


def actions_of(problem: Problem) -> "Indices":
    return Scores(problem) if isinstance(problem, Fleet) else Indices(problem)


class Indices:
    """The action of a model: the index of a sensor."""

    def __init__(self, problem: Problem) -> None:
        self._n_sensors = problem.n_sensors

    def spaces(self) -> list[gym.Space[Any]]:
        """Return the action spaces that our environments have for the problem."""
        return [gym.spaces.Discrete(self._n_sensors)]

    def sensors(self, actions: Any, count: int) -> IntArray:
        """Return a valid sensor for each of `count` runs."""
        sensors = np.array(actions)
        if sensors.size != count:
            raise ValueError(f"the agent gave {sensors.size} actions for {count} beliefs; each needs one sensor")
        sensors = sensors.reshape(count)
        if sensors.dtype == np.int64 and all_below(sensors, self._n_sensors):
            return sensors
        if sensors.dtype.kind in "iu":
            check_sensor(sensors.min(), self._n_sensors)
            check_sensor(sensors.max(), self._n_sensors)
        return as_indices(sensors, self._n_sensors, "the agent's sensor")


class Scores(Indices):
    """The action of a fleet: a score for each sensor or, with one look, an index."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet)
        self._fleet = fleet

    def spaces(self) -> list[gym.Space[Any]]:
        scores = gym.spaces.Box(-1.0, 1.0, (self._n_sensors,), np.float32)
        return [scores, *super().spaces()] if self._fleet.looks == 1 else [scores]

    def sensors(self, actions: Any, count: int) -> IntArray:
        """Return the sensors that each of `count` runs reads, runs by looks."""
        if self._fleet.looks == 1 and np.ndim(actions) == 1 and np.asarray(actions).dtype.kind in "iu":
            return super().sensors(actions, count)[:, None]
        return sensors_to_read(self._fleet, actions, count, "the agent's scores")
