"""Average losses from many independent runs of the hidden chain."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hmm_sched_agents.binding import Binding
from hmm_sched_agents.evaluation.counting import DIFFERENT, Counter, Simulation, claiming_nothing
from hmm_sched_agents.evaluation.run_length import (
    assumed_filter_forgets,
    chains_under,
    chains_warm_up,
    is_controlled,
    run_length,
)
from hmm_sched_agents.evaluation.runs import Placing, knowing_the_state
from hmm_sched_env import SensorModel
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env._support.progress import working

_RETRIES = 3  # each twice as long, while the loss drifts
_WARM_UPS = 3  # of a controlled chain, each as long as the last one called for


def simulate(
    binding: Binding, seed: np.random.SeedSequence, steps: int | None = None, allowance: Allowance | None = None
) -> Simulation:
    """Return an agent's averages over `steps` counted steps in all, or more where `run_length` calls for them.

    Where a chain is too slow to warm up, or its class or phase is still to be learnt, the intervals span two
    simulations from its limit: one that knows no more than the start did, and one that knows the state.
    """
    allowance = allowance or Allowance()
    with working("Simulating"):
        if is_controlled(binding):
            return _simulate_controlled(binding, seed, steps, allowance)
        length = run_length(binding, steps, allowance.seconds)
        if length.is_settled:
            return Counter(binding, length, seed, allowance).count(_RETRIES)
        at_limit = replace(binding, problem=binding.problem.at_limit(), inputs=binding.inputs.at_limit())
        first = at_limit if length.is_slow else binding
        unaware = Counter(first, length, seed, allowance).count()
        if length.runs == 1 or not assumed_filter_forgets(first, length.warm_up):
            return claiming_nothing(binding, unaware)
        aware = Counter(at_limit, length, seed, allowance, knowing_the_state).count()
    settled, other = (aware, unaware) if unaware.drifts and not aware.drifts else (unaware, aware)
    both = settled.spanning([(average.low, average.high) for average in other.averages])
    return both._replace(loss=replace(both.loss, timed_out=aware.loss.timed_out))


def _simulate_controlled(
    binding: Binding, seed: np.random.SeedSequence, steps: int | None, allowance: Allowance
) -> Simulation:
    """Judge the runs by the chain under the sensors that they used, and run again if it needs a longer warm-up.

    If that chain is too slow, or has several endings, rival runs start on the way to where it leads. Unless they agree,
    the loss may be that of any run.
    """
    length = run_length(binding, steps, allowance.seconds)
    for tries_left in reversed(range(_WARM_UPS)):
        counter = Counter(binding, length, seed, allowance)
        found = counter.count(_RETRIES)
        chains = chains_under(binding, counter.counted.occupation)
        is_warm = chains_warm_up(binding, chains, length.warm_up + length.half) <= length.warm_up + length.half
        if is_warm and all(chain.has_one_ending for chain in chains):
            return found
        longer = run_length(binding, steps, allowance.seconds, counter.counted.occupation)
        if is_warm or longer.is_slow or allowance.is_spent or not tries_left:
            break
        length = longer
    if length.runs == 1:
        return claiming_nothing(binding, found)
    rivals = Counter(binding, length, seed, allowance, _towards_limits(chains, seed))
    other = rivals.count()
    if other.loss.timed_out or other.drifts:
        return claiming_nothing(binding, found._replace(loss=replace(found.loss, timed_out=other.loss.timed_out)))
    both = found.spanning([(average.low, average.high) for average in other.averages])
    agree = abs(other.loss.value - found.loss.value) <= math.hypot(rivals.error, counter.error) * DIFFERENT
    return both if agree else both.spanning([(each.min(), each.max()) for each in rivals.run_averages()])


def _towards_limits(chains: list[SensorModel], seed: np.random.SeedSequence) -> Placing:
    """Each run is certain of a state that a chain ends up in or, for half of them, part of the way to that."""
    rng, now = np.random.default_rng(seed), chains[0].start
    limit = np.mean([chain.occupancy for chain in chains], axis=0)

    def place(simulator: Any) -> None:
        way = np.minimum(1, 2 * rng.random((simulator.count, 1)))
        simulator.place(way * rng.multinomial(1, limit, simulator.count) + (1 - way) * now, rng)

    return place
