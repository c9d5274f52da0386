"""PPO from TorchRL, on the native vector environment."""

import gymnasium as gym
import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import GymWrapper
from torchrl.modules import MLP, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss

from hmm_sched_agents import regret

torch.manual_seed(0)
envs = gym.make_vec("HMMSched/DrillWear-v0", 128, autoreset_mode="SameStep", max_episode_steps=-1, reward="expected")
model = envs.unwrapped.model
env = GymWrapper(envs, categorical_action_encoding=True)
network = MLP(model.n_states, model.n_sensors, num_cells=[64, 64])
logits = TensorDictModule(network, ["observation"], ["logits"])
actor = ProbabilisticActor(logits, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True)
objective = ClipPPOLoss(actor, ValueOperator(MLP(model.n_states, 1, num_cells=[64, 64])), normalize_advantage=True)
objective.make_value_estimator(gamma=0.9, lmbda=0.8)
optimiser = torch.optim.Adam(objective.parameters(), 3e-3)

env.set_seed(0)
now = env.reset()
for _ in range(100):
    with torch.no_grad():
        batch = objective.value_estimator(env.rollout(8, actor, auto_reset=False, tensordict=now))
    now = env.step_mdp(batch[:, -1]).exclude("state_value")
    for _ in range(4):
        losses = objective(batch.flatten())
        optimiser.zero_grad()
        sum(losses[f"loss_{part}"] for part in ("objective", "critic", "entropy")).backward()
        optimiser.step()

print("regret", regret(model, lambda belief: int(network(torch.as_tensor(belief)).argmax()), steps=30_000))
