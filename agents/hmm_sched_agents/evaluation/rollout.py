"""One run of an agent, step by step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hmm_sched_agents.agent import AgentLike
from hmm_sched_agents.binding import WithEnv, bind
from hmm_sched_agents.evaluation.runs import evaluation_seed, start_runs
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.checks import as_count
from hmm_sched_env._support.progress import working
from hmm_sched_env.simulation.simulator import MAX_BELIEF_ENTRIES


@dataclass(frozen=True)
class Rollout:
    """Row t holds the sensor chosen at step t, then the state, reading, belief and loss that followed.

    For a fleet, `states` and `beliefs` have an axis of members. `sensors` and `readings` have one of looks, with -1
    for a look that was not taken.
    """

    states: IntArray
    sensors: IntArray
    readings: IntArray
    beliefs: FloatArray
    losses: FloatArray


def rollout(model: Any, agent: AgentLike | WithEnv, steps: int, *, seed: int = 0, **options: Any) -> Rollout:
    """Return `steps` steps from `model.start`, the same that an environment reset with `seed` would give.

    `model` may be an environment, and `options` are those of `evaluate` that describe the agent, such as
    `deterministic` or `assumed`. The steps are those of our environment beneath any wrappers, with the true beliefs.
    """
    binding = bind(model, agent, **options)
    problem, streams = binding.problem, evaluation_seed(seed)
    if as_count(steps, "steps", least=0) * (problem.start.size + 4) > MAX_BELIEF_ENTRIES:
        raise ValueError(f"{steps:,} steps of {problem.start.size} states pass the limit of 2^30 entries")
    with working("Rolling out"), binding.isolated(seed):
        runs = start_runs(binding, 1, streams)
        states = np.empty((steps, *runs.states.shape[1:]), np.int64)
        sensors, readings = np.empty((2, steps, *runs.readings.shape[1:]), np.int64)
        beliefs, losses = np.empty((steps, *problem.start.shape)), np.empty(steps)
        for step in range(steps):
            sensors[step] = runs.choose()[0]
            losses[step] = runs.advance()[0]
            states[step], readings[step], beliefs[step] = runs.states[0], runs.readings[0], runs.beliefs[0]
    return Rollout(states, sensors, np.where(sensors < 0, -1, readings), beliefs, losses)
