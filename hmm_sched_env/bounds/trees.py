"""A lower bound for sticky models: exact trees under a few anchor beliefs, split over the anchors at their leaves.

Interpolation gives a free signal away at every step, and on a slow chain those add up. Here one is given away every few
steps, and only after the sensor is chosen. `certificates.tree_bound` has the proof.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmm_sched_env import belief
from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.limits import Allowance, AllowanceSpent
from hmm_sched_env.bounds import certificates
from hmm_sched_env.bounds.alpha_index import build_index, least_for_each, similar_together
from hmm_sched_env.bounds.anchors import Anchors, resampled
from hmm_sched_env.bounds.pomdp import Pomdp
from hmm_sched_env.bounds.value_iteration import relative_value_iteration

_NODES_AN_ANCHOR = 130
_GROWTH = 0.12  # of the nodes, each pass
_SPREAD = 0.3  # of an anchor's mean flow, which each of its trees gets as well
_EXPLORATION, _LONGEST_SLEEP = 0.1, 20
_MOST_BYTES = 5e8


class Nodes(NamedTuple):
    """The anchors first, and then each node after its parent."""

    beliefs: FloatArray  # (nodes, states)
    chances: FloatArray  # (nodes,) given the parent and its sensor
    losses: FloatArray  # (nodes, sensors) the mean loss of the next step
    children: np.ndarray  # (nodes, sensors, 2) the first and the end, which is 0 for a sensor that is not expanded
    targets: np.ndarray  # (nodes, states) the anchors of its split
    weights: FloatArray  # (nodes, states)
    errors: FloatArray  # (nodes,) of the split


class Forest:
    """A tree under each anchor and sensor.

    Attributes:
        values: The relative loss of all that follows a step, anchors by sensors.
        gain: The estimate of the average loss.
        low: The best bound that any sweep has proven.
    """

    gain: float

    def __init__(self, anchors: Anchors, most_nodes: int, earlier: "Forest | None", allowance: Allowance) -> None:
        self.anchors, self._pomdp, self._allowance = anchors, anchors.pomdp, allowance
        (count, n), n_sensors = anchors.points.shape, self._pomdp.model.n_sensors
        room = max(most_nodes, count * (1 + len(self._pomdp.tables.likelihood)))
        self.nodes = Nodes(
            np.empty((room, n)),
            np.empty(room),
            np.empty((room, n_sensors)),
            np.zeros((room, n_sensors, 2), np.int32),
            np.zeros((room, n), np.uint32),
            np.zeros((room, n)),
            np.zeros(room),
        )
        self.size, self.low, self.gain, self._steps = count, -math.inf, earlier.gain if earlier else 0.0, 1.0
        self.nodes.beliefs[:count] = anchors.points
        self.values, self._root_flows = np.zeros((count, n_sensors)), np.ones((count, n_sensors)) / count / n_sensors
        if earlier:
            targets, weights, *_ = earlier.anchors.split(anchors.points, allowance)
            self.values = np.einsum("js,jsu->ju", weights, earlier.values[targets])
        self._best = np.zeros(room, np.int32)
        self._expand(*np.divmod(np.arange(count * n_sensors), n_sensors))

    def grow(self) -> None:
        """Expand, pass by pass, the best sensor of the leaves that give the most away."""
        readings = np.diff(self._pomdp.tables.first_branch)
        self.solve(1e-4 * self._pomdp.unit, rounds=2, flow_steps=30)
        reserve = 0.12 * self._allowance.seconds  # for the last pass, and the proof
        while (room := len(self._best) - self.size) > 0.01 * self.size and self._allowance.seconds >= reserve:
            self._sweep(self.values)
            flows = self.leaf_flows(2)
            sizes = readings[self._best[: self.size]]
            worth = flows * self.nodes.errors[: self.size] / sizes
            wanted = min(room, int(_GROWTH * self.size) + readings.max())
            leaves = np.argpartition(-worth, min(wanted, self.size - 1))[:wanted]
            leaves = leaves[np.argsort(-worth[leaves])]
            leaves = leaves[(worth[leaves] > 1e-18) & (np.cumsum(sizes[leaves]) <= wanted)]
            if not len(leaves):
                break
            self._expand(leaves, self._best[leaves])
            for _ in range(3):
                residual = self._sweep(self.values) - self.values
                mean = float(np.vdot(self._root_flows, residual))
                self.values, self.gain = self.values + 0.9 * (residual - mean), self.gain + mean / self._steps

    def solve(self, tolerance: float, rounds: int = 5, flow_steps: int = 2) -> None:
        """Solve the semi-Markov problem: flatten the residual at one gain, correct the gain by it, and repeat."""
        one_class = np.zeros(self.values.shape[1], np.int64)
        for _ in range(rounds):
            self.values, residual = relative_value_iteration(self._sweep, self.values, one_class, tolerance, 150)
            self.leaf_flows(flow_steps)
            self.gain += (mean := float(np.vdot(self._root_flows, residual))) / self._steps
            if abs(mean) < tolerance:
                break

    def leaf_flows(self, steps: int) -> FloatArray:
        """Follow the best sensors for more steps, and return how often each node is split."""
        for _ in range(steps):
            self._allowance.spend(10 * self.size * self.nodes.beliefs.shape[1])
            roots = self._root_flows + _SPREAD * self._root_flows.mean(axis=1, keepdims=True)
            leaves, after, self._steps = _flow(self.nodes, self.size, self._best, roots / roots.sum())
            self._root_flows = 0.2 * self._root_flows + 0.8 * after / after.sum()
        return leaves

    def next_anchors(self, count: int) -> Anchors:
        """Return anchors for a larger forest, placed where this one's policy will be split."""
        pomdp, points, tables = self._pomdp, self.anchors.points, self._pomdp.tables
        policy = (belief.expected_loss(tables, points, 0, len(tables.costs)) + self.values).argmin(axis=1)
        nearest = build_index(-np.sqrt(points), similar_together(np.sqrt(points)))
        sleeps = np.diff(tables.first_branch) == 1

        def walk(beliefs: FloatArray, rng: np.random.Generator) -> FloatArray:
            left = rng.integers(1, max(2, round(2 * self._steps)), len(beliefs))
            rows = np.arange(len(beliefs))
            for step in range(left.max() + _LONGEST_SLEEP):
                sensors = policy[least_for_each(nearest, np.sqrt(beliefs[rows]))[0]]
                goes_on = (step < left[rows]) | (sleeps[sensors] & (rng.random(len(rows)) > _EXPLORATION))
                rows, sensors = rows[goes_on], sensors[goes_on]
                if not len(rows):
                    break
                sensors = np.where(
                    rng.random(len(rows)) < _EXPLORATION, rng.integers(len(sleeps), size=len(rows)), sensors
                )
                self._allowance.spend(len(rows) * (1000 + points.size / 8))
                beliefs[rows] = _after(tables, pomdp.predict(beliefs[rows]), sensors, rng.random(len(rows)))
            return beliefs

        first = self.nodes.beliefs[resampled(self.leaf_flows(1), 2 * count, np.random.default_rng(0))]
        return self.anchors.placed(first, walk, count, self._allowance)

    def _sweep(self, values: FloatArray) -> FloatArray:
        self._allowance.spend(5 * self.size * (self.nodes.beliefs.shape[1] + 2) * values.shape[1] + 30_000)
        after = _backup(self.nodes, self.size, values, self.gain, self._best)
        self.low = max(self.low, certificates.tree_bound(self.gain, after - values, values, self._pomdp.scale))
        return after

    def _expand(self, parents: IntArray, sensors: IntArray) -> None:
        nodes, tables, first = self.nodes, self._pomdp.tables, self.size
        predicted = self._pomdp.predict(nodes.beliefs[parents])
        self.size = _add_children(tables, nodes, first, parents, sensors.astype(np.int64), predicted)
        new = slice(first, self.size)
        self._allowance.charge((self.size - first) * len(tables.likelihood) * self._pomdp.measure_work / 8)
        nodes.losses[new] = belief.expected_loss(tables, nodes.beliefs[new], 0, len(tables.costs))
        nodes.targets[new], nodes.weights[new], _, nodes.errors[new] = self.anchors.split(
            nodes.beliefs[new], self._allowance
        )


def tree_bounds(pomdp: Pomdp, tolerance: float, allowance: Allowance) -> Iterator[Forest]:
    """Yield ever larger forests, each sized so that the last ends just within the allowance."""
    n, n_sensors = pomdp.model.n_states, pomdp.model.n_sensors
    each = max(_NODES_AN_ANCHOR, 4 * len(pomdp.tables.likelihood))
    most = _MOST_BYTES / (20 * n + 16 * n_sensors + 40) / each
    anchors, count = Anchors(pomdp, np.vstack([np.eye(n), pomdp.occupancy]), 1e-3), 4.0 * n
    forest = None
    while True:
        before = allowance.seconds
        if forest:
            anchors = forest.next_anchors(int(count))
        forest = Forest(anchors, int(count * each), forest, allowance)
        with contextlib.suppress(AllowanceSpent):  # Every sweep so far was a proof.
            forest.grow()
            forest.solve(tolerance)
        yield forest
        # More anchors make both more nodes and slower splits.
        affordable = min((allowance.seconds / max(before - allowance.seconds, 1e-3)) ** 0.72, most / count)
        if affordable < 1.2 or allowance.is_spent:
            return
        count *= affordable if affordable < 6 else min(4, affordable / 4)


@kernel
def _after(tables: belief.Tables, predicted: FloatArray, sensors: IntArray, uniforms: FloatArray) -> FloatArray:
    """Return each prediction after a reading that is drawn by its chance."""
    out, trial = np.empty_like(predicted), np.empty((1, predicted.shape[1]))
    for row, sensor in enumerate(sensors):
        left = uniforms[row]
        for branch in range(tables.first_branch[sensor], tables.first_branch[sensor + 1]):
            chance = belief.condition(predicted, row, tables.likelihood, branch, trial, 0) if left >= 0 else 0.0
            left -= chance
            for state in range(out.shape[1] if chance > 0 else 0):
                out[row, state] = trial[0, state]
    return out


@kernel
def _add_children(
    tables: belief.Tables, nodes: Nodes, size: int, parents: IntArray, sensors: IntArray, predicted: FloatArray
) -> int:
    """Append the successors that can happen, and return the new size."""
    for row, parent in enumerate(parents):
        sensor = sensors[row]
        nodes.children[parent, sensor, 0] = size
        for branch in range(tables.first_branch[sensor], tables.first_branch[sensor + 1]):
            nodes.chances[size] = belief.condition(predicted, row, tables.likelihood, branch, nodes.beliefs, size)
            size += nodes.chances[size] > 0
        nodes.children[parent, sensor, 1] = size
    return size


@kernel
def _backup(nodes: Nodes, size: int, values: FloatArray, gain: float, best: np.ndarray) -> FloatArray:
    """Return the values of the roots, from the leaves up, and note each node's best sensor."""
    _, chances, losses, children, targets, weights, _ = nodes
    after, weighted = np.empty(values.shape), np.empty(size)
    for node in range(size - 1, -1, -1):
        least = np.inf
        for sensor in range(values.shape[1]):
            total = 0.0
            if children[node, sensor, 1]:
                for child in range(np.uint64(children[node, sensor, 0]), np.uint64(children[node, sensor, 1])):
                    total += weighted[child]
            else:
                for slot in range(targets.shape[1]):
                    total += weights[node, slot] * values[targets[node, slot], sensor]
            if node < len(values):
                after[node, sensor] = total
            elif losses[node, sensor] + total < least:
                least, best[node] = losses[node, sensor] + total, sensor
        weighted[node] = chances[node] * (least - gain)
    return after


@kernel
def _flow(nodes: Nodes, size: int, best: np.ndarray, roots: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Send `roots` down the trees. Return the flow into each split, where it comes out, and the mean steps between."""
    _, chances, _, children, targets, weights, _ = nodes
    flows, after, steps = np.zeros(size), np.zeros(roots.shape), 0.0
    for node in range(len(roots)):
        for sensor in range(roots.shape[1]):
            for child in range(children[node, sensor, 0], children[node, sensor, 1]):
                flows[child] = roots[node, sensor] * chances[child]
    for node in range(len(roots), size):
        flow, sensor = flows[node], best[node]
        steps += flow
        if children[node, sensor, 1]:
            flows[node] = 0
            for child in range(children[node, sensor, 0], children[node, sensor, 1]):
                flows[child] = flow * chances[child]
        elif flow > 0:
            for slot in range(targets.shape[1]):
                after[targets[node, slot], sensor] += flow * weights[node, slot]
    return flows, after, steps
