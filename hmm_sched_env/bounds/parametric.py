"""Finite MDPs at every price of a look, by parametric policy iteration (after Gast, Gaujal and Khun, 2023).

As the price falls from infinity, one point at a time changes its action, and a rank-one update keeps the values exact.
Here there may be several sensors, and a member need not be indexable: a point's index is the highest price at which
looking is best.

With P the moves of a policy, `inverse` is that of I - P + 1 e0'. Its products with the policy's losses and with its
looks are the two rows of `parts`. The relative values at a price are `parts[0] + price * parts[1]`, and the first entry
of each row is its long-run average.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env._numerics.jit import inlined, kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env.bounds.grid_mdps import GridMdps

# The chance, on each step, of a move to the first point. Every policy then has one recurrent class; the bound does
# without it. Where a policy nearly has two, as on a chain that flips, errors grow as its inverse square. So a member
# whose values fail the Bellman equation is tried again at the next.
_RESTARTS = 1e-9, 1e-5, 1e-7, 1e-3
_SOLVED = 1e-4  # the spread of the residual, as a share of the size of a loss
_TIE = 1e-12
_SLEEP = 0


class Descent(NamedTuple):
    """What happened as the price fell."""

    indices: FloatArray  # (members, points) NaN where looking never became best
    prices: FloatArray  # (members, pivots) at each of which the share of steps with a look rose
    rises: FloatArray  # (members, pivots) by this much
    values: FloatArray  # (members, points) at the last price


class _Mdp(NamedTuple):
    """One member of `GridMdps`."""

    losses: FloatArray
    targets: IntArray
    chances: FloatArray
    no_restart: float  # the chance that a step follows `chances`
    tolerance_scale: float


def descend(mdps: GridMdps, price: float) -> Descent:
    """Lower the price of a look from infinity to `price`."""
    members, size, actions = mdps.losses.shape
    best, least_errors = _blank(members, size, actions), np.full(members, np.inf)
    pending = np.arange(members)
    for restart in _RESTARTS:
        own = mdps if len(pending) == members else mdps.of(pending)
        descent = _blank(len(pending), size, actions)
        _descend(own, float(price), 1 - restart, descent)
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.ptp(own.residuals(descent.values, price), axis=1)
        is_better = errors < least_errors[pending]
        for kept, found in zip((*best, least_errors), (*descent, errors), strict=True):
            kept[pending[is_better]] = found[is_better]
        pending = pending[least_errors[pending] > _SOLVED * own.magnitudes]
        if len(pending) == 0:
            break
    return best


def _blank(members: int, size: int, actions: int) -> Descent:
    prices, rises = np.zeros((2, members, 2 * size * (actions - 1)))
    return Descent(np.full((members, size), np.nan), prices, rises, np.zeros((members, size)))


@kernel
def _descend(mdps: GridMdps, last_price: float, no_restart: float, out: Descent) -> None:
    for member, size in enumerate(mdps.sizes):
        mdp = _Mdp(mdps.losses[member], mdps.targets[member], mdps.chances[member], no_restart, mdps.tolerance_scale)
        policy = np.full(size, _SLEEP)
        inverse, parts, row = np.zeros((size, size)), np.zeros((2, size)), np.empty(size)
        _evaluate_sleep(mdp, inverse, parts, row)
        price = np.inf
        for pivot in range(out.prices.shape[1]):
            switch_price, point, action, more_loss, more_looks = _next_switch(mdp, policy, parts, last_price)
            if point < 0:
                break
            row[:] = 0.0
            _add_moves(mdp, inverse, point, action, 1.0, row)
            _add_moves(mdp, inverse, point, policy[point], -1.0, row)
            _sherman_morrison(inverse, point, row)
            for other in range(size):
                parts[0, other] += inverse[other, point] * more_loss
                parts[1, other] += inverse[other, point] * more_looks
            policy[point] = action
            price = min(price, switch_price)
            out.prices[member, pivot] = price
            out.rises[member, pivot] = inverse[0, point] * more_looks
            if action != _SLEEP and np.isnan(out.indices[member, point]):
                out.indices[member, point] = price
        for point in range(size):
            out.values[member, point] = parts[0, point] + last_price * parts[1, point]


@inlined
def _evaluate_sleep(mdp: _Mdp, inverse: FloatArray, parts: FloatArray, row: FloatArray) -> None:
    """Fill in `inverse` and `parts` for never looking. At first every point moves to point 0, and each is put right."""
    size = len(inverse)
    for point in range(size):
        inverse[point, point] = 1.0
    for point in range(size):
        for column in range(size):
            row[column] = -mdp.no_restart * inverse[0, column]
        _add_moves(mdp, inverse, point, _SLEEP, 1.0, row)
        _sherman_morrison(inverse, point, row)
    for point in range(size):
        for column in range(size):
            parts[0, point] += inverse[point, column] * mdp.losses[column, _SLEEP]


@inlined
def _next_switch(
    mdp: _Mdp, policy: IntArray, parts: FloatArray, last_price: float
) -> tuple[float, int, int, float, float]:
    """Return the highest price over `last_price` at which a point gains by another action.

    With it come the point, which is -1 if there is none, the action, and what that adds to its loss and its looks.
    """
    switch = (last_price, -1, 0, 0.0, 0.0)
    for point in range(len(policy)):
        loss, looks = _step_values(mdp, parts, point, policy[point])
        for action in range(mdp.losses.shape[1]):
            if action == policy[point]:
                continue
            other_loss, other_looks = _step_values(mdp, parts, point, action)
            more_loss, more_looks = other_loss - loss, other_looks - looks
            if abs(more_looks) <= _TIE and more_loss < -_TIE * abs(loss):
                more_looks = 1e-300  # Between two sensors that lead to as many looks, the better wins at any price.
            is_real = more_looks > _TIE or (more_looks > 0 and more_loss < -_TIE * mdp.tolerance_scale)
            if is_real and -more_loss > switch[0] * more_looks:
                switch = (-more_loss / more_looks, point, action, more_loss, more_looks)
    return switch


@inlined
def _step_values(mdp: _Mdp, parts: FloatArray, point: int, action: int) -> tuple[float, float]:
    """Return the relative loss and the relative number of looks of one action, and of the policy after it."""
    loss, looks = 0.0, 0.0
    for k in range(mdp.targets.shape[2]):
        target = np.uint64(mdp.targets[point, action, k])
        loss += mdp.chances[point, action, k] * parts[0, target]
        looks += mdp.chances[point, action, k] * parts[1, target]
    return mdp.losses[point, action] + mdp.no_restart * loss, (action != _SLEEP) + mdp.no_restart * looks


@inlined
def _add_moves(mdp: _Mdp, inverse: FloatArray, point: int, action: int, sign: float, row: FloatArray) -> None:
    """Add an action's moves from a point, times `inverse`, to `row`."""
    for k in range(mdp.targets.shape[2]):
        target = mdp.targets[point, action, k]
        scale = sign * mdp.no_restart * mdp.chances[point, action, k]
        for column in range(len(row)):
            row[column] += scale * inverse[target, column]


@inlined
def _sherman_morrison(inverse: FloatArray, point: int, row: FloatArray) -> None:
    """Update `inverse` for a change in one point's moves, whose product with `inverse` is `row`."""
    scale = 1 / (1 - row[point])
    for source in range(len(row)):
        factor = inverse[source, point] * scale
        if factor != 0:
            for column in range(len(row)):
                inverse[source, column] += factor * row[column]
