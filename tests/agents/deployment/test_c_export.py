import ctypes
import math

import numpy as np
import pytest
from c_headers import compiled

import hmm_sched_agents as agents
from hmm_sched_env import Sensor, SensorModel, load_fleet, load_model
from hmm_sched_experiments.cli import main

ROOM = SensorModel(
    [[0.97, 0.02, 0.01], [0.05, 0.9, 0.05], [0.02, 0.08, 0.9]],
    [
        Sensor([[1.0]] * 3, name="sleep"),
        Sensor([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]], name='*/ "a" \\ ??/', cost=0.05, edges=[0.1]),
        Sensor(0.85 * np.eye(3) + 0.05, name="/* b", cost=0.2, edges=[1, 2]),
    ],
    missing=["-99"],
)


OBJECTIVES = ["entropy", "error", {"measure": "variance", "values": [0, 1, 5]}]
CASES = {
    "cycle": lambda: (ROOM, agents.AlternatingAgent([1, 0, 0, 2, 2, 0])),
    "threshold": lambda: (ROOM, agents.ThresholdAgent(0.8, above=0, below=2)),
    "plan": lambda: (ROOM, agents.PlanAgent(ROOM, [1, 2, 2], 3.0, 0.0413717)),  # Credit then never ties with a cost.
    "alphas": lambda: (ROOM, agents.solve(ROOM, tol=1e-3).agent),
} | {
    f"greedy-{k}": lambda each=each: (model := ROOM.replace(objective=each), agents.GreedyAgent(model, cost_weight=0.5))
    for k, each in enumerate(OBJECTIVES)
}


@pytest.mark.parametrize("case", CASES)
def test_c_chooses_as_python_does(case, tmp_path):
    model, agent = CASES[case]()
    scheduler = agents.Scheduler(model, agent)
    node, _ = compiled(tmp_path, scheduler, max_bytes=10**6)
    values = np.random.default_rng(0).choice([0, 0.1, 1.5, 2, 7, math.nan, -99], 400).repeat(5)
    for value in values:
        assert node.choose() == scheduler.choose()
        assert node.measure(value) == 0
        scheduler.measure(value)
        assert [node.belief(k) for k in range(3)] == pytest.approx(scheduler.belief, abs=1e-4)
        assert node.decision() == pytest.approx(model.decide(scheduler.belief), abs=1e-3)


@pytest.mark.parametrize(("name", "budget"), [("drill-wear", None), ("pump-monitor", 0.03)])
def test_a_long_run_does_what_was_printed(name, budget, tmp_path):
    model = load_model(name)
    solution = agents.solve(model, budget=budget, work=1e10)
    node, found = compiled(tmp_path, agents.Scheduler(model, solution.agent))
    means = np.zeros(3)
    node.run(ctypes.c_long(10**7), model.costs.copy().ctypes, means.ctypes)
    assert means == pytest.approx([found.loss.uncertainty, found.loss.cost, 0], rel=0.005)
    assert found.table_bytes <= 4096
    assert budget or found.loss.value < 1.005 * solution.low


def test_errors_change_nothing_and_faint_states_come_back(tmp_path):
    model = SensorModel(
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]], [[[0.9, 0.1, 0], [0.1, 0.9, 0], [0, 0, 1]]], start=[0.5, 0.5, 0]
    )
    node, _ = compiled(tmp_path, agents.Scheduler(model, agents.FixedAgent(0)))
    assert [node.observe(2), node.observe(3), node.measure(1.0), node.belief(0)] == [-1, -2, -2, 0.5]
    assert not any(node.observe(reading) for reading in [0] * 500 + [1] * 520)
    assert node.belief(1) > 0.99 and node.belief(2) == 0


def test_sleep_passes_the_steps_before_the_next_look(tmp_path):
    node, _ = compiled(tmp_path, agents.Scheduler(ROOM, agents.timer(ROOM, 1, 5)))
    assert [node.doze(9), node.observe(0), node.doze(1), node.doze(9), node.choose()] == [0, 0, 1, 3, 1]


def test_what_cannot_be_exported_is_named(tmp_path, capsys):
    fleet = load_fleet("fleet-channels")
    for scheduler, options, message in [
        (agents.Scheduler(ROOM, agents.RandomAgent(ROOM)), {}, "RandomAgent"),
        (agents.Scheduler(fleet, agents.RoundRobinAgent(fleet)), {}, "Fleet"),
        (agents.Scheduler(ROOM, agents.FixedAgent(0)), {"name": "a;b"}, "identifier"),
        (agents.Scheduler(ROOM, agents.FixedAgent(0)), {"max_bytes": 9}, "at least"),
    ]:
        with pytest.raises(ValueError, match=message):
            agents.export_c(scheduler, **options)
    assert main(["export", "office", "--out", str(tmp_path / "a.h")]) == 2
    assert "--agent" in capsys.readouterr().err
