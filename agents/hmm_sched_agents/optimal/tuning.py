"""The baselines that apply to a model, and the best setting of those that have one."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from hmm_sched_agents.agent import Agent
from hmm_sched_agents.baselines import (
    AlternatingAgent,
    Eq114Agent,
    FixedAgent,
    GreedyAgent,
    RandomAgent,
    ThresholdAgent,
)
from hmm_sched_agents.evaluation.average_loss import evaluate
from hmm_sched_agents.evaluation.simulation import TUNING_SEED, default_steps, selection_seed, simulate
from hmm_sched_agents.optimal.threshold import optimal_threshold
from hmm_sched_agents.two_state_theory import special_case, why_not_special
from hmm_sched_env import SensorModel
from hmm_sched_env.model import check_model
from hmm_sched_env.progress import Deadline, working
from hmm_sched_env.validation import as_count

SomeAgent = TypeVar("SomeAgent", bound=Agent)

_COST_WEIGHTS = (1, 0.5, 0.2, 0.05, 0, 0.01, 0.02, 0.1, 0.15, 0.3, 0.4, 0.45, 0.6, 0.7, 0.85, 1.2)
_LONGEST_PERIOD = 4096


def baseline_agents(model: SensorModel, *, seconds: float | None = None) -> dict[str, Agent]:
    """Return every baseline that applies to the model, by name. `seconds` caps the time spent on tuning."""
    check_model(model)
    deadline = Deadline(seconds)
    agents: dict[str, Agent] = {f"fixed:{name}": FixedAgent(index) for index, name in enumerate(model.sensor_names)}
    if model.n_sensors == 1:
        return agents
    agents["alternating"] = AlternatingAgent(range(model.n_sensors))
    agents["random"] = RandomAgent(model, seed=0)
    agents["greedy"] = GreedyAgent(model)
    if len(set(model.costs)) > 1:
        agents["tuned-greedy"] = tuned_greedy(model, seconds=deadline.left(0.5))
    if model.sleep is not None and model.looks:
        agents["timer"] = best_timer(model, seconds=deadline.left())
    if why_not_special(model) is None:
        above, below = special_case(model).sensors
        agents["threshold-0.5"] = ThresholdAgent(0.5, above=above, below=below)
        agents["eq114"] = Eq114Agent(model)
        agents["best-threshold"] = optimal_threshold(model, seconds=deadline.left())
    return agents


def rough_loss(model: SensorModel, agent: Agent, effort: float, deadline: Deadline) -> float:
    """Return a loss to rank agents by, from `effort` times the usual steps. All meet the same hidden paths."""
    steps = max(1, int(effort * default_steps(model, agent)))
    return float(simulate(model, agent, selection_seed(), steps, deadline).losses.mean())


def pick_best(model: SensorModel, agents: Iterable[SomeAgent], deadline: Deadline) -> SomeAgent:
    """Return the agent that does best in a short simulation of all and a longer one of the leading three."""

    def ranked(entrants: list[SomeAgent], effort: float, heat: Deadline) -> list[SomeAgent]:
        shares = (1 / left for left in range(len(entrants), 0, -1))
        return sorted(entrants, key=lambda agent: rough_loss(model, agent, effort, Deadline(heat.left(next(shares)))))

    entrants = list(agents)
    if len(entrants) > 3:
        entrants = ranked(entrants, 0.02, Deadline(deadline.left(0.6)))[:3]
    return ranked(entrants, 0.15, deadline)[0] if len(entrants) > 1 else entrants[0]


def tuned_greedy(model: SensorModel, *, seconds: float | None = None) -> GreedyAgent:
    """Return greedy with the `cost_weight` that does best."""
    with working("Tuning greedy"):
        agents = (GreedyAgent(model, cost_weight=weight) for weight in _COST_WEIGHTS)
        return pick_best(model, agents, Deadline(seconds))


def timer(model: SensorModel, sensor: int, period: int) -> AlternatingAgent:
    """Return the schedule that uses `sensor` every `period` steps and sleeps between."""
    if model.sleep is None:
        raise ValueError("a timer needs a sleep sensor, one with a single reading")
    return AlternatingAgent([sensor] + [model.sleep] * (as_count(period, "period") - 1)).made_for(model)


def best_timer(model: SensorModel, *, seconds: float | None = None) -> AlternatingAgent:
    """Return the best schedule that uses one sensor every k steps and sleeps between."""
    check_model(model)
    deadline = Deadline(seconds)
    rough = {}
    if not model.looks:
        raise ValueError("a timer needs a sensor with more than one reading")
    with working("Tuning a timer"):
        longest = min(_LONGEST_PERIOD, 16 * model.mixing_time)
        for period in (2**k for k in range(int(longest).bit_length())):
            for sensor in model.looks:
                rough[sensor, period] = rough_loss(
                    model, timer(model, sensor, period), 0.02, Deadline(deadline.left(0.1))
                )
            if deadline.passed or min(rough, key=rough.__getitem__)[1] * 8 <= period:
                break
        sensor, period = min(rough, key=rough.__getitem__)
        if seconds is None:
            loss = cache(lambda period: evaluate(model, timer(model, sensor, period), seed=TUNING_SEED).value)
            period = _descend(loss, period, int(longest))
    return timer(model, sensor, period)


def _descend(loss: Callable[[int], float], period: int, longest: int) -> int:
    """Return a period that neither neighbour beats, where neighbours are at most 3% away."""
    stride = max(1, period // 4)
    while stride >= max(1, period // 32):
        best = min((each for each in (period, period + stride, period - stride) if 1 <= each <= longest), key=loss)
        stride = stride // 2 if best == period else stride
        period = best
    return period
