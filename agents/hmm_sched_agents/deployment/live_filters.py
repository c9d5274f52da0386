"""The filter of a live scheduler, for a model and for a fleet: it takes real readings, and shows the agent its view."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hmm_sched_agents.binding import Binding
from hmm_sched_agents.policies.readings import OLDEST
from hmm_sched_env import Fleet, SensorModel
from hmm_sched_env._support.arrays import FloatArray, Observation
from hmm_sched_env._support.checks import as_indices, quoted
from hmm_sched_env._support.files import blaming
from hmm_sched_env.inference.online import OnlineFilter, OnlineFleetFilter

AsReading = Callable[[SensorModel, int, Any], int | None]  # from `live_readings`


def live_filter(binding: Binding) -> Any:
    if isinstance(binding.problem, Fleet):
        return FleetFilter(binding.problem)
    return ModelFilter(binding.model, binding.inputs.window)


class ModelFilter:
    """One chain's belief and, for an agent that sees readings, the last `window` of them."""

    def __init__(self, model: SensorModel, window: int) -> None:
        self._model, self._filter = model, OnlineFilter(model)
        self._readings = np.zeros((window, len(model.tables.likelihood)), np.float32) if window else None

    @property
    def belief(self) -> FloatArray:
        return self._filter.beliefs[0]

    @property
    def state(self) -> str:
        return self._model.states[int(self.belief.argmax())]

    @property
    def decision(self) -> str | float:
        return self._model.objective.decision(self.belief)

    def observations(self) -> Observation:
        return (
            self._filter.beliefs.astype(np.float32) if self._readings is None else self._readings.reshape(1, -1).copy()
        )

    def advance(self, chosen: int, given: Any, sensor: int | str | None, as_reading: AsReading) -> tuple[int, bool]:
        """Take in what `sensor`, or else the chosen one, gave. Return which was used, and whether its read failed."""
        used = chosen if sensor is None else self._model.index_of(sensor)
        reading = as_reading(self._model, used, given)
        self._filter.advance(used, reading)
        has_failed = reading is None and not self._model.sensors[used].is_blind
        if self._readings is not None:
            self._push(self._readings, None if has_failed else used, reading or 0)
        return used, has_failed

    def skip(self, steps: int) -> list[Observation]:
        """Let steps pass. Return what an agent that sees readings would have been shown, had it slept through them."""
        self._filter.skip(steps)
        asleep = []
        if self._readings is not None:
            for _ in range(min(steps, max(OLDEST, len(self._readings)))):
                asleep.append(self.observations())
                self._push(self._readings, self._model.sleep, 0)
        return asleep

    def restart(self) -> None:
        self._filter.restore(self._model.start, None)
        if self._readings is not None:
            self._readings[:] = 0

    def progress(self) -> dict[str, Any]:
        shown = {} if self._readings is None else {"shown": self.observations()}
        return {"belief": self.belief, "log_belief": self._filter.log_belief, **shown}

    def restore(self, saved: dict[str, Any]) -> int | None:
        """Go on from a saved `progress`, and return the choice that was pending."""
        self._filter.restore(saved["belief"], saved["log_belief"])
        if self._readings is not None:
            self._readings[:] = np.reshape(saved["shown"], self._readings.shape)
        return None if saved["chosen"] is None else self._model.index_of(saved["chosen"])

    def _push(self, readings: Observation, sensor: int | None, reading: int) -> None:
        """Put a one-hot reading first in the window, or zeros if no sensor gave one."""
        readings[1:], readings[0] = readings[:-1], 0
        if sensor is not None:
            readings[0, self._model.tables.first_branch[sensor] + reading] = 1


class FleetFilter:
    """The belief of each member, with the interface of `ModelFilter`."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._filter = fleet, OnlineFleetFilter(fleet)

    @property
    def belief(self) -> FloatArray:
        return self._filter.beliefs

    @property
    def state(self) -> list[str]:
        return [member.states[k] for member, k in zip(self._fleet.members, self.belief.argmax(axis=1), strict=True)]

    @property
    def decision(self) -> list[str | float]:
        beliefs = zip(self._fleet.members, self.belief, strict=True)
        return [member.objective.decision(belief[: member.n_states]) for member, belief in beliefs]

    def observations(self) -> Observation:
        return self.belief[None].astype(np.float32)

    def advance(self, chosen: list[int], given: Any, sensor: Any, as_reading: AsReading) -> tuple[list[int], bool]:
        if sensor is not None or not isinstance(given, Mapping | None):
            raise ValueError("a fleet's readings are a mapping from the indices that choose() gave")
        fleet, readings = self._fleet, {}
        for key, value in (given or {}).items():
            index = int(as_indices(key, fleet.n_sensors, "the sensor"))
            member, own_index = fleet.sensors[index]
            with blaming(f"member {quoted(fleet.names[member])}"):
                if (reading := as_reading(fleet.members[member], own_index, value)) is not None:
                    readings[index] = reading
        self._filter.advance(readings)
        return chosen, False

    def skip(self, steps: int) -> list[Observation]:
        self._filter.skip(steps)
        return []

    def restart(self) -> None:
        self._filter.restore(self._fleet.start, None)

    def progress(self) -> dict[str, Any]:
        return {"belief": self.belief, "log_belief": self._filter.log_beliefs}

    def restore(self, saved: dict[str, Any]) -> list[int] | None:
        self._filter.restore(saved["belief"], saved.get("log_belief"))  # Files from 0.2.0 have no logarithms.
        return saved["chosen"]
