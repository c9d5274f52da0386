"""The anchors of the tree bound: beliefs that others are split over, placed so that a split gives little away."""

from collections.abc import Callable

import numpy as np

from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.bounds.alpha_index import BUCKET, build_index, make_scratch, similar_together
from hmm_sched_env.bounds.interpolation_lp import Columns, best_mixture, make_tableau
from hmm_sched_env.bounds.pomdp import Pomdp, chunks
from hmm_sched_env.model.objective import entropy

_TURNS, _SAMPLES_AN_ANCHOR = 12, 4
_RATE, _INERTIA, _LEAST_USE = 0.7, 0.3, 0.1
_PASSES = 12  # A split is made once, so it must be nearly optimal.
_ACCURACY = 0.01  # of the mean error of a split

Walk = Callable[[FloatArray, np.random.Generator], FloatArray]


class Anchors:
    """Beliefs, the corners first. Splits are judged by a concave stand-in for the value: the entropy two steps on.

    Attributes:
        error: The stand-in's mean loss in a recent split.
    """

    def __init__(self, pomdp: Pomdp, points: FloatArray, error: float) -> None:
        self.pomdp, self.points, self.error = pomdp, points, error
        self.heights = self.height(points)
        n = points.shape[1]
        objective = self.heights - points @ self.heights[:n]
        index = build_index(np.column_stack([points, -objective]), similar_together(np.sqrt(points)))
        own = entropy(points)
        self._columns = Columns(points, objective, index, float(objective @ own / (own @ own + 1e-300)), _PASSES)

    def height(self, beliefs: FloatArray) -> FloatArray:
        return entropy(self._twice(self.pomdp.predict, beliefs))

    def split(self, beliefs: FloatArray, allowance: Allowance) -> tuple[np.ndarray, FloatArray, FloatArray, FloatArray]:
        """Return the anchors and weights that rebuild each belief, the programme's dual prices, and the error."""
        targets, (weights, prices) = np.zeros(beliefs.shape, np.uint32), np.zeros((2, *beliefs.shape))
        for rows in chunks(np.arange(len(beliefs)), 2**18 // beliefs.shape[1] ** 2):
            tolerance = _ACCURACY * self.error
            allowance.spend(_split(self._columns, beliefs, rows, tolerance, targets, weights, prices))
        return targets, weights, prices, self.height(beliefs) - np.vecdot(weights, self.heights[targets])

    def placed(self, batch: FloatArray, walk: Walk, count: int, allowance: Allowance) -> "Anchors":
        """Return about `count` anchors, by stochastic gradient ascent from these.

        Args:
            batch: Beliefs that are typical of splits.
            walk: From anchors to the beliefs of the next splits, which make the next batch.
            count: The anchors wanted.
            allowance: What it may spend.
        """
        rng, anchors, n = np.random.default_rng(count), self, batch.shape[1]
        uses = np.ones(len(self.points))
        for turn in range(_TURNS):
            targets, weights, prices, errors = anchors.split(batch, allowance)
            rate = _RATE * min(1, 3 * (_TURNS - turn) / _TURNS)
            points, mass = anchors._moved(targets, weights, prices, rate)
            uses = 0.6 * uses + 0.4 * mass / mass.mean()
            is_kept = (uses > _LEAST_USE) | (np.arange(len(points)) < n)
            wanted = int(count * min(1, 2.5 * (turn + 2) / _TURNS)) - is_kept.sum() if turn < 0.75 * _TURNS else 0
            # The earliest of exponential clocks are a sample in proportion to the error.
            added = np.argsort(rng.exponential(size=len(batch)) / np.maximum(errors, 1e-300))[: max(0, wanted)]
            new = np.unique(batch[added[errors[added] > 1e-12]], axis=0)
            uses = np.append(uses[is_kept], np.ones(len(new)))
            anchors = Anchors(self.pomdp, np.concatenate([points[is_kept], new]), max(errors.mean(), 1e-12))
            batch = walk(points[resampled(mass, _SAMPLES_AN_ANCHOR * count + 200, rng)], rng)
        return anchors

    def _twice(self, move: Callable[[FloatArray, IntArray], FloatArray], rows: FloatArray) -> FloatArray:
        """Trees are for uncontrolled chains, where any sensor's move will do."""
        sensors = np.zeros(len(rows), np.int64)
        return move(np.ascontiguousarray(move(rows, sensors)), sensors)

    def _moved(
        self, targets: np.ndarray, weights: FloatArray, prices: FloatArray, rate: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the anchors after one exponentiated-gradient step, and the weight that each carried."""
        pomdp, points, n = self.pomdp, self.points, self.points.shape[1]
        mass, priced = _totals(targets, weights, prices, len(points))
        logs = np.log(np.maximum(self._twice(pomdp.predict, points), 1e-300))
        slopes = -self._twice(pomdp.before_move, logs) - self.heights[:n]
        pull = (mass[:, None] * slopes - priced) / (mass + _INERTIA * mass.mean())[:, None]
        moved = points * np.exp(np.clip(rate * (pull - np.vecdot(pull, points)[:, None]), -rate, rate))
        return moved / moved.sum(axis=1, keepdims=True), mass


def resampled(weights: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Return indices in proportion to `weights`, by systematic resampling."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, cumulative[-1] * (np.arange(count) + rng.random()) / count)


@kernel
def _split(
    columns: Columns,
    beliefs: FloatArray,
    rows: IntArray,
    tolerance: float,
    targets: np.ndarray,
    weights: FloatArray,
    prices: FloatArray,
) -> int:
    n = beliefs.shape[1]
    tableau, scratch = make_tableau(n, len(columns.pricing.ids) // BUCKET), make_scratch(columns.pricing, n + 1)
    for row in rows:
        possible = 0
        for state in range(n):
            if beliefs[row, state] > 0:
                targets[row, possible], weights[row, possible] = state, beliefs[row, state]
                possible += 1
        count = best_mixture(
            columns, beliefs[row], targets[row], weights[row], possible, targets[row, :0], tolerance, tableau, scratch
        )
        weights[row, count:] = 0
        for k in range(possible):
            state = tableau.states[k]
            prices[row, state] = min(tableau.prices[k] / max(beliefs[row, state], 1e-200), 50.0)
    return scratch.work[0]


@kernel
def _totals(targets: np.ndarray, weights: FloatArray, prices: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    mass, priced = np.zeros(count), np.zeros((count, prices.shape[1]))
    for row in range(len(targets)):
        for slot in range(targets.shape[1]):
            mass[targets[row, slot]] += weights[row, slot]
            for state in range(prices.shape[1]):
                priced[targets[row, slot], state] += weights[row, slot] * prices[row, state]
    return mass, priced
