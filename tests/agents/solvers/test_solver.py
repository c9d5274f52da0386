import signal

import numpy as np
import pytest
from oracles import plain_average_loss, reference
from scipy.linalg import block_diag

import hmm_sched_agents as hs
from hmm_sched_agents.solvers.regret import shipped_optimum
from hmm_sched_env import Estimate, Sensor, SensorModel, load_model, random_model, task_names, two_state_model
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.bounds.alpha_index import build_index, least_for_each, similar_together
from hmm_sched_env.bounds.bracket import Bracket
from hmm_sched_env.bounds.pomdp import Pomdp
from hmm_sched_env.model.factors import independent_factors

TASKS, NOISY = reference("tasks")["tasks"], [[0.9, 0.1], [0.2, 0.8]]


def check_against_the_hidden_chain(model, solution):
    mean, error = plain_average_loss(model, solution.agent)
    assert solution.low - 4 * error <= mean <= solution.high + 4 * error
    for agent in (hs.GreedyAgent(model), hs.AlternatingAgent(range(model.n_sensors)), hs.FixedAgent(0)):
        mean, error = plain_average_loss(model, agent, runs=100)
        assert mean >= solution.low - 4 * error


@pytest.mark.parametrize("case", reference("two_state")["cases"], ids=lambda case: case["name"])
def test_the_general_bounds_hold_the_two_state_optimum(case):
    bracket = Bracket(Pomdp(two_state_model(*(case[key] for key in "abpq")))).narrow(1e-5, Allowance(1e10))
    assert bracket.low <= case["optimum"]["value"] <= bracket.high <= bracket.low + 1e-5


@pytest.mark.parametrize(
    ("name", "tol"),
    [("pump-monitor", 1e-5), ("drill-wear", 1e-5), ("aircraft", 1e-5), ("channels-3", 1e-4), ("radar-ring", 1e-4)],
)
def test_tasks_are_solved_to_their_tolerance(name, tol):
    model = load_model(name)
    solution = hs.solve(model, tol=tol)
    assert solution.certified and solution.high - solution.low <= tol
    assert solution.low <= TASKS[name]["upper"] and TASKS[name]["lower"] <= solution.high
    assert hs.evaluate(model, solution.agent, steps=20_000).certified
    mean, error = plain_average_loss(model, solution.agent)
    assert solution.low - 4 * error <= mean <= solution.high + 4 * error


def test_the_lower_bound_closes_where_a_successor_is_nearest_to_a_corner():
    solution = hs.solve(two_state_model(0.2985, 0.4215, 0.953, 0.4597), tol=1e-7)
    assert solution.high - solution.low <= 1e-7


def test_the_office_bracket_holds_the_reference():
    solution = hs.solve(load_model("office"))
    assert solution.low <= 0.1475625 <= solution.high


@pytest.mark.parametrize("name", task_names())
def test_every_task_ships_a_bracket_that_overlaps_the_reference(name):
    model = load_model(name)
    optimum, expected = shipped_optimum(model), TASKS.get(name)
    if name.startswith("two-state"):
        assert optimum.low <= hs.evaluate(model, hs.optimal_threshold(model)).value <= optimum.high
    elif expected:
        assert optimum.low <= expected["upper"] and expected["lower"] <= optimum.high
    assert shipped_optimum(model.replace(name="renamed")) == optimum
    assert shipped_optimum(model.replace(costs=model.costs + 1e-6)) is None


@pytest.mark.parametrize("seed", range(9))
def test_random_models_are_bracketed(seed):
    rng, n = np.random.default_rng(seed), 2 + seed % 4
    model = random_model(n, 2, 2, seed=seed)
    model = SensorModel(
        0.7 * np.eye(n) + 0.3 * model.transition,
        [np.ones((n, 1)), *(Sensor(rng.dirichlet([0.3] * 3, n), cost=rng.uniform(-0.05, 0.3)) for _ in range(2))],
        objective=["entropy", "estimation_entropy", "error"][seed % 3],
    )
    solution = hs.solve(model, tol=1e-3, work=3e9)
    assert solution.high - solution.low < 0.02
    check_against_the_hidden_chain(model, solution)


AWKWARD = {
    "periodic": SensorModel(np.roll(np.eye(3), 1, axis=1), [np.ones((3, 1)), Sensor([*NOISY, [0.5, 0.5]], cost=0.1)]),
    "periodic and blind": SensorModel([[0, 1], [1, 0]], [np.ones((2, 1))], start=[0.3, 0.7]),
    "absorbing": SensorModel([[0.9, 0.1], [0, 1]], [np.ones((2, 1)), Sensor(NOISY, cost=0.1)], start=[1, 0]),
    "two classes": SensorModel(
        block_diag(NOISY, [[0.6, 0.4], [0.3, 0.7]]), [np.tile(NOISY, (2, 1)), np.repeat(NOISY, 2, axis=0)]
    ),
    "transient": SensorModel([[0.5, 0.2, 0.3], [0, 1, 0], [0, 0, 1]], [[*NOISY, [0.2, 0.8]]], start=[1, 0, 0]),
    "duplicate and useless": SensorModel(NOISY, [NOISY, NOISY, np.full((2, 2), 0.5), [[1, 0], [1, 0]]]),
    "negative costs": SensorModel(NOISY, [Sensor(NOISY, cost=-3), Sensor(np.eye(2), cost=-2.7)]),
    "one state": SensorModel([[1]], [Sensor([[1]], cost=2), Sensor([[0.5, 0.5]], cost=1)]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_models_get_a_true_bracket(name):
    check_against_the_hidden_chain(AWKWARD[name], hs.solve(AWKWARD[name], work=1e9))


def test_with_no_work_the_agent_is_still_no_worse_than_the_baselines():
    solution = hs.solve(load_model("channels-3"), work=0)
    assert (
        solution.low
        <= TASKS["channels-3"]["upper"]
        <= solution.high
        < 1.01 * TASKS["channels-3"]["round_robin"]["value"]
    )


def test_ctrl_c_returns_the_best_so_far(monkeypatch):
    def spend(allowance, work):
        if 0 < left[0] <= work:
            signal.raise_signal(signal.SIGINT)
        left[0] -= work
        original(allowance, work)

    original, left = Allowance.spend, [5e8]
    monkeypatch.setattr(Allowance, "spend", spend)
    with pytest.raises(KeyboardInterrupt):
        hs.solve(load_model("aircraft"))
    left = [5e8]
    assert hs.solve(load_model("office"), budget=0.05, interruptible=True).timed_out
    left = [5e8]
    solution = hs.solve(load_model("aircraft"), interruptible=True)
    assert solution.timed_out and 0.63 < solution.low <= TASKS["aircraft"]["upper"] <= solution.high < 0.66


def test_independent_chains_are_priced():
    assert [len(independent_factors(load_model(name))) for name in ("channels-6", "aircraft", "animal-grid")] == [
        6,
        0,
        0,
    ]
    solution = hs.solve(load_model("channels-6"), tol=0.02, work=1e11)
    assert (
        not solution.certified
        and 1.227 < solution.low < TASKS["channels-6"]["upper"]
        and solution.high < 1.01 * solution.low
    )


def test_regret_spans_the_bracket():
    model, agent = two_state_model(), hs.FixedAgent(0)
    assert hs.regret(model, agent).value == pytest.approx(0.420657879 - 0.384085391, abs=1e-6)
    wide = hs.regret(model, agent, optimum=Estimate(0.35, 0.3, 0.4, False))
    assert (wide.low, wide.high, wide.certified) == (pytest.approx(0.020657879), pytest.approx(0.120657879), False)


@pytest.mark.parametrize("budget", [0, 0.3, 5, 100])
def test_a_budget_is_kept_and_beats_the_timer_that_spends_as_much(budget):
    model = load_model("office").replace(costs=[0, 30, 30, 30, 30])  # millijoules
    solution = hs.solve(model, budget=budget)
    loss = hs.evaluate(model, solution.agent)
    costless, error = plain_average_loss(model.replace(costs=np.zeros(5)), solution.agent, steps=3000, warm_up=500)
    assert solution.low - 4 * error <= costless <= solution.high + 4 * error
    assert loss.cost <= 1.01 * budget and solution.high < 1.04 * solution.low
    assert solution.low - 0.003 <= loss.uncertainty <= solution.high + 0.003
    if 0 < budget < 30:
        assert solution.high < hs.evaluate(model, hs.timer(model, 3, round(30 / budget))).uncertainty


def test_a_budget_below_the_cheapest_sensor_is_refused():
    with pytest.raises(ValueError, match="cheapest sensor costs 1"):
        hs.solve(two_state_model().replace(costs=[1, 2]), budget=0.5)


@pytest.mark.parametrize("count", [1, 33, 3000])
def test_shelves_find_the_least_product(count):
    rng = np.random.default_rng(count)
    planes, queries = rng.normal(size=(count, 5)), rng.dirichlet(np.ones(5), 200) * (rng.random((200, 5)) < 0.8)
    assert least_for_each(build_index(planes, similar_together(planes)), queries)[1] == pytest.approx(
        (queries @ planes.T).min(axis=1)
    )


@pytest.mark.parametrize(("cost", "budget"), [(0.1, 0.1), (0.7, 0.7), (1e9, 1e9), (0.1, 0.3)])
def test_a_budget_that_every_sensor_meets_gives_the_free_optimum(cost, budget):
    solution = hs.solve(two_state_model().replace(costs=[cost, cost]), budget=budget, work=1e9)
    assert solution.low <= 0.384085391 <= solution.high < solution.low + 1e-4


def test_regret_refuses_the_solution_of_another_model():
    with pytest.raises(ValueError, match="another model"):
        hs.regret(two_state_model(), hs.FixedAgent(0), optimum=hs.solve(load_model("pump-monitor")))


def test_a_subclass_does_not_inherit_the_solvers_proof():
    model = load_model("pump-monitor")
    agent = hs.solve(model).agent

    class Lazy(type(agent)):
        def choose(self, beliefs):
            return np.minimum(super().choose(beliefs), 1)

    assert hs.evaluate(model, Lazy(**agent.arguments()), memoryless=True, steps=100_000).low > agent.high + 0.01
