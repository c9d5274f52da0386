"""One sensor on each side of a threshold."""

import math

import numpy as np

from hmm_sched_agents.abilities import CForm
from hmm_sched_agents.agent import Agent, check_sensor
from hmm_sched_env import SensorModel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.checks import as_count, as_number
from hmm_sched_env.bounds.exact.belief_graph import Switch


class ThresholdAgent(Agent, saved_as="threshold"):
    """Sensor `above` when `belief[0] >= threshold`, and `below` otherwise. `math.inf` means never."""

    def __init__(self, threshold: float, *, above: int = 0, below: int = 1) -> None:
        self.threshold = float(threshold) if threshold in (math.inf, -math.inf) else as_number(threshold, "threshold")
        self.above = as_count(above, "above", least=0)
        self.below = as_count(below, "below", least=0)

    def choose(self, beliefs: FloatArray) -> IntArray:
        return np.where(beliefs[:, 0] >= self.threshold, self.above, self.below)

    def switch(self) -> Switch:
        return Switch(self.threshold, np.array([self.above]), np.array([self.below]))

    def c_form(self, model: SensorModel, name: str) -> CForm:
        return CForm("threshold")

    def describe(self, model: SensorModel) -> str:
        names = model.sensor_names
        if self.threshold > 1:
            return f"always {names[self.below]}"
        return f"{names[self.above]} from {self.threshold:.3g}"

    def _check_fits(self, model: SensorModel) -> None:
        super()._check_fits(model)
        check_sensor(max(self.above, self.below), model.n_sensors)
