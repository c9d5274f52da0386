"""The optimum of controlled models, against what owes nothing to the solver, and the traps of bounding it."""

import functools

import numpy as np
import pytest
from awkward import DAMAGE, RENEWAL, WEARING, repaired
from oracles import optimum_on_a_grid, plain_average_loss
from scipy.optimize import linprog

import hmm_sched_agents as hs
from hmm_sched_agents.solvers.regret import shipped_optimum
from hmm_sched_env import Sensor, SensorModel, load_model, with_battery, with_switching_cost
from hmm_sched_env.bounds import certificates

PROTOTYPE = {  # brackets from a separate implementation, whose battery fined the looks that lacked energy
    "leak-alarm": (0.209387, 0.209431),
    "machine-repair": (0.855324, 0.855336),
    "standby-pumps": (1.35495, 1.35930),
    "weld-crack": (0.27646, 0.28805),
    "solar-camera": (0.517082, 0.517161),
}


def drawn(seed, n, matrix=None):
    rng = np.random.default_rng(seed)
    sensors = [
        Sensor(rng.dirichlet([0.5] * 2, n) if matrix is None else matrix, cost=rng.normal(size=n), transition=move)
        for move in 0.5 * rng.dirichlet([0.3] * n, (3, n)) + 0.5 * np.eye(n)
    ]
    return SensorModel(np.eye(n), sensors, start=np.eye(n)[0], objective="cost")


@pytest.mark.parametrize("name", PROTOTYPE)
def test_the_shipped_bracket_overlaps_the_prototypes(name):
    optimum, (low, high) = shipped_optimum(load_model(name)), PROTOTYPE[name]
    assert optimum.certified and optimum.low <= high and low <= optimum.high and optimum.width <= high - low
    assert optimum.cost == (0 if name == "solar-camera" else optimum.value)


@pytest.mark.parametrize("seed", range(4))
def test_a_fully_seen_model_agrees_with_the_linear_programme_of_its_mdp(seed):
    n = 3 + 2 * seed
    model = drawn(seed, n, np.eye(n))
    balance = np.hstack([(np.eye(n) - sensor.transition).T for sensor in model.sensors])
    best = linprog(model.costs.ravel(), A_eq=np.vstack([balance[1:], np.ones(3 * n)]), b_eq=np.eye(n)[-1]).fun
    solution = hs.solve(model)
    assert solution.low - 1e-9 <= best <= solution.high + 1e-9 < solution.low + 2e-5
    assert hs.evaluate(model, hs.qmdp(model)).value == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("objective", ["cost", "entropy", "error"])
@pytest.mark.parametrize("seed", range(2))
def test_two_states_agree_with_value_iteration_on_a_grid(seed, objective):
    model = drawn(seed, 2).replace(objective=objective)
    solution = hs.solve(model)
    assert solution.certified and [solution.low, solution.high] == pytest.approx(
        [optimum_on_a_grid(model)] * 2, abs=5e-5
    )


def test_greedy_is_optimal_on_identical_positively_correlated_channels():
    """Ahmad, Liu, Javidi, Zhao and Krishnamachari (2009)."""
    transition = functools.reduce(np.kron, [np.array([[0.8, 0.2], [0.3, 0.7]])] * 3)
    bits = np.unravel_index(np.arange(8), (2, 2, 2))
    model = SensorModel(transition, [Sensor(np.eye(2)[bit], cost=-transition @ bit) for bit in bits], objective="cost")
    solution, (greedy, error) = hs.solve(model), plain_average_loss(model, hs.GreedyAgent(model))
    own = hs.evaluate(model, hs.GreedyAgent(model), steps=10**6)
    assert solution.high - solution.low <= 1e-5 and own.low - own.width <= solution.high <= own.high + own.width
    assert greedy == pytest.approx(solution.high, abs=4 * error)


@pytest.mark.parametrize("name", ["leak-alarm", "machine-repair"])
def test_the_solvers_agent_repairs_and_gets_its_bracket_on_the_hidden_chain(name):
    solution = hs.solve(name, tol=1e-3)
    mean, error = plain_average_loss(load_model(name), solution.agent, runs=400, steps=1000)
    assert solution.low - 4 * error <= mean <= solution.high + 4 * error < 1.15 * solution.low and not solution.note


def test_a_free_switch_and_a_battery_that_is_never_short_change_no_optimum():
    optimum = hs.optimal_loss("pump-monitor")
    for model in (with_switching_cost("pump-monitor", 0), with_battery("pump-monitor", 1, [0, 1, 1], harvest=1)):
        solution = hs.solve(model, tol=1e-4)
        assert solution.low <= optimum.high and optimum.low <= solution.high <= solution.low + 1e-4


def test_closed_classes_depend_on_the_policy():
    """Acting at random ends in either state, at a mean cost of 0.5. The best first step picks the cheap one."""
    ways = [[np.eye(3)[end], [0, 1, 0], [0, 0, 1]] for end in (1, 2)]
    sensors = [Sensor(np.eye(3), cost=[0, 0.9, 0.1], transition=way) for way in ways]
    solution = hs.solve(SensorModel(np.eye(3), sensors, start=[1, 0, 0], objective="cost"), work=1e8)
    assert (solution.low, solution.high) == pytest.approx((0.1, 0.1), abs=1e-6)


def test_the_allowance_for_float32_holds_wherever_a_policy_stays():
    alphas = np.array([[0.0, 1e6], [2e6, 0]])
    assert certificates.float32_penalty(alphas, np.eye(2)) == pytest.approx(2.01 * 2**-24 * 1e6)


@pytest.mark.parametrize("seed", range(6))
def test_a_loop_that_waits_for_ever_leaves_no_model_without_a_controller(seed):
    rng = np.random.default_rng(seed)
    wear = np.diag(rng.uniform(0.01, 0.2, 3), 1)
    damage = np.append(np.sort(rng.uniform(0, 1, 3)), 20)
    model = repaired(
        wear + np.diag(1 - wear.sum(axis=1)), np.eye(4)[[0] * 4], (damage, damage + 0.3, 10), True, objective="cost"
    )
    solution = hs.solve(model, tol=1e-2, work=2e9)
    assert solution.certified and solution.high - solution.low <= 1e-2


def test_a_failure_beyond_repair_gets_a_true_bracket_and_its_reason():
    service = [[1, 0, 0], [1, 0, 0], [0, 0, 1]]
    model = repaired(WEARING, service, (DAMAGE, DAMAGE + 0.05, DAMAGE + 1), objective="cost")
    solution = hs.solve(model, work=2e8)
    assert solution.low <= 0.5 + 1e-6 and solution.high <= 1 + 1e-6  # Servicing every other step is safe.
    assert 'in "2", no sensor brings it back' in solution.note and "renewal" in solution.note
    assert not hs.solve(repaired(WEARING, RENEWAL, (DAMAGE, DAMAGE, 1)), tol=0.1).note


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_bracket_scales_with_the_costs(scale):
    model, optimum = load_model("leak-alarm"), hs.optimal_loss("leak-alarm")
    solution = hs.solve(model.replace(costs=scale * model.costs), tol=1e-3 * scale)
    assert solution.low / scale <= optimum.high and optimum.low <= solution.high / scale < optimum.high + 2e-3
