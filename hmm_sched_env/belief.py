"""The Bayes update and the measures of uncertainty, which everything else calls.

Beliefs travel in batches, one to a row. A *branch* is one reading of one sensor.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.compiled import kernel
from hmm_sched_env.products import Panels, product

OBJECTIVES = ("entropy", "estimation_entropy", "error")
ENTROPY, ESTIMATION_ENTROPY, ERROR = range(3)

_ROOT_HALF = np.float64(0.5**0.5).view(np.int64)
_ONE = np.float64(1.0).view(np.int64)
_ATANH_SERIES = tuple(2 / k for k in range(19, 0, -2))


class Tables(NamedTuple):
    """A model as compiled code reads it."""

    transition: Panels
    likelihood: FloatArray  # (branches, states)
    first_branch: IntArray  # (sensors + 1,)
    costs: FloatArray  # (sensors,)
    objective: int


@kernel
def log(x: float) -> float:
    """Return the logarithm of a normal number to within rounding, and about -709 for zero.

    Unlike the C library's, this one has no branch or call, so a loop over it vectorises.
    """
    shifted = np.float64(x).view(np.int64) + (_ONE - _ROOT_HALF)
    exponent = np.int32(shifted >> 52) - np.int32(1023)
    mantissa = np.int64((shifted & (2**52 - 1)) + _ROOT_HALF).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(exponent) * np.log(2.0) + ratio * series


@kernel
def condition(
    predicted: FloatArray, row: int, likelihood: FloatArray, branch: int, out: FloatArray, out_row: int
) -> float:
    """Set `out[out_row]` to `predicted[row]` given the reading `branch`, and return the reading's probability.

    An impossible reading gives a row of zeros.
    """
    probability = 0.0
    for state in range(out.shape[1]):
        probability += predicted[row, state] * likelihood[branch, state]
    divisor = probability if probability > 0 else 1.0
    for state in range(out.shape[1]):
        out[out_row, state] = predicted[row, state] * likelihood[branch, state] / divisor
    return probability


@kernel
def entropy(laws: FloatArray) -> FloatArray:
    """Return the entropy of each row, in nats."""
    terms = np.empty(laws.shape)
    flat_laws, flat_terms = laws.reshape(laws.size), terms.reshape(laws.size)
    for i in range(laws.size):
        flat_terms[i] = flat_laws[i] * log(flat_laws[i])
    out = np.empty(len(laws))
    for row in range(len(laws)):
        total = 0.0
        for state in range(laws.shape[1]):
            total -= terms[row, state]
        out[row] = total
    return out


@kernel
def error_rate(laws: FloatArray) -> FloatArray:
    """Return, for each row, the chance that its likeliest state is not the true one."""
    out = np.empty(len(laws))
    for row in range(len(laws)):
        largest = 0.0
        for state in range(laws.shape[1]):
            largest = max(largest, laws[row, state])
        out[row] = 1 - largest
    return out


@kernel
def uncertainty(tables: Tables, beliefs: FloatArray) -> FloatArray:
    """Return the objective's measure of each belief."""
    if tables.objective == ERROR:
        return error_rate(beliefs)
    return entropy(beliefs if tables.objective == ENTROPY else product(beliefs, tables.transition))


@kernel
def outcomes(tables: Tables, beliefs: FloatArray, first: int, last: int) -> tuple[FloatArray, FloatArray]:
    """Return the probabilities (beliefs, branches) and successors (beliefs * branches, states) of a range of branches."""
    predicted, width = product(beliefs, tables.transition), last - first
    probability = np.empty((len(beliefs), width))
    successors = np.empty((len(beliefs) * width, beliefs.shape[1]))
    for row in range(len(beliefs)):
        for k in range(width):
            probability[row, k] = condition(
                predicted, row, tables.likelihood, first + k, successors, row * width + k
            )
    return probability, successors


@kernel
def update(tables: Tables, beliefs: FloatArray, branches: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the probability of one branch for each belief, and the belief that follows it."""
    predicted = product(beliefs, tables.transition)
    probability, successors = np.empty(len(beliefs)), np.empty(beliefs.shape)
    for row in range(len(beliefs)):
        probability[row] = condition(predicted, row, tables.likelihood, branches[row], successors, row)
    return probability, successors


@kernel
def expected_loss(tables: Tables, beliefs: FloatArray, first: int, last: int) -> FloatArray:
    """Return the mean next-step loss (beliefs, sensors) of a range of sensors."""
    out = np.empty((len(beliefs), last - first))
    for sensor in range(first, last):
        begin, end = tables.first_branch[sensor], tables.first_branch[sensor + 1]
        block = 6 + 4096 // ((end - begin) * beliefs.shape[1]) // 6 * 6  # Successors stay in the cache.
        for top in range(0, len(beliefs), block):
            probability, successors = outcomes(tables, beliefs[top : top + block], begin, end)
            after = uncertainty(tables, successors)
            for row in range(len(probability)):
                total = tables.costs[sensor]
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
