"""QR-DQN from sb3-contrib."""

from sb3_contrib import QRDQN

from hmm_sched_agents import make_sb3_vec_env, regret
from hmm_sched_env import load_model

model = load_model("drill-wear")
settings = {"learning_rate": 3e-3, "gamma": 0.9, "batch_size": 128, "train_freq": 1, "target_update_interval": 1000}
settings |= {"exploration_fraction": 0.2, "exploration_final_eps": 0.1, "policy_kwargs": {"n_quantiles": 8}}
agent = QRDQN("MlpPolicy", make_sb3_vec_env(model, 32), seed=0, **settings).learn(50_000)
print("regret", regret(model, agent, steps=200_000))
