"""PPO from RLlib, which pins Gymnasium 1.2.2 and so needs an environment of its own."""

import gymnasium as gym
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.registry import register_env

from hmm_sched_agents import regret
from hmm_sched_env import load_model

model = load_model("drill-wear")
register_env("drill-wear", lambda _: gym.make("hmm_sched_env:HMMSched/DrillWear-v0", reward="expected"))
config = (
    PPOConfig()
    .environment("drill-wear")
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    .training(train_batch_size_per_learner=2048, minibatch_size=256, num_epochs=4, lr=3e-3, gamma=0.9, lambda_=0.8)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
    .debugging(seed=0)
)
algorithm = config.build_algo()
for _ in range(25):
    algorithm.train()
module = algorithm.get_module()


def policy(belief):
    return int(module.forward_inference({"obs": torch.as_tensor(belief[None])})["action_dist_inputs"].argmax())


print("regret", regret(model, policy, steps=30_000))
algorithm.stop()
