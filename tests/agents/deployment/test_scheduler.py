import itertools

import numpy as np
import pytest
from small_fleets import channel, tiny_members

import hmm_sched_agents as agents
from hmm_sched_agents import AlternatingAgent, FixedAgent, GreedyAgent, RandomAgent, Scheduler, rollout
from hmm_sched_env import Fleet, SensorModel, filter_beliefs, load_fleet, load_model

OFFICE = load_model("office")


@pytest.mark.parametrize(
    "agent", [AlternatingAgent([3, 0, 1]), GreedyAgent(OFFICE, cost_weight=0.1), lambda belief: int(belief[0] < 0.9)]
)
def test_a_scheduler_follows_a_rollout(agent):
    run, scheduler = rollout(OFFICE, agent, 300), Scheduler(OFFICE, agent)
    for sensor, reading, belief in zip(run.sensors, run.readings, run.beliefs, strict=True):
        assert scheduler.choose() == scheduler.choose() == sensor
        scheduler.observe(reading)
        assert scheduler.belief == pytest.approx(belief, abs=1e-12)


def test_measurements_failed_reads_and_skips_each_advance_the_chain():
    scheduler = Scheduler(OFFICE, AlternatingAgent([3, 0, 0]))
    scheduler.measure(256.38)  # on the edge, so bright
    assert scheduler.state == "occupied"
    scheduler.measure(None)
    scheduler.measure(float("nan"), sensor="CO2")
    scheduler.skip(5)
    scheduler.observe(0, sensor="CO2")
    readings = np.full((9, 5), -1)
    readings[0, 3], readings[8, 4] = 1, 0
    assert scheduler.belief == pytest.approx(filter_beliefs(OFFICE, readings)[-1]) and scheduler.choose() == 3
    scheduler.skip(10**15)
    assert scheduler.belief == pytest.approx(OFFICE.start)


@pytest.mark.parametrize("reading", [1, 2, -1, "dark", 0.5])
def test_a_refused_reading_changes_nothing(reading):
    scheduler = Scheduler(SensorModel(np.eye(2), [np.eye(2)] * 2, start=[1, 0]), AlternatingAgent())
    with pytest.raises(ValueError, match='"sensor-0"'):
        scheduler.observe(reading)
    assert (scheduler.belief.tolist(), scheduler.choose()) == ([1, 0], 0)


def test_a_state_that_underflowed_can_come_back_even_after_saving(tmp_path):
    scheduler = Scheduler(SensorModel(np.eye(2), [[[0.9, 0.1], [0.1, 0.9]]]), FixedAgent(0))
    for reading in (0, 1):
        for _ in range(500):
            scheduler.observe(reading)
        scheduler.save(tmp_path / "live")
        scheduler = Scheduler.load(tmp_path / "live")
    assert scheduler.belief == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("agent", [AlternatingAgent([3, 0, 1]), RandomAgent(OFFICE)])
@pytest.mark.parametrize("has_chosen", [False, True])
def test_a_loaded_scheduler_goes_on_as_the_saved_one(agent, has_chosen, tmp_path):
    scheduler = Scheduler(OFFICE, agent)
    scheduler.observe(0)
    if has_chosen:
        scheduler.choose()
    scheduler.save(tmp_path / "live")
    twin = Scheduler.load(tmp_path / "live")
    for _ in range(20):
        assert scheduler.choose() == twin.choose() and np.array_equal(scheduler.belief, twin.belief)
        scheduler.observe(0)
        twin.observe(0)


def test_agents_and_schedulers_survive_a_file(tmp_path):
    fleet = Fleet([*tiny_members(5), channel(0.1, 0.2)], 2)
    for agent in agents.baseline_agents(fleet, seconds=1).values():
        scheduler = agents.Scheduler(fleet, agent)
        scheduler.observe(dict.fromkeys(scheduler.choose(), 1))
        scheduler.save(tmp_path / "s")
        twin = agents.Scheduler.load(tmp_path / "s")
        for reading in itertools.islice(itertools.cycle([0, 1, 1]), 9):
            assert twin.choose() == scheduler.choose()
            for each in (twin, scheduler):
                each.observe(dict.fromkeys(each.choose(), reading))
        assert np.array_equal(twin.belief, scheduler.belief)


def test_a_skip_withdraws_a_pending_choice():
    fleet = load_fleet("fleet-channels")
    asked, unasked = (agents.Scheduler(fleet, agents.RoundRobinAgent(fleet)) for _ in range(2))
    asked.choose()
    asked.skip(3)
    unasked.skip(3)
    assert asked.choose() == unasked.choose()
