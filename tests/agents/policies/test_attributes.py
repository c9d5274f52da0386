"""An assignment takes effect or raises, and whatever can be pickled runs afterwards."""

import copy

import numpy as np
import pytest
from oracles import from_read_only_buffers

import hmm_sched_agents as hs
from hmm_sched_env import load_fleet, load_model

PUMP, CHANNELS = load_model("pump-monitor"), load_fleet("fleet-channels")
OWNERS = {
    "fixed": (lambda: hs.FixedAgent(1), "sensor cycle"),
    "cycle": (lambda: hs.AlternatingAgent([1, 0]), "sensors"),
    "greedy": (lambda: hs.GreedyAgent(PUMP), "model cost_weight"),
    "plan": (lambda: hs.PlanAgent(PUMP, [1], 1.0, 0.01), "turns price budget picks_best"),
    "optimal": (lambda: hs.solve(PUMP).agent, "alphas sensors"),
    "round robin": (lambda: hs.RoundRobinAgent(CHANNELS), "fleet"),
    "whittle": (lambda: hs.whittle_index(CHANNELS, seconds=0.1), "fleet groups"),
}


@pytest.mark.parametrize("name", OWNERS)
def test_what_other_attributes_follow_from_cannot_be_assigned(name):
    make, attributes = OWNERS[name]
    agent = make()
    scheduler = hs.Scheduler(getattr(agent, "fleet", PUMP), agent)
    for owner, attribute in [*((agent, each) for each in attributes.split()), (scheduler, "agent")]:
        with pytest.raises(AttributeError, match="make another"):
            setattr(owner, attribute, 0.5)


def test_a_threshold_may_be_assigned_and_a_models_arrays_may_not():
    agent = hs.ThresholdAgent(0.9)
    agent.threshold = 0.5
    assert hs.evaluate("two-state", agent) == hs.evaluate("two-state", hs.ThresholdAgent(0.5))
    model = PUMP.replace(objective={"measure": "variance", "values": [0, 1]})
    for array in (model.costs, model.objective.values):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5


@pytest.mark.parametrize("name", OWNERS)
def test_a_scheduler_goes_on_after_unpickling_from_read_only_buffers(name):
    agent = OWNERS[name][0]()
    original = hs.Scheduler(getattr(agent, "fleet", PUMP), agent)
    original.observe(None)
    shipped = from_read_only_buffers(original)
    for _ in range(20):
        assert shipped.choose() == original.choose()
        for each in (shipped, original):
            each.observe({each.choose()[0]: 0} if hasattr(agent, "fleet") else 0)
            each.skip(2)
    assert np.array_equal(shipped.belief, original.belief)


def test_a_copy_of_the_solvers_agent_cannot_be_edited_under_its_certificate():
    agent = copy.deepcopy(hs.solve("pump-monitor", tol=1e-2).agent)
    with pytest.raises(ValueError, match="read-only"):
        agent.sensors[:] = 0


def test_a_budget_that_is_set_too_late_is_refused():
    agent = hs.GreedyAgent("pump-monitor")
    scheduler = hs.Scheduler("pump-monitor", agent)
    agent.budget = 0.001
    with pytest.raises(ValueError, match="budget has changed"):
        scheduler.choose()


@pytest.mark.parametrize("name", ["model", "reward", "max_episode_steps"])
def test_the_sb3_environment_refuses_a_setting(name):
    with pytest.raises(AttributeError):
        setattr(hs.make_sb3_vec_env("two-state", 2), name, None)
