"""Belief expansion, after the greedy error reduction of point-based value iteration (Pineau et al., 2003).

Here a successor is scored by its long-run frequency times its error in either bound, and not by its error alone.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env import belief
from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray, totals_by
from hmm_sched_env.belief import Tables
from hmm_sched_env.bounds.alpha_index import AlphaIndex, least, make_scratch
from hmm_sched_env.bounds.controller import ControllerSearch
from hmm_sched_env.bounds.lower_bound import InterpolatedMdp, MdpTable, interpolate
from hmm_sched_env.bounds.pomdp import Pomdp
from hmm_sched_env.model.objective import entropy

_NEGLIGIBLE = 0.05  # of the mean score of a new point
_STRIDE, _DEEPEST = 1.4, 2048  # A trajectory is sampled at steps that grow by this factor, up to this depth.
_WORTHLESS = 1e-16  # the flow times the error of a successor
_TOO_CLOSE = 0.15  # of a candidate's own error


class _Candidates(NamedTuple):
    beliefs: FloatArray
    scores: FloatArray  # what each costs the bound, roughly
    distances: FloatArray  # from the set, in nats


def first_points(pomdp: Pomdp) -> FloatArray:
    """Return the long-run law, and where each corner drifts to in a few steps."""
    transition = pomdp.model.transition
    drifts = [pomdp.typical_belief[None], transition, transition @ transition][: 3 if len(transition) <= 64 else 1]
    points = np.unique(np.concatenate(drifts), axis=0)
    return points[points.max(axis=1) < 1]


def next_points(
    mdp: InterpolatedMdp, controllers: ControllerSearch, count: int, controller_share: float, rng: np.random.Generator
) -> FloatArray:
    """Return about `count` new beliefs, apart from one another."""
    sources = [
        (_interpolation_errors(mdp, controllers), (1 - controller_share) * count),
        (_controller_errors(mdp, controllers), controller_share * count),
    ]
    found = []
    for (beliefs, scores, distances), quota in sources:
        scores = scores * (distances > 1e-13)
        best = np.argsort(-scores, kind="stable")[
            : min(4 * count, np.count_nonzero(scores > _WORTHLESS * mdp.pomdp.tolerance_scale))
        ]
        taken, pooled = _well_spaced(beliefs[best], scores[best], _TOO_CLOSE * distances[best], int(quota))
        shares = quota * pooled / scores[best].sum()
        found.append(beliefs[best[taken[shares > _NEGLIGIBLE]]])
        # A very high score means that the set lacks a whole trajectory, so simulate on from that successor.
        depths = np.minimum(_STRIDE ** np.minimum(shares, 40), min(_DEEPEST, 2 * mdp.pomdp.model.memory))
        for row in np.flatnonzero(depths >= 2):
            draws = rng.random(int(depths[row]))
            found.append(_follow(mdp.pomdp.tables, mdp.roots, mdp.policy, beliefs[best[taken[row]]], draws))
    points = np.unique(np.concatenate(found), axis=0)
    return points[points.max(axis=1) < 1]


def _likely_branches(
    mdp: InterpolatedMdp, points: IntArray, sensors: IntArray, visits: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the rows, branches and flows of the busiest steps that these points take with these sensors."""
    first = mdp.table.first_branch
    owners = np.repeat(np.arange(len(first) - 1), np.diff(first))
    flows = visits[:, None] * mdp.table.chances[points] * (owners == sensors[:, None])
    busiest = np.argsort(-flows, axis=None)[: min(6 * len(mdp.points) + 100, np.count_nonzero(flows))]
    rows, branches = np.divmod(busiest, flows.shape[1])
    return rows, branches, flows[rows, branches]


def _interpolation_errors(mdp: InterpolatedMdp, controllers: ControllerSearch) -> _Candidates:
    tables = mdp.pomdp.tables
    points, branches, flows = _likely_branches(mdp, np.arange(len(mdp.points)), mdp.policy, mdp.visits)
    _, successors = belief.update(tables, mdp.points[points], branches)
    distances = entropy(successors) - _interpolated(mdp.table, entropy(mdp.points), points, branches)
    # The controller's value gives the error. The entropy's is added, for regions where that value is still flat.
    errors = controllers.value(successors) - _interpolated(mdp.table, controllers.value(mdp.points), points, branches)
    errors += distances * mdp.pomdp.unit
    return _Candidates(successors, flows * errors, distances)


def _controller_errors(mdp: InterpolatedMdp, controllers: ControllerSearch) -> _Candidates:
    last = controllers.layers[-1]
    before = controllers.layers[len(controllers.layers) - 2]
    nodes, branches, flows = _likely_branches(mdp, last.points, last.sensors, controllers.visits)
    _, successors = belief.update(mdp.pomdp.tables, mdp.points[last.points[nodes]], branches)
    readings = branches - mdp.table.first_branch[last.sensors[nodes]]
    node_beliefs = mdp.points[before.points[last.successors[nodes, readings]]]
    errors = 2 * ((np.sqrt(successors) - np.sqrt(node_beliefs)) ** 2).sum(axis=1)
    # A successor that is already a point needs no new one, whichever node follows it.
    return _Candidates(successors, flows * errors * (mdp.table.counts[last.points[nodes], branches] > 1), errors)


@kernel
def _interpolated(table: MdpTable, values: FloatArray, points: IntArray, branches: IntArray) -> FloatArray:
    means = np.empty(len(points))
    for row, point in enumerate(points):
        means[row] = interpolate(table, values, point, branches[row])
    return means


def _well_spaced(
    candidates: FloatArray, scores: FloatArray, radii: FloatArray, most: int
) -> tuple[IntArray, FloatArray]:
    """Return the candidates that have no earlier one within their radius, each with the scores that it stands for."""
    representatives = _representatives(np.sqrt(2 * candidates), radii, most)
    taken = np.unique(representatives)
    return taken, totals_by(representatives, scores[: len(representatives)])[taken]


@kernel
def _representatives(roots: FloatArray, radii: FloatArray, most: int) -> IntArray:
    representatives = np.arange(len(roots))
    taken = np.empty(most, np.int64)
    size = 0
    for row in range(len(roots)):
        if size == most:
            return representatives[:row]
        for k in range(size):
            distance, other = 0.0, np.uint64(taken[k])
            for state in range(roots.shape[1]):
                distance += (roots[row, state] - roots[other, state]) ** 2
            if distance < radii[row]:
                representatives[row] = other
                break
        taken[size] = row
        size += representatives[row] == row
    return representatives


@kernel
def _follow(tables: Tables, nearest: AlphaIndex, policy: IntArray, start: FloatArray, draws: FloatArray) -> FloatArray:
    """Simulate a belief with the sensor of its nearest point, and return it at ever longer intervals."""
    n = len(start)
    now = start.reshape(1, -1).copy()
    kept = np.empty((64, len(start)))
    size = 0
    due = 1.0
    scratch = make_scratch(nearest, n)
    for step, draw in enumerate(draws):
        sensor = policy[least(nearest, np.sqrt(now[0]), scratch)[0]]
        predicted = belief.predict_all(tables.transition, tables.n_moves, now)
        for branch in range(tables.first_branch[sensor], tables.first_branch[sensor + 1]):
            draw -= belief.condition(predicted, tables.moves[branch], tables.likelihood, branch, now, 0)
            if draw < 0:
                break
        if draw >= 0:  # Rounding left the draw past the last reading.
            break
        if step + 1 >= due:
            for state in range(n):
                kept[size, state] = now[0, state]
            size, due = size + 1, max(due + 1, due * _STRIDE)
    return kept[:size]
