"""The POMDP that a bracket is sought for."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from hmm_sched_env._numerics.sparse_product import cut_into_panels, product
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env.bounds import certificates
from hmm_sched_env.model.objective import Objective, tolerance_scale
from hmm_sched_env.model.sensor_model import SensorModel


class Pomdp:
    """A POMDP whose loss is a sensor's cost plus a concave function of the belief, averaged over an unending run.

    Args:
        model: The chain, the sensors and the start.
        objective: In place of the model's.
        projections: The function of z is the sum, over these stochastic matrices A, of the objective at z A.

    Attributes:
        unit: The objective's range over that of the entropy, for the search's tolerances.
        negative_part: A bound on the negative terms of a step's loss, against which the others may cancel.
        least_rounding: The allowance for rounding in the least loss that a step can have at a belief.
    """

    def __init__(
        self, model: SensorModel, objective: Objective | None = None, projections: Sequence[FloatArray] = ()
    ) -> None:
        self.model, self._objective = model, objective or model.long_run_objective
        self.tables = model.tables._replace(objective=self._objective.kernel)
        self._projections = np.array(projections)
        self.has_own_objective = objective is None and not len(projections)
        self._backward = cut_into_panels(model.transition.T)
        terms = max(1, len(projections))
        least, most = self._objective.range
        self.least_loss = float(model.costs.min()) + terms * least
        self.negative_part = max(0.0, -float(model.costs.min())) + terms * max(0.0, -least)
        self.tolerance_scale = tolerance_scale(most - least)
        self.least_rounding = certificates.rounding(
            abs(model.costs.min()) + terms * max(abs(least), abs(most)), self.tolerance_scale
        )
        self.unit = (most - least) / math.log(max(2, self._objective.n_states)) or 1.0
        self.measure_work = 100 * terms * self._objective.n_states  # for one belief
        ending = model.long_run
        self.occupancy = ending.occupancy
        labels = np.flatnonzero(ending.chance)
        self.class_chances = ending.chance[labels]
        # Each state's place among the closed classes that the start can reach, or -1.
        self.state_classes = np.where(np.isin(ending.label, labels), np.searchsorted(labels, ending.label), -1)

    def measure(self, beliefs: FloatArray) -> FloatArray:
        if not len(self._projections):
            return self._objective.value(beliefs)
        return np.sum([self._objective.value(beliefs @ projection) for projection in self._projections], axis=0)

    def tangents(self, guesses: FloatArray) -> FloatArray:
        """Return, for each guess, a linear function that lies above the measure and touches it at the guess."""
        if not len(self._projections):
            return self._objective.tangents(guesses)
        return np.sum(
            [self._objective.tangents(guesses @ projection) @ projection.T for projection in self._projections], axis=0
        )

    def predict(self, laws: FloatArray) -> FloatArray:
        """Return each row after one move of the chain."""
        return np.ascontiguousarray(product(laws, self.tables.transition)[:, : laws.shape[1]])

    def before_move(self, alphas: FloatArray) -> FloatArray:
        """Return the mean of each row one move on, from each state."""
        return product(alphas, self._backward)[:, : alphas.shape[1]]

    def classes_of(self, beliefs: FloatArray) -> IntArray:
        """Return the closed class that holds all of each belief, or -1."""
        lowest = np.where(beliefs > 0, self.state_classes, len(self.class_chances)).min(axis=1)
        return np.where(lowest == np.where(beliefs > 0, self.state_classes, -1).max(axis=1), lowest, -1)


def chunks(rows: IntArray, size: int) -> Iterator[IntArray]:
    """Yield `rows` in pieces, so that a deadline or Ctrl-C is noticed between them."""
    return (rows[first : first + size] for first in range(0, len(rows), size))
