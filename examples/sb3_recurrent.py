"""RecurrentPPO from sb3-contrib. `evaluate` carries its state, and simulates because it has memory."""

from sb3_contrib import RecurrentPPO

from hmm_sched_agents import make_sb3_vec_env, regret
from hmm_sched_env import load_model

model = load_model("drill-wear")
settings = {"n_steps": 16, "batch_size": 512, "n_epochs": 4, "learning_rate": 5e-3, "gamma": 0.9, "ent_coef": 0.01}
env = make_sb3_vec_env(model, 64, reward="expected")
agent = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 16}, seed=0, **settings).learn(60_000)
print("regret", regret(model, agent, steps=100_000))
