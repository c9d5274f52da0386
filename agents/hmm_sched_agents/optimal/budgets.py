"""The least uncertainty within a mean cost.

Charging each unit of cost a multiplier gives an ordinary problem, whose optimum less the charge on the budget is
a lower bound. The search closes in on the multiplier with one agent that keeps to the budget and one that does
not. At the end both are optimal there, so a random mix of the two spends the budget exactly.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hmm_sched_agents.agent import Agent, Randomised
from hmm_sched_agents.baselines import FixedAgent, GreedyAgent
from hmm_sched_agents.evaluation.average_loss import evaluate
from hmm_sched_agents.evaluation.simulation import SCORING_SEED, default_steps, interval, selection_seed, simulate
from hmm_sched_agents.optimal.planes import PlaneAgent
from hmm_sched_agents.optimal.solution import Solution
from hmm_sched_env import Estimate, SensorModel
from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.chains.bracket import Bracket
from hmm_sched_env.chains.problem import Allowance, Problem
from hmm_sched_env.progress import Deadline
from hmm_sched_env.validation import as_number

_MULTIPLIERS, _MIXES = 12, 10
_FINEST = 2e-5  # Costs are simulated, so a narrower bracket at one multiplier would not show.


class MixedAgent(Randomised):
    """At each step, `eager`'s choice with probability `chance` and `frugal`'s otherwise."""

    def __init__(
        self, frugal: Agent, eager: Agent, chance: float, *, seed: int | np.random.Generator | None = None
    ) -> None:
        self.frugal = frugal
        self.eager = eager
        self.chance = as_number(chance, "chance", 0, 1)
        self.n_states, self.n_sensors = eager.n_states, eager.n_sensors
        self.nanoseconds = frugal.nanoseconds + eager.nanoseconds
        self.rng = np.random.default_rng(seed)

    def choose(self, beliefs: FloatArray) -> IntArray:
        sensors = self.frugal.choose(beliefs)
        rows = self.rng.random(len(beliefs)) < self.chance
        if rows.any():
            sensors[rows] = self.eager.choose(beliefs[rows])
        return sensors

    def check_fits(self, model: SensorModel) -> None:
        super().check_fits(model)
        self.frugal.check_fits(model)
        self.eager.check_fits(model)

    def arguments(self) -> dict[str, Any]:
        return {"frugal": self.frugal, "eager": self.eager, "chance": self.chance, "seed": self.rng}


class Offer(NamedTuple):
    """An agent, with what it spends and what it leaves unknown."""

    agent: Agent
    cost: Estimate
    uncertainty: float


def solve_within_budget(
    model: SensorModel, budget: float, tol: float, work: float, deadline: Deadline, interruptible: bool
) -> Solution:
    cheapest = float(model.costs.min())
    if budget < cheapest:
        raise ValueError(f"the budget is {budget:g}, but the cheapest sensor costs {cheapest:g} a step")
    # Only what is spent above the cheapest sensor counts. A large multiplier then has nothing to cancel.
    model = model.replace(costs=model.costs - cheapest)
    budget -= cheapest
    frugal = _offer(model, FixedAgent(int(model.costs.argmin())), Deadline(deadline.left(0.05)))
    eager = None
    multiplier = best_multiplier = low = 0.0
    try:
        for turn in range(_MULTIPLIERS):
            share = Deadline(deadline.left(1 / (_MULTIPLIERS + 4 - turn)))
            bound, offer = offer_at(model, multiplier, max(tol, _FINEST), work / _MULTIPLIERS, share)
            low, best_multiplier = max((low, best_multiplier), (bound - multiplier * budget, multiplier))
            gain = frugal.uncertainty - offer.uncertainty + multiplier * (frugal.cost.value - offer.cost.value)
            frugal, eager = (offer, eager) if offer.cost.high <= budget else (frugal, offer)
            if eager is None or gain <= max(tol, _FINEST) or eager.cost.value <= frugal.cost.value or deadline.passed:
                break
            multiplier = max(0.0, (frugal.uncertainty - eager.uncertainty) / (eager.cost.value - frugal.cost.value))
        agent = _spend_the_rest(model, budget, frugal, eager, deadline) if eager else frugal.agent
    except KeyboardInterrupt:
        if not interruptible:
            raise
        agent, deadline = frugal.agent, Deadline(0)
    seconds = None if deadline.seconds is None else max(deadline.left() or 0, 0.5)
    uncertainty = evaluate(model.replace(costs=np.zeros(model.n_sensors)), agent, seconds=seconds, seed=SCORING_SEED)
    # Only a cost that is known exactly is proven to be within the budget.
    certified = uncertainty.certified and (isinstance(agent, FixedAgent) or budget >= model.costs.max())
    high = float(max(low, uncertainty.high))
    return Solution(agent.made_for(model), float(low), high, bool(certified), deadline.passed, float(best_multiplier))


def offer_at(model: SensorModel, multiplier: float, tol: float, work: float, deadline: Deadline) -> tuple[float, Offer]:
    """Return a lower bound on uncertainty plus `multiplier` times cost, and the agent that comes closest.

    The model's costs must count from its cheapest sensor.
    """
    charged = model.replace(costs=multiplier * model.costs)
    bracket = Bracket(Problem(charged)).narrow(tol, Allowance(work, Deadline(deadline.left(0.6))))
    agent = PlaneAgent.of(bracket)
    offer = _offer(model, agent or GreedyAgent(charged), deadline)
    if agent and agent.high - agent.low < 1e-3 * offer.uncertainty:  # The bracket is sharper than the simulation.
        offer = offer._replace(uncertainty=agent.high - multiplier * offer.cost.value)
    return float(bracket.low), offer


def _offer(model: SensorModel, agent: Agent, deadline: Deadline, effort: float = 0.25) -> Offer:
    runs = simulate(model, agent, selection_seed(), int(effort * default_steps(model, agent)), deadline)
    costs = runs.shares @ model.costs
    cost = interval(costs, runs.bias if runs.bias == np.inf else 0.0)
    if isinstance(agent, FixedAgent) or (np.ptp(costs) == 0 and runs.bias < np.inf):
        cost = Estimate(costs[0], costs[0], costs[0], False)
    cost = replace(cost, high=min(cost.high, model.costs.max()))
    return Offer(agent, cost, float((runs.losses - costs).mean()))


def _spend_the_rest(model: SensorModel, budget: float, frugal: Offer, eager: Offer, deadline: Deadline) -> Agent:
    """Return the most eager mix whose cost stays within the budget, with 97.5% confidence."""
    best, below, above = frugal.agent, 0.0, 1.0
    spent, chance = frugal.cost.high, 0.5
    for _ in range(_MIXES):
        if budget - spent <= 0.003 * budget or deadline.passed:
            break
        mixed = _offer(model, MixedAgent(frugal.agent, eager.agent, chance, seed=0), Deadline(deadline.left(0.2)))
        if mixed.cost.high <= budget:
            best, below, spent = mixed.agent, chance, mixed.cost.high
        else:
            above = chance
        # Where the frugal agent never looks, the chance that is needed may be tiny.
        chance = (below + above) / 2 if below else above / 4
    return best
