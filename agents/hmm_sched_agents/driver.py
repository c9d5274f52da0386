"""Calling any kind of agent on a batch of observations, and checking its answers."""

import copy
import sys
from typing import Any

import numpy as np

from hmm_sched_agents.agent import Agent, AgentLike
from hmm_sched_agents.baselines import AlternatingAgent
from hmm_sched_env import SensorModel
from hmm_sched_env.arrays import IntArray, Observation
from hmm_sched_env.envs.stepping import all_below
from hmm_sched_env.model import check_model
from hmm_sched_env.validation import as_indices


class Driver:
    """One unending run of an agent in each row. It carries the agent's `state` from step to step."""

    def __init__(
        self,
        model: SensorModel,
        agent: AgentLike,
        *,
        deterministic: bool = True,
        seed: np.random.SeedSequence | None = None,
    ) -> None:
        check_agent(model, agent)
        if seed is not None and isinstance(agent, Agent) and agent.is_random(deterministic):
            agent = copy.copy(agent)
            agent.rng = np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 0)))
        self._agent: Any = agent
        self._n_sensors, self._deterministic = model.n_sensors, deterministic
        self._is_batched = hasattr(agent, "predict")
        self._is_ours = is_ours(agent)
        self.state: Any = None
        self.started = False

    def __call__(self, observations: Observation) -> IntArray:
        """Return a valid sensor for each row."""
        count = len(observations)
        state = None
        if self._is_batched:
            starts = np.zeros(count, bool) if self.started else np.ones(count, bool)
            answer = self._agent.predict(
                observations, state=self.state, episode_start=starts, deterministic=self._deterministic
            )
            if not isinstance(answer, tuple | list) or len(answer) != 2:
                raise ValueError("the agent's predict must return a pair, (action, state)")
            actions, state = answer
        else:
            actions = list(map(self._agent, observations))
        sensors = np.array(actions)
        if sensors.size != count:
            raise ValueError(f"the agent gave {sensors.size} actions for {count} beliefs; each needs one sensor")
        sensors = sensors.reshape(count)
        if sensors.dtype != np.int64 or not all_below(sensors, self._n_sensors):
            sensors = self._checked(sensors)
        self.state, self.started = state, True
        return sensors

    def choose_one(self, observations: Observation) -> int:
        """Return the sensor for a batch of one. Our own agents need few of the checks."""
        if not self._is_ours:
            return self(observations).item()
        sensors, self.state = self._agent.predict(observations, self.state, None, self._deterministic)
        check_sensor(sensor := sensors.item(), self._n_sensors)
        return sensor

    def skip(self, steps: int) -> None:
        """Move a cycle's phase on. Any other agent just does not see those steps."""
        if isinstance(self._agent, AlternatingAgent):
            self.state = (self.state + steps % len(self._agent.sensors)) % len(self._agent.sensors)

    def _checked(self, sensors: np.ndarray) -> IntArray:
        for extreme in (sensors.min(), sensors.max()) if sensors.dtype.kind in "iu" else ():
            check_sensor(extreme, self._n_sensors)
        return as_indices(sensors, self._n_sensors, "the agent's sensor")


def is_ours(agent: object) -> bool:
    """Return whether an agent's class is the library's own. A user's subclass could do anything."""
    return type(agent).__module__.startswith("hmm_sched_agents.")


def check_sensor(sensor: int, n_sensors: int) -> None:
    if not 0 <= sensor < n_sensors:
        raise ValueError(f"the agent picks sensor {sensor}, but the model has sensors 0 to {n_sensors - 1}")


def check_agent(model: SensorModel, agent: Any) -> None:
    """Refuse what is no agent, or one made for a model of another shape."""
    check_model(model)
    if isinstance(agent, type):
        raise ValueError(f"the agent is the class {agent.__name__}; call it to make one")
    if not (hasattr(agent, "predict") or callable(agent)):
        raise ValueError(f"an agent is an object with predict or a function of the belief, not {agent!r:.60}")
    if isinstance(agent, Agent):
        agent.check_fits(model)
    elif policy := sb3_policy(agent):
        shape = policy.observation_space.shape
        n_sensors = getattr(policy.action_space, "n", None)
        if (shape, n_sensors) != ((model.n_states,), model.n_sensors):
            raise ValueError(
                f"the agent is for observations of shape {shape} and {n_sensors} sensors, "
                f"but the model has {model.n_states} states and {model.n_sensors} sensors"
            )


def sb3_policy(agent: object) -> Any:
    """Return the policy of a Stable-Baselines3 model or policy, or None. This never imports PyTorch."""
    policies = sys.modules.get("stable_baselines3.common.policies")
    policy = getattr(agent, "policy", agent)
    home = getattr(getattr(agent, "predict", None), "__module__", None) or ""
    is_own = home.startswith(("stable_baselines3.", "sb3_contrib."))  # A wrapper's predict could do anything.
    return policy if policies and is_own and isinstance(policy, policies.BasePolicy) else None
