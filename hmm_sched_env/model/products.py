"""Models whose state also holds the last sensor, or a battery's level. The objective still measures the first chain."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hmm_sched_env._support.checks import as_count, as_number, check_size, quoted
from hmm_sched_env._support.files import blaming
from hmm_sched_env.model.sensor import Sensor
from hmm_sched_env.model.sensor_model import SensorModel


def switching(model: SensorModel, cost: float) -> SensorModel:
    """The state is the last sensor, or none, and then the model's own."""
    cost, count, n = as_number(cost, "cost"), model.n_sensors, model.n_states
    _check_size(model, count + 1, "with a switching cost")
    sensors = []
    for index, sensor in enumerate(model.sensors):
        is_switch = ~np.isin(np.arange(count + 1), [0, index + 1])
        own_last = np.tile(np.eye(count + 1)[index + 1], (count + 1, 1))
        sensors.append(
            sensor.replace(
                matrix=np.tile(sensor.matrix, (count + 1, 1)),
                cost=(cost * is_switch[:, None] + np.broadcast_to(sensor.cost, n)).ravel(),
                transition=np.kron(own_last, model.transitions[index]),
            )
        )
    idle = np.kron(np.eye(count + 1), model.transition) if model.sleep is None else sensors[model.sleep].transition
    return _product(model, ["at the start", *(f"after {name}" for name in model.sensor_names)], 0, idle, sensors)


def battery(model: SensorModel, capacity: int, energy: Sequence[int], harvest: float) -> SensorModel:
    """The state is whether the last step was a look that took place, the level, and then the model's own."""
    if model.sleep is None:
        raise ValueError("a battery needs a sleep sensor, one with a single reading, for the steps that lack energy")
    n_levels, n = as_count(capacity, "capacity") + 1, model.n_states
    needs, harvest = _as_energy(model, energy), as_number(harvest, "harvest", least=0, most=1)
    _check_size(model, 2 * n_levels, "with a battery")
    levels = np.arange(n_levels)
    charging = (1 - harvest) * np.eye(n_levels) + harvest * np.eye(n_levels)[np.minimum(levels + 1, capacity)]

    def moving(sensor: int, has_looked: bool) -> np.ndarray:
        flags = np.tile([not has_looked, has_looked], (2, 1))
        return np.kron(np.kron(flags, charging[np.maximum(levels - needs[sensor], 0)]), model.transitions[sensor])

    sleep, asleep, blocks = model.sensors[model.sleep], moving(model.sleep, False), 2 * n_levels
    sensors = []
    for index, sensor in enumerate(model.sensors):
        is_look = index != model.sleep
        has_energy = np.tile(np.repeat(levels >= needs[index], n), 2) & is_look
        costs = (np.tile(np.broadcast_to(each.cost, n), blocks) for each in (sensor, sleep))
        sensors.append(
            Sensor(
                **_reading_with_level(sensor, n_levels, is_look),
                name=sensor.name,
                cost=np.where(has_energy, *costs),
                transition=np.where(has_energy[:, None], moving(index, True), asleep),
            )
        )
    labels = [f"level {level}{flag}" for flag in ("", ", looked") for level in levels]
    return _product(model, labels, capacity, asleep, sensors)


def _reading_with_level(sensor: Sensor, n_levels: int, is_look: bool) -> dict[str, Any]:
    """Return the `matrix` and the `readings`. At each level there are the sensor's own, and last one for no look."""
    names = [*(sensor.readings or range(sensor.n_readings)), "no look"] if is_look else ["no look"]
    without = np.tile(np.eye(len(names))[-1], (len(sensor.matrix), 1))
    with_look = np.pad(sensor.matrix, ((0, 0), (0, 1))) if is_look else without
    return {
        "matrix": np.vstack([np.kron(np.eye(n_levels), each) for each in (without, with_look)]),
        "readings": [f"{name}, level {level}" for level in range(n_levels) for name in names],
    }


def _as_energy(model: SensorModel, energy: Sequence[int]) -> list[int]:
    if not np.iterable(energy) or len(energy) != model.n_sensors:
        raise ValueError(f"energy must be a list of {model.n_sensors} whole numbers, one for each sensor")
    places = (f"the energy of sensor {quoted(name)}" for name in model.sensor_names)
    return [as_count(each, place, least=0) for each, place in zip(energy, places, strict=True)]


def _check_size(model: SensorModel, blocks: int, what: str) -> None:
    n_states = blocks * model.n_states
    with blaming(what):
        check_size(n_states, (model.n_sensors + 1) * n_states**2)


def _product(model: SensorModel, labels: list[str], first: int, transition: Any, sensors: list[Sensor]) -> SensorModel:
    """Return the model with a block of states for each label, which starts in block `first`."""
    source = model.objective.source
    objective: dict[str, Any] = {"measure": source} if isinstance(source, str) else dict(source)
    if objective["measure"] in ("entropy", "estimation_entropy", "error"):
        objective.setdefault("groups", model.states)
    objective |= {key: list(objective[key]) * len(labels) for key in ("groups", "values", "loss") if key in objective}
    return model.replace(
        transition=transition,
        sensors=sensors,
        start=np.kron(np.eye(len(labels))[first], model.start),
        states=[f"{state}, {label}" for label in labels for state in model.states],
        objective=objective,
    )
