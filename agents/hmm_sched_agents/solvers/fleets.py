"""Solving a fleet: the Lagrangian bound, and the Whittle index unless a baseline does better."""

import math

import numpy as np

from hmm_sched_agents.agent import Agent
from hmm_sched_agents.baselines.catalogue import untuned_baselines
from hmm_sched_agents.evaluation.racing import pick_best
from hmm_sched_agents.policies.separate import SeparateAgent, on_its_own
from hmm_sched_agents.policies.whittle import WhittleAgent
from hmm_sched_agents.solvers.effort import DEFAULT_WORK, Effort
from hmm_sched_agents.solvers.models import bracket_alone, solve_model
from hmm_sched_agents.solvers.scoring import score_above
from hmm_sched_agents.solvers.solution import Solution
from hmm_sched_env import Estimate, Fleet
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.bounds.member_groups import Group, groups_of
from hmm_sched_env.bounds.restless_bandit import Relaxation, relax

_MOST_APART, _SECONDS_APART = 16, 0.8  # distinct members that are solved as single models, and the time that each needs
_HURRIED_SHARE = 0.6  # of less time than that; the rest is for the relaxation, should this fail
_SECONDS_A_LADDER = 0.04  # the least that scoring takes for each
_WIDE = 0.01  # of the bound; a wider interval calls for a longer simulation
_FAR = 0.03  # of the bound; an index that is further above it is raced against the baselines
_LONGER_SCORING_WORK = 1.2e11


def solve_fleet(fleet: Fleet, tol: float, effort: Effort) -> Solution:
    if fleet.looks >= len(np.unique(fleet.owners)):
        groups = groups_of(fleet, math.inf)
        is_few = len(groups) <= _MOST_APART and not any(np.ptp(fleet.weights[group.members]) for group in groups)
        if is_few and (solution := _solve_apart(fleet, groups, tol, effort)):
            return solution
    relaxation = relax(fleet, effort.search.part(0.7))
    timed_out = effort.search.timed_out
    agent, loss = _best_agent(fleet, relaxation, tol, effort)
    return Solution(
        agent=agent,
        low=relaxation.low,
        high=float(loss.high),
        certified=False,
        timed_out=timed_out or loss.timed_out,
        fingerprint=fleet.fingerprint,
        price=relaxation.price,
    )


def _solve_apart(fleet: Fleet, groups: list[Group], tol: float, effort: Effort) -> Solution | None:
    """With a look for every member, each is a single model. Return None if there is no time to bracket them all."""
    has_time = len(groups) <= max(1, (effort.search.deadline.seconds or math.inf) / _SECONDS_APART)
    solver, effort = (solve_model, effort) if has_time else (bracket_alone, effort.part(_HURRIED_SHARE))
    solutions, places = [], np.empty(fleet.n_members, np.int64)
    for place, group in enumerate(groups):
        own = on_its_own(group.model, group.weight)
        if not (solution := solver(own, tol / fleet.weights.mean(), effort.part(1 / (len(groups) - place)))):
            return None
        solutions.append(solution)
        places[group.members] = place
    shares = np.array([group.size * group.weight for group in groups]) / fleet.n_members
    return Solution(
        agent=SeparateAgent(fleet, places, [each.agent for each in solutions]),
        low=float(shares @ [each.low for each in solutions]),
        high=float(shares @ [each.high for each in solutions]),
        certified=all(each.certified for each in solutions),
        timed_out=any(each.timed_out for each in solutions),
        fingerprint=fleet.fingerprint,
        price=0.0,
    )


def _best_agent(fleet: Fleet, relaxation: Relaxation, tol: float, effort: Effort) -> tuple[Agent, Estimate]:
    """Return the Whittle index or a better baseline, with its simulated loss."""
    low, allowance = relaxation.low, effort.finishing()
    agent: Agent = WhittleAgent.of(fleet, relaxation)
    if (left := allowance.deadline.left()) is not None and len(relaxation.ladders) * _SECONDS_A_LADDER > left:
        agent = pick_best(fleet, untuned_baselines(fleet), allowance.part(0.3))
    loss = score_above(fleet, agent, low, allowance.part(0.9), effort=2)
    if loss.high - low <= tol:
        return agent, loss
    if loss.width > _WIDE * abs(low) and effort.work >= DEFAULT_WORK and not allowance.timed_out:
        longer = Allowance(_LONGER_SCORING_WORK, allowance.deadline.left(0.9))
        loss = min(loss, score_above(fleet, agent, low, longer, effort=8), key=lambda each: each.width)
    if loss.high - low > _FAR * abs(low) and not allowance.is_spent:
        rival = pick_best(fleet, [agent, *untuned_baselines(fleet)], allowance.part(0.4))
        rival_loss = loss if rival is agent else score_above(fleet, rival, low, allowance)
        if rival_loss.value < loss.value:
            return rival, rival_loss
    return agent, loss
