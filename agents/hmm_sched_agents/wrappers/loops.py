"""One way to step any environment, be it single, a Gymnasium vector or a `VecEnv`: a batch in, and a batch out."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from hmm_sched_agents import sb3
from hmm_sched_agents.batches import join, take
from hmm_sched_agents.wrappers.stack import COUNTS_STEPS

ENDS_EPISODES = (
    "a wrapper ends episodes itself, but the loss is that of an unending run; "
    "limit episodes with max_episode_steps or TimeLimit, which scoring lifts"
)


class Loop:
    """Copies of one environment, stepped as one batch of `rows`."""

    def __init__(self, envs: Sequence[Any]) -> None:
        is_single = not (isinstance(envs[0], VectorEnv) or sb3.is_vec_env(envs[0]))
        self._loops = [sb3.VecEnvLoop(env) if sb3.is_vec_env(env) else _GymnasiumLoop(env) for env in envs]
        self._how = "stack" if is_single else "concatenate"
        self._width = 1 if is_single else envs[0].num_envs
        self.rows = len(envs) * self._width
        firsts = range(0, self.rows, self._width)
        self._own_rows = [first if is_single else slice(first, first + self._width) for first in firsts]

    def reset(self, seed: int) -> Any:
        """Return the first observations. Row k is reset with `seed + k`, as in a vector environment."""
        return join([loop.reset(seed + k * self._width) for k, loop in enumerate(self._loops)], self._how)

    def step(self, actions: Any) -> Any:
        if isinstance(actions, list) and self._how != "stack":
            actions = join(actions, "stack")
        observations = []
        for loop, rows in zip(self._loops, self._own_rows, strict=True):
            observation, has_ended = loop.step(take(actions, rows))
            if has_ended:
                raise ValueError(ENDS_EPISODES)
            observations.append(observation)
        return join(observations, self._how)

    def action_masks(self) -> Any:
        """Return each row's valid actions, by sb3-contrib's convention."""
        return join([loop.action_masks() for loop in self._loops], self._how)


def check_no_countdown(samples: list[Any], space: gym.Space[Any]) -> None:
    """Refuse an entry of the observations that has run out of its space at a steady pace.

    Args:
        samples: Three batches, each after twice as many steps as the one before.
        space: Of one observation.
    """
    if len(samples) < 3 or not isinstance(space, gym.spaces.Box) or np.shape(samples[0])[1:] != space.shape:
        return
    first, second, third = np.array(samples, float)
    is_steady = (second != first) & np.isclose(third - second, 2 * (second - first), rtol=1e-4, atol=0)
    has_left = (third < space.low) | (third > space.high)
    if (is_steady & has_left).all(axis=0).any():
        raise ValueError(f"a wrapper {COUNTS_STEPS}")


class _GymnasiumLoop:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._is_vector = isinstance(env, VectorEnv)

    def reset(self, seed: int) -> Any:
        return self._env.reset(seed=seed)[0]

    def step(self, action: Any) -> tuple[Any, bool]:
        observation, _, terminated, truncated, _ = self._env.step(action)
        has_ended = (terminated | truncated).any() if self._is_vector else terminated or truncated
        return observation, has_ended

    def action_masks(self) -> Any:
        if self._is_vector:
            return np.stack(self._env.unwrapped.call("action_masks"))
        return self._env.get_wrapper_attr("action_masks")()
