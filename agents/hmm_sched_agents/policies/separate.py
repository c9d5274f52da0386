"""The policy of a fleet that has a look for every member."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_agents.agent import Agent
from hmm_sched_agents.policies.fleet_rules import FleetAgent
from hmm_sched_env import Fleet, SensorModel
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.attributes import set_once
from hmm_sched_env._support.checks import as_indices
from hmm_sched_env.bounds.member_groups import with_free_sleep


def on_its_own(member: SensorModel, weight: float) -> SensorModel:
    """Return the problem of a member that never waits for a look. A fleet always prefers a free look to sleep."""
    own = with_free_sleep(member, 1 / weight, 0.0)
    return own.replace(sensors=own.sensors[1:]) if (own.costs[1:] <= 0).any() else own


@set_once("groups", "agents")
class SeparateAgent(FleetAgent, saved_as="separate"):
    """Each member follows an agent of its own. `solve` makes these.

    Args:
        fleet: The fleet.
        groups: For each member, the index of its agent.
        agents: Each is for a group of equal members, as `on_its_own` models them.
    """

    def __init__(self, fleet: Fleet, groups: ArrayLike, agents: Sequence[Agent]) -> None:
        self.made_for(fleet)
        self.agents, self.rng = tuple(agents), np.random.default_rng(0)
        self.groups = as_indices(groups, len(self.agents), "a group").reshape(fleet.n_members)
        self._members = [np.flatnonzero(self.groups == group) for group in range(len(self.agents))]
        self._models = [on_its_own(fleet.members[own[0]], fleet.weights[own[0]]) for own in self._members]
        for agent, model in zip(self.agents, self._models, strict=True):
            agent.check_fits(model)
        self.nanoseconds = sum(self.agents[group].nanoseconds + 10 for group in self.groups)
        self.memory = max(len(agent.cycle or [0]) for agent in self.agents) - 1

    def is_random(self, deterministic: bool) -> bool:
        return any(agent.is_random(deterministic) for agent in self.agents)

    def _act(
        self, beliefs: FloatArray, agent_state: Any, episode_start: ArrayLike | None, deterministic: bool
    ) -> tuple[Any, Any]:
        scores, states = (
            np.full((len(beliefs), self.fleet.n_sensors), -1.0),
            list(agent_state or [None] * len(self.agents)),
        )
        for group, (agent, members, model) in enumerate(zip(self.agents, self._members, self._models, strict=True)):
            if agent.is_random(deterministic):
                agent = copy.copy(agent)
                agent.rng = self.rng
            own = beliefs[:, members, : model.n_states].reshape(-1, model.n_states)
            starts = None if episode_start is None else np.repeat(episode_start, len(members))
            sensors, states[group] = agent.predict(own, states[group], starts, deterministic)
            looks = sensors.reshape(len(beliefs), -1) - (model.sleep is not None)
            runs, places = np.nonzero(looks >= 0)
            scores[runs, self.fleet.first_sensor[members[places]] + looks[runs, places]] = 1.0
        return scores, states if any(each is not None for each in states) else None
