"""A lower bound for sticky models: exact trees under a few anchor beliefs, split over the anchors at their leaves.

Interpolation gives a free signal away at every step, and on a slow chain those add up. Here one is given away every few
steps, and only after the sensor is chosen. `certificates.tree_bound` has the proof.
"""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from hmm_sched_env import belief
from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.limits import Allowance, AllowanceSpent
from hmm_sched_env.bounds import certificates, tree_nodes
from hmm_sched_env.bounds.alpha_index import build_index, least_for_each, similar_together
from hmm_sched_env.bounds.anchors import Anchors, resampled
from hmm_sched_env.bounds.pomdp import Pomdp
from hmm_sched_env.bounds.value_iteration import relative_value_iteration

# The size of a forest
_NODES_AN_ANCHOR = 130
_FIRST_ANCHORS = 4.0  # for each state
_MOST_BYTES = 5e8
_TIME_EXPONENT = 0.72  # The anchors grow as this power of the time: more make both more nodes and slower splits.
_LEAST_GROWTH, _USUAL_GROWTH, _LAST_GROWTH = 1.2, 4, 6  # of the anchors, from one forest to the next

# Growing it
_GROWTH = 0.12  # of the nodes, each pass
_FULL = 0.01  # It stops with room for this share more.
_RESERVE = 0.12  # of the time, for the last pass and the proof
_WORTHLESS = 1e-18  # the flow times the error of a leaf

# Its values and flows
_FIRST_TOLERANCE = 1e-4  # in the objective's unit
_MOST_SWEEPS, _SWEEPS_A_PASS = 150, 3
_RELAXATION = 0.9  # of a sweep's change to the values
_KEPT, _RENEWED = 0.2, 0.8  # of the flows at each step
_SPREAD = 0.3  # of an anchor's mean flow, which each of its trees gets as well

# The walks that find where the next anchors belong
_EXPLORATION, _LONGEST_SLEEP = 0.1, 20


class Forest:
    """A tree under each anchor and sensor.

    Attributes:
        size: How many of `nodes` are in use.
        values: The relative loss of all that follows a step, anchors by sensors.
        gain: The estimate of the average loss.
        low: The best bound that any sweep has proven.
    """

    gain: float

    def __init__(self, anchors: Anchors, most_nodes: int, earlier: "Forest | None", allowance: Allowance) -> None:
        self.anchors, self._pomdp, self._allowance = anchors, anchors.pomdp, allowance
        (n_anchors, n_states), n_sensors = anchors.points.shape, self._pomdp.model.n_sensors
        self._room = max(most_nodes, n_anchors * (1 + len(self._pomdp.tables.likelihood)))
        self.nodes = tree_nodes.room_for(self._room, n_states, n_sensors)
        self.nodes.beliefs[:n_anchors] = anchors.points
        self.size = n_anchors
        self.values, self.gain, self.low = np.zeros((n_anchors, n_sensors)), 0.0, -math.inf
        if earlier:
            targets, weights, *_ = earlier.anchors.split(anchors.points, allowance)
            self.values, self.gain = np.einsum("js,jsu->ju", weights, earlier.values[targets]), earlier.gain
        self._best_sensors = np.zeros(self._room, np.int32)
        self._root_flows = np.ones((n_anchors, n_sensors)) / n_anchors / n_sensors  # each tree's share of the visits
        self._steps_between_splits = 1.0
        self._expand(*np.divmod(np.arange(n_anchors * n_sensors), n_sensors))

    def grow(self) -> None:
        """Expand, pass by pass, the best sensor of the leaves that give the most away."""
        self.solve(_FIRST_TOLERANCE * self._pomdp.unit, rounds=2, flow_steps=30)
        reserve = _RESERVE * self._allowance.seconds
        while self._room - self.size > _FULL * self.size and self._allowance.seconds >= reserve:
            self._sweep(self.values)
            leaves = self._worst_leaves()
            if not len(leaves):
                break
            self._expand(leaves, self._best_sensors[leaves])
            for _ in range(_SWEEPS_A_PASS):
                residual = self._sweep(self.values) - self.values
                self.values = self.values + _RELAXATION * (residual - self._correct_gain(residual))

    def solve(self, tolerance: float, rounds: int = 5, flow_steps: int = 2) -> None:
        """Solve the semi-Markov problem: flatten the residual at one gain, correct the gain by it, and repeat."""
        one_class = np.zeros(self.values.shape[1], np.int64)
        for _ in range(rounds):
            self.values, residual = relative_value_iteration(
                self._sweep, self.values, one_class, tolerance, _MOST_SWEEPS
            )
            self._leaf_flows(flow_steps)
            if abs(self._correct_gain(residual)) < tolerance:
                break

    def next_anchors(self, count: int) -> Anchors:
        """Return anchors for a larger forest, placed where this one's policy will be split."""
        pomdp, points, tables = self._pomdp, self.anchors.points, self._pomdp.tables
        n_sensors, is_sleep = len(tables.costs), np.array([sensor.is_sleep for sensor in pomdp.model.sensors])
        policy = (belief.expected_loss(tables, points, 0, n_sensors) + self.values).argmin(axis=1)
        nearest = build_index(-np.sqrt(points), similar_together(np.sqrt(points)))  # in the Hellinger distance

        def walk(beliefs: FloatArray, rng: np.random.Generator) -> FloatArray:
            """Follow the nearest anchor's sensor for about as long as a tree does, and then on to the next look."""
            lengths = rng.integers(1, max(2, round(2 * self._steps_between_splits)), len(beliefs))
            rows = np.arange(len(beliefs))
            for step in range(lengths.max() + _LONGEST_SLEEP):
                sensors = policy[least_for_each(nearest, np.sqrt(beliefs[rows]))[0]]
                sleeps_on = is_sleep[sensors] & (rng.random(len(rows)) > _EXPLORATION)
                goes_on = (step < lengths[rows]) | sleeps_on
                rows, sensors = rows[goes_on], sensors[goes_on]
                if not len(rows):
                    break
                explores = rng.random(len(rows)) < _EXPLORATION
                sensors = np.where(explores, rng.integers(n_sensors, size=len(rows)), sensors)
                self._allowance.spend(len(rows) * (1000 + points.size / 8))
                predicted = pomdp.predict(beliefs[rows], sensors)
                beliefs[rows] = _after_a_reading(tables, predicted, sensors, rng.random(len(rows)))
            return beliefs

        typical_splits = self.nodes.beliefs[resampled(self._leaf_flows(1), 2 * count, np.random.default_rng(0))]
        return self.anchors.placed(typical_splits, walk, count, self._allowance)

    def _worst_leaves(self) -> IntArray:
        """Return the leaves that give the most away for each child that they would get, as many as one pass adds."""
        readings = np.diff(self._pomdp.tables.first_branch)
        flows = self._leaf_flows(2)
        n_children = readings[self._best_sensors[: self.size]]
        worth = flows * self.nodes.errors[: self.size] / n_children
        new_nodes = min(self._room - self.size, int(_GROWTH * self.size) + readings.max())
        leaves = np.argpartition(-worth, min(new_nodes, self.size - 1))[:new_nodes]
        leaves = leaves[np.argsort(-worth[leaves])]
        return leaves[
            (worth[leaves] > _WORTHLESS * self._pomdp.tolerance_scale) & (np.cumsum(n_children[leaves]) <= new_nodes)
        ]

    def _correct_gain(self, residual: FloatArray) -> float:
        """Spread the mean residual over the steps between two splits, and return that mean."""
        mean = float(np.vdot(self._root_flows, residual))
        self.gain += mean / self._steps_between_splits
        return mean

    def _leaf_flows(self, steps: int) -> FloatArray:
        """Follow the best sensors through more splits, and return how often each node is split."""
        for _ in range(steps):
            self._allowance.spend(10 * self.size * self._pomdp.model.n_states)
            roots = self._root_flows + _SPREAD * self._root_flows.mean(axis=1, keepdims=True)
            flows, next_roots, self._steps_between_splits = tree_nodes.flow(
                self.nodes, self.size, self._best_sensors, roots / roots.sum()
            )
            self._root_flows = _KEPT * self._root_flows + _RENEWED * next_roots / next_roots.sum()
        return flows

    def _sweep(self, values: FloatArray) -> FloatArray:
        """Return the values after one backup, which also proves a bound."""
        self._allowance.spend(5 * self.size * (self._pomdp.model.n_states + 2) * values.shape[1] + 30_000)
        after = tree_nodes.backup(self.nodes, self.size, values, self.gain, self._best_sensors)
        self.low = max(self.low, certificates.tree_bound(self.gain, after - values, values, self._pomdp.least_rounding))
        return after

    def _expand(self, parents: IntArray, sensors: IntArray) -> None:
        nodes, tables, first = self.nodes, self._pomdp.tables, self.size
        sensors = sensors.astype(np.int64)
        predicted = self._pomdp.predict(nodes.beliefs[parents], sensors)
        self.size = tree_nodes.add_children(tables, nodes, first, parents, sensors, predicted)
        new = slice(first, self.size)
        self._allowance.charge((self.size - first) * len(tables.likelihood) * self._pomdp.measure_work / 8)
        nodes.losses[new] = belief.expected_loss(tables, nodes.beliefs[new], 0, len(tables.costs))
        targets, weights, _, errors = self.anchors.split(nodes.beliefs[new], self._allowance)
        nodes.targets[new], nodes.weights[new], nodes.errors[new] = targets, weights, errors


def tree_bounds(pomdp: Pomdp, tolerance: float, allowance: Allowance) -> Iterator[Forest]:
    """Yield ever larger forests, each sized so that the last ends just within the allowance."""
    n_states = pomdp.model.n_states
    nodes_an_anchor = max(_NODES_AN_ANCHOR, 4 * len(pomdp.tables.likelihood))
    most_anchors = _MOST_BYTES / tree_nodes.bytes_a_node(n_states, pomdp.model.n_sensors) / nodes_an_anchor
    anchors = Anchors(pomdp, np.vstack([np.eye(n_states), pomdp.typical_belief]), error=1e-3)
    n_anchors, forest = _FIRST_ANCHORS * n_states, None
    while True:
        seconds_before = allowance.seconds
        if forest:
            anchors = forest.next_anchors(int(n_anchors))
        forest = Forest(anchors, int(n_anchors * nodes_an_anchor), forest, allowance)
        with contextlib.suppress(AllowanceSpent):  # Every sweep so far was a proof.
            forest.grow()
            forest.solve(tolerance)
        yield forest
        seconds_taken = max(seconds_before - allowance.seconds, 1e-3)
        affordable = min((allowance.seconds / seconds_taken) ** _TIME_EXPONENT, most_anchors / n_anchors)
        if affordable < _LEAST_GROWTH or allowance.is_spent:
            return
        is_last = affordable < _LAST_GROWTH
        n_anchors *= affordable if is_last else min(_USUAL_GROWTH, affordable / _USUAL_GROWTH)


@kernel
def _after_a_reading(
    tables: belief.Tables, predicted: FloatArray, sensors: IntArray, uniforms: FloatArray
) -> FloatArray:
    """Return each prediction after a reading that is drawn by its chance."""
    out, trial = np.empty_like(predicted), np.empty((1, predicted.shape[1]))
    for row, sensor in enumerate(sensors):
        left = uniforms[row]
        for branch in range(tables.first_branch[sensor], tables.first_branch[sensor + 1]):
            chance = belief.condition(predicted, row, tables.likelihood, branch, trial, 0)
            if chance > 0:  # Rounding may leave some of the draw over, so the last possible reading is kept.
                for state in range(out.shape[1]):
                    out[row, state] = trial[0, state]
            left -= chance
            if left < 0:
                break
    return out
