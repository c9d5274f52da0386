"""Scoring through a stack of vector wrappers, beside Stable-Baselines3's `evaluate_policy` on the same stack."""

from functools import partial

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize
from timing import heading, race

from hmm_sched_agents import evaluate, make_sb3_vec_env

EPISODE = 1000  # steps


def main() -> None:
    heading("Counted steps under `VecFrameStack(VecNormalize(env))`; `evaluate_policy`")
    native = partial(make_sb3_vec_env, "drill-wear", observation="readings")
    dummy = partial(make_vec_env, "HMMSched/DrillWear-v0", env_kwargs={"observation": "readings"})
    for name, make, n_envs, episodes in [
        ("native", native, 1, 20),
        ("native", native, 16, 96),
        ("native", native, 64, 256),
        ("native", native, 256, 512),
        ("native", native, 1024, 1024),
        ("`DummyVecEnv`", dummy, 8, 48),
        ("`DummyVecEnv`", dummy, 64, 128),
    ]:
        env = VecMonitor(make(n_envs)) if make is native else make(n_envs)
        env = VecFrameStack(VecNormalize(env, training=False), 4)
        agent = PPO("MlpPolicy", env, n_steps=2, batch_size=2, seed=0)
        ours = partial(evaluate, env, agent, steps=episodes * EPISODE)
        race(
            f"{episodes * EPISODE:,} steps, {n_envs} {name}", ours, partial(evaluate_policy, agent, env, episodes), 1, 3
        )


if __name__ == "__main__":
    main()
