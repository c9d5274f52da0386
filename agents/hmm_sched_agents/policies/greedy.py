"""The myopic policy."""

import functools
from collections.abc import Callable

import numpy as np

from hmm_sched_agents.abilities import CForm
from hmm_sched_agents.agent import Agent
from hmm_sched_agents.playback import Tape, begin_step, end_step
from hmm_sched_env import SensorModel, load_model, two_state_model
from hmm_sched_env._numerics.jit import kernel, unchecked
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.checks import as_number
from hmm_sched_env.belief import Tables, expected_loss
from hmm_sched_env.tasks.loading import ModelSource

_TIE = 1e-12


class GreedyAgent(Agent, saved_as="greedy"):
    """The sensor with the least expected next-step loss. Ties within 1e-12 go to the lowest index.

    Args:
        model: The model to look ahead with.
        cost_weight: Scales the costs while choosing. Under 1, it credits a look for the steps after it.
    """

    def __init__(self, model: ModelSource, *, cost_weight: float = 1.0) -> None:
        model = load_model(model)
        self.made_for(model)
        self.model = model
        self.cost_weight = as_number(cost_weight, "cost_weight")
        self.nanoseconds = 2.5 * model.tables.likelihood.size + model.tables.transition.values.size / 20
        self._tables = model.tables._replace(costs=self.cost_weight * model.costs)

    def play(self, tape: Tape) -> bool:
        return _play(self._tables, tape)

    def c_form(self, model: SensorModel, name: str) -> CForm:
        if model.fingerprint != self.model.fingerprint:
            raise ValueError("the greedy agent was made for another model than the scheduler's")
        return CForm("greedy", {f"{name}_costs": self._tables.costs}, {})

    def describe(self, model: SensorModel) -> str:
        return "" if self.cost_weight == 1 else f"cost_weight {self.cost_weight:g}"

    def choose(self, beliefs: FloatArray) -> IntArray:
        self._check_shape(beliefs)
        return _compiled_greedy()(self._tables, np.array(beliefs, np.float64, order="C", ndmin=2, copy=None))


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


@kernel
def _play(tables: Tables, tape: Tape) -> bool:
    for step in range(len(tape.sensors)):
        begin_step(tape, step)
        if not end_step(tape, step, _greedy(tables, tape.shown)[0]):
            return False
    return True
