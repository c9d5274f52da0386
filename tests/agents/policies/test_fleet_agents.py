import pytest
from small_fleets import joint, tiny_members

import hmm_sched_agents as agents
from hmm_sched_env import Fleet, load_fleet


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
