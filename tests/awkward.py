"""Models on which a shortcut gives a wrong number. Every feature must agree with the others on all of them.

Sensor 0 of each is sleep, sensor 1 is noisy, and sensor 2 is sharper and costs more. In a controlled one, it also
moves the chain.
"""

import numpy as np

from hmm_sched_env import Sensor, SensorModel, with_battery, with_switching_cost

PLAIN = [[0.9, 0.08, 0.02], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]]


def watched(transition, costs=(0, 0.02, 0.1), **options):
    n = len(transition)
    matrices = [np.ones((n, 1)), 0.5 * np.eye(n) + 0.5 / n, 0.9 * np.eye(n) + 0.1 / n]
    names = ["sleep", "noisy", "sharp"]
    sensors = [Sensor(matrix, name=name, cost=cost) for matrix, name, cost in zip(matrices, names, costs, strict=True)]
    return SensorModel(transition, sensors, **options)


def wear(steps):
    """Each step of wear is likely to be repaired, so the last state has a share of about 0.02 to that power."""
    transition = np.diag([0.01] * steps, 1) + np.diag([0.5] * steps, -1)
    return transition + np.diag(1 - transition.sum(axis=1))


def repaired(transition, repair, costs, blind=False, **options):
    model = watched(transition, costs, start=np.eye(len(transition))[0], **options)
    sleep, noisy, sharp = model.sensors
    return model.replace(
        sensors=[sleep, noisy, (sleep if blind else sharp).replace(name="repair", cost=costs[2], transition=repair)]
    )


WEARING, RENEWAL, DAMAGE = [[0.95, 0.05, 0], [0, 0.9, 0.1], [0, 0, 1]], [[1, 0, 0]] * 3, np.array([0, 0.3, 4])

UNCONTROLLED = {
    "frozen": watched(np.eye(2)),
    "periodic": watched(np.roll(np.eye(3), 1, axis=1)),
    "flipping": watched([[0.05, 0.95], [0.98, 0.02]]),
    "reducible": watched([[0.5, 0.2, 0, 0.3], [0, 0.9, 0.1, 0], [0, 0.2, 0.8, 0], [0, 0, 0, 1]], start=[1, 0, 0, 0]),
    "slow": watched([[1 - 1e-5, 1e-5], [2e-5, 1 - 2e-5]], start=[1, 0]),
    "a rare state": watched(wear(4), objective={"measure": "decision", "loss": [[0, 1]] * 4 + [[1e7, 1e6]]}),
    "large costs": watched(PLAIN, costs=(0, 1e6, 3e9)),
    "negative costs": watched(PLAIN, costs=(0, -0.3, -5)),
    "entropy": watched(PLAIN),
    "estimation entropy": watched(PLAIN, objective="estimation_entropy"),
    "error": watched(PLAIN, objective="error"),
    "groups": watched(PLAIN, objective={"measure": "entropy", "groups": ["a", "b", "b"]}),
    "variance": watched(PLAIN, objective={"measure": "variance", "values": [0, 1, 50]}),
    "decision": watched(PLAIN, objective={"measure": "decision", "loss": [[0, 1], [3, -1], [9, 0.5]]}),
}

WITH_ACTIONS = {
    "costs by state": watched(PLAIN, costs=(0, [0.02, 0.5, -0.2], [0.4, 0, 0.1])),
    "a blind repair": repaired(WEARING, RENEWAL, (DAMAGE, DAMAGE + 0.05, 3), blind=True, objective="cost"),
    "a repair and a decision": repaired(
        WEARING, PLAIN, (0, 0.02, 0.1), objective={"measure": "decision", "loss": [[0, 1], [3, -1], [9, 5]]}
    ),
    "a frozen chain that a sensor turns": repaired(np.eye(3), np.roll(np.eye(3), 1, axis=1), (DAMAGE, DAMAGE, 1)),
    "a switching cost": with_switching_cost(watched(PLAIN, objective="error"), 0.05),
    "a battery": with_battery(watched(PLAIN), capacity=2, energy=[0, 1, 2], harvest=0.4),
}
AWKWARD = UNCONTROLLED | WITH_ACTIONS
