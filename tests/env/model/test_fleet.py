import pickle

import gymnasium as gym
import numpy as np
import pytest
from oracles import fuzz
from small_fleets import tiny_members

import hmm_sched_agents as agents
from hmm_sched_env import Fleet, load_fleet, load_model, save_fleet


def test_numbered_members_are_saved_as_one_entry(tmp_path):
    fleet = load_fleet(
        {"members": [{"model": "office", "count": 5000, "name": "room"}, {"model": "office", "name": "a-0"}]}
    )
    save_fleet(fleet, tmp_path / "f.yaml")
    assert load_fleet(tmp_path / "f.yaml") == fleet and (tmp_path / "f.yaml").stat().st_size < 20_000


def step_with(scores):
    env = gym.make("HMMSched/FleetChannels-v0", members=2)
    env.reset()
    env.step(scores)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Fleet([]), "at least one"),
        (lambda: Fleet(tiny_members(0), 0), "looks"),
        (lambda: Fleet(tiny_members(0), weights=[1, -1]), "weight"),
        (lambda: step_with([0, np.nan]), "nan for sensor 1"),
        (lambda: step_with([0, 1, 2]), "shape"),
        (lambda: load_fleet({"members": [{"model": "office", "count": 10**12}]}), "limit"),
        (lambda: load_model("fleet-rooms"), "fleet"),
        (lambda: agents.GreedyAgent(load_fleet("fleet-channels")), "fleet"),
        (lambda: agents.optimal_threshold(load_fleet("fleet-channels")), "fleet"),
        (lambda: agents.train(load_fleet("fleet-channels"), "fitted"), "fleet"),
    ],
)
def test_bad_input_gets_one_line(call, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        call()
    assert "\n" not in str(error.value)


def test_a_damaged_fleet_file_with_objectives_gets_one_line(tmp_path):
    content = b"""looks: 2
members:
  - {model: two-state, count: 3, weight: 2.5, name: a, objective: {measure: variance, values: [0, 2]}}
  - transition: [[0.9, 0.1], [0.2, 0.8]]
    sensors: [{matrix: [[1, 0], [0, 1]], cost: 0.1}]
    objective: {measure: decision, loss: [[0, 1], [5, 0]]}
"""
    fuzz(load_fleet, tmp_path / "fleet.yaml", content)


def test_a_fleet_never_changes_and_replace_makes_another():
    fleet = pickle.loads(pickle.dumps(load_fleet("fleet-channels")))
    for name in ("looks", "weights", "members", "name", "anything"):
        with pytest.raises(AttributeError):
            setattr(fleet, name, 8)
    for array in (fleet.weights, fleet.kind_of, fleet.costs, fleet.start):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 2
    assert fleet.replace(looks=8).fingerprint == load_fleet("fleet-channels", looks=8).fingerprint != fleet.fingerprint
