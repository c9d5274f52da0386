"""The inequalities hold for any numbers, and are tight for the right ones. Finite MDPs give the truth."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import linprog

from hmm_sched_env.bounds import certificates

N, ACTIONS = 6, 3
ONE_CLASS, CERTAIN = np.zeros(N, int), np.ones(1)


def random_mdp(rng):
    """Return the moves, the losses, the least average loss and its relative values, by the linear programme."""
    moves, losses = rng.dirichlet(np.full(N, 0.5), (ACTIONS, N)), rng.random((ACTIONS, N))
    constraints = np.column_stack([np.ones(ACTIONS * N), (np.eye(N) - moves).reshape(-1, N)])
    solution = linprog(-np.eye(N + 1)[0], A_ub=constraints, b_ub=losses.ravel(), bounds=(None, None)).x
    return moves, losses, solution[0], solution[1:]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("noise", [0, 1e-3, 1, 1e12])
def test_the_bounds_hold_the_optimum_whatever_the_values(seed, noise):
    rng = np.random.default_rng(seed)
    moves, losses, optimum, values = random_mdp(rng)
    values = values + noise * rng.normal(size=N)
    after = losses + moves @ values
    residual = after.min(axis=0) - values
    low = certificates.lower_bound(residual, values, ONE_CLASS, CERTAIN, 1e-10)
    high = certificates.upper_bound(residual[None], values[None], ONE_CLASS, CERTAIN, 1e-10)
    gain = optimum + noise * rng.normal()
    by_trees = certificates.tree_bound(gain, (residual - gain)[:, None], values[:, None], 1e-10)
    assert max(low, by_trees) <= optimum <= high
    assert high - min(low, by_trees) < 1e-6 + 20 * noise


def test_each_closed_class_counts_by_its_chance_and_a_transient_state_not_at_all():
    rng = np.random.default_rng(0)
    (moves_a, losses_a, optimum_a, values_a), (moves_b, losses_b, optimum_b, values_b) = (
        random_mdp(rng),
        random_mdp(rng),
    )
    moves = np.array([block_diag(a, b) for a, b in zip(moves_a, moves_b, strict=True)])
    values = np.append(values_a, values_b)
    residual = (np.hstack([losses_a, losses_b]) + moves @ values).min(axis=0) - values
    classes, chances = np.append(np.repeat([0, 1], N), -1), np.array([0.3, 0.7])
    low = certificates.lower_bound(np.append(residual, -99), np.append(values, 0), classes, chances, 1e-10)
    high = certificates.upper_bound(np.append(residual, 99)[None], np.append(values, 0)[None], classes, chances, 1e-10)
    assert high - 1e-6 < low <= 0.3 * optimum_a + 0.7 * optimum_b <= high


def test_the_penalty_covers_choosing_at_a_rounded_belief():
    rng = np.random.default_rng(0)
    beliefs = rng.dirichlet(np.ones(3), 20_000)
    alphas = 1 + 1e-7 * rng.random((50, 3))  # so alike that rounding often changes the choice
    values = beliefs @ alphas.T
    chosen = (beliefs.astype(np.float32).astype(float) @ alphas.T).argmin(axis=1)
    lost = (values[np.arange(len(beliefs)), chosen] - values.min(axis=1)).mean()
    assert 0 <= lost <= certificates.float32_penalty(alphas, beliefs.mean(axis=0, keepdims=True)) < 1e-6
