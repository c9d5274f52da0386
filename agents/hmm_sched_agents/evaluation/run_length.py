"""How long is long enough. Everything that remembers has a say: each chain, an assumed filter, and the agent.

The agent's window of readings and its wrappers are part of its `memory` and its `clock`. A controlled chain has no
mixing time of its own, so it is judged as it moves under the sensors that the agent uses.
"""

import math
from typing import NamedTuple

import numpy as np

from hmm_sched_agents.batches import join, take
from hmm_sched_agents.binding import UNKNOWN_CLOCK, Binding
from hmm_sched_agents.driver import Driver
from hmm_sched_agents.evaluation.runs import selection_seed, start_runs
from hmm_sched_env import SensorModel, belief
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env.model.problem import Problem

_FEWEST_STEPS = 100
_FEWEST_RUNS, _MOST_RUNS = 48, 512
_FEWEST_COSTLY_RUNS = 4
_COSTLY = 20_000  # steps a second; slower ones afford no more than a few warm-ups
_WRAPPED_WARM_UPS = 8  # in a run through wrappers, where more runs are little cheaper than longer ones
_SHARE_OF_TIME = 0.35  # for the warm-up, and as much again for the count

_LEAST_WARM_UP = 50
_MIXING_TIMES = 8  # in a warm-up
_FLEET_MIXING_TIMES = 4  # Its slowest member is but one of many, and the check for drift sees the rest.
_NEAR = 0.01  # the L1 distance at which two distributions count as the same
_AFFORDABLE_WARM_UP = 500, 40_000  # steps; always the first, and with the usual number of runs, never past the second
_WARM_UP_PER_STEP = 5  # the most steps of warm-up for each counted one
_SLOW_WARM_UP = 20, 10_000  # steps, for a chain that no affordable warm-up would settle

_TRIAL_RUNS, _TRIAL_STEPS = 63, 120  # Their product is a multiple of every short period, so a counter keeps its phase.
_LARGE_BELIEF = 4096  # entries
_TILT = 1000.0  # the odds by which a rival filter's start favours one state
_FEW_EVENTS = 30


class RunLength(NamedTuple):
    """The size of a simulation."""

    runs: int
    warm_up: int  # steps of each run
    half: int  # Each run then counts two stretches of this many steps.
    clock: int  # the longest period that those must show
    is_slow: bool  # whether some chain is too slow to warm up
    is_settled: bool  # whether the warm-up forgets the start, so that one simulation is enough


def default_steps(binding: Binding) -> int:
    """Return as many steps as the agent takes in about a second."""
    return int(max(_FEWEST_STEPS, 1e9 / binding.step_nanoseconds))


def run_length(binding: Binding, steps: int | None, seconds: float, occupation: FloatArray | None = None) -> RunLength:
    """Return the runs that count `steps` steps in all, or more where a chain or the agent is too slow for that.

    `occupation` is how often each sensor was used in each state. Without it, a controlled chain is left alone.
    """
    chains = chains_under(binding, occupation)
    usual = default_steps(binding)
    most = _SHARE_OF_TIME * 1e9 * min(seconds, 1e9) / binding.step_nanoseconds
    steps = int(min(steps or usual, most))
    if keeps_a_count(binding):
        fewest, most_runs, clock = 1, 1, max(binding.clock, UNKNOWN_CLOCK)
    else:
        fewest, most_runs, clock = _fewest_runs(binding, steps), _MOST_RUNS, binding.clock

    always, never_past = _AFFORDABLE_WARM_UP
    affordable = max(always, _WARM_UP_PER_STEP * max(steps, usual) // fewest)
    affordable = int(min(affordable, most // fewest, never_past * _FEWEST_RUNS // fewest))
    warm_up = chains_warm_up(binding, chains, affordable)
    is_slow = warm_up > affordable
    is_settled = not is_slow and all(chain.has_one_ending for chain in chains)
    if not is_settled:  # There will be two simulations.
        steps //= 2
    if is_slow:
        warm_up = int(np.clip(steps // fewest, *_SLOW_WARM_UP))
    warm_up = max(warm_up, 2 * binding.memory)

    wrappers = binding.inputs.wrappers
    shortest_run = 2 * clock + warm_up * (_WRAPPED_WARM_UPS if wrappers else 1)
    runs = int(np.clip(steps // shortest_run, fewest, most_runs))
    if wrappers and runs > 1:  # A copy of a vector environment comes whole.
        runs += -runs % sum(wrappers.stack.runs)
    half = math.ceil(max(steps / runs / 2, warm_up / _MIXING_TIMES, clock))
    return RunLength(runs, warm_up, half, clock, is_slow, is_settled)


def warm_up_steps(binding: Binding, most: int) -> int:
    """Return the steps in which the start is forgotten, but wait for no chain longer than `most`."""
    return max(min(chains_warm_up(binding, chains_under(binding), most), most), 2 * binding.memory)


def keeps_a_count(binding: Binding) -> bool:
    """Return whether a function gives other answers when it is asked again in another order.

    It has no state for each run, so if it counts its calls or draws at random, it can serve one run only.
    """
    if not binding.may_count:
        return False
    count = _TRIAL_RUNS if binding.problem.start.size < _LARGE_BELIEF else 1
    runs = start_runs(binding, count, selection_seed())
    transcript = runs.driver.transcript = []
    for _ in range(_TRIAL_STEPS):
        runs.choose()
        runs.advance()
    questions = join([observations for observations, _ in transcript], "concatenate")
    answers = np.array([action for _, actions in transcript for action in actions])
    order = np.random.default_rng(0).permutation(len(answers))
    return not np.array_equal(Driver(binding).act(take(questions, order), len(order)), answers[order])


def assumed_filter_forgets(binding: Binding, steps: int) -> bool:
    """Return whether an assumed filter is past its start after `steps`, though its own chain is slow or frozen.

    Only the readings can then make it forget. So rivals that start elsewhere are fed the same ones, and must meet it.
    A filter that is told nothing is at its limit already.
    """
    assumed = binding.inputs.assumed
    if assumed is None or (assumed.has_one_ending and _chain_warm_up(assumed, _MIXING_TIMES, steps) <= steps):
        return True
    runs = start_runs(binding, 1 if keeps_a_count(binding) else _FEWEST_RUNS, selection_seed())
    filters = np.tile(assumed.start, (2, runs.count, 1))
    filters[1, np.arange(runs.count), np.resize(np.argsort(assumed.start + (assumed.start == 0)), runs.count)] *= _TILT
    filters /= filters.sum(axis=2, keepdims=True)
    is_informative, was_informed = np.ptp(assumed.tables.likelihood, axis=1) > 0, False
    for _ in range(steps):
        sensors = runs.choose()
        runs.advance()
        branches = assumed.tables.first_branch[sensors] + runs.readings
        was_informed |= is_informative[branches].any()
        for beliefs in filters:
            beliefs[:] = belief.update(assumed.tables, beliefs, branches)[1]
    if not was_informed:
        return assumed.at_limit() is assumed
    return bool(np.abs(filters[0] - filters[1]).sum(axis=1).mean() <= _NEAR)


def unseen_share(problem: Problem, visits: FloatArray, sensor_share: FloatArray, length: int, longest: float) -> float:
    """Return the share of the loss's range that may hang on events which the runs met too seldom, or never.

    Each chain's own distribution says which states, readings and slow moves those are. An event matters for about a
    mixing time, or for the whole run if it picks a closed class. By the rule of three, those that were missed would
    come at most three times in as many steps again. That holds for a fleet too, where each event touches one member.

    Args:
        problem: What was simulated.
        visits: The counted steps of each member in each hidden state, over all runs.
        sensor_share: The share of steps on which each sensor was used.
        length: The counted steps of one run.
        longest: A bound on the steps for which an event matters, if one is known.
    """
    spans = np.ptp(problem.member_ranges, axis=1)
    member_shares = spans / spans.sum() if spans.any() else np.full(len(spans), 1 / len(spans))
    memories = np.array([min(kind.mixing_time, length) if kind.has_one_ending else length for kind in problem.kinds])
    by_rule_of_three = 3 * (np.minimum(memories, longest)[problem.kind_of] * member_shares).max() / visits[0].sum()

    n_kinds, most_sensors = len(problem.kinds), max(kind.n_sensors for kind in problem.kinds)
    kind_visits, kind_uses = np.zeros((n_kinds, problem.n_states)), np.zeros((n_kinds, most_sensors))
    np.add.at(kind_visits, problem.kind_of, visits)
    np.add.at(kind_uses, (problem.kind_of[problem.owners], problem.own_indices), sensor_share)
    kind_uses /= np.bincount(problem.kind_of)[:, None]
    kind_shares = np.bincount(problem.kind_of, member_shares)
    total = 0.0
    for kind, own_visits, uses, share in zip(problem.kinds, kind_visits, kind_uses, kind_shares, strict=True):
        total += share and share * _rare_share(kind, own_visits[: kind.n_states], uses[: kind.n_sensors])
        if total >= by_rule_of_three:
            return float(by_rule_of_three)
    return float(total)


def steps_an_event(model: SensorModel, occupation: FloatArray, length: int) -> float:
    """Return a bound on what one rare event adds to a run's total, in steps at the whole range of the loss.

    A cost by state lasts only until the chain leaves that state, which may be far sooner than it mixes.
    """
    if not model.has_one_ending or not np.ptp(model.loss_range):
        return math.inf
    costs, visits = model.tables.costs, occupation.sum(axis=0)
    paid = np.where(visits > 0, (occupation * costs).sum(axis=0) / np.maximum(visits, 1e-300), costs.max(axis=0))
    totals = np.linalg.solve(np.eye(model.n_states) - (1 - 1 / length) * model.transition, paid)
    effect = np.ptp(totals[model.can_recur]) + np.ptp(model.cost_range) + model.memory * np.ptp(model.member_ranges)
    return float(effect / np.ptp(model.loss_range))


def worth_of_a_look(problem: Problem, length: int) -> float:
    """Return roughly the most that one look takes off the total loss of `length` steps."""
    unwatched = np.array([kind.uncertainty(kind.occupancy) for kind in problem.kinds])[problem.kind_of]
    memories = np.array([min(kind.mixing_time, length) for kind in problem.kinds])[problem.kind_of]
    return float((memories * (problem.weights * unwatched - problem.member_ranges[:, 0])).max() / problem.n_members)


def _rare_share(model: SensorModel, visits: FloatArray, sensor_share: FloatArray) -> float:
    """Return the share of one chain's long run that follows an event which was met too seldom."""
    steps, occupancy = visits.sum(), model.occupancy
    if steps < _FEW_EVENTS * model.mixing_time:
        return math.inf
    missed_states = occupancy[visits < occupancy * steps / 3].sum()
    readings = model.tables.likelihood @ occupancy
    uses = np.repeat(sensor_share, np.diff(model.tables.first_branch))
    rare_readings = (uses * readings)[readings * steps < _FEW_EVENTS].sum()
    return missed_states + model.mixing_time * rare_readings


def _fewest_runs(binding: Binding, steps: int) -> int:
    """Return fewer runs where each is costly. One of a fleet already averages over its members."""
    problem = binding.problem
    if problem.n_members == 1 and default_steps(binding) >= _COSTLY and binding.inputs.wrappers is None:
        return _FEWEST_RUNS
    warm_up = max(_LEAST_WARM_UP + _MIXING_TIMES * problem.memory, 2 * binding.memory)
    shortest_run = max(warm_up, 2 * binding.clock) if binding.inputs.wrappers else warm_up
    return int(np.clip(steps // shortest_run, _FEWEST_COSTLY_RUNS, _FEWEST_RUNS))


def is_controlled(binding: Binding) -> bool:
    """Return whether the agent's choices move the true chain, or the one that its filter assumes."""
    return any(model.is_controlled for model in (binding.problem, binding.inputs.assumed) if model is not None)


def chains_under(binding: Binding, occupation: FloatArray | None = None) -> list[SensorModel]:
    """Return the distinct members and any assumed model, none of them controlled any longer."""
    models = [*binding.problem.kinds, *filter(None, [binding.inputs.assumed])]
    return [model.left_alone if occupation is None else model.under(occupation) for model in models]


def chains_warm_up(binding: Binding, chains: list[SensorModel], most: int) -> int:
    """Return the steps in which all the chains forget their start, or some number over `most`."""
    problem = binding.problem
    mixing_times = _MIXING_TIMES if problem.n_members == 1 else _FLEET_MIXING_TIMES
    period = 1 if problem.is_controlled else problem.period
    return max(period, *(_chain_warm_up(chain, mixing_times, most) for chain in chains))


def _chain_warm_up(model: SensorModel, mixing_times: int, most: int) -> int:
    """Return the steps in which one chain forgets its start, or some number over `most`."""
    steps = math.ceil(_LEAST_WARM_UP + mixing_times * model.mixing_time)
    if max(steps, model.period) > most:
        return most + 1
    # Eigenvalues say nothing of the time that it takes to get down a long ladder of states.
    distribution, limit, travelled = model.start, model.limit.occupancy, 0
    while travelled <= most and (travelled % model.period or np.abs(distribution - limit).sum() > _NEAR):
        distribution = distribution @ model.transition
        travelled += 1
    return max(steps, 3 * travelled // 2)
