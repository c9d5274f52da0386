"""Pieces that several tasks share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env.model.sensor import Sensor


def flip(up: float, down: float) -> FloatArray:
    """Return the two-state chain that leaves state 0 with chance `up` and state 1 with chance `down`."""
    return np.array([[1 - up, up], [down, 1 - down]])


def sleep(n_states: int) -> Sensor:
    return Sensor(np.ones((n_states, 1)), name="sleep", readings=["none"])


def detector(name: str, cost: ArrayLike, readings: Sequence[str], second: ArrayLike) -> Sensor:
    """Return a sensor with two readings, from the chance of the second in each state."""
    chance = np.asarray(second, dtype=float)
    return Sensor(np.column_stack([1 - chance, chance]), name=name, cost=cost, readings=readings)


class Layout(NamedTuple):
    """How to draw a belief: as `"bars"`, a `"ring"` or a `"grid"` of cells, each of which sums some states."""

    shape: str
    cells: Callable[[FloatArray], FloatArray] = np.asarray
    names: Sequence[str] = ()
