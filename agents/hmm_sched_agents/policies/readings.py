"""A trained network that has no model, and keeps its own summary of the readings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_agents.policies.network import Network
from hmm_sched_env import SensorModel
from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray, Observation
from hmm_sched_env._support.attributes import set_once
from hmm_sched_env._support.checks import as_count

_DECAYS = (0.75, 0.9)
OLDEST = 1000  # Ages stop here, so a long run gives no input that training did not.


@set_once("readings")
class ReadingsAgent(Network, saved_as="readings"):
    """The sensor with the highest output of a network on the last reading and, unless `memory` is 0, on `summarise`.

    Args:
        readings: The number of each sensor's readings.
        memory: Roughly how many steps its inputs span.
    """

    window = 1

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        *,
        activation: str,
        readings: Sequence[int],
        memory: int,
        history: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        super().__init__(weights, biases, activation, history)
        self.readings = [as_count(count, "a sensor's readings") for count in readings]
        self.memory, self.n_sensors = as_count(memory, "memory", least=0), len(self.biases[-1])
        self._first_branch = np.cumsum([0, *self.readings])
        self.nanoseconds += 2 * len(self.weights[0])

    def _check_fits(self, model: SensorModel) -> None:
        super()._check_fits(model)
        if (found := [sensor.n_readings for sensor in model.sensors]) != self.readings:
            raise ValueError(f"the agent is for sensors with {self.readings} readings, but the model's have {found}")

    def _check_shape(self, beliefs: FloatArray) -> None:
        if beliefs.ndim not in (1, 2) or beliefs.shape[-1] != self._first_branch[-1]:
            raise ValueError(f'the observation has shape {beliefs.shape}, but the agent needs observation="readings"')

    def _act(
        self, beliefs: FloatArray, agent_state: Any, episode_start: ArrayLike | None, deterministic: bool
    ) -> tuple[IntArray, Any]:
        inputs = beliefs.astype(np.float32)
        if self.memory:
            before = blank_summary(len(inputs), self._first_branch)
            if agent_state is not None:
                np.copyto(before, agent_state, where=~np.asarray(episode_start, bool).reshape(-1, 1))
            inputs = summarise(before, inputs, self._first_branch)
        return self.forward(inputs).argmax(axis=1), inputs if self.memory else None


def blank_summary(count: int, first_branch: IntArray) -> Observation:
    return np.zeros((count, (3 + len(_DECAYS)) * first_branch[-1] + 2 * (len(first_branch) - 1)), np.float32)


@kernel
def summarise(before: Observation, shown: Observation, first_branch: IntArray) -> Observation:
    """Return the summary after one more step's one-hot reading.

    It holds that reading, each sensor's last two, traces that decay, and the inverse and the logarithm of each sensor's
    age. The logarithm is of the age over the oldest, so that zeros sum up no readings.
    """
    after, width = before.copy(), first_branch[-1]
    for run in range(len(after)):
        for sensor in range(len(first_branch) - 1):
            was_read = False
            for branch in range(first_branch[sensor], first_branch[sensor + 1]):
                was_read |= shown[run, branch] > 0
            for branch in range(first_branch[sensor], first_branch[sensor + 1]):
                after[run, branch] = shown[run, branch]
                if was_read:
                    after[run, width + branch] = shown[run, branch]
                    after[run, 2 * width + branch] = before[run, width + branch]
                for k, decay in enumerate(_DECAYS):
                    place = (3 + k) * width + branch
                    trace = decay * before[run, place] + np.sqrt(1 - decay) * shown[run, branch]
                    after[run, place] = trace if trace > 1e-12 else 0  # Subnormal numbers are slow.
            place = (3 + len(_DECAYS)) * width + 2 * sensor
            age = 1 if was_read else min(1 / max(before[run, place], 1 / OLDEST) + 1, OLDEST)
            after[run, place], after[run, place + 1] = 1 / age, np.log(OLDEST / age) / 2
    return after
