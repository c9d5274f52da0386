"""Scoring and running agents whose choices move the chain."""

import ctypes

import numpy as np
import pytest
from awkward import DAMAGE, RENEWAL, WEARING, WITH_ACTIONS, repaired
from c_headers import compiled
from oracles import plain_average_loss, plain_costs, plain_update

import hmm_sched_agents as hs
from hmm_sched_env import Sensor, SensorModel, load_model
from hmm_sched_experiments import compare, load_results, run_grid
from hmm_sched_experiments.cli import main

LEAK, MACHINE = load_model("leak-alarm"), load_model("machine-repair")


@pytest.mark.parametrize("period", [1, 7, 400])
def test_periodic_replacement_has_its_closed_form(period):
    ages = [np.linalg.matrix_power(MACHINE.transition, age)[0] for age in range(1, period + 1)]
    truth = (np.sum(ages[:-1], axis=0) @ MACHINE.costs[0] if period > 1 else 0) + ages[-1] @ MACHINE.costs[4]
    found = hs.evaluate(MACHINE, hs.AlternatingAgent([0] * (period - 1) + [4]))
    assert found.certified and found.low <= truth / period <= found.high < found.low + 1e-7
    assert (found.cost, found.uncertainty) == (found.value, 0)


@pytest.mark.parametrize("cycle", [[0], [2, 0, 0], [0, 1, 0, 2]])
@pytest.mark.parametrize("name", ["costs by state", "a repair and a decision", "a switching cost"])
def test_a_proof_for_a_schedule_agrees_with_the_hidden_chain(name, cycle):
    model, agent = WITH_ACTIONS[name], hs.AlternatingAgent(cycle)
    found, (mean, error) = hs.evaluate(model, agent, seconds=0.5), plain_average_loss(model, agent, steps=300)
    assert found.low - 4 * error - 1e-4 <= mean <= found.high + 4 * error + 1e-4


def test_an_agent_that_never_repairs_is_not_scored_before_it_fails():
    slow = repaired(np.eye(3) + 1e-6 * (WEARING - np.eye(3)), RENEWAL, (DAMAGE, DAMAGE, 3), objective="cost")
    assert hs.evaluate(slow, hs.FixedAgent(0)).value == pytest.approx(4)
    found = hs.evaluate(slow, lambda belief: 0, steps=20_000)
    assert found.low <= 4 <= found.high + 1e-9


def costs_only(transition, sensors, start):
    return SensorModel(transition, sensors, start=start, objective="cost")


SEEN, BLIND, RARE = np.eye(2), [[1], [1]], 1e-7
TRAPS = {
    "a dud at the start": (
        costs_only(
            [[0, 1 - 1e-4, 1e-4], [0, 1, 0], [0, 0, 1]],
            [Sensor(np.eye(3), cost=[0, 0, 1e4]), Sensor(np.eye(3), cost=5, transition=RENEWAL)],
            [1, 0, 0],
        ),
        lambda belief: 0,
        1,
    ),
    "another choice in a state that was never met": (
        costs_only(
            [[1 - RARE, RARE], [1, 0]],
            [Sensor(SEEN, cost=[0, 1]), Sensor(SEEN, cost=[0, 1], transition=[[1, 0], [RARE, 1 - RARE]])],
            [1, 0],
        ),
        lambda belief: int(belief[1] > 0.5),
        0.5,
    ),
    "a belief that is never left": (
        costs_only(
            [[0.5, 0.5]] * 2,
            [[[0.5, 0.5 - RARE, RARE], [0.2, 0.8, 0]], Sensor(BLIND, cost=1, transition=[[1, 0], [1, 0]])],
            [0.5, 0.5],
        ),
        lambda belief: int(belief[0] > 0.99),
        1,
    ),
    "wear that a schedule's phase hides": (
        costs_only(
            [[1 - 1e-6, 1e-6], [0, 1]], [Sensor(BLIND, cost=[0, 1]), Sensor(BLIND, transition=SEEN[::-1])], [1, 0]
        ),
        hs.AlternatingAgent([0, 1, 1]),
        1 / 3,
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_an_interval_allows_for_what_the_first_runs_cannot_show(name):
    model, agent, truth = TRAPS[name]
    found = hs.evaluate(model, agent, memoryless=False, steps=20_000)
    assert found.low <= truth <= found.high + 1e-9


def test_a_failure_that_the_agent_never_risks_does_not_widen_its_interval():
    model = repaired(WEARING, [[1, 0, 0], [1, 0, 0], [0, 0, 1]], (DAMAGE, DAMAGE, DAMAGE + 1), objective="cost")
    found = hs.evaluate(model, lambda belief: 2 if belief[0] < 1 else 0, steps=20_000)
    assert found.low <= 0.5075 <= found.high < found.low + 0.01


@pytest.mark.parametrize("repair", [None, [[1, 0], [1, 0]]])
def test_the_sampled_beliefs_of_a_slow_chain_are_those_of_its_long_run(repair):
    sensors = [[[0.7, 0.3], [0.4, 0.6]], Sensor(BLIND, transition=repair)]
    model = SensorModel([[1 - 1e-6, 1e-6], [0, 1]], sensors, start=[1, 0])
    measure = hs.invariant_measure(model, hs.FixedAgent(0), samples=20, memoryless=False)
    assert measure.weights @ measure.points == pytest.approx([0, 1])


def test_a_leak_that_is_lost_in_rounding_gives_no_false_proof():
    model = repaired([[1, 0, 0], [0, 1, 1e-20], [0, 0, 1]], RENEWAL, (DAMAGE, DAMAGE, 3), objective="cost")
    found = hs.evaluate(model.replace(start=[0, 0.5, 0.5]), lambda belief: 0, memoryless=True, steps=20_000)
    assert found.low <= 4 <= found.high + 1e-9


def test_the_cost_is_charged_under_the_true_belief_whatever_the_filter_assumes():
    model = WITH_ACTIONS["a repair and a decision"].replace(costs=[DAMAGE, DAMAGE + 0.1, 1])
    assumed, agent = model.replace(transition=np.full((3, 3), 1 / 3)), hs.AlternatingAgent([1, 0, 0, 2])
    found = hs.evaluate(model, agent, assumed=assumed, steps=100_000)
    assert found.cost == pytest.approx(hs.evaluate(model, agent).cost, rel=0.02)
    run = hs.rollout(LEAK, agent, 50, assumed=LEAK.replace(transition=np.full((3, 3), 1 / 3)))
    assert run.losses[1:] == pytest.approx(np.vecdot(plain_costs(LEAK)[run.sensors[1:]], run.beliefs[:-1]))


def test_a_scheduler_moves_by_the_sensor_that_was_used_even_if_its_read_failed(tmp_path):
    scheduler = hs.Scheduler(MACHINE, hs.FixedAgent(0))
    scheduler.skip(30)
    before = scheduler.belief
    assert before == pytest.approx(np.linalg.matrix_power(MACHINE.transition, 30)[0])
    scheduler.observe(None, sensor="service")
    scheduler.save(tmp_path / "s")
    assert hs.Scheduler.load(tmp_path / "s").belief == pytest.approx(before @ MACHINE.sensors[3].transition)


def test_a_header_wakes_for_a_blind_repair(tmp_path):
    node, found = compiled(tmp_path, hs.Scheduler(LEAK, hs.AlternatingAgent([0] * 5 + [3])))
    assert node.doze(100) == 5 and node.choose() == 3 and node.measure(ctypes.c_float(np.nan)) == 0
    assert node.belief(0) == pytest.approx(0.99) and found.loss.certified


@pytest.mark.parametrize(
    "make", [lambda: hs.solve(MACHINE, tol=1e-2).agent, lambda: hs.periodic_qmdp(MACHINE, seconds=0.3)]
)
def test_a_saved_agent_and_its_header_choose_alike(make, tmp_path):
    hs.save_agent(make(), tmp_path / "a")
    node, found = compiled(tmp_path, hs.Scheduler(MACHINE, hs.load_agent(tmp_path / "a")))
    run, belief = hs.rollout(MACHINE, found.agent, 2000), MACHINE.start
    for sensor, reading in zip(run.sensors, run.readings, strict=True):
        assert node.choose() == sensor and node.observe(int(reading)) == 0
        belief = plain_update(MACHINE, belief, sensor, reading)
    assert [node.belief(state) for state in range(5)] == pytest.approx(belief, abs=1e-4)


def test_compare_ranks_qmdp_and_the_periodic_look():
    table = compare(LEAK, steps=100_000).set_index("name")
    excess = table.regret / table.loss["optimal"]
    assert excess["qmdp"] == pytest.approx(8.05, abs=0.1) and 0.2 < excess["periodic-qmdp"] < 1
    assert table.setting["periodic-qmdp"].startswith(("sniff every", "lab test every"))
    assert (table.cost == table.loss).all() and "tuned-greedy" not in table.index


@pytest.mark.parametrize(
    ("algorithm", "steps", "most"), [("fitted", 200_000, 0.02), ("ppo", 150_000, 0.15), ("dqn", 40_000, 1)]
)
def test_each_learner_comes_nearer_than_qmdp(algorithm, steps, most):
    agent = hs.train(MACHINE, algorithm, steps=steps, keep="last" if algorithm != "fitted" else "best")
    assert hs.regret(MACHINE, agent, steps=200_000).low < most * hs.optimal_loss(MACHINE).high


def test_a_grid_and_the_commands_take_a_controlled_task(tmp_path, capsys):
    (tmp_path / "g.yaml").write_text("tasks: [leak-alarm]\nagents: [qmdp, greedy]\nevaluation_steps: 20000")
    run_grid(tmp_path / "g.yaml", out=tmp_path / "out", workers=1)
    assert (load_results(tmp_path / "out").excess > 0.3).all()
    assert main(["entropy", "leak-alarm"]) == 2 and "no action moves" in capsys.readouterr().err
