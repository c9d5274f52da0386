"""A random mix of two agents."""

from typing import Any

import numpy as np

from hmm_sched_agents.abilities import CForm, count_alphas
from hmm_sched_agents.agent import Agent, Randomised
from hmm_sched_env import SensorModel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.checks import as_number


class MixedAgent(Randomised, saved_as="mixed"):
    """At each step, `eager`'s choice with probability `chance` and `frugal`'s otherwise."""

    def __init__(
        self, frugal: Agent, eager: Agent, chance: float, *, seed: int | np.random.Generator | None = None
    ) -> None:
        self.frugal = frugal
        self.eager = eager
        self.chance = as_number(chance, "chance", 0, 1)
        self.n_states, self.n_sensors = eager.n_states, eager.n_sensors
        self.nanoseconds = frugal.nanoseconds + eager.nanoseconds
        self.rng = np.random.default_rng(seed)

    def choose(self, beliefs: FloatArray) -> IntArray:
        sensors = self.frugal.choose(beliefs)
        rows = self.rng.random(len(beliefs)) < self.chance
        if rows.any():
            sensors[rows] = self.eager.choose(beliefs[rows])
        return sensors

    def c_form(self, model: SensorModel, name: str) -> CForm:
        return CForm("mixed", parts={f"{name}_frugal": self.frugal, f"{name}_eager": self.eager}, has_state=True)

    def count_alphas(self) -> int:
        return count_alphas(self.frugal) + count_alphas(self.eager)

    def pruned(self, model: SensorModel, most: int, beliefs: FloatArray) -> "MixedAgent":
        """Each agent gets half of the room, and whatever the other does not need."""

        def within(agent: Any, room: int) -> Agent:
            return agent if count_alphas(agent) <= room else agent.pruned(model, room, beliefs)

        frugal = within(self.frugal, max(most // 2, most - count_alphas(self.eager)))
        return MixedAgent(frugal, within(self.eager, most - count_alphas(frugal)), self.chance)

    def _check_fits(self, model: SensorModel) -> None:
        super()._check_fits(model)
        self.frugal.check_fits(model)
        self.eager.check_fits(model)
