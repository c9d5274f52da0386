"""The tasks in which actions move the chain."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env.model import products
from hmm_sched_env.model.sensor import Sensor
from hmm_sched_env.model.sensor_model import SensorModel
from hmm_sched_env.tasks.parts import detector, sleep


def leak_alarm() -> SensorModel:
    spreading = np.array([[0.99, 0.008, 0.002], [0, 0.98, 0.02], [0, 0, 1]])
    damage, sniffs = np.array([0, 1, 4]), [[0.8, 0.17, 0.03], [0.5, 0.35, 0.15], [0.15, 0.35, 0.5]]
    return SensorModel(
        spreading,
        [
            sleep(3).replace(cost=damage),
            Sensor(sniffs, name="sniff", cost=damage + 0.08, readings=["clean", "faint", "strong"]),
            detector("lab test", damage + 0.9, ["negative", "positive"], [0.03, 0.9, 0.98]),
            sleep(3).replace(name="alarm", cost=[25, 5, 5], transition=spreading[[0, 0, 0]]),
        ],
        start=[1, 0, 0],
        states=["sound", "seep", "leak"],
        objective="cost",
        name="leak-alarm",
        description="Quickest detection of a leak, from samples that cost. An alarm ends it, and may be false.",
    )


def machine_repair() -> SensorModel:
    states, damage = ["new", "used", "worn", "cracked", "failed"], np.array([0, 0, 0.5, 2, 60])
    wear = _chain([0.04, 0.08, 0.11, 0.2], sudden_failures=[0, 0, 0.01, 0])
    service = [[1, 0, 0, 0, 0], [0.9, 0.1, 0, 0, 0], [0.6, 0.3, 0.1, 0, 0], [0, 0.1, 0.2, 0.7, 0], [0, 0, 0, 0, 1]]
    opened = [[0.9, 0.1, 0, 0], [0.08, 0.84, 0.08, 0], [0, 0.08, 0.84, 0.08], [0, 0, 0.1, 0.9]]
    run = _seeing_failure("run", np.ones((4, 1)), ["running"], damage)
    return SensorModel(
        wear,
        [
            run,
            _seeing_failure("check", _chances([0.1, 0.25, 0.65, 0.85]), ["smooth", "rough"], damage + 0.4),
            _seeing_failure("open up", np.array(opened), states[:4], damage + 2),
            run.replace(name="service", cost=damage + 8, transition=np.array(service) @ wear),
            run.replace(name="replace", cost=[30, 30, 30, 30, 130], transition=wear[[0] * 5]),
        ],
        start=[1, 0, 0, 0, 0],
        states=states,
        objective="cost",
        name="machine-repair",
        description="A machine wears unseen until it fails. Check it, open it up, service it or replace it.",
    )


def standby_pumps() -> SensorModel:
    conditions = ["new", "used", "worn", "failed"]
    wears = _chain([0.05, 0.09, 0.15], [0, 0.01, 0]), _chain([0.025, 0.06, 0.1], [0.005, 0.01, 0])
    test = _seeing_failure("test", _chances([0.15, 0.5, 0.85]), ["smooth", "rough"], 0)
    prices, visit = {"leave": 0, "test": 0.5, "replace": 10}, {"leave": 0, "test": 1.5, "replace": 7.5}
    is_down = np.eye(16)[-1]
    sensors = []
    for jobs in itertools.product(prices, repeat=2):
        seen = [test.matrix if job == "test" else np.ones((4, 1)) for job in jobs]
        names = map(" ".join, itertools.product(*[test.readings or ()] * jobs.count("test")))
        matrix, readings = np.kron(*seen), [name or "running" for name in names]
        if jobs != ("test", "test"):  # An outage is seen in any case.
            matrix, readings = np.column_stack([matrix * (1 - is_down[:, None]), is_down]), [*readings, "down"]
        moves = [wear[[0] * 4] if job == "replace" else wear for job, wear in zip(jobs, wears, strict=True)]
        cost = 150 * is_down + sum(prices[job] for job in jobs) + max(visit[job] for job in jobs)
        sensors.append(Sensor(matrix, name=" / ".join(jobs), cost=cost, transition=np.kron(*moves), readings=readings))
    return SensorModel(
        np.kron(*wears),
        sensors,
        start=np.eye(16)[0],
        states=list(map(" ".join, itertools.product(conditions, repeat=2))),
        objective="cost",
        name="standby-pumps",
        description="Either of two pumps will do, so one failure is hidden. Jobs on both share the cost of a visit.",
    )


def weld_crack() -> SensorModel:
    rates, mix = {"slow": 0.02, "medium": 0.08, "fast": 0.25}, np.array([0.5, 0.3, 0.2])
    growth, grinding = np.eye(16), np.eye(16)
    for first, rate in zip((0, 5, 10), rates.values(), strict=True):
        own = [*range(first, first + 5), 15]
        growth[np.ix_(own, own)] = _chain(rate * (1 + np.arange(5) / 4), np.zeros(5))
        is_removed = np.array([1, 0.95, 0.9, 0.5, 0.1])
        grinding[own[:5]] *= 1 - is_removed[:, None]
        grinding[own[:5], first] += is_removed
    new_weld, has_failed = np.append(np.kron(mix, np.eye(5)[0]), 0), np.eye(16)[-1]
    echoes = [
        [0.9, 0.1, 0, 0],
        [0.25, 0.65, 0.1, 0],
        [0.03, 0.17, 0.65, 0.15],
        [0, 0.03, 0.22, 0.75],
        [0, 0, 0.05, 0.95],
    ]
    damage, signs = 100 * has_failed, _chances([0.03, 0.1, 0.35, 0.65, 0.85])
    wait = _seeing_failure("wait", np.ones((15, 1)), ["standing"], damage)
    return SensorModel(
        growth,
        [
            wait,
            _seeing_failure("visual", np.tile(signs, (3, 1)), ["clean", "marked"], damage + 0.5),
            _seeing_failure("ultrasound", np.tile(echoes, (3, 1)), ["none", "small", "medium", "large"], damage + 1.5),
            wait.replace(name="grind", cost=damage + 8, transition=grinding @ growth),
            wait.replace(name="reweld", cost=3 * damage + 30, transition=np.tile(new_weld @ growth, (16, 1))),
        ],
        start=new_weld,
        states=[*(f"{rate} {depth}" for rate in rates for depth in range(5)), "failed"],
        objective="cost",
        name="weld-crack",
        description="A crack grows at a hidden rate. Grinding keeps that rate, and a new weld draws another.",
    )


def solar_camera(capacity: int = 7, harvest: float = 0.3) -> SensorModel:
    states = ["quiet", "near", "here"]
    animal = SensorModel(
        [[0.97, 0.025, 0.005], [0.08, 0.84, 0.08], [0.02, 0.18, 0.8]],
        [
            sleep(3),
            detector("motion", 0, ["still", "moving"], [0.08, 0.8, 0.9]),
            Sensor(0.96 * np.eye(3) + 0.04 / 3, name="camera", readings=states),
        ],
        start=[1, 0, 0],
        states=states,
        name="solar-camera",
        description="A camera trap runs on a solar battery. A picture takes three times the energy of a motion check.",
    )
    return products.battery(animal, capacity, [0, 1, 3], harvest)


def _chain(steps_of_wear: ArrayLike, sudden_failures: ArrayLike) -> FloatArray:
    """Return the chain in which each state leads to the next, or straight to the last, which is never left."""
    moves = np.diag(steps_of_wear, 1)
    moves[:-1, -1] += sudden_failures
    return moves + np.diag(1 - moves.sum(axis=1))


def _chances(second: ArrayLike) -> FloatArray:
    return np.column_stack([1 - np.asarray(second), second])


def _seeing_failure(name: str, matrix: FloatArray, readings: list[str], cost: ArrayLike) -> Sensor:
    """Return the sensor that has `matrix` in the working states, and a reading of its own in the last state."""
    whole = np.pad(matrix, (0, 1))
    whole[-1, -1] = 1
    return Sensor(whole, name=name, cost=cost, readings=[*readings, "failed"])
