"""The interpolation LP: the mixture of known points that equals a belief and has the greatest value.

Maximise the sum of w_j objective_j, with the sum of w_j point_j at most the belief; the corners are the slack. It is
solved by column generation: each pass asks the index for points of positive reduced cost, and runs the revised simplex
method on those few. Any feasible answer gives a valid bound, so the passes stop short of the optimum.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env._numerics.jit import inlined, kernel
from hmm_sched_env._support.arrays import FloatArray, Index, IntArray
from hmm_sched_env.bounds.alpha_index import BUCKET, AlphaIndex, Scratch, find_floors, floor_under, least_in_bucket
from hmm_sched_env.bounds.certificates import MISMATCH

_MOST_PASSES = 12
_MOST_WORK = 2**23  # of the pivots in a pass, so that a deadline is noticed on a large model
_SLACK = -1  # in place of a column, in the basis
_LEAST_PIVOT = 1e-9
_TIE_MARGIN = 1e-14  # in the ratio test, which breaks ties towards large pivots
_PROHIBITIVE = 1e200  # a price that rules out every point with mass on an impossible state
_LARGEST_SCALE = 1e100


class Columns(NamedTuple):
    """The points that may enter the basis. The first are the corners, in order."""

    points: FloatArray  # (points, states)
    objective: FloatArray  # (points,) the value, less its linear interpolation between the corners
    pricing: AlphaIndex  # of each point followed by minus its objective
    dual_guess: float  # the first dual prices are this times the entropy's gradient
    passes: int = 3  # enough where a mixture is improved again in each round


class Tableau(NamedTuple):
    """Working space. Rows are the belief's possible states, each divided by its probability.

    The *pool* holds the columns that have been found so far.
    """

    states: IntArray  # (rows,)
    columns: FloatArray  # (pool, rows) each scaled to a largest entry of 1
    objective: FloatArray  # (pool,) scaled likewise
    scales: FloatArray  # (pool,) what each was divided by
    points: IntArray  # (pool,) the point that each stands for
    inverse: FloatArray  # (rows, rows) of the basis
    basis: IntArray  # (rows,) a column, or _SLACK
    solution: FloatArray  # (rows,) the basic one
    prices: FloatArray  # (rows,) the dual solution
    entering: FloatArray  # (rows,) a column in terms of the basis
    query: FloatArray  # (states + 1,) the prices as the index takes them
    found: IntArray  # (buckets,) the index's answers, best first
    excess: FloatArray  # (buckets,) their prices less their objectives


@kernel
def make_tableau(n: int, n_buckets: int) -> Tableau:
    pool = n + (_MOST_PASSES + 1) * (2 * n + 8)
    return Tableau(
        states=np.empty(n, np.int64),
        columns=np.empty((pool, n)),
        objective=np.empty(pool),
        scales=np.empty(pool),
        points=np.empty(pool, np.int64),
        inverse=np.empty((n, n)),
        basis=np.empty(n, np.int64),
        solution=np.empty(n),
        prices=np.empty(n),
        entering=np.empty(n),
        query=np.empty(n + 1),
        found=np.empty(n_buckets, np.int64),
        excess=np.empty(n_buckets),
    )


@kernel
def best_mixture(
    candidates: Columns,
    belief: FloatArray,
    targets: np.ndarray,
    weights: FloatArray,
    count: Index,
    hints: np.ndarray,
    tolerance: float,
    tableau: Tableau,
    scratch: Scratch,
) -> int:
    """Improve the mixture in the first `count` targets and weights in place, and return its new count.

    The search starts from the points in `hints`. Without any, an extra first pass prices points by a guess.
    """
    n_rows = _start(belief, tableau)
    if n_rows == 1 or count == 1:  # A corner, or a point of the set.
        return count
    _start_inverse(tableau, n_rows)
    pool = 0
    for k in range(len(hints)):
        pool += _add_column(candidates, np.int64(hints[k]), belief, n_rows, tableau, pool)
    has_no_hints = pool == 0
    for turn in range(min(candidates.passes, _MOST_PASSES) + has_no_hints):
        scratch.work[0] += _optimise(tableau, n_rows, pool, tolerance / 4)
        is_guess = has_no_hints and turn == 0
        _set_query(belief, n_rows, tableau, candidates.dual_guess if is_guess else 0.0)
        n_found = _search(candidates.pricing, tableau, scratch, np.inf if is_guess else -tolerance, 2 * n_rows + 8)
        pool_before = pool
        for k in range(n_found):
            pool += _add_column(candidates, tableau.found[k], belief, n_rows, tableau, pool)
        if pool == pool_before and not is_guess:
            break
    scratch.work[0] += _optimise(tableau, n_rows, pool, tolerance / 4)
    return _read_off(candidates, belief, n_rows, tableau, targets, weights, count)


@inlined
def _start(belief: FloatArray, tableau: Tableau) -> int:
    """Make a row for each possible state, with its corner in the basis, and return their number."""
    n_rows = 0
    for state in range(len(belief)):
        if belief[state] > 0:
            tableau.states[n_rows], tableau.basis[n_rows] = state, _SLACK
            tableau.solution[n_rows], tableau.prices[n_rows] = 1.0, 0.0
            n_rows += 1
    return n_rows


@inlined
def _start_inverse(tableau: Tableau, n_rows: int) -> None:
    for row in range(n_rows):
        for column in range(n_rows):
            tableau.inverse[row, column] = row == column


@inlined
def _set_query(belief: FloatArray, n_rows: int, tableau: Tableau, dual_guess: float) -> None:
    """Price each state by the dual solution, plus `dual_guess` times the entropy's gradient."""
    for state in range(len(belief)):
        tableau.query[state] = _PROHIBITIVE
    tableau.query[len(belief)] = 1.0
    for row in range(n_rows):
        state = tableau.states[row]
        guess = -dual_guess * np.log(belief[state]) if dual_guess else 0.0
        tableau.query[state] = guess + max(0.0, tableau.prices[row]) / max(belief[state], 1 / _PROHIBITIVE)


@kernel
def _search(index: AlphaIndex, tableau: Tableau, scratch: Scratch, bar: float, most: int) -> int:
    """List the best point of each bucket, up to `most` of those whose excess price is under `bar`. Return how many."""
    count = find_floors(index, tableau.query, scratch)
    found, excesses, n_found = tableau.found, tableau.excess, 0
    for bucket in range(len(index.ids) // BUCKET):
        if floor_under(scratch, bucket) >= bar:
            continue
        point, excess = least_in_bucket(index, bucket, scratch, count, bar)
        if point < 0:
            continue
        place = min(n_found, most - 1)
        while place > 0 and excesses[place - 1] > excess:  # insertion sort
            found[place], excesses[place] = found[place - 1], excesses[place - 1]
            place -= 1
        found[place], excesses[place] = point, excess
        n_found = min(n_found + 1, most)
        if n_found == most:
            bar = excesses[most - 1]
    return n_found


@kernel
def _add_column(
    candidates: Columns, point: Index, belief: FloatArray, n_rows: int, tableau: Tableau, column: int
) -> bool:
    """Put a point in the pool, unless it is a corner or holds a state that the belief rules out."""
    impossible_mass = 0.0
    for state in range(len(belief)):
        impossible_mass += candidates.points[point, state] * (belief[state] == 0)
    if impossible_mass > 0 or point < len(belief):
        return False
    scale = 0.0
    for row in range(n_rows):
        state = tableau.states[row]
        tableau.columns[column, row] = candidates.points[point, state] / belief[state]
        scale = max(scale, tableau.columns[column, row])
    for row in range(n_rows):
        tableau.columns[column, row] /= scale
    tableau.points[column], tableau.scales[column] = point, scale
    tableau.objective[column] = candidates.objective[point] / scale
    return scale < _LARGEST_SCALE


@kernel
def _optimise(tableau: Tableau, n_rows: int, pool: int, tolerance: float) -> int:
    """Pivot until no column of the pool gains more than `tolerance`, and return the work."""
    work = 0
    for _ in range(min(3 * n_rows + 6, _MOST_WORK // n_rows**2)):
        work += (pool + 2 * n_rows) * (n_rows + 16) * 2
        column, reduced_cost = _entering_column(tableau, n_rows, pool, tolerance)
        leaving = _ratio_test(tableau, n_rows, pool, column) if column >= 0 else -1
        if leaving < 0:
            break
        _pivot(tableau, n_rows, leaving, reduced_cost)
        tableau.basis[leaving] = column if column < pool else _SLACK
    return work


@inlined
def _entering_column(tableau: Tableau, n_rows: int, pool: int, tolerance: float) -> tuple[int, float]:
    """Return the column of greatest reduced cost over `tolerance`, or -1, and that cost. Slack follows the pool."""
    best, greatest = -1, tolerance
    for column in range(pool):
        reduced_cost = tableau.objective[column]
        for row in range(n_rows):
            reduced_cost -= tableau.prices[row] * tableau.columns[column, row]
        if reduced_cost > greatest:
            best, greatest = column, reduced_cost
    for row in range(n_rows):
        if -tableau.prices[row] > greatest:
            best, greatest = pool + row, -tableau.prices[row]
    return best, greatest


@inlined
def _ratio_test(tableau: Tableau, n_rows: int, pool: int, column: int) -> int:
    """Express a column in terms of the basis, as `entering`, and return the row that it drives out, or -1."""
    leaving, step = -1, np.inf
    for row in range(n_rows):
        entry = 0.0
        if column < pool:
            for k in range(n_rows):
                entry += tableau.inverse[row, k] * tableau.columns[column, k]
        else:
            entry = tableau.inverse[row, column - pool]
        tableau.entering[row] = entry
        if entry > _LEAST_PIVOT and tableau.solution[row] + _TIE_MARGIN < step * entry:
            leaving, step = row, (tableau.solution[row] + _TIE_MARGIN) / entry
    return leaving


@inlined
def _pivot(tableau: Tableau, n_rows: int, leaving: int, reduced_cost: float) -> None:
    inverse, entering, solution = tableau.inverse, tableau.entering, tableau.solution
    scale = 1 / entering[leaving]
    step = solution[leaving] * scale
    entering[leaving] = 0.0
    for k in range(n_rows):
        inverse[leaving, k] *= scale
        tableau.prices[k] += reduced_cost * inverse[leaving, k]
        solution[k] = max(0.0, solution[k] - step * entering[k])
    solution[leaving] = step
    pivot_row = tableau.query  # A copy, in space that is free now, so that the compiler can rule out overlap.
    for k in range(n_rows):
        pivot_row[k] = inverse[leaving, k]
    for row in range(n_rows):
        factor = entering[row]
        if factor != 0:
            for k in range(n_rows):
                inverse[row, k] -= factor * pivot_row[k]


@kernel
def _read_off(
    candidates: Columns,
    belief: FloatArray,
    n_rows: int,
    tableau: Tableau,
    targets: np.ndarray,
    weights: FloatArray,
    count: int,
) -> int:
    """Replace the old mixture if the basic solution is better and rebuilds the belief. Return the mixture's count."""
    solution, basis = tableau.solution, tableau.basis
    remainder = tableau.entering  # of each state's probability, for its corner
    for row in range(n_rows):
        remainder[row] = 1.0
    advantage, new_count = 0.0, 0
    for row in range(n_rows):
        if solution[row] < MISMATCH / (4 * n_rows):
            basis[row] = _SLACK
        if basis[row] != _SLACK:
            advantage += solution[row] * tableau.objective[basis[row]]
            new_count += 1
            for k in range(n_rows):
                remainder[k] -= solution[row] * tableau.columns[basis[row], k]
    for k in range(count):
        advantage -= weights[k] * candidates.objective[targets[k]]
    for row in range(n_rows):
        if not remainder[row] >= -MISMATCH:  # NaN too
            return count
        new_count += remainder[row] > MISMATCH
    if new_count > n_rows or not advantage > 0:
        return count

    slot = 0
    for row in range(n_rows):
        if basis[row] != _SLACK:
            targets[slot], weights[slot] = tableau.points[basis[row]], solution[row] / tableau.scales[basis[row]]
            slot += 1
        if remainder[row] > MISMATCH:
            targets[slot], weights[slot] = tableau.states[row], remainder[row] * belief[tableau.states[row]]
            slot += 1
    return slot
