"""The forward and backward passes over a log.

They run on plain probabilities, which is fast. A state whose chance falls towards underflow can still be revived
by later evidence, so the forward pass watches for that, and such a run is done again in logarithms.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.belief import condition
from hmm_sched_env.compiled import inlined, kernel
from hmm_sched_env.inference.readings import Log
from hmm_sched_env.lanes import WIDTH
from hmm_sched_env.model import SensorModel
from hmm_sched_env.products import Panels, cut_into_panels, multiply_row

FAINT = 1e-100  # Two factors above this, and a transition's entry above it too, cannot underflow.


class Chain(NamedTuple):
    """A model as the passes read it."""

    start: FloatArray  # (states,)
    transition: FloatArray  # (states, states)
    onward: Panels
    backward: Panels
    likelihood: FloatArray  # (branches, states)
    least_move: float  # the least entry of the transition; above zero, no state can be lost
    is_extreme: bool  # whether an entry is so small that only logarithms will do

    @classmethod
    def of(cls, start: FloatArray, transition: FloatArray, likelihood: FloatArray) -> "Chain":
        is_extreme = any(((each > 0) & (each < FAINT)).any() for each in (start, transition, likelihood))
        panels = cut_into_panels(transition), cut_into_panels(transition.T)
        return cls(start.copy(), transition.copy(), *panels, likelihood, float(transition.min()), is_extreme)

    @classmethod
    def of_model(cls, model: SensorModel) -> "Chain":
        return cls.of(model.start, model.transition, model.tables.likelihood)


@inlined
def is_faint(beliefs: FloatArray, row: int) -> bool:
    """Return whether a possible state is close enough to underflow that the next step could lose it."""
    faint = False
    for state in range(beliefs.shape[1]):
        faint |= (beliefs[row, state] > 0) & (beliefs[row, state] < FAINT)
    return faint


@kernel
def forward(chain: Chain, log: Log, first: int, last: int, carry: FloatArray, out: FloatArray) -> float:
    """Filter steps `first` to `last` from the belief `carry[0]`, and return their log-likelihood.

    Beliefs go to `out` unless it is empty, and the last one to `carry`. NaN means that logarithms are needed.
    """
    predicted = np.empty((1, (len(chain.onward.starts) - 1) * WIDTH))
    if carry.shape[1] == 2:  # The same call, but here the compiler knows the size and unrolls its loops.
        return _forward(chain, log, first, last, carry, out, predicted)
    return _forward(chain, log, first, last, carry, out, predicted)


@inlined
def _forward(chain: Chain, log: Log, first: int, last: int, carry: FloatArray, out: FloatArray, predicted: FloatArray) -> float:
    total, pending = 0.0, 1.0
    for step in range(np.uint64(first), np.uint64(last)):
        multiply_row(carry, 0, chain.onward, predicted, 0)
        for state in range(carry.shape[1]):
            carry[0, state] = predicted[0, state]
        for column in range(log.readings.shape[1]):
            if log.readings[step, column] >= 0:
                if (chain.least_move == 0 or column > 0) and is_faint(carry, 0):
                    return np.nan
                branch = np.uint64(log.first_branch[column] + log.readings[step, column])
                pending *= condition(carry, 0, chain.likelihood, branch, carry, 0)
                if pending < FAINT:  # One logarithm serves hundreds of steps.
                    if pending == 0:
                        return np.nan
                    total, pending = total + np.log(pending), 1.0
        if chain.least_move == 0 and is_faint(carry, 0):
            return np.nan
        for state in range(carry.shape[1] if len(out) else 0):
            out[step, state] = carry[0, state]
    return total + np.log(pending)


@kernel
def backward(chain: Chain, first: int, last: int, beliefs: FloatArray, ratios: FloatArray, before: FloatArray) -> None:
    """Turn a run's filtered beliefs into smoothed ones, and add the start's smoothed law to `before`.

    Unless it is empty, `ratios[t]` gets the smoothed belief over the predicted one. The chance of a move from i to j
    at step t is then filtered[t - 1, i] * transition[i, j] * ratios[t, j].
    """
    scratch = np.empty((3, (len(chain.onward.starts) - 1) * WIDTH))
    if beliefs.shape[1] == 2:  # As in `forward`.
        _backward(chain, first, last, beliefs, ratios, before, chain.start.reshape(1, -1), scratch)
    else:
        _backward(chain, first, last, beliefs, ratios, before, chain.start.reshape(1, -1), scratch)


@inlined
def _backward(
    chain: Chain, first: int, last: int, beliefs: FloatArray, ratios: FloatArray, before: FloatArray, start: FloatArray, scratch: FloatArray
) -> None:
    for back in range(last - first):
        step = np.uint64(last - 1 - back)
        earlier, row = (beliefs, np.uint64(last - 2 - back)) if step > first else (start, np.uint64(0))
        multiply_row(earlier, row, chain.onward, scratch, 0)
        for state in range(beliefs.shape[1]):
            scratch[1, state] = beliefs[step, state] * (1 / max(scratch[0, state], 1e-300))
        for state in range(beliefs.shape[1] if len(ratios) else 0):
            ratios[step, state] = scratch[1, state]
        multiply_row(scratch, 1, chain.backward, scratch, 2)
        if step > first:
            for state in range(beliefs.shape[1]):
                beliefs[row, state] *= scratch[2, state]
        else:
            for state in range(beliefs.shape[1]):
                before[state] += start[0, state] * scratch[2, state]


@kernel
def forward_runs(chain: Chain, log: Log, first_run: int, last_run: int, out: FloatArray, totals: FloatArray) -> None:
    carry = np.empty((1, len(chain.start)))
    for run in range(first_run, last_run):
        for state in range(len(chain.start)):
            carry[0, state] = chain.start[state]
        totals[run] = np.nan if chain.is_extreme else forward(chain, log, log.bounds[run], log.bounds[run + 1], carry, out)


@kernel
def backward_runs(chain: Chain, bounds: IntArray, runs: IntArray, beliefs: FloatArray, ratios: FloatArray, before: FloatArray) -> None:
    for run in runs:
        backward(chain, bounds[run], bounds[run + 1], beliefs, ratios, before)
