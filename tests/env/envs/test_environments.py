import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from oracles import from_read_only_buffers, plain_uncertainty, plain_update, python

from hmm_sched_env import SensorEnv, load_fleet, load_model, random_model, save_model, task_names
from hmm_sched_env.model.model_files import model_to_data
from hmm_sched_env.tasks import environment_id

IDS, CUSTOM, TWO_STATE = ([environment_id(name) for name in task_names()], "HMMSched/Custom-v0", "HMMSched/TwoState-v0")


def started(env, seed=0):
    env.reset(seed=seed)
    return env


def rewards_of(env, steps=20, action=0):
    return np.array([env.step(action)[1] for _ in range(steps)])


@pytest.mark.parametrize("env_id", IDS)
def test_both_checkers_pass_without_a_warning(env_id):
    from stable_baselines3.common.env_checker import check_env as sb3_check_env

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id).unwrapped)
        sb3_check_env(gym.make(env_id))


@pytest.mark.parametrize("objective", ["entropy", "estimation_entropy", "error"])
@pytest.mark.parametrize("name", ["two-state", "radar-ring", "animal-grid"])
def test_beliefs_and_rewards_match_a_plain_filter(name, objective):
    env = started(gym.make(environment_id(name), objective=objective, max_episode_steps=-1))
    model = env.unwrapped.model
    belief = model.start
    for sensor in np.random.default_rng(0).integers(model.n_sensors, size=10_000 if name == "two-state" else 1000):
        observation, reward, *_, info = env.step(sensor)
        belief = plain_update(model, belief, sensor, info["reading"])
        assert np.abs(env.unwrapped.belief - belief).max() < 1e-12
        assert abs(reward + plain_uncertainty(model, belief) + model.costs[sensor]) < 1e-12
        assert observation in env.observation_space


def test_the_expected_reward_is_the_mean_over_readings():
    envs = started(gym.make_vec("HMMSched/DrillWear-v0", 9, reward="expected"))
    for actions in np.random.default_rng(0).integers(3, size=(5, 9)):
        expected = envs.model.expected_loss(envs.belief)[range(9), actions]
        assert envs.step(actions)[1] == pytest.approx(-expected, abs=1e-14)


def test_beliefs_are_calibrated_against_the_hidden_state():
    env, pairs = started(gym.make("HMMSched/DrillWear-v0", max_episode_steps=-1)), []
    for step in range(100_000):
        observation, *_, info = env.step(step % 2)
        pairs.append((observation[1], info["state"] == 1))
    said, happened = np.transpose(pairs)
    for tenth in np.unique(said // 0.2):
        assert happened[said // 0.2 == tenth].mean() == pytest.approx(said[said // 0.2 == tenth].mean(), abs=0.02)


@pytest.mark.parametrize(("make", "action"), [(gym.make, 0), (lambda name: gym.make_vec(name, 3), [0, 1, 0])])
def test_returned_arrays_are_the_callers_own(make, action):
    env, twin = started(make(TWO_STATE)), started(make(TWO_STATE))
    for _ in range(10):
        kept, expected = env.step(action), twin.step(action)
        later, _ = env.step(action), twin.step(action)
        assert np.array_equal(kept[0], expected[0]) and np.array_equal(kept[1], expected[1])
        for each in later:
            if isinstance(each, np.ndarray):
                each[...] = 7


@pytest.mark.parametrize("action", [-1, 2, 1.5, 2**70, "0", None])
def test_a_bad_action_is_refused_and_changes_nothing(action):
    for make, bad, good in [(gym.make, action, np.array(1)), (lambda name: gym.make_vec(name, 2), [0, action], [0, 1])]:
        env, twin = started(make(TWO_STATE)), started(make(TWO_STATE))
        with warnings.catch_warnings(), pytest.raises(ValueError, match="action"):
            warnings.simplefilter("ignore")
            env.step(bad)
        assert np.array_equal(rewards_of(env, action=good), rewards_of(twin, action=good))


@pytest.mark.parametrize(("limit", "expected"), [(3, 3), (5, 5), (None, 1000), (-1, None)])
def test_single_and_native_truncate_alike_and_never_terminate(limit, expected):
    single, native = (gym.make(TWO_STATE, max_episode_steps=limit), gym.make_vec(TWO_STATE, 1, max_episode_steps=limit))
    for env, action in [(started(single), 0), (started(native), [0])]:
        flags = np.array([env.step(action)[2:4] for _ in range(1100)]).reshape(-1, 2)
        assert not flags[:, 0].any()
        assert (flags[:, 1].argmax() + 1 if flags[:, 1].any() else None) == expected


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_native_and_sync_agree_bit_for_bit_in_each_autoreset_mode(mode):
    options = {"model": random_model(11, 3, 2, seed=0), "max_episode_steps": 4}
    native = gym.make_vec(CUSTOM, 8, autoreset_mode=mode, **options)
    sync = gym.make_vec(CUSTOM, 8, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    envs = [started(gym.wrappers.vector.RecordEpisodeStatistics(env), list(range(8))) for env in (native, sync)]
    for step, actions in enumerate(np.random.default_rng(0).integers(3, size=(30, 8))):
        ours, theirs = (env.step(actions) for env in envs)
        assert all(np.array_equal(*pair) for pair in zip(ours[:4], theirs[:4], strict=True))
        for row in np.flatnonzero(ours[3]):
            assert ours[4]["episode"]["r"][row] == theirs[4]["episode"]["r"][row]
            if mode is AutoresetMode.SAME_STEP:
                assert np.array_equal(ours[4]["final_obs"][row], theirs[4]["final_obs"][row])
        mask = (ours[3] & (mode is AutoresetMode.DISABLED)) | (np.arange(8) == step)
        if mask.any():
            assert np.array_equal(*(env.unwrapped.reset(options={"reset_mask": mask})[0] for env in envs))


def test_neighbouring_seeds_share_no_stream():
    model = random_model(3, 1, 5, seed=0)
    runs = [rewards_of(started(gym.make_vec(CUSTOM, 8, model=model), seed), action=[0] * 8).T for seed in (0, 1)]
    assert len(np.unique(np.concatenate(runs), axis=0)) == 16


def test_any_number_of_threads_gives_the_same_trajectory():
    envs = [gym.make_vec(CUSTOM, 20_001, model=random_model(16, 2, 3, seed=0), threads=threads) for threads in (1, 3)]
    assert np.array_equal(*(rewards_of(started(env), 5, np.arange(20_001) % 2) for env in envs))


def test_forked_workers_work_after_the_parent_has_used_threads():
    code = """
import gymnasium as gym, hmm_sched_env, multiprocessing, numpy as np
def step(_=None):
    envs = gym.make_vec("HMMSched/TwoState-v0", 200_000, threads=2)
    envs.reset(seed=0)
    return envs.step(np.zeros(200_000, int))[1].sum()
first = step()
envs = gym.make_vec("HMMSched/TwoState-v0", 2, "async", vector_kwargs={"context": "fork"})
envs.reset()
print(envs.step([0, 1])[0].shape, multiprocessing.get_context("fork").Pool(1).map(step, [0]) == [first])
"""
    assert python(code) == "(2, 2) True"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_identically(clone):
    for env, action in [(gym.make(TWO_STATE), 0), (gym.make_vec(TWO_STATE, 3), [0, 1, 1])]:
        rewards_of(started(env), 5, action)
        assert np.array_equal(rewards_of(clone(env), action=action), rewards_of(env, action=action))


def test_specs_survive_json(tmp_path):
    save_model(load_model("aircraft"), tmp_path / "m.json")
    customs = [
        gym.make(CUSTOM, model=source) for source in (str(tmp_path / "m.json"), model_to_data(load_model("office")))
    ]
    for env in [*map(gym.make, IDS), gym.make("HMMSched/RadarRing-v0", cells=32), *customs]:
        assert gym.make(EnvSpec.from_json(env.spec.to_json())).unwrapped.model == env.unwrapped.model


@pytest.mark.parametrize("env_id", IDS)
def test_every_task_renders(env_id):
    env = started(gym.make(env_id, render_mode="rgb_array"))
    before = env.render()
    env.step(1)
    assert before.shape == (320, 480, 3) and (env.render() != before).any()
    env = started(gym.make(env_id, render_mode="ansi"))
    state = env.step(1)[4]["state"]
    assert f"* {env.unwrapped.model.states[state]}" in env.render()


def test_it_steps_where_no_folder_is_writable():
    code = """
import os
def refuse(*arguments, **options):
    raise PermissionError(13, "read-only")
os.makedirs = refuse
import gymnasium as gym, hmm_sched_env
env = gym.make("HMMSched/TwoState-v0")
env.reset(seed=0)
print(env.step(0)[0].sum())
"""
    assert float(python(code)) == pytest.approx(1)


KINDS = {
    "belief": (CUSTOM, {"model": load_model("pump-monitor")}),
    "readings": (CUSTOM, {"model": "pump-monitor", "observation": "readings", "history": np.int64(3)}),
    "assumed": (CUSTOM, {"model": "two-state", "assumed": load_model("two-state", a=0.7)}),
    "fleet": ("HMMSched/Fleet-v0", {"fleet": load_fleet("fleet-targets", members=3, looks=2)}),
}


def made(kind, batched, **options):
    name, keywords = KINDS[kind]
    return started(gym.make_vec(name, 3, **keywords | options) if batched else gym.make(name, **keywords | options))


def future_of(env, steps=30):
    action = np.ones(env.action_space.shape, env.action_space.dtype)
    return np.array([env.step(action)[1] for _ in range(steps)]).tolist()


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("kind", KINDS)
class TestEveryKind:
    def test_np_random_decides_the_future(self, kind, batched):
        futures = []
        for seed in (1, 1, 2):
            env = made(kind, batched)
            env.np_random = np.random.default_rng(seed)
            futures.append(future_of(env))
        assert futures[0] == futures[1] != futures[2]

    def test_what_would_be_ignored_raises(self, kind, batched):
        env = made(kind, batched, reward="expected")
        assert env.unwrapped.reward == "expected"
        for name in ("model", "reward", "history", "assumed", "objective", "state", "belief", "max_episode_steps"):
            with pytest.raises(AttributeError):
                setattr(env.unwrapped, name, 1)
        with pytest.raises(ValueError, match='no option "start"'):
            env.reset(options={"start": [1, 0]})

    def test_a_spec_survives_json(self, kind, batched):
        env = made(kind, batched)
        spec = EnvSpec.from_json(env.spec.to_json())
        assert future_of(started(gym.make_vec(spec) if batched else gym.make(spec))) == future_of(env)

    def test_it_steps_after_unpickling_from_read_only_buffers(self, kind, batched):
        env = made(kind, batched, max_episode_steps=20)
        assert future_of(started(from_read_only_buffers(env))) == future_of(started(env))


@pytest.mark.parametrize("kind", ["belief", "fleet"])
def test_make_vec_keeps_a_specs_time_limit_or_its_lack_of_one(kind):
    for limit, expected in [(-1, []), (None, [999]), (600, [599])]:
        envs = started(gym.make_vec(made(kind, False, max_episode_steps=limit).spec, 2))
        assert [step for step in range(1100) if envs.step(envs.action_space.sample())[3].any()] == expected


def test_a_fleets_info_has_the_same_form_at_reset():
    env = made("fleet", False)
    first, later = env.reset()[1], env.step(env.action_space.sample())[4]
    assert {key: (each.shape, each.dtype) for key, each in first.items()} == {
        key: (each.shape, each.dtype) for key, each in later.items()
    }


def test_a_subclass_may_keep_a_history_of_its_own():
    env = type("Mine", (SensorEnv,), {"__module__": __name__})("two-state")
    env.history = [1]
    assert env.history == [1]
