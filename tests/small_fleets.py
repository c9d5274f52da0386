"""Members of fleets that are small enough to solve as one product chain."""

import functools

import numpy as np

from hmm_sched_env import Sensor, SensorModel


def channel(a, b):
    return SensorModel([[1 - a, a], [b, 1 - b]], [np.eye(2)])


def tiny_members(seed, sizes=(2, 3)):
    rng = np.random.default_rng(seed)
    return [
        SensorModel(
            0.7 * np.eye(n) + 0.3 * rng.dirichlet(np.ones(n), n),
            [Sensor(0.6 * np.eye(n) + 0.4 * rng.dirichlet(np.ones(n), n))],
        )
        for n in sizes
    ]


def joint(members):
    """The product chain. The members are independent, so its entropy is the sum of theirs."""
    blind = [np.ones((member.n_states, 1)) for member in members]
    sensors = [
        functools.reduce(np.kron, [*blind[:k], member.sensors[0].matrix, *blind[k + 1 :]])
        for k, member in enumerate(members)
    ]
    return SensorModel(functools.reduce(np.kron, [member.transition for member in members]), sensors)
