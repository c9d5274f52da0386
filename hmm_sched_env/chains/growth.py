"""Which beliefs to add: the successors whose splitting or merging costs the most."""

from typing import NamedTuple

import numpy as np

from hmm_sched_env import belief
from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.chains.merging import MergedChain
from hmm_sched_env.chains.problem import Problem
from hmm_sched_env.chains.splitting import SplitChain, Splits, mean_over_split
from hmm_sched_env.compiled import kernel

_MERGING_SHARE = 0.35
_TOO_CLOSE = 0.15  # of a candidate's own error


class _Candidates(NamedTuple):
    beliefs: FloatArray
    flows: FloatArray  # how often each is met
    errors: FloatArray  # in nats


def first_points(problem: Problem) -> FloatArray:
    """Return the long-run law, and where each corner drifts to in a few steps."""
    transition = problem.model.transition
    drifts = [problem.occupancy[None], transition, transition @ transition][: 3 if len(transition) <= 64 else 1]
    points = np.unique(np.concatenate(drifts), axis=0)
    return points[points.max(axis=1) < 1]


def next_points(split: SplitChain, merged: MergedChain, count: int) -> FloatArray:
    """Return up to `count` new beliefs, apart from one another."""
    taken, size = np.empty((count, split.points.shape[1])), 0
    sources = [(_merging_errors(split, merged), round(_MERGING_SHARE * count))] if merged.layers else []
    for (beliefs, flows, errors), until in [*sources, (_splitting_errors(split), count)]:
        scores = np.where((errors > 1e-13) & (beliefs.max(axis=1) < 1), flows * errors, 0)
        best = np.argsort(-scores, kind="stable")[: min(4 * count, np.count_nonzero(scores > 1e-16))]
        size = _take_apart(beliefs[best], _TOO_CLOSE * errors[best], taken[:until], size)
    return taken[:size]


def _likely_branches(split: SplitChain, points: IntArray, sensors: IntArray, visits: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the rows, branches and flows of the busiest steps that these points take with these sensors."""
    first = split.splits.first_branch
    owners = np.repeat(np.arange(len(first) - 1), np.diff(first))
    flows = visits[:, None] * split.splits.chances[points] * (owners == sensors[:, None])
    busiest = np.argsort(-flows, axis=None)[: min(6 * len(split.points) + 100, np.count_nonzero(flows))]
    rows, branches = np.divmod(busiest, flows.shape[1])
    return rows, branches, flows[rows, branches]


def _splitting_errors(split: SplitChain) -> _Candidates:
    tables = split.problem.tables
    points, branches, flows = _likely_branches(split, np.arange(len(split.points)), split.policy, split.visits)
    _, successors = belief.update(tables, split.points[points], branches)
    kept, stays = _after_split(split.splits, belief.entropy(split.points), points, branches)
    errors = belief.entropy(successors) - kept
    # A successor that is split mostly back onto its own point is creeping across a gap: go on to the middle.
    steps = np.minimum(0.5 / np.maximum(1 - stays, 1e-9), 256)
    for step in range(2, int(steps.max(initial=0)) + 1):
        rows = np.flatnonzero(steps >= step)
        chances, further = belief.update(tables, successors[rows], branches[rows])
        successors[rows[chances > 0]] = further[chances > 0]
    return _Candidates(successors, flows, errors)


def _merging_errors(split: SplitChain, merged: MergedChain) -> _Candidates:
    last, before = merged.layers[-1], merged.layers[len(merged.layers) - 2]
    nodes, branches, flows = _likely_branches(split, last.points, last.sensors, merged.visits)
    _, successors = belief.update(split.problem.tables, split.points[last.points[nodes]], branches)
    readings = branches - split.splits.first_branch[last.sensors[nodes]]
    merged_into = split.points[before.points[last.successors[nodes, readings]]]
    errors = 2 * ((np.sqrt(successors) - np.sqrt(merged_into)) ** 2).sum(axis=1)
    # A successor that the set already holds was merged elsewhere by choice.
    return _Candidates(successors, flows, errors * (split.splits.counts[last.points[nodes], branches] > 1))


@kernel
def _after_split(
    splits: Splits, entropies: FloatArray, points: IntArray, branches: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each split's mean entropy, and its weight on the point that it came from."""
    kept, stays, is_own = np.empty(len(points)), np.empty(len(points)), np.zeros(len(entropies))
    for row, point in enumerate(points):
        is_own[point] = 1.0
        kept[row] = mean_over_split(splits, entropies, point, branches[row])
        stays[row] = mean_over_split(splits, is_own, point, branches[row])
        is_own[point] = 0.0
    return kept, stays


@kernel
def _take_apart(candidates: FloatArray, radii: FloatArray, taken: FloatArray, size: int) -> int:
    """Append to `taken` each candidate that has none within its radius, and return the new size."""
    roots, taken_roots = np.sqrt(candidates), np.sqrt(taken)
    for row in range(len(candidates)):
        if size == len(taken):
            break
        for other in range(size):
            distance = 0.0
            for state in range(roots.shape[1]):
                distance += 2 * (roots[row, state] - taken_roots[other, state]) ** 2
            if distance < radii[row]:
                break
        else:
            for state in range(roots.shape[1]):
                taken[size, state], taken_roots[size, state] = candidates[row, state], roots[row, state]
            size += 1
    return size
