"""Wrappers as users write them, and Stable-Baselines3 agents whose choices turn on every input."""

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnvWrapper


class Battery(gym.Wrapper):
    """A look takes three units, the sun gives one on some steps, and a look without the charge becomes sleep."""

    def __init__(self, env, capacity=12):
        super().__init__(env)
        self.capacity = self.charge = capacity
        self.observation_space = gym.spaces.Box(0, 1, (env.observation_space.shape[0] + 1,), np.float32)

    def reset(self, **options):
        self.charge = self.capacity
        observation, info = self.env.reset(**options)
        return self.observation(observation), info

    def step(self, action):
        action = action if self.charge >= 3 else 0
        self.charge = min(self.capacity, self.charge - 3 * (action != 0) + (self.np_random.random() < 0.6))
        observation, *rest = self.env.step(action)
        return self.observation(observation), *rest

    def observation(self, observation):
        return np.append(observation, np.float32(self.charge / self.capacity))

    def action_masks(self):
        return (np.arange(self.action_space.n) == 0) | (self.charge >= 3)


class LongSleep(gym.Wrapper):
    """One sleep of the agent's is three of the environment's."""

    def step(self, action):
        for _ in range(3 if action == 0 else 1):
            result = self.env.step(action)
            if result[3]:
                break
        return result


class Parts(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Dict(belief=env.observation_space, top=gym.spaces.Box(0, 1, (1,)))

    def observation(self, observation):
        return {"belief": observation, "top": observation.max(keepdims=True)}


class VecSmoothing(VecEnvWrapper):
    def reset(self):
        self.mean = self.venv.reset()
        return self.mean

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        self.mean = 0.7 * self.mean + 0.3 * observations
        return self.mean, *rest


def jumpy_agent(env, algorithm=PPO):
    """Return a linear policy with random weights, drawn again until its actions keep changing."""
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    agent = algorithm(policy, env, n_steps=64, n_epochs=1, seed=0, policy_kwargs={"net_arch": []}).learn(1)
    head = agent.policy.action_net
    with torch.no_grad():
        features = agent.policy.extract_features(agent.policy.obs_to_tensor(agent.rollout_buffer.observations)[0])
        for _ in range(100):
            head.weight.normal_()
            head.bias.copy_(0.5 - (features @ head.weight.T).median(dim=0).values)
            observations, actions = env.reset(), []
            for _ in range(45):
                actions.append(agent.predict(observations, deterministic=True)[0])
                observations = env.step(actions[-1])[0]
            if (np.ptp(actions[30:], axis=0) > 0.3).mean() > 0.6:
                return agent
    raise AssertionError("no draw kept changing its actions")
