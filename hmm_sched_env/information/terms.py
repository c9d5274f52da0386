"""The exact terms of Rezaeian's Eq. 54, by summing over every sequence of readings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env import belief
from hmm_sched_env._numerics.sparse_product import cut_into_panels, product
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.checks import as_count
from hmm_sched_env._support.progress import working
from hmm_sched_env.model.objective import entropy
from hmm_sched_env.tasks.loading import ModelSource, load_uncontrolled

MAX_ENTRIES = 2**30
_BLOCK_ENTRIES = 2**15


@dataclass(frozen=True)
class EntropyTerms:
    """Term n is given the first n readings, in nats.

    Attributes:
        entropy_rate: The entropy of reading n.
        estimation_entropy: The entropy of state n.
    """

    entropy_rate: FloatArray
    estimation_entropy: FloatArray


def entropy_terms(
    model: ModelSource, count: int, sensor: int | str = 0, *, first: ArrayLike | None = None
) -> EntropyTerms:
    """Return terms 0 to `count` - 1. From a stationary start they fall towards the two limits.

    Args:
        model: The chain and its sensors.
        count: How many terms. The work grows by the number of readings with each.
        sensor: The sensor that reads every step.
        first: The law of the first state that is read, Rezaeian's ν. By default, `model.start` after one move.
    """
    model = load_uncontrolled(model, "an entropy rate")
    matrix = model.sensors[model.index_of(sensor)].matrix
    n = model.n_states
    count = as_count(count, "count")
    width = matrix.shape[1]
    if count > 1000 or n * width ** (count - 1) > MAX_ENTRIES:
        raise ValueError(
            f"{count} terms need {width}^{count - 1} sequences of {n} states; "
            "the limit is 2^30 entries and 1,000 terms. entropy_rate and estimation_entropy bracket the limits"
        )
    law = model.start @ model.transition if first is None else model.as_beliefs(first, "first").reshape(n)
    emits = cut_into_panels(matrix)
    moves = model.tables.transition
    # With no move before it, an outcome only conditions. The move follows.
    tables = model.tables._replace(
        transition=cut_into_panels(np.eye(n)), likelihood=np.ascontiguousarray(matrix.T).copy()
    )
    terms = np.zeros((2, count))
    block = max(1, _BLOCK_ENTRIES // (n * width))
    pending = [(0, np.ones(1), law[None])]
    with working("Summing sequences"):
        while pending:
            depth, weights, laws = pending.pop()
            terms[:, depth] += weights @ entropy(product(laws, emits)), weights @ entropy(laws)
            for top in range(0, len(laws) if depth + 1 < count else 0, block):
                chances, after = belief.outcomes(tables, laws[top : top + block], 0, width)
                flows = (weights[top : top + block, None] * chances).ravel()
                pending.append((depth + 1, flows, product(after, moves)[:, :n].copy()))
    return EntropyTerms(*terms)
