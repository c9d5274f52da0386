"""Scoring leaves an environment and its training as they were, or refuses."""

import collections
import random
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
import users_wrappers
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize
from users_wrappers import Battery

import hmm_sched_agents as hs

NOISE = np.random.default_rng()


def pump(**options):
    return gym.make("HMMSched/PumpMonitor-v0", **options)


class Noisy(gym.ObservationWrapper):
    """It draws from every stream that a user might."""

    def __init__(self, env):
        super().__init__(env)
        self.rng = np.random.RandomState(0)

    def observation(self, observation):
        draws = NOISE.random(), self.rng.rand(), np.random.rand(), random.random(), torch.rand(1).item()  # noqa: NPY002
        return np.float32(observation + 0.02 * sum(draws))


class Scoring(BaseCallback):
    def _on_step(self):
        if self.n_calls % 13 == 0:
            problem = self.training_env.get_attr("model")[0]
            hs.rollout(problem, self.model, 30, deterministic=False)
            hs.evaluate(self.training_env, self.model, deterministic=False, seconds=0.05)
        return True


def noisy_ppo(folder):
    env = make_vec_env(lambda: Noisy(Battery(pump(max_episode_steps=9))), 2, seed=0, monitor_dir=folder)
    return PPO("MlpPolicy", VecFrameStack(VecNormalize(env), 2), n_steps=16, batch_size=16, n_epochs=1, seed=0)


def fleets(folder):
    env = hs.make_sb3_vec_env("fleet-channels", 2, members=3, max_episode_steps=9)
    return VecNormalize(VecMonitor(env, f"{folder}/monitor.csv"))


LEARNERS = {
    "ppo": noisy_ppo,
    "gsde": lambda folder: PPO("MlpPolicy", fleets(folder), use_sde=True, n_steps=16, batch_size=16, seed=0),
    "sac": lambda folder: SAC("MlpPolicy", fleets(folder), use_sde=True, learning_starts=10, batch_size=8, seed=0),
    "dqn": lambda folder: DQN("MlpPolicy", make_vec_env(pump, 2, monitor_dir=folder), learning_starts=10, seed=0),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_scoring_in_the_middle_of_training_changes_nothing(name, tmp_path):
    outcomes = []
    for callback in (None, Scoring()):
        (folder := tmp_path / str(len(outcomes))).mkdir()
        NOISE.bit_generator.state = np.random.default_rng(1).bit_generator.state
        agent = LEARNERS[name](str(folder)).learn(96, callback)
        agent.env.close()
        episodes = [
            line.split(",")[:2] for file in sorted(folder.iterdir()) for line in file.read_text().splitlines()[1:]
        ]
        outcomes.append((agent.policy.parameters_to_vector().tolist(), agent._last_obs.tolist(), episodes))
    assert outcomes[0] == outcomes[1]


def test_the_seed_fixes_what_wrappers_draw():
    env = Noisy(pump())
    first, again, other = (hs.rollout(env, lambda z: int(z[0] * 1e4) % 3, 50, seed=seed).sensors for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_a_closure_is_copied_with_its_environment_and_its_count():
    inner, calls = pump(), [0]

    def peek(observation):
        calls[0] += 1
        return np.float32(inner.unwrapped.belief)

    env = wrappers.TransformObservation(inner, peek, None)
    run = hs.rollout(env, hs.ThresholdAgent(0.9), 100)
    assert calls == [0] and (run.sensors == hs.rollout("pump-monitor", hs.ThresholdAgent(0.9), 100).sensors).all()


def test_no_video_is_written(monkeypatch):
    recorder = wrappers.RecordVideo.__new__(wrappers.RecordVideo)  # Its constructor needs MoviePy.
    gym.Wrapper.__init__(recorder, wrappers.FrameStackObservation(pump(render_mode="rgb_array"), 2))
    for method in ("step", "reset"):
        monkeypatch.setattr(wrappers.RecordVideo, method, lambda *_, **__: pytest.fail("the recorder ran"))
    recorder.recorded_frames = []
    assert len(hs.rollout(recorder, lambda frames: 1, 5).losses) == 5


@pytest.mark.parametrize("layer", [lambda env: env, lambda env: env.unwrapped])
def test_a_method_that_is_patched_on_an_instance_runs(layer):
    env = pump(max_episode_steps=5)
    step = layer(env).step
    layer(env).step = lambda action: step(2 - action)
    assert hs.rollout(env, hs.FixedAgent(0), 20).sensors.tolist() == [2] * 20


def test_masks_count_on_an_environment_that_is_otherwise_bare():
    env = pump()
    env.unwrapped.action_masks = lambda: np.array([False, False, True])
    assert hs.rollout("pump-monitor", MaskablePPO("MlpPolicy", env), 20).sensors.tolist() == [2] * 20


def test_a_users_wrapper_may_read_the_monitor_beneath_it(tmp_path):
    class EveryOther(gym.ActionWrapper):
        def action(self, action):
            return self.env.get_total_steps() % 2

    env = EveryOther(Monitor(pump(), str(tmp_path / "log"), allow_early_resets=False))
    env.reset()
    written = (tmp_path / "log.monitor.csv").read_text()
    assert hs.rollout(env, hs.FixedAgent(0), 1200).sensors.tolist() == [0, 1] * 600
    assert (tmp_path / "log.monitor.csv").read_text() == written and env.env.get_total_steps() == 0


class Ends(gym.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, info["state"] == 1, truncated, info


class Restarts(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return (self.env.reset()[0], *result[1:]) if result[4]["state"] == 1 else result


class Countdown(gym.ObservationWrapper):
    def observation(self, observation):
        return observation / self.spec.max_episode_steps


class SharedCharge(gym.ActionWrapper):
    used = collections.deque(maxlen=99)  # noqa: RUF012

    def action(self, action):
        self.used.append(action)
        return action


class OwnClock(gym.ObservationWrapper):
    steps = 0

    def observation(self, observation):
        self.steps += 1
        return np.float32([observation[0], 1 - self.steps / 1000])


class InModule(gym.ActionWrapper):
    def action(self, action):
        users_wrappers.steps = getattr(users_wrappers, "steps", 0) + 1
        return action


class Remakes(gym.Wrapper):
    def reset(self, **options):
        self.env = pump()
        return self.env.reset(**options)


class Locked(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()


class Frozen(gym.Wrapper):
    def step(self, action):
        return np.float32([0.5, 0.5]), 0.0, False, False, {}


def reaching_back():
    original = pump()

    class Peek(gym.ObservationWrapper):
        def observation(self, observation):
            return np.float32(original.unwrapped.belief)

    return Peek(original)


def two_models():
    return gym.vector.SyncVectorEnv([pump, lambda: pump(objective="error")])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make("CartPole-v1"), r"CartPoleEnv is not an hmm-sched environment; wrap one from gym.make"),
        (lambda: make_vec_env("CartPole-v1", 2), "not an hmm-sched environment"),
        (lambda: Ends(pump()), "ends episodes itself.*max_episode_steps"),
        (lambda: make_vec_env(lambda: Ends(pump()), 2), "ends episodes itself"),
        (lambda: Restarts(pump()), "ends episodes itself"),
        (lambda: wrappers.TimeAwareObservation(pump()), "TimeAwareObservation counts steps.*without that wrapper"),
        (lambda: TimeFeatureWrapper(pump()), "TimeFeatureWrapper counts steps"),
        (lambda: Countdown(pump()), "Countdown counts steps"),
        (lambda: SharedCharge(pump()), "an attribute of SharedCharge.*attribute of the wrapper"),
        (lambda: OwnClock(pump()), "a wrapper counts steps"),
        (lambda: InModule(pump()), "an attribute of users_wrappers"),
        (lambda: Remakes(pump()), "replaces our environment"),
        (lambda: Locked(pump()), "cannot be copied.*lock"),
        (reaching_back, "cannot be copied.*use self.env"),
        (lambda: Frozen(pump()), "without stepping our environment"),
        (two_models, "different models.*with_env"),
    ],
)
def test_a_stack_that_cannot_be_scored_gets_one_line_with_the_remedy(make, message):
    with pytest.raises(ValueError, match=message) as error:
        hs.evaluate(make(), lambda observation: 0)
    assert "\n" not in str(error.value)


def test_workers_are_scored_if_they_hide_no_wrapper_and_survive_a_refusal():
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    bare = PPO("MlpPolicy", VecNormalize(make_vec_env("HMMSched/TwoState-v0", 2, **options)), n_steps=32).learn(64)
    proven = hs.evaluate("two-state", bare)
    assert proven.certified and len(hs.rollout(VecFrameStack(bare.env, 2), lambda frames: 0, 5).losses) == 5
    bare.env.close()
    with pytest.raises(ValueError, match="is closed"):
        hs.evaluate("two-state", bare)
    hidden = PPO("MlpPolicy", make_vec_env(pump, 2, wrapper_class=Battery, **options), n_steps=32)
    with pytest.raises(ValueError, match=r"Battery runs in the workers.*in this process"):
        hs.evaluate("pump-monitor", hidden)
    assert len(hs.rollout(Battery(pump()), hidden.learn(64), 5).losses) == 5
    hidden.env.close()
