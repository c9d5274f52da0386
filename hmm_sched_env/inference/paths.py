"""The likeliest path of hidden states."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.compiled import inlined, kernel
from hmm_sched_env.inference.filtering import check_table, log_likelihood
from hmm_sched_env.inference.log_space import logs_of
from hmm_sched_env.inference.readings import Log, make_log
from hmm_sched_env.model import SensorModel
from hmm_sched_env.progress import working


def viterbi(model: SensorModel, readings: Any, *, lengths: ArrayLike | None = None) -> IntArray:
    """Return the likeliest sequence of states, as indices. It takes what `filter_beliefs` takes."""
    log = make_log(model, readings, lengths)
    check_table(len(log.readings), model.n_states)
    tables = logs_of(model.start @ model.transition), logs_of(model.transition), logs_of(model.tables.likelihood)
    path = np.empty(len(log.readings), np.int64)
    with working("Decoding"):
        is_possible = _decode(*tables, log, path)
    if not is_possible:
        log_likelihood(model, readings, lengths=lengths)  # raises the error that names the row
    return path


@kernel
def _decode(first: FloatArray, transition: FloatArray, likelihood: FloatArray, log: Log, path: IntArray) -> bool:
    longest, n = 0, len(first)
    for run in range(len(log.bounds) - 1):
        longest = max(longest, log.bounds[run + 1] - log.bounds[run])
    scores, best, arrivals = np.empty((longest, n)), np.empty(n), transition.T.copy()
    for run in range(len(log.bounds) - 1):
        begin, length = log.bounds[run], log.bounds[run + 1] - log.bounds[run]
        if len(best) == 2:  # The same call, but here the compiler knows the size and unrolls its loops.
            _score(first, transition, likelihood, log, begin, length, scores, best)
        else:
            _score(first, transition, likelihood, log, begin, length, scores, best)
        # Finding each step's best source again is cheaper than keeping every state's.
        for back in range(length):
            step, top, source = np.uint64(length - 1 - back), -np.inf, 0
            after = np.uint64(path[begin + length - back] if back else 0)
            for state in range(n):
                score = scores[step, state] + (arrivals[after, state] if back else 0.0)
                source, top = (state if score > top else source), max(score, top)
            if top == -np.inf:
                return False
            path[begin + length - 1 - back] = source
    return True


@inlined
def _score(
    first: FloatArray, transition: FloatArray, likelihood: FloatArray, log: Log, begin: int, length: int, scores: FloatArray, best: FloatArray
) -> None:
    """Fill in the log probability of the best path into each state at each step."""
    n = len(best)
    for step in range(length):
        last = np.uint64(max(step - 1, 0))
        for target in range(n):
            best[target] = scores[last, 0] + transition[0, target] if step else first[target]
        for source in range(1, n if step else 0):
            score = scores[last, source]
            for target in range(n):
                through = score + transition[source, target]
                best[target] = through if through > best[target] else best[target]
        for column in range(log.readings.shape[1]):
            reading = log.readings[np.uint64(begin + step), column]
            for state in range(n if reading >= 0 else 0):
                best[state] += likelihood[np.uint64(log.first_branch[column] + reading), state]
        for state in range(n):
            scores[step, state] = best[state]
