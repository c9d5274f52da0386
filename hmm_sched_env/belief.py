"""The Bayes update, which everything else calls.

Beliefs travel in batches, one to a row. A *branch* is one reading of one sensor. A *move* is one of a model's
distinct transition matrices.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env._numerics.jit import inlined, kernel
from hmm_sched_env._numerics.sparse_product import Panels, count_matrices, product, product_by
from hmm_sched_env._support.arrays import FloatArray, Index, IntArray
from hmm_sched_env.model.objective import NO_UNCERTAINTY, Kernel, measure

LEAST_PROBABILITY = 1e-308  # Below this a reciprocal overflows, and a reading counts as impossible.


class Tables(NamedTuple):
    """A model as compiled code reads it."""

    transition: Panels  # the moves, side by side
    moves: IntArray  # (branches,) the one that comes before each reading
    likelihood: FloatArray  # (branches, states)
    first_branch: IntArray  # (sensors + 1,)
    costs: FloatArray  # (sensors, states), or (sensors, 1) if they are the same in every state
    objective: Kernel


@inlined
def count_moves(tables: Tables) -> int:
    return count_matrices(tables.transition, tables.likelihood.shape[1])


@inlined
def move_of(tables: Tables, sensor: Index) -> int:
    return tables.moves[np.uint64(tables.first_branch[sensor])]


@kernel
def predict(tables: Tables, beliefs: FloatArray, sensors: IntArray) -> FloatArray:
    """Return each belief after its own sensor's move, with columns of zeros up to a multiple of eight."""
    moves = np.empty(len(beliefs) if count_moves(tables) > 1 else 0, np.int64)
    for row in range(len(moves)):
        moves[row] = move_of(tables, np.uint64(sensors[row]))
    return product_by(beliefs, tables.transition, moves)


@kernel
def predict_all(tables: Tables, beliefs: FloatArray) -> FloatArray:
    """Return each belief after each move, padded likewise. Belief b and move m have row `b * moves + m`."""
    out, n_moves = product(beliefs, tables.transition), count_moves(tables)
    return out.reshape(len(beliefs) * n_moves, out.shape[1] // n_moves)


@inlined
def step_cost(tables: Tables, beliefs: FloatArray, row: int, sensor: Index) -> float:
    """Return a sensor's mean cost under the belief before the move."""
    if tables.costs.shape[1] == 1:
        return tables.costs[sensor, 0]
    total = 0.0
    for state in range(beliefs.shape[1]):
        total += beliefs[row, state] * tables.costs[sensor, state]
    return total


@kernel
def step_costs(tables: Tables, beliefs: FloatArray, sensors: IntArray) -> FloatArray:
    """Return the `step_cost` of one sensor for each belief."""
    out = np.empty(len(beliefs))
    for row in range(len(out)):
        out[row] = step_cost(tables, beliefs, row, np.uint64(sensors[row]))
    return out


@kernel
def costs_at(tables: Tables, beliefs: FloatArray, first: int, last: int) -> FloatArray:
    """Return the `step_cost` (beliefs, sensors) of a range of sensors."""
    out = np.empty((len(beliefs), last - first))
    for row in range(len(beliefs)):
        for sensor in range(first, last):
            out[row, sensor - first] = step_cost(tables, beliefs, row, np.uint64(sensor))
    return out


@inlined
def condition(
    predicted: FloatArray, row: Index, likelihood: FloatArray, branch: Index, out: FloatArray, out_row: int
) -> float:
    """Set `out[out_row]` to `predicted[row]` given the reading `branch`, and return the reading's probability.

    An impossible reading gives a row of zeros.
    """
    probability = 0.0
    for state in range(out.shape[1]):
        probability += predicted[row, state] * likelihood[branch, state]
    scale = 1 / probability if probability > LEAST_PROBABILITY else 0.0
    for state in range(out.shape[1]):
        joint = predicted[row, state] * likelihood[branch, state]
        out[out_row, state] = 1.0 if (joint == probability) & (scale > 0) else joint * scale  # Certainty is exact.
    return probability if scale > 0 else 0.0


@kernel
def outcomes(tables: Tables, beliefs: FloatArray, first: int, last: int) -> tuple[FloatArray, FloatArray]:
    """Return a range of branches' probabilities (beliefs, branches) and successors (beliefs * branches, states)."""
    return _outcomes(tables, predict_all(tables, beliefs), first, last)


@kernel
def _outcomes(tables: Tables, predicted: FloatArray, first: int, last: int) -> tuple[FloatArray, FloatArray]:
    width, n_moves = last - first, count_moves(tables)
    probability = np.empty((len(predicted) // n_moves, width))
    successors = np.empty((len(probability) * width, tables.likelihood.shape[1]))
    for row in range(len(probability)):
        for k in range(width):
            moved = np.uint64(row * n_moves + tables.moves[np.uint64(first + k)])
            probability[row, k] = condition(predicted, moved, tables.likelihood, first + k, successors, row * width + k)
    return probability, successors


@kernel
def update(tables: Tables, beliefs: FloatArray, branches: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the probability of one branch for each belief, and the belief that follows it."""
    predicted = product_by(beliefs, tables.transition, tables.moves[branches])
    probability = np.empty(len(beliefs))
    successors = np.empty(beliefs.shape)
    for row in range(len(beliefs)):
        probability[row] = condition(predicted, row, tables.likelihood, branches[row], successors, row)
    return probability, successors


@kernel
def expected_loss(tables: Tables, beliefs: FloatArray, first: int, last: int) -> FloatArray:
    """Return the mean next-step loss (beliefs, sensors) of a range of sensors."""
    out = costs_at(tables, beliefs, first, last)
    if tables.objective.formula == NO_UNCERTAINTY:
        return out
    predicted, n_moves = predict_all(tables, beliefs), count_moves(tables)
    for sensor in range(first, last):
        begin, end = tables.first_branch[sensor], tables.first_branch[sensor + 1]
        block = 6 + 4096 // ((end - begin) * beliefs.shape[1]) // 6 * 6  # Successors stay in the cache.
        for top in range(0, len(beliefs), block):
            probability, successors = _outcomes(tables, predicted[top * n_moves : (top + block) * n_moves], begin, end)
            after = measure(tables.objective, successors)
            for row in range(len(probability)):
                total = out[top + row, sensor - first]
                for k in range(end - begin):
                    total += probability[row, k] * after[row * (end - begin) + k]
                out[top + row, sensor - first] = total
    return out


@kernel
def expected_loss_of(tables: Tables, beliefs: FloatArray, sensors: IntArray) -> FloatArray:
    """Return the mean next-step loss of one sensor for each belief."""
    out = np.empty(len(beliefs))
    for sensor in range(len(tables.costs)):
        rows = np.flatnonzero(sensors == sensor)
        losses = expected_loss(tables, beliefs[rows], sensor, sensor + 1)
        for k, row in enumerate(rows):
            out[row] = losses[k, 0]
    return out
