import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import entropy
from small_fleets import channel, joint, tiny_members

import hmm_sched_agents as agents
from hmm_sched_env import Fleet, load_fleet, load_model


def test_round_robin_costs_what_it_does_on_the_joint_model():
    members = tiny_members(3)
    fleet = Fleet(members)
    ours = agents.evaluate(fleet, agents.baseline_agents(fleet, seconds=1)["round-robin"], steps=400_000)
    whole = agents.evaluate(joint(members), agents.baseline_agents(joint(members))["alternating"])
    assert 2 * ours.value == pytest.approx(whole.value, abs=3e-3)


def test_one_network_runs_on_a_fleet_of_any_size(tmp_path):
    agents.save_agent(agents.train(load_fleet("fleet-channels"), "ppo", steps=200_000), tmp_path / "a")
    larger = load_fleet("fleet-channels", members=40, looks=3, seed=1)
    blind = agents.evaluate(larger, agents.baseline_agents(larger)["random"], steps=20_000)
    assert agents.evaluate(larger, agents.load_agent(tmp_path / "a"), steps=20_000).high < blind.low
    agent = agents.load_agent(tmp_path / "a")
    with pytest.raises(ValueError, match="bound_to"):
        agent.predict(larger.start)
    assert agent.bound_to(larger).predict(larger.start)[0].shape == (40,)


@pytest.mark.parametrize("weight", [1e-60, 1, 1e60])
def test_scores_are_in_the_action_space_and_clipping_changes_no_choice(weight):
    fleet = Fleet(
        [load_model("office"), *[load_model("pump-monitor").replace(costs=[0, 0, 0])] * 5], 2, weights=[weight] * 6
    )
    for agent in (agents.FleetGreedyAgent(fleet), agents.whittle_index(fleet, seconds=0.2)):
        env = gym.wrappers.ClipAction(gym.make("HMMSched/Fleet-v0", fleet=fleet))
        observation, _ = env.reset(seed=0)
        for sensors in agents.rollout(fleet, agent, 300, seed=0).sensors:
            action, _ = agent.predict(observation)
            observation, *_, info = env.step(action)
            assert action in env.unwrapped.action_space and (info["sensors"] == sensors).all()


def test_sb3_infos_have_each_members_loss():
    envs = agents.make_sb3_vec_env("fleet-channels", 2, max_episode_steps=1)
    envs.reset()
    _, rewards, _, infos = envs.step(np.zeros((2, 16), np.float32))
    assert [-info["losses"].mean() for info in infos] == pytest.approx(rewards) and "terminal_observation" in infos[0]
    envs.set_options({"start": 0})
    with pytest.raises(ValueError, match="no option"):
        envs.reset()


def test_a_round_that_is_too_long_to_simulate_whole_has_its_closed_form():
    free = channel(0.3, 0.3)
    fleet = Fleet([free] * 6000 + [free.replace(costs=[100.0])] * 2000)
    flipped = 0.5 - 0.5 * 0.4 ** np.arange(8000)
    found = agents.evaluate(fleet, agents.RoundRobinAgent(fleet), steps=400)
    assert found.low <= (25 + entropy([flipped, 1 - flipped]).sum()) / 8000 <= found.high < found.low + 1e-4
    assert found.cost == pytest.approx(25 / 8000)
