"""The simple agents that every other must beat."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_agents.agent import Agent, Randomised
from hmm_sched_agents.two_state_theory import special_case
from hmm_sched_env import SensorModel, two_state_model
from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.belief import Tables, expected_loss
from hmm_sched_env.compiled import kernel, unchecked
from hmm_sched_env.validation import as_count, as_number

_TIE = 1e-12


class FixedAgent(Agent):
    """Always the same sensor."""

    def __init__(self, sensor: int) -> None:
        self.sensor = as_count(sensor, "sensor", least=0)

    def choose(self, beliefs: FloatArray) -> IntArray:
        return np.full(len(beliefs), self.sensor)

    def arguments(self) -> dict[str, Any]:
        return {"sensor": self.sensor}


class AlternatingAgent(Agent):
    """The sensors in turn, whatever the belief. The phase travels in `state`, so pass that back.

    A timer is a cycle of one look and many sleeps, such as `AlternatingAgent([3, 0, 0, 0])`.
    """

    def __init__(self, sensors: Sequence[int] = (0, 1)) -> None:
        self.sensors = tuple(as_count(sensor, "a sensor", least=0) for sensor in sensors)
        if not self.sensors:
            raise ValueError("sensors is empty; a cycle needs at least one")
        self._cycle = np.array(self.sensors)

    def arguments(self) -> dict[str, Any]:
        return {"sensors": self.sensors}

    def _act(
        self, beliefs: FloatArray, state: Any, episode_start: ArrayLike | None, deterministic: bool
    ) -> tuple[IntArray, IntArray]:
        phases = np.zeros(len(beliefs), np.int64)
        if state is not None:
            phases += state
        if episode_start is not None:
            phases *= np.logical_not(episode_start)
        return self._cycle[phases], (phases + 1) % len(self._cycle)


class RandomAgent(Randomised):
    """Any sensor, with equal chances, even when `deterministic`."""

    n_sensors: int

    def __init__(self, model: SensorModel, *, seed: int | np.random.Generator | None = None) -> None:
        self.made_for(model)
        self.model = model
        self.rng = np.random.default_rng(seed)

    def choose(self, beliefs: FloatArray) -> IntArray:
        return (self.rng.random(len(beliefs)) * self.n_sensors).astype(np.int64)

    def arguments(self) -> dict[str, Any]:
        return {"model": self.model, "seed": self.rng}


class ThresholdAgent(Agent):
    """Sensor `above` when `belief[0] >= threshold`, and `below` otherwise. `math.inf` means never."""

    def __init__(self, threshold: float, *, above: int = 0, below: int = 1) -> None:
        self.threshold = float(threshold) if threshold in (math.inf, -math.inf) else as_number(threshold, "threshold")
        self.above = as_count(above, "above", least=0)
        self.below = as_count(below, "below", least=0)

    def choose(self, beliefs: FloatArray) -> IntArray:
        return np.where(beliefs[:, 0] >= self.threshold, self.above, self.below)

    def arguments(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "above": self.above, "below": self.below}


class GreedyAgent(Agent):
    """The sensor with the least expected next-step loss. Ties within 1e-12 go to the lowest index.

    Args:
        model: The model to look ahead with.
        cost_weight: Scales the costs while choosing. Under 1, it credits a look for the steps after it.
    """

    def __init__(self, model: SensorModel, *, cost_weight: float = 1.0) -> None:
        self.made_for(model)
        self.model = model
        self.cost_weight = as_number(cost_weight, "cost_weight")
        self.nanoseconds = 2.5 * model.tables.likelihood.size + model.n_sensors * model.n_states**2 / 20
        self._tables = model.tables._replace(costs=self.cost_weight * model.costs)

    def choose(self, beliefs: FloatArray) -> IntArray:
        self._check_shape(beliefs)
        return _compiled_greedy()(self._tables, np.array(beliefs, np.float64, order="C", ndmin=2, copy=None))

    def arguments(self) -> dict[str, Any]:
        return {"model": self.model, "cost_weight": self.cost_weight}


class Eq114Agent(ThresholdAgent):
    """The threshold of Zhao's Eq. 114 as printed, for the two-state special case.

    The thesis calls it greedy, but it weighs each entropy by the chance of the other reading, and takes that
    chance at the stationary law and not at the belief. `GreedyAgent` is the policy that the text describes.
    """

    def __init__(self, model: SensorModel) -> None:
        case = special_case(model)
        super().__init__(case.eq114_threshold(), above=case.sensors[0], below=case.sensors[1])
        self.made_for(model)
        self.model = model

    def arguments(self) -> dict[str, Any]:
        return {"model": self.model}


@functools.cache
def _compiled_greedy() -> Callable[[Tables, FloatArray], IntArray]:
    return unchecked(_greedy, two_state_model().tables, np.empty((0, 0)))


@kernel
def _greedy(tables: Tables, beliefs: FloatArray) -> IntArray:
    losses = expected_loss(tables, beliefs, 0, len(tables.costs))
    out = np.zeros(len(beliefs), np.int64)
    for row in range(len(losses)):
        least = np.inf
        for column in range(losses.shape[1]):
            least = min(least, losses[row, column])
        for column in range(losses.shape[1] - 1, -1, -1):
            out[row] = column if losses[row, column] <= least + _TIE else out[row]
    return out
