"""The inequalities that every certificate rests on. They hold for any numbers, so no search can make them false.

Each is the bound of Odoni (1969) for a finite MDP: whatever the values h, the least average loss lies between the
least and the greatest entry of the residual, backup(h) - h. To see it, sum the residual along a run: h telescopes.
The chain ends in one of its closed classes, so each class is bounded apart and weighed by its chance.
"""

from typing import Any

import numpy as np

from hmm_sched_env._support.arrays import FloatArray, IntArray

MISMATCH = 1e-12  # the relative error to which a mixture of points must rebuild its belief
_FLOAT32_ERROR = 2.0**-24


def lower_bound(
    residual: FloatArray, values: FloatArray, classes: IntArray, chances: FloatArray, allowance: float
) -> float:
    """Return a loss that no policy of the POMDP can beat.

    Write each successor of a finite set of beliefs as a mixture of that set's points, and tell the policy which point
    was drawn, and which class the chain ends in. These are free signals about the state, and the objective is
    concave, so they cannot hurt. What remains is a finite MDP, whose optimum is at least its least residual.

    Args:
        residual: backup(values) - values at each point, under that MDP's best action.
        values: Any numbers, one for each point.
        classes: The closed class that holds all of each point, or -1. The corners are among the points.
        chances: The chance of each class.
        allowance: For the rounding of a step's loss.
    """
    least = [residual[classes == label].min() for label in range(len(chances))]
    return float(chances @ least - allowance - 4 * MISMATCH * np.abs(values).max())


def tree_bound(gain: float, residual: FloatArray, values: FloatArray, allowance: float) -> float:
    """Return a loss that no policy can beat, from exact trees under anchor beliefs.

    Let C_t(z, u) be the least loss of the t steps after a step with sensor u at z. It is concave in z. Suppose that
    C_s >= values + s * bound - K at every anchor for all s < t. Unroll the Bellman equation down a tree, and where a
    sensor is not expanded, split the belief over the anchors, which by concavity can only lower C. Each leaf is at
    least one step deep, and each step charged `gain`, which is `bound` plus the worst shortfall. So it holds at t too.

    Args:
        gain: Any number. The backup takes it off each step's loss.
        residual: backup(values) - values, anchors by sensors. The corners are among the anchors.
        values: Any numbers, anchors by sensors.
        allowance: For the rounding of a step's loss.
    """
    return float(gain + min(residual.min(), 0.0) - allowance - 4 * MISMATCH * np.abs(values).max())


def upper_bound(
    residual: FloatArray, alphas: FloatArray, classes: IntArray, chances: FloatArray, allowance: float
) -> float:
    """Return a loss that a finite-state controller, and so the optimum, does not exceed.

    The controller's node and the hidden state form a finite chain. The objective is concave, so any tangent lies above
    it, and a step's loss is at most a number for each node and state. The chain's average of those is at most its
    greatest residual. Following the alpha vector that is lowest at the true belief does at least as well.

    Args:
        residual: backup(alphas) - alphas, nodes by states, with tangents as the losses.
        alphas: Any numbers, nodes by states.
        classes: The closed class of each state, or -1.
        chances: The chance of each class.
        allowance: For the rounding of a step's loss.
    """
    most = [residual[:, classes == label].max() for label in range(len(chances))]
    return float(chances @ most + allowance + 1e-14 * np.abs(alphas).max())


def float32_penalty(alphas: FloatArray, occupancies: FloatArray) -> float:
    """Return the most that an agent loses a step by picking among non-negative `alphas` at a `float32` belief.

    Its long-run distribution of the state must be a mixture of the rows of `occupancies`.
    """
    return float(2.01 * _FLOAT32_ERROR * (alphas @ occupancies.T).max(axis=1).min())


def rounding(magnitude: Any, tolerance_scale: float = 0.0) -> Any:
    """Return the allowance for rounding in a loss whose terms are of this size."""
    return 1e-10 * tolerance_scale + 1e-13 * magnitude
