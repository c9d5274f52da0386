"""The Bayes update and the objective for beliefs that each belong to another model, as a fleet's members do.

Equal members are one *kind*. Beliefs are rows, padded with zeros to the most states, and `kinds` gives each row's kind.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env._numerics.jit import inlined, kernel
from hmm_sched_env._support.arrays import FloatArray, Index, IntArray
from hmm_sched_env.belief import condition
from hmm_sched_env.model.objective import VARIANCE, apply_formula, variance


class KindTables(NamedTuple):
    """The kinds of a fleet as compiled code reads them. The sensors are each kind's active ones, kind by kind."""

    sizes: IntArray  # (kinds,) states
    transitions: FloatArray  # (kinds, states, states)
    first_sensor: IntArray  # (kinds + 1,)
    first_branch: IntArray  # (sensors + 1,)
    likelihood: FloatArray  # (branches, states)
    formulas: IntArray  # (kinds,) of the objectives
    projections: FloatArray  # (kinds, states, columns) empty if all have one formula and no projection
    values: FloatArray  # (kinds, states) of those whose objective is a variance


@inlined
def multiply(rows: FloatArray, row: Index, matrices: FloatArray, kind: Index, size: Index, out: FloatArray) -> None:
    """Set `out[row]` to the first `size` entries of `rows[row]` times the kind's matrix."""
    for column in range(out.shape[1]):
        total = 0.0
        for state in range(size):
            total += rows[row, state] * matrices[kind, state, column]
        out[row, column] = total


@kernel
def times(rows: FloatArray, matrices: FloatArray, kinds: IntArray, sizes: IntArray) -> FloatArray:
    """Return each row times its kind's matrix."""
    out = np.empty((len(rows), matrices.shape[2]))
    if rows.shape[1] == 2 and out.shape[1] == 2:  # The compiler then knows the sizes, and unrolls the loops.
        for row in range(len(rows)):
            multiply(rows, row, matrices, np.uint64(kinds[row]), 2, out)
    else:
        for row in range(len(rows)):
            multiply(rows, row, matrices, np.uint64(kinds[row]), sizes[kinds[row]], out)
    return out


@kernel
def uncertainty(tables: KindTables, beliefs: FloatArray, kinds: IntArray) -> FloatArray:
    """Return each row's own objective."""
    seen = times(beliefs, tables.projections, kinds, tables.sizes) if len(tables.projections) else beliefs
    out = _apply(tables, tables.formulas[0], beliefs, seen, kinds)
    done = 1 << tables.formulas[0]
    for kind in range(len(tables.projections)):
        if not done >> tables.formulas[kind] & 1:
            done |= 1 << tables.formulas[kind]
            values = _apply(tables, tables.formulas[kind], beliefs, seen, kinds)
            for row in range(len(out)):
                out[row] = values[row] if tables.formulas[kinds[row]] == tables.formulas[kind] else out[row]
    return out


@kernel
def _apply(tables: KindTables, formula: int, beliefs: FloatArray, seen: FloatArray, kinds: IntArray) -> FloatArray:
    if formula == VARIANCE:
        return variance(beliefs, tables.values, kinds)
    return apply_formula(formula, seen, seen.shape[1])


@kernel
def outcomes(tables: KindTables, predicted: FloatArray, sensors: IntArray, width: int) -> tuple[FloatArray, FloatArray]:
    """Return the chances (rows, width) and the beliefs (rows * width, states) after one look at each prediction."""
    chances = np.zeros((len(sensors), width))
    beliefs = np.zeros((len(sensors) * width, predicted.shape[1]))
    for row, sensor in enumerate(sensors):
        first = tables.first_branch[sensor]
        for k in range(tables.first_branch[sensor + 1] - first):
            chances[row, k] = condition(predicted, row, tables.likelihood, first + k, beliefs, row * width + k)
    return chances, beliefs
