"""DQN from Tianshou."""

import gymnasium as gym
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from hmm_sched_agents import regret
from hmm_sched_env import load_model

torch.manual_seed(0)
model = load_model("drill-wear")
envs = DummyVectorEnv([lambda: gym.make("HMMSched/Custom-v0", model=model, reward="expected")] * 16)
envs.seed(0)
network = Net(state_shape=model.n_states, action_shape=model.n_sensors, hidden_sizes=[64, 64])
policy = DiscreteQLearningPolicy(model=network, action_space=envs.action_space[0], eps_training=0.3)
algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), gamma=0.9, target_update_freq=50)
schedule = {"max_epochs": 1, "epoch_num_steps": 40_000, "collection_step_num_env_steps": 16, "batch_size": 128}
collector = Collector(algorithm, envs, VectorReplayBuffer(40_000, 16), exploration_noise=True)
algorithm.run_training(
    OffPolicyTrainerParams(
        training_collector=collector, update_step_num_gradient_steps_per_sample=1 / 16, show_progress=False, **schedule
    )
)
print("regret", regret(model, lambda belief: int(network(belief[None])[0].argmax()), steps=30_000))
