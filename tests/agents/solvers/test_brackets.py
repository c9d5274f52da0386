"""Proofs against exact oracles, and the promises of `solve`."""

import math

import numpy as np
import pytest
from oracles import optimum_with_a_perfect_sensor
from scipy.stats import entropy

import hmm_sched_agents as hs
from hmm_sched_agents.solvers import scoring
from hmm_sched_env import Estimate, Sensor, SensorModel, load_model, random_model, save_model
from hmm_sched_env._support.estimate import ContradictoryBounds
from hmm_sched_env._support.limits import Allowance

SLEEP = np.ones((2, 1))


@pytest.mark.parametrize("seed", range(9))
def test_the_bracket_holds_the_finite_mdp_of_a_perfect_sensor(seed):
    n, cost = 2 + seed % 4, np.random.default_rng(seed).uniform(0.1, 0.5)
    transition = 0.85 * np.eye(n) + 0.15 * random_model(n, 1, 1, seed=seed).transition
    objective = ["entropy", "estimation_entropy", "error"][seed % 3]
    model = SensorModel(transition, [np.ones((n, 1)), Sensor(np.eye(n), cost=cost)], objective=objective)
    solution, exact = hs.solve(model), optimum_with_a_perfect_sensor(model, cost)
    assert solution.certified and solution.low <= exact <= solution.high <= solution.low + 1e-4
    loss = hs.evaluate(model, solution.agent)
    assert loss.certified and exact <= loss.high and loss.low <= solution.high


@pytest.mark.parametrize("leak", [1e-9, 1e-12, 1e-17])
def test_a_belief_that_stops_moving_proves_nothing(leak):
    model = SensorModel([[1 - leak, leak], [3 * leak, 1 - 3 * leak]], [SLEEP], start=[0.750001, 0.249999])
    truth = entropy([0.75, 0.25])
    for start in (model.start, [0.5, 0.5]):
        for agent in (hs.FixedAgent(0), hs.GreedyAgent(model), lambda belief: 0):
            loss = hs.evaluate(model.replace(start=start), agent, memoryless=True, steps=10_000)
            assert loss.low <= truth <= loss.high and loss.value == pytest.approx(truth, abs=1e-9)


def test_a_perfect_sensor_is_still_certified_on_the_slowest_chain():
    loss = hs.evaluate(SensorModel([[1, 1e-17], [1e-17, 1]], [SLEEP, np.eye(2)]), hs.ThresholdAgent(0, above=1))
    assert loss.certified and loss.low <= 0 <= loss.high < 1e-10


def test_chains_coupled_by_tiny_rates_are_not_taken_for_independent():
    """Two slow bits drift into agreement, so that a look at one tells both."""
    pair = np.array([[0, 0, 0, 1e-13], [9e-11, 0, 0, 0], [0, 0, 0, 9e-11], [1e-13, 0, 0, 0]])
    pair += np.diag(1 - pair.sum(axis=1))
    sensors = [np.kron(np.repeat(np.eye(2), 2, axis=0), np.ones((3, 1))), np.kron(np.ones((4, 1)), np.eye(3))]
    model = SensorModel(np.kron(pair, 0.7 * np.eye(3) + 0.1), sensors, start=np.full(12, 1 / 12))
    assert hs.solve(model, work=1e9).low < 1e-6  # One look at the bits in 10^9 steps leaves next to nothing unknown.


def test_bounds_that_contradict_each_other_raise(monkeypatch):
    model, agent = load_model("pump-monitor"), hs.FixedAgent(0)
    with pytest.raises(ContradictoryBounds):
        scoring.score_above(model, agent, hs.evaluate(model, agent).high + 1e-9, Allowance())
    simulations = iter(
        [Estimate(1.0, 0.9, 1.1, False), Estimate(1.2, 1.15, 1.25, False), Estimate(1, 0.99, 1.01, False)]
    )
    monkeypatch.setattr(scoring, "evaluate_binding", lambda *_, **__: next(simulations))
    assert scoring.score_above(model, agent, 1.2, Allowance()).high == 1.25  # Four standard errors: simulate longer.
    with pytest.raises(ContradictoryBounds):
        scoring.score_above(model, agent, 1.2, Allowance())


def test_a_budget_on_a_rare_fault_gets_a_true_bracket():
    model = SensorModel([[1 - 1e-6, 1e-6], [1e-3, 1 - 1e-3]], [SLEEP, Sensor(np.eye(2), cost=1)])
    solution = hs.solve(model, budget=0.01, work=1e10)
    timer = hs.evaluate(model, hs.timer(model, 1, 100)).uncertainty
    exact = hs.evaluate(model, solution.agent)
    assert solution.low < solution.high and solution.low <= timer
    assert exact.low - exact.cost <= solution.high and exact.cost <= 0.0101


def test_the_default_solve_ends_on_a_chain_that_barely_leaks():
    model = SensorModel([[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]], [SLEEP, Sensor([[0.9, 0.1], [0.1, 0.9]], cost=0.1)])
    solution = hs.solve(model, work=5e9)
    assert solution.low < 1e-3 and solution.low <= solution.high <= math.log(2) + 0.1


def test_short_of_time_the_agent_is_no_worse_than_the_baselines():
    model = load_model("channels-6", channels=8)
    loss = hs.evaluate(model, hs.solve(model, seconds=2).agent, seconds=3)
    assert loss.value < 1.63 + 0.1  # alternating's


def test_short_of_time_a_budget_is_no_worse_than_a_timer():
    noisy = Sensor([[0.7, 0.3], [0.3, 0.7]], cost=1)
    model = SensorModel([[0.999, 0.001], [0.002, 0.998]], [SLEEP, noisy])
    found, timer = (
        hs.evaluate(model, each) for each in (hs.solve(model, budget=0.1, seconds=0).agent, hs.timer(model, 1, 10))
    )
    assert found.uncertainty < 1.03 * timer.uncertainty


@pytest.mark.parametrize("command", ["solve", "compare"])
def test_an_absorbing_fault_is_explained(cli, command):
    model = SensorModel(
        [[0.99, 0.01], [0, 1]], [SLEEP, Sensor(np.eye(2), cost=0.1)], states=["ok", "broken"], start=[1, 0]
    )
    save_model(model, "m.json")
    out = cli(command, "m.json")[1]
    assert '"broken"' in out and "long run is certain" in out and "repair rate" in out
