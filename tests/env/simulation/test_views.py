import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from hmm_sched_env import SensorModel

TRUE = SensorModel([[0.9, 0.1], [0.2, 0.8]], [[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.05, 0.95]]])


WRONG = SensorModel([[0.97, 0.03], [0.1, 0.9]], [[[0.8, 0.2], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]]])


def test_the_expected_reward_under_an_assumed_filter_has_the_same_mean():
    means = []
    for reward in ("realised", "expected"):
        envs = gym.make_vec("HMMSched/Custom-v0", 2000, model=TRUE, assumed=WRONG, reward=reward)
        envs.reset(seed=0)
        means.append(np.mean([envs.step(np.arange(2000) % 2)[1] for _ in range(50)]))
    assert means[0] == pytest.approx(means[1], abs=4e-3)


def test_readings_are_one_hot_and_newest_first():
    check_env(gym.make("HMMSched/Custom-v0", model=TRUE, observation="readings", history=3).unwrapped)
    envs = gym.make_vec("HMMSched/Custom-v0", 2, model=TRUE, observation="readings", history=3, max_episode_steps=5)
    assert not envs.reset(seed=1)[0].any() and (envs.reading == -1).all()
    expected = np.zeros((2, 12))
    for sensors in np.random.default_rng(0).integers(2, size=(5, 2)):
        shown = envs.step(sensors)[0]
        expected = np.hstack([np.eye(4)[2 * sensors + envs.reading], expected[:, :8]])
        assert np.array_equal(shown, expected)
    assert not envs.step([0, 0])[0].any()
