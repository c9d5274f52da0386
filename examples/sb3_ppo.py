"""Plain Stable-Baselines3 on the batched environment."""

from stable_baselines3 import PPO

from hmm_sched_agents import make_sb3_vec_env, regret
from hmm_sched_env import load_model

model = load_model("drill-wear")
env = make_sb3_vec_env(model, 128, reward="expected")
agent = PPO(
    "MlpPolicy", env, n_steps=16, batch_size=512, n_epochs=4, learning_rate=3e-3, gamma=0.9, ent_coef=0.01, seed=0
)
agent.learn(100_000)
print("regret", regret(model, agent, steps=200_000))
