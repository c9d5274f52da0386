"""Solving a fleet: the Lagrangian bound, and the Whittle index unless a baseline does better."""

from hmm_sched_agents.agent import Agent
from hmm_sched_agents.baselines.catalogue import untuned_baselines
from hmm_sched_agents.evaluation.racing import pick_best
from hmm_sched_agents.policies.whittle import WhittleAgent
from hmm_sched_agents.solvers.effort import DEFAULT_WORK, Effort
from hmm_sched_agents.solvers.scoring import score_above
from hmm_sched_agents.solvers.solution import Solution
from hmm_sched_env import Fleet
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.bounds.restless_bandit import relax

_WIDE = 0.01  # of the bound; a wider interval calls for a longer simulation
_FAR = 0.03  # of the bound; an index that is further above it is raced against the baselines
_LONGER_SCORING_WORK = 1.2e11


def solve_fleet(fleet: Fleet, effort: Effort) -> Solution:
    relaxation = relax(fleet, effort.search.part(0.7))
    low, timed_out, allowance = relaxation.low, effort.search.timed_out, effort.finishing()
    agent: Agent = WhittleAgent.of(fleet, relaxation)
    loss = score_above(fleet, agent, low, allowance.part(0.9), effort=2)
    if loss.width > _WIDE * abs(low) and effort.work >= DEFAULT_WORK and not allowance.timed_out:
        longer = Allowance(_LONGER_SCORING_WORK, allowance.deadline.left(0.9))
        loss = min(loss, score_above(fleet, agent, low, longer, effort=8), key=lambda each: each.width)
    if loss.high - low > _FAR * abs(low) and not allowance.is_spent:
        rival = pick_best(fleet, [agent, *untuned_baselines(fleet)], allowance.part(0.4))
        rival_loss = loss if rival is agent else score_above(fleet, rival, low, allowance)
        if rival_loss.value < loss.value:
            agent, loss = rival, rival_loss
    return Solution(
        agent=agent,
        low=low,
        high=float(loss.high),
        certified=False,
        timed_out=timed_out,
        fingerprint=fleet.fingerprint,
        price=relaxation.price,
    )
