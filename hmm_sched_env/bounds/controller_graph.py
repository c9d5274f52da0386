"""A finite-state controller as layers of nodes, each leading to the one before, and the first to the last."""

from typing import NamedTuple

import numpy as np

from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._support.arrays import BoolArray, FloatArray, IntArray
from hmm_sched_env.belief import Tables


class Layer(NamedTuple):
    points: IntArray  # (nodes,) the belief that each node was made for
    sensors: IntArray  # (nodes,)
    successors: IntArray  # (nodes, most readings) nodes of the layer before; spare entries repeat the first


def sleep_loops(graph: list[Layer], is_sleep: BoolArray) -> IntArray:
    """Return the nodes of the first layer that lie on a loop of sleep."""
    awake = len(graph[0].points)  # an extra node, which stands for any that looks and leads to itself
    after_a_lap = np.arange(awake + 1)
    for layer in [graph[0], *reversed(graph[1:])]:
        next_nodes = np.where(is_sleep[layer.sensors], layer.successors[:, 0], awake)
        after_a_lap = np.append(next_nodes, awake)[after_a_lap]
    in_the_end = after_a_lap
    for _ in range(awake.bit_length()):  # Each turn doubles the laps, until there are more than nodes.
        in_the_end = in_the_end[in_the_end]
    return np.unique(in_the_end)[:-1]


def reachable(graph: list[Layer], start: int) -> list[BoolArray]:
    """Return the nodes of each layer that the last layer's node `start` can lead to."""
    reached = [np.zeros(len(layer.points), bool) for layer in graph]
    depth, frontier = len(graph) - 1, np.array([start])
    while len(frontier):
        reached[depth][frontier] = True
        targets = np.unique(graph[depth].successors[frontier])
        depth = (depth - 1) % len(graph)
        frontier = targets[~reached[depth][targets]]
    return reached


def restricted(graph: list[Layer], kept: list[BoolArray]) -> list[Layer]:
    """Return the graph of some nodes, which lead only to one another."""
    layers = []
    for depth, (points, sensors, successors) in enumerate(graph):
        own, new_numbers = kept[depth], np.cumsum(kept[depth - 1]) - 1
        layers.append(Layer(points[own], sensors[own], new_numbers[successors[own]]))
    return layers


@kernel
def gather(tables: Tables, sensors: IntArray, successors: IntArray, alphas: FloatArray) -> FloatArray:
    """Return the next node's alpha vector, averaged over the reading, by node and by the state after the move."""
    out = np.zeros((len(sensors), alphas.shape[1]))
    for node, sensor in enumerate(sensors):
        for k in range(tables.first_branch[sensor + 1] - tables.first_branch[sensor]):
            branch = np.uint64(tables.first_branch[sensor] + k)
            target = np.uint64(successors[node, k])
            for state in range(alphas.shape[1]):
                out[node, state] += tables.likelihood[branch, state] * alphas[target, state]
    return out


@kernel
def scatter(tables: Tables, sensors: IntArray, successors: IntArray, predicted: FloatArray) -> FloatArray:
    """Return the joint distribution of next node and state, from that of node and state. It is `gather` transposed."""
    out = np.zeros(predicted.shape)
    for node, sensor in enumerate(sensors):
        for k in range(tables.first_branch[sensor + 1] - tables.first_branch[sensor]):
            branch = np.uint64(tables.first_branch[sensor] + k)
            target = np.uint64(successors[node, k])
            for state in range(predicted.shape[1]):
                out[target, state] += tables.likelihood[branch, state] * predicted[node, state]
    return out
