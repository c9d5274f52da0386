import numpy as np
import pytest
from awkward import UNCONTROLLED
from oracles import optimum_on_a_grid, reference
from small_fleets import channel, joint, tiny_members

import hmm_sched_agents as agents
from hmm_sched_env import Fleet, Sensor, SensorModel, load_model, random_model
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.bounds.restless_bandit import relax

REFERENCE = reference("fleets")["fleets"]
NOISY = [[0.9, 0.1], [0.2, 0.8]]
ROOM = SensorModel([[0.95, 0.05], [0.1, 0.9]], [NOISY])


def low_of(fleet):
    return relax(fleet, Allowance(1e9)).low


def optimum_with_a_free_sleep(member, weight=1.0):
    sensors = [
        Sensor(np.ones((2, 1)), name="sleep"),
        *(each.replace(cost=each.cost / weight) for each in member.sensors),
    ]
    return weight * optimum_on_a_grid(member.replace(sensors=sensors), 501)


@pytest.mark.parametrize(("seed", "sizes"), [(0, (2, 2)), (1, (2, 3)), (2, (2, 2, 2))])
def test_the_bracket_holds_the_joint_optimum(seed, sizes):
    members = tiny_members(seed, sizes)
    ours, whole = agents.solve(Fleet(members), work=3e9), agents.solve(joint(members), work=3e9)
    assert ours.low * len(sizes) <= whole.high
    assert ours.high * len(sizes) >= whole.low - 1e-3


@pytest.mark.parametrize("case", REFERENCE)
def test_the_bound_is_just_under_the_exact_one(case):
    low = agents.solve(Fleet([channel(*chain) for chain in case["chains"]], case["looks"])).low
    assert 0.999 * case["bound"] <= low <= case["bound"] + 5e-7  # The reference has six decimals.


@pytest.mark.parametrize("transition", [np.eye(2), [[0, 1], [1, 0]]], ids=["frozen", "periodic"])
def test_a_member_that_needs_no_looks_in_the_long_run_adds_nothing_to_the_bound(transition):
    with_it = 10 * low_of(Fleet([ROOM] * 9 + [ROOM.replace(transition=transition, start=[0.5, 0.5])], looks=2))
    assert with_it == pytest.approx(9 * low_of(Fleet([ROOM] * 9, looks=2)), rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_bound_is_never_under_the_members_own_optima(seed):
    rng = np.random.default_rng(seed)
    moves = 1 - rng.uniform(0.02, 0.4, (4, 2)) if seed % 2 else rng.uniform(0.02, 0.98, (4, 2))  # Odd seeds flip.
    members = [
        SensorModel([[1 - a, a], [b, 1 - b]], [Sensor(rng.dirichlet([0.5] * 3, 2), cost=rng.uniform(0, 0.1))])
        for a, b in moves
    ]
    weights = rng.uniform(0.5, 3, 4)
    own = np.mean(list(map(optimum_with_a_free_sleep, members, weights)))
    assert low_of(Fleet(members, looks=4, weights=weights)) == pytest.approx(own, abs=1e-4)
    assert low_of(Fleet(members, looks=1, weights=weights)) >= own - 1e-4


def test_members_that_are_solved_in_groups_of_like_weight_are_still_bounded():
    member, weights = ROOM.replace(costs=[0.15]), np.linspace(0.5, 2, 3000)
    own = np.mean([optimum_with_a_free_sleep(member, weight) for weight in weights[30::60]])
    assert 0.998 * own <= low_of(Fleet([member] * 3000, looks=3000, weights=weights)) <= own + 2e-4


@pytest.mark.parametrize("weight", [1e-40, 1e40])
def test_the_bound_scales_with_the_weights(weight):
    members = [ROOM, channel(0.1, 0.3), *tiny_members(0)]
    assert low_of(Fleet(members, weights=[weight] * 4)) / weight == pytest.approx(low_of(Fleet(members)), rel=2e-3)


@pytest.mark.parametrize("model", UNCONTROLLED.values(), ids=UNCONTROLLED)
def test_a_fleet_of_one_is_bracketed_as_tightly_as_its_model(model):
    member, alone = (agents.solve(each, tol=1e-3, work=3e8) for each in (Fleet([model]), model))
    assert member.low <= alone.high and alone.low <= member.high
    assert member.high - member.low <= 2 * (alone.high - alone.low) + 1e-3


def test_with_a_look_for_each_member_both_ends_are_proven_and_the_agent_is_saved_whole(tmp_path):
    members = [load_model("office"), load_model("pump-monitor"), load_model("office")]
    fleet = Fleet(members, looks=3)
    solution = agents.solve(fleet, tol=1e-4)
    own = np.mean([agents.optimal_loss(member).value for member in members])
    assert solution.certified and solution.low <= own + 1e-6 and own - 1e-6 <= solution.high <= solution.low + 1e-4
    agents.save_agent(solution.agent, tmp_path / "a")
    agent = agents.load_agent(tmp_path / "a")
    assert agents.evaluate(fleet, agent, steps=100_000).value == pytest.approx(own, rel=0.02)
    run, scheduler = agents.rollout(fleet, solution.agent, 100, seed=0), agents.Scheduler(fleet, agent)
    for sensors, readings in zip(run.sensors, run.readings, strict=True):
        assert scheduler.choose() == sensors[sensors >= 0].tolist()
        scheduler.observe(dict(zip(sensors[sensors >= 0].tolist(), readings[sensors >= 0].tolist(), strict=True)))


def test_the_members_that_are_solved_do_not_grow_with_the_distinct_weights():
    drill = load_model("drill-wear")
    relaxation = relax(Fleet([drill] * 3000, 100, weights=np.linspace(1, 2, 3000)), Allowance(2e9))
    assert len(relaxation.ladders) <= 4 and (relaxation.groups >= 0).all()
    assert relaxation.low > 1.5 * agents.optimal_loss(drill).high


def test_members_that_there_is_no_time_to_solve_keep_a_floor_near_their_own_optima():
    members = [random_model(3, 2, 2, seed=seed) for seed in range(12)]
    own = np.mean([agents.solve(member, tol=1e-3).high for member in members])
    assert 0.98 * own < relax(Fleet(members), Allowance(1e6)).low < own


def test_a_periodic_member_that_nothing_reads_is_bounded_exactly():
    blind = SensorModel([[0, 1], [1, 0]], [[[1], [1]]], start=[0.3, 0.7], objective="error")
    assert 2 * low_of(Fleet([ROOM, blind])) == pytest.approx(low_of(Fleet([ROOM])) + 0.3, abs=1e-6)


def test_the_index_pays_for_one_look_at_a_frozen_member():
    frozen = SensorModel(np.eye(2), [Sensor(np.eye(2), cost=5)], start=[0.7, 0.3], objective="error")
    fleet = Fleet([frozen] * 2)
    assert not agents.rollout(fleet, agents.whittle_index(fleet), 20).losses[2:].any()


def test_a_short_time_limit_still_gives_the_quick_proof():
    fleet = Fleet([channel(0.1, 0.2), channel(0.3, 0.2), channel(0.1, 0.4), ROOM], looks=4)
    solution = agents.solve(fleet, seconds=3, tol=1e-3)
    assert solution.certified and solution.high - solution.low <= 1e-3
