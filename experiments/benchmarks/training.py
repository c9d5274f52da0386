"""Our PPO beside SB3's defaults on `radar-ring`, and the share of its time that the environment takes."""

import time
from typing import Any
from unittest import mock

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ConvertCallback

from hmm_sched_agents import evaluate, train
from hmm_sched_agents.vec_env import SensorVecEnv
from hmm_sched_env import load_model

PEER_SECONDS = 150


def main() -> None:
    model = load_model("radar-ring")
    step_wait = SensorVecEnv.step_wait
    spent = []
    train(model, steps=2048)

    def timed_step(env: SensorVecEnv) -> Any:
        began, result = time.perf_counter(), step_wait(env)
        spent.append(time.perf_counter() - began)
        return result

    with mock.patch.object(SensorVecEnv, "step_wait", timed_step):
        seconds = train(model).history[-1].seconds
    print(f"\nThe environment takes {sum(spent) / seconds:.1%} of PPO's {seconds:.1f} s")
    end = time.perf_counter() + PEER_SECONDS
    peer = PPO("MlpPolicy", "HMMSched/RadarRing-v0", seed=0)
    peer.learn(10**9, ConvertCallback(lambda *_: time.perf_counter() < end))
    print(f"SB3's default PPO after {PEER_SECONDS} s: {evaluate(model, peer)}")
    began = time.perf_counter()
    ours = train(model, seconds=2)
    print(f"Ours after {time.perf_counter() - began:.1f} s: {evaluate(model, ours)}")


if __name__ == "__main__":
    main()
