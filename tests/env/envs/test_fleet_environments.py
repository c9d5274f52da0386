import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from small_fleets import tiny_members

from hmm_sched_env import Fleet, FleetVectorEnv, fleet_names, load_fleet, load_model, save_fleet


def test_the_environment_is_a_bayes_filter_for_each_member():
    members = [load_model("drill-wear"), load_model("office", objective="error"), *tiny_members(4)]
    fleet = Fleet(members, 2, weights=[1, 2, 3, 0.5])
    env = gym.make("HMMSched/Fleet-v0", fleet=fleet)
    env.reset(seed=0)
    env.action_space.seed(0)
    beliefs = [member.start for member in members]
    for _ in range(200):
        seen, reward, *_, info = env.step(env.action_space.sample())
        beliefs, costs = [own @ member.transition for own, member in zip(beliefs, members, strict=True)], np.zeros(4)
        for index, reading in zip(info["sensors"], info["readings"], strict=True):
            if index >= 0:
                member, sensor = fleet.sensors[index]
                product = beliefs[member] * members[member].sensors[sensor].matrix[:, reading]
                beliefs[member], costs[member] = product / product.sum(), members[member].costs[sensor]
        unsure = [-(own * np.log(own + 1e-300)).sum() for own in beliefs]
        unsure[1] = 1 - beliefs[1].max()
        assert seen == pytest.approx(fleet.padded(beliefs), abs=1e-6)
        assert info["losses"] == pytest.approx(fleet.weights * unsure + costs)
        assert reward == pytest.approx(-info["losses"].mean())


@pytest.mark.parametrize("looks", [1, 3, 40])
def test_the_highest_scores_are_read(looks):
    env = gym.make("HMMSched/FleetTargets-v0", members=7, looks=looks)
    env.reset(seed=0)
    for scores in np.random.default_rng(0).integers(-1, 4, (30, 14)).astype(np.float32):
        bids = [2 * member + scores[2 * member : 2 * member + 2].argmax() for member in range(7)]
        wanted = sorted((each for each in bids if scores[each] > 0), key=lambda each: -scores[each])[:looks]
        assert [each for each in env.step(scores)[4]["sensors"] if each >= 0] == sorted(wanted)


@pytest.mark.parametrize("name", fleet_names())
def test_each_task_passes_the_checker_and_survives_a_file(name, tmp_path):
    fleet = load_fleet(name, members=5, looks=2)
    env = gym.make("HMMSched/Fleet-v0", fleet=fleet, render_mode="rgb_array").unwrapped
    check_env(env)
    assert pickle.loads(pickle.dumps(env)).fleet == fleet
    for suffix in ("json", "yaml"):
        save_fleet(fleet, tmp_path / f"fleet.{suffix}")
        assert load_fleet(tmp_path / f"fleet.{suffix}") == fleet


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("options", [{"looks": 2}, {"looks": 1, "action": "discrete"}, {"reward": "expected"}])
def test_the_native_batch_agrees_with_single_environments(mode, options):
    settings = {"members": 4, "max_episode_steps": 7, **options}
    native = gym.make_vec("HMMSched/FleetTargets-v0", 3, autoreset_mode=mode, **settings)
    synced = gym.make_vec("HMMSched/FleetTargets-v0", 3, "sync", vector_kwargs={"autoreset_mode": mode}, **settings)
    assert isinstance(native, FleetVectorEnv) and native.action_space == synced.action_space
    assert np.array_equal(native.reset(seed=[5, 6, 7])[0], synced.reset(seed=[5, 6, 7])[0])
    native.action_space.seed(0)
    for _ in range(30):
        actions = native.action_space.sample()
        *ours, our_info = native.step(actions)
        *theirs, their_info = synced.step(actions)
        assert all(map(np.array_equal, ours, theirs))
        their_info = their_info.get("final_info", their_info)
        assert our_info["_losses"].all() and np.array_equal(our_info["losses"], their_info["losses"])


def test_any_number_of_threads_gives_the_same_batch():
    fleet = load_fleet("fleet-rooms", members=4000, looks=400)
    one, two = (FleetVectorEnv(16, fleet, threads=threads) for threads in (1, 2))
    scores = np.random.default_rng(0).uniform(-1, 1, (5, 16, 4000))
    assert np.array_equal(one.reset(seed=0)[0], two.reset(seed=0)[0])
    assert all(np.array_equal(one.step(each)[0], two.step(each)[0]) for each in scores)
    assert np.array_equal(one.state, two.state) and one.state.shape == (16, 4000)
