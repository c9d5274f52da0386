import ctypes
import math
import subprocess
import sys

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


def variance_of(*values):
    return {"measure": "variance", "values": values}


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


STICKY = [[0.999, 0.001], [0.05, 0.95]]
FAR = [[0.9, 0.09, 0.01], [0.09, 0.9, 0.01], [0.3, 0.3, 0.4]]  # Both sensors tell the last state from the others.
SEES_FAR = [[[1, 0], [1, 0], [0, 1]], Sensor([[0.9, 0.1, 0], [0.1, 0.9, 0], [0, 0, 1]], cost=0.05)]


def flips(chance, cost=0.0):
    return Sensor([[1 - chance, chance], [chance, 1 - chance]], cost=cost)


HARD_FOR_FLOATS = {
    "ties": SensorModel(STICKY, [flips(0.1), flips(0.4)], objective="error"),
    "a tie at a kink": SensorModel(np.eye(2), [[[1], [1]], flips(0.1)], start=[0.9, 0.1], objective="error"),
    "weak sensors": SensorModel(FAR, [np.ones((3, 1)), Sensor([[0.5004, 0.4996], [0.5, 0.5], [0.5, 0.5]])]),
    "nearly perfect sensors": SensorModel(STICKY, [flips(1e-8), flips(1e-10)]),
    "a far value": SensorModel(FAR, SEES_FAR, objective=variance_of(0, 1, 1e12)),
    "a far pair of values": SensorModel(FAR, SEES_FAR, objective=variance_of(1e11, 1e11 + 1, 0)),
    "tiny values": SensorModel(FAR, SEES_FAR, objective=variance_of(0, 1e-25, 9e-25)).replace(costs=[0, 5e-52]),
    "huge losses": SensorModel(
        FAR, SEES_FAR, objective={"measure": "decision", "loss": 1e60 * (1e6 - np.eye(3))}
    ).replace(costs=[0, 5e58]),
}


@pytest.mark.parametrize("model", HARD_FOR_FLOATS.values(), ids=HARD_FOR_FLOATS)
def test_greedy_in_c_chooses_as_python_does_where_floats_cancel(model, tmp_path):
    agent = agents.GreedyAgent(model)
    node, _ = compiled(tmp_path, agents.Scheduler(model, agent))
    run = agents.rollout(model, agent, 3000, seed=0)
    for sensor, reading, belief in zip(run.sensors, run.readings, run.beliefs, strict=True):
        assert node.choose() == sensor and node.observe(int(reading)) == 0
        assert node.decision() == pytest.approx(model.decide(belief), rel=1e-4, abs=0)


def test_the_printed_loss_is_the_headers_where_its_floor_changes_the_choices(tmp_path):
    """Python's belief in a state that was left falls under any threshold, and the header's stays at its floor."""
    model = SensorModel([[0.5, 0.5], [0, 1]], [flips(0.1, cost=1), flips(0.2)], start=[1, 0])
    agent = agents.ThresholdAgent(1e-38)
    node, found = compiled(tmp_path, agents.Scheduler(model, agent))
    assert not any(node.observe(1) for _ in range(1000)) and node.choose() == 0
    assert found.loss.value == pytest.approx(1) and agents.evaluate(model, agent, steps=1000).value == pytest.approx(0)


def test_the_printed_loss_is_the_headers_where_its_cap_binds(tmp_path):
    agent = agents.PlanAgent(ROOM, [2], 0.0, 0.05)  # At no price, it always wants to look.
    node, found = compiled(tmp_path, agents.Scheduler(ROOM, agent))
    means = np.zeros(3)
    node.run(ctypes.c_long(10**6), ROOM.costs.copy().ctypes, means.ctypes)
    assert means == pytest.approx([found.loss.uncertainty, 1.05 * 0.05, 0], rel=0.01)


@pytest.mark.parametrize("threshold", [0.9, 0.1, 1e-38, 0])
def test_a_belief_at_the_threshold_falls_on_the_same_side(threshold, tmp_path):
    start = [0, 1] if threshold < 1e-9 else [threshold, 1 - threshold]
    scheduler = agents.Scheduler(SensorModel(STICKY, [flips(0.1)] * 2, start=start), agents.ThresholdAgent(threshold))
    assert compiled(tmp_path, scheduler)[0].choose() == scheduler.choose()


def test_a_header_gives_the_length_of_a_step_and_refuses_fast_math(tmp_path):
    agents.export_c(agents.Scheduler(ROOM.replace(step_seconds=437), agents.FixedAgent(0)), tmp_path / "node.h")
    (tmp_path / "main.c").write_text('#include "node.h"\n_Static_assert((int)NODE_STEP_SECONDS == 437, "");')
    command = [sys.executable, "-m", "ziglang", "cc", "-c", "main.c"]
    plain, fast = (
        subprocess.run(command + flags, cwd=tmp_path, capture_output=True) for flags in ([], ["-ffast-math"])
    )
    assert plain.returncode == 0 and fast.returncode != 0 and b"Fast math" in fast.stderr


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
        *((agents.Scheduler(ROOM, agents.FixedAgent(0)), {"name": name}, "taken") for name in ("timer", "uint8", "w")),
        (agents.Scheduler(ROOM.replace(objective=variance_of(0, 1, 1e60)), agents.FixedAgent(0)), {}, "cannot hold"),
        (agents.Scheduler(ROOM, agents.FixedAgent(0)), {"max_bytes": 9}, "at least"),
    ]:
        with pytest.raises(ValueError, match=message):
            agents.export_c(scheduler, **options)
    assert main(["export", "office", "--out", str(tmp_path / "a.h")]) == 2
    assert "--agent" in capsys.readouterr().err


def test_the_printed_loss_is_the_headers_where_its_belief_stalls_short_of_a_threshold(tmp_path):
    model = SensorModel([[0.999, 0.001], [0.001, 0.999]], [[[1], [1]], Sensor(np.eye(2), cost=0.1)], start=[1, 0])
    agent = agents.ThresholdAgent(0.500001)
    node, found = compiled(tmp_path, agents.Scheduler(model, agent))
    assert agents.evaluate(model, agent).high < 0.68 and node.doze(10**6) == 10**6
    assert found.loss.low <= math.log(2) <= found.loss.high + 1e-6
