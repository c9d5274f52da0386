"""PPO in one file, on the native vector environment. The run never ends, so there are no episodes to handle."""

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

from hmm_sched_agents import regret

ENVS, STEPS, UPDATES, GAMMA, LAMBDA = 256, 8, 80, 0.9, 0.8

torch.manual_seed(0)
envs = gym.make_vec("HMMSched/DrillWear-v0", ENVS, max_episode_steps=-1, reward="expected")
model = envs.unwrapped.model
network = nn.Sequential(
    nn.Linear(model.n_states, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, model.n_sensors + 1)
)
optimiser = torch.optim.Adam(network.parameters(), 3e-3)


def policy_and_value(beliefs):
    outputs = network(torch.log(model.n_states * torch.as_tensor(beliefs) + 0.002) / 3)
    return Categorical(logits=outputs[..., :-1]), outputs[..., -1]


@torch.no_grad()
def collect(beliefs):
    """Return the last beliefs, and a batch of beliefs, actions, log probabilities, advantages and returns."""
    rows = []
    for _ in range(STEPS):
        policy, value = policy_and_value(beliefs)
        seen = torch.as_tensor(beliefs)
        action = policy.sample()
        beliefs, reward, *_ = envs.step(action.numpy())
        rows.append((seen, action, policy.log_prob(action), value, torch.as_tensor(reward).float()))
    seen, actions, log_chances, values, rewards = map(torch.stack, zip(*rows, strict=True))
    advantages = rewards - rewards.mean() + GAMMA * torch.cat([values[1:], policy_and_value(beliefs)[1][None]]) - values
    for step in reversed(range(STEPS - 1)):
        advantages[step] += GAMMA * LAMBDA * advantages[step + 1]
    return beliefs, [each.flatten(0, 1) for each in (seen, actions, log_chances, advantages, advantages + values)]


beliefs, _ = envs.reset(seed=0)
for update in range(UPDATES):
    optimiser.param_groups[0]["lr"] = 3e-3 * (1 - update / UPDATES)
    beliefs, batch = collect(beliefs)
    for rows in torch.cat([torch.randperm(ENVS * STEPS) for _ in range(4)]).split(512):
        seen, actions, log_chances, advantages, returns = (each[rows] for each in batch)
        policy, values = policy_and_value(seen)
        ratios = (policy.log_prob(actions) - log_chances).exp()
        advantages = advantages / advantages.std()
        gain = torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages) + 0.05 * policy.entropy()
        optimiser.zero_grad()
        (0.5 * (values - returns) ** 2 - gain).mean().backward()
        optimiser.step()


class Trained:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return policy_and_value(observation)[0].mode.numpy(), None


print("regret", regret(model, Trained(), steps=200_000))
