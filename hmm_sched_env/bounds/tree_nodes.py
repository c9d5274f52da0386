"""The nodes of the tree bound's forest, and the compiled passes over them."""

from typing import NamedTuple

import numpy as np

from hmm_sched_env import belief
from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray


class Nodes(NamedTuple):
    """The anchors first, and then each node after its parent.

    Under a sensor that is expanded, a node has a child for each reading. Under any other it is a leaf, and is split.
    """

    beliefs: FloatArray  # (nodes, states)
    chances: FloatArray  # (nodes,) given the parent and its sensor
    losses: FloatArray  # (nodes, sensors) the mean loss of the next step
    children: np.ndarray  # (nodes, sensors, 2) the first and the end, which is 0 for a sensor that is not expanded
    targets: np.ndarray  # (nodes, states) the anchors of its split
    weights: FloatArray  # (nodes, states) of those anchors
    errors: FloatArray  # (nodes,) roughly what its split gives away


def room_for(count: int, n_states: int, n_sensors: int) -> Nodes:
    return Nodes(
        beliefs=np.empty((count, n_states)),
        chances=np.empty(count),
        losses=np.empty((count, n_sensors)),
        children=np.zeros((count, n_sensors, 2), np.int32),
        targets=np.zeros((count, n_states), np.uint32),
        weights=np.zeros((count, n_states)),
        errors=np.zeros(count),
    )


def bytes_a_node(n_states: int, n_sensors: int) -> int:
    return 20 * n_states + 16 * n_sensors + 40  # with the passes' own arrays


@kernel
def add_children(
    tables: belief.Tables, nodes: Nodes, size: int, parents: IntArray, sensors: IntArray, predicted: FloatArray
) -> int:
    """Append the successors that can happen, and return the new size."""
    for row, parent in enumerate(parents):
        sensor = sensors[row]
        nodes.children[parent, sensor, 0] = size
        for branch in range(tables.first_branch[sensor], tables.first_branch[sensor + 1]):
            nodes.chances[size] = belief.condition(predicted, row, tables.likelihood, branch, nodes.beliefs, size)
            if nodes.chances[size] > 0:
                size += 1
        nodes.children[parent, sensor, 1] = size
    return size


@kernel
def backup(nodes: Nodes, size: int, values: FloatArray, gain: float, best_sensors: np.ndarray) -> FloatArray:
    """Return the values of the roots, anchors by sensors, from the leaves up. Note each other node's best sensor."""
    _, chances, losses, children, targets, weights, _ = nodes
    n_anchors, n_sensors = values.shape
    roots = np.empty(values.shape)
    weighted = np.empty(size)  # each node's value times its chance
    for node in range(size - 1, -1, -1):
        least = np.inf
        for sensor in range(n_sensors):
            onward = 0.0
            if children[node, sensor, 1]:
                for child in range(np.uint64(children[node, sensor, 0]), np.uint64(children[node, sensor, 1])):
                    onward += weighted[child]
            else:
                for slot in range(targets.shape[1]):
                    onward += weights[node, slot] * values[targets[node, slot], sensor]
            if node < n_anchors:
                roots[node, sensor] = onward
            elif losses[node, sensor] + onward < least:
                least, best_sensors[node] = losses[node, sensor] + onward, sensor
        weighted[node] = chances[node] * (least - gain)
    return roots


@kernel
def flow(nodes: Nodes, size: int, best_sensors: np.ndarray, roots: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Send `roots` down the trees. Return the flow into each split, where it comes out, and the mean steps between."""
    _, chances, _, children, targets, weights, _ = nodes
    n_anchors, n_sensors = roots.shape
    flows, next_roots, steps = np.zeros(size), np.zeros(roots.shape), 0.0
    for anchor in range(n_anchors):
        for sensor in range(n_sensors):
            for child in range(children[anchor, sensor, 0], children[anchor, sensor, 1]):
                flows[child] = roots[anchor, sensor] * chances[child]
    for node in range(n_anchors, size):
        inflow, sensor = flows[node], best_sensors[node]
        steps += inflow
        if children[node, sensor, 1]:
            flows[node] = 0
            for child in range(children[node, sensor, 0], children[node, sensor, 1]):
                flows[child] = inflow * chances[child]
        elif inflow > 0:
            for slot in range(targets.shape[1]):
                next_roots[targets[node, slot], sensor] += inflow * weights[node, slot]
    return flows, next_roots, steps
