"""Calling a bound agent step after step."""

import types
from typing import Any

import numpy as np

from hmm_sched_agents.actions import actions_of
from hmm_sched_agents.agent import Agent
from hmm_sched_agents.binding import Binding
from hmm_sched_env._support.arrays import IntArray, Observation


class Driver:
    """One unending run of an agent in each row.

    Attributes:
        agent_state: What `predict` last returned as its `state`.
        has_started: Whether the runs have had their first step.
        transcript: If this is set to a list, each call adds its observations and its actions.
    """

    def __init__(self, binding: Binding, seed: np.random.SeedSequence | None = None) -> None:
        rng = None
        if seed is not None:  # The agent's stream is apart from the simulator's.
            rng = np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 0)))
        policy = self._policy = binding.make_policy(binding.agent, rng)
        # With no wrapper to clip them, the scores of our fleet agents need not be scaled into the action space.
        self._predict = types.MethodType(Agent.predict, policy) if binding.is_ours else policy.predict
        self._transforms, self._deterministic = binding.inputs.transforms, binding.deterministic
        self._actions = actions_of(binding.problem)
        self._picks_valid_index = binding.is_ours and binding.problem.start.ndim == 1
        self.agent_state: Any = None
        self.has_started = False
        self.transcript: list[tuple[Any, Any]] | None = None

    def act(self, observations: Any, count: int, **options: Any) -> Any:
        """Return the actions for `count` rows, as the agent gave them."""
        inputs = observations
        for transform in self._transforms:
            inputs = transform(inputs)
        starts = np.zeros(count, bool) if self.has_started else np.ones(count, bool)
        answer = self._predict(
            inputs, state=self.agent_state, episode_start=starts, deterministic=self._deterministic, **options
        )
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise ValueError("the agent's predict must return a pair, (action, state)")
        actions, self.agent_state = answer
        self.has_started = True
        if self.transcript is not None:
            self.transcript.append((observations, actions))
        return actions

    def __call__(self, observations: Observation) -> IntArray:
        """Return a valid sensor for each row or, for a fleet, the sensors that each row reads."""
        return self._actions.sensors(self.act(observations, len(observations)), len(observations))

    def choose_one(self, observations: Observation) -> Any:
        """Return the sensor for a batch of one, or a fleet's list of them. Our own agents need few of the checks."""
        if self._picks_valid_index:
            beliefs = observations.astype(np.float64)
            sensors, self.agent_state = self._policy._act(beliefs, self.agent_state, None, self._deterministic)
            return sensors.item()
        (chosen,) = self(observations)
        return chosen[chosen >= 0].tolist() if chosen.ndim else chosen.item()
