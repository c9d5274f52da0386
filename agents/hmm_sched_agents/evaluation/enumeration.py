"""Proofs for agents that reach few beliefs, or that often learn the state."""

import itertools
import math
from typing import Any

import numpy as np

from hmm_sched_agents.agent import Agent, AgentLike
from hmm_sched_agents.baselines import AlternatingAgent, Eq114Agent, FixedAgent, GreedyAgent, ThresholdAgent
from hmm_sched_agents.driver import Driver, check_sensor, is_ours, sb3_policy
from hmm_sched_env import SensorModel
from hmm_sched_env.arrays import IntArray, Observation
from hmm_sched_env.chains.graph import Switch
from hmm_sched_env.chains.renewal import Visited, enumerate_visits
from hmm_sched_env.progress import Deadline

_CHECKED_CALLS = 32


def cycle_of(agent: Any) -> tuple[int, ...] | None:
    """Return the sensors of a schedule that ignores the belief. A subclass could do anything, so it is none."""
    if type(agent) is FixedAgent:
        return (agent.sensor,)
    return agent.sensors if type(agent) is AlternatingAgent else None


def is_memoryless(agent: AgentLike, deterministic: bool) -> bool:
    """Return whether the agent is known to depend on the belief and a phase alone."""
    if isinstance(agent, Agent):
        return is_ours(agent) and not agent.is_random(deterministic)
    policy = sb3_policy(agent)
    return deterministic and policy is not None and not hasattr(policy, "lstm_actor")


def visits_of(model: SensorModel, agent: Any, deadline: Deadline, deterministic: bool = True) -> Visited | None:
    """Return what a memoryless agent visits in the long run, or None if that cannot be enumerated."""
    if cycle := cycle_of(agent):
        switch = Switch(math.inf, np.array(cycle), np.array(cycle))
    elif type(agent) in (ThresholdAgent, Eq114Agent):
        switch = Switch(agent.threshold, np.array([agent.above]), np.array([agent.below]))
    else:
        driver = Driver(model, agent, deterministic=deterministic)
        is_trusted = type(agent) is GreedyAgent
        calls = itertools.count()

        def policy(observations: Observation, phases: IntArray) -> IntArray:
            if is_trusted:  # A slow chain takes thousands of calls, so their checks would show.
                return agent.choose(observations.astype(np.float64))
            sensors = driver(observations)
            if driver.state is not None:
                raise ValueError("the agent returns a state from predict, so it is not memoryless")
            if next(calls) < _CHECKED_CALLS and not is_ours(agent) and (driver(observations) != sensors).any():
                raise ValueError("the agent gave two answers for one belief, so it is not memoryless")
            return sensors

        return enumerate_visits(model, policy, 1, range(model.n_sensors), deadline)
    usable = {*switch.above.tolist(), *switch.below.tolist()}
    check_sensor(max(usable), model.n_sensors)
    return enumerate_visits(model, switch, len(switch.above), usable, deadline)
