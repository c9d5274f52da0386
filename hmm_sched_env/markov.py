"""The long run of a finite Markov chain, periodic and reducible ones included."""

from typing import NamedTuple

import numpy as np

from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.compiled import kernel

_BLOCK = 32  # rows that share one read of each pivot row


class LongRun(NamedTuple):
    """Where a chain ends up. Each closed class is labelled by its last state."""

    label: IntArray  # (states,) -1 for a transient state
    law: FloatArray  # (states,) the stationary law within each class
    chance: FloatArray  # (states,) at each label, the chance of ending in that class

    @property
    def occupancy(self) -> FloatArray:
        """The share of an unending run that is spent in each state."""
        return self.law * self.chance[self.label]


def long_run(transition: FloatArray, start: FloatArray) -> LongRun:
    """Return the closed classes of a chain, their laws and their chances from `start`.

    This is the state elimination of Grassmann, Taksar and Heyman. It never subtracts, so a class that leaks
    1e-300 a step is still told from a closed one.
    """
    flows = np.concatenate([transition, start[None]])
    exits = np.zeros(len(transition))
    for top in range(0, len(flows), _BLOCK):
        _eliminate(flows, exits, top, min(top + _BLOCK, len(flows)))
    label = np.full(len(exits), -1)
    law = np.zeros(len(exits))
    _substitute(flows, exits, label, law)
    law /= np.bincount(label + 1, law)[label + 1] + (label < 0)
    return LongRun(label, law, flows[-1] * (exits == 0))


@kernel
def _eliminate(flows: FloatArray, exits: FloatArray, top: int, bottom: int) -> None:
    """Route rows `top` to `bottom` past every earlier state. A state with no exit is its class's last, and stays."""
    n = len(exits)
    kept, n_kept = np.empty(n, np.int64), 0
    for pivot in range(min(bottom, n)):
        onward = flows[pivot, pivot + 1 :]
        if pivot >= top:
            for k in range(len(onward)):
                exits[pivot] += onward[k]
            for k in range(n_kept):
                exits[pivot] += flows[pivot, kept[k]]
        if exits[pivot] == 0:
            kept[n_kept] = pivot
            n_kept += 1
            continue
        exits[pivot] = max(exits[pivot], 1e-305)  # Its reciprocal must be finite.
        for row in range(max(top, pivot + 1), bottom):
            share = flows[row, pivot] / exits[pivot]
            if share > 0:
                target = flows[row, pivot + 1 :]
                for k in range(len(onward)):
                    target[k] += share * onward[k]
                for k in range(n_kept):
                    flows[row, kept[k]] += share * flows[pivot, kept[k]]


@kernel
def _substitute(flows: FloatArray, exits: FloatArray, label: IntArray, law: FloatArray) -> None:
    """Fill in each class and its law, up to scale, from the last state back."""
    for state in range(len(exits) - 1, -1, -1):
        if exits[state] == 0:
            label[state], law[state] = state, 1.0
            continue
        for source in range(state + 1, len(exits)):
            if label[source] >= 0 and flows[source, state] > 0:
                label[state] = label[source]
                law[state] += law[source] * flows[source, state] / exits[state]
        if law[state] > 1:  # Ratios along a long, drifting chain would overflow.
            scale = law[state]
            for other in range(state, len(exits)):
                if label[other] == label[state]:
                    law[other] /= scale


def mixing_time(transition: FloatArray) -> float:
    """Return 1 / (1 - |λ|) for the slowest eigenvalue λ that decays: the steps that the chain remembers."""
    if len(transition) > 512:
        return _decay_time(transition)
    moduli = np.abs(np.linalg.eigvals(transition))
    return float(1 / (1 - moduli[moduli < 1 - 1e-13].max(initial=0.0)))


def _decay_time(transition: FloatArray) -> float:
    """Estimate the mixing time, within a factor of two, by squaring until the powers stop changing."""
    power = ((np.eye(len(transition)) + transition) / 2).astype(np.float32)  # Lazy, to settle when periodic.
    for doublings in range(24):
        squared = power @ power
        squared[squared < 1e-15] = 0  # Subnormal numbers are slow.
        squared /= squared.sum(axis=1, keepdims=True)
        if np.abs(squared - power).sum(axis=1).max() < 0.2:
            return max(1.0, 2.0**doublings / 4)
        power = squared
    return 2.0**24
