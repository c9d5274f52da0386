"""Each objective, and each bound on it, at scales where floating point cancels or underflows."""

from fractions import Fraction

import numpy as np
import pytest
from awkward import PLAIN, watched

import hmm_sched_agents as hs
from hmm_sched_env import Fleet, FleetEnv, Sensor, SensorModel

FAR_APART = [[0, 1, 1e9, 2], [1e15, 1e15 + 1, 1e15 + 3, 1e15], [0, 1, 1e12, 1e12 + 1], [1e-30, 3e-30, 1, -1e40]]


def variance_of(values):
    return {"measure": "variance", "values": list(values)}


def exact_variance(belief, values):
    chances = [Fraction(each) / sum(map(Fraction, belief)) for each in belief]
    mean = sum(chance * Fraction(value) for chance, value in zip(chances, values, strict=True))
    return float(sum(chance * (Fraction(value) - mean) ** 2 for chance, value in zip(chances, values, strict=True)))


@pytest.mark.parametrize("values", FAR_APART)
def test_the_variance_agrees_with_exact_fractions(values):
    rng = np.random.default_rng(0)
    beliefs = 10 ** -rng.choice([0, 0.3, 1, 9, 20, 90, np.inf], (200, 4)) + 1e-200
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    model = watched(np.eye(4), objective=variance_of(values))
    exact = pytest.approx([exact_variance(belief, values) for belief in beliefs], rel=1e-13, abs=0)
    assert model.uncertainty(beliefs) == exact
    assert np.vecdot(model.objective.tangents(beliefs), beliefs) == exact
    env = FleetEnv(Fleet([*(model.replace(start=belief) for belief in beliefs), watched(PLAIN)]))
    env.reset(seed=0)
    assert env.step(-np.ones(env.action_space.shape))[4]["losses"][:-1] == exact


@pytest.mark.parametrize("far", [1e6, 1e9, 1e50])
@pytest.mark.parametrize("measure", ["variance", "decision"])
def test_a_far_value_in_a_transient_state_changes_no_bound(far, measure):
    def made(value):
        objective = {"measure": "decision", "loss": [[0, 1], [1, 0], [value, -value]]}
        sensors = [np.ones((3, 1)), Sensor([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]], cost=0.03), Sensor(np.eye(3), cost=1)]
        objective = variance_of([0, 1, value]) if measure == "variance" else objective
        return SensorModel([[0.9, 0.1, 0], [0.1, 0.9, 0], [0.5, 0.5, 0]], sensors, objective=objective)

    model, near = made(far), made(0.5)
    for agent in (hs.FixedAgent(0), hs.AlternatingAgent([0, 2]), hs.FixedAgent(1), hs.ThresholdAgent(0.7)):
        found, expected = hs.evaluate(model, agent, steps=20_000), hs.evaluate(near, agent, steps=20_000)
        assert found.low <= expected.value <= found.high and found.width < 2 * expected.width + 1e-8
    found, expected = hs.solve(model), hs.solve(near)
    assert found.low <= expected.high and expected.low <= found.high < found.low + 2e-5


@pytest.mark.parametrize("scale", [1e-180, 1e-12, 1e4, 1e90])
def test_every_number_scales_with_the_losses(scale):
    def made(unit):
        return watched(PLAIN, costs=unit * np.array([0, 0.05, 0.2]), objective=variance_of(unit**0.5 * np.arange(3)))

    model, plain = made(scale), made(1)
    for make in (lambda _: hs.FixedAgent(0), lambda _: hs.AlternatingAgent([2, 0, 0]), hs.GreedyAgent):
        found, expected = (hs.evaluate(each, make(each), steps=20_000) for each in (model, plain))
        assert found.low / scale <= expected.high and expected.low <= found.high / scale
        assert found.width / scale < 2 * expected.width + 1e-6
    found, expected = hs.solve(model, work=1e9), hs.solve(plain, work=1e9)
    assert found.low / scale <= expected.high and expected.low <= found.high / scale < found.low / scale + 2e-3


def test_a_proof_allows_for_losses_that_cancel():
    loss = [[1e12 + 0.25], [-2e12]]
    model = SensorModel(
        [[0.9, 0.1], [0.2, 0.8]], [[[1], [1]], np.eye(2)], objective={"measure": "decision", "loss": loss}
    )
    exact = float(
        (Fraction(0.2) * Fraction(loss[0][0]) + Fraction(0.1) * Fraction(loss[1][0])) / (Fraction(0.1) + Fraction(0.2))
    )
    for sensor in (0, 1):
        found = hs.evaluate(model, hs.FixedAgent(sensor))
        assert found.low <= exact <= found.high


def test_a_sensor_that_is_priced_out_does_not_widen_the_bracket():
    found, expected = (hs.solve(watched(PLAIN, costs=(0, 0.02, cost))) for cost in (1e18, 10))
    assert found.low <= expected.high and expected.low <= found.high < found.low + 2e-5


def test_greedy_ignores_what_all_sensors_and_decisions_share():
    loss, beliefs = np.array([[0, 1], [3, 0], [9, 0.5]]), np.random.default_rng(0).dirichlet([1, 1, 1], 500)
    plain = watched(PLAIN, costs=(0, 0.03125, 0.125), objective={"measure": "decision", "loss": loss})
    shifted = plain.replace(costs=plain.costs + 1e12, objective={"measure": "decision", "loss": loss - 1e13})
    expected = plain.expected_loss(beliefs).argmin(axis=1)
    assert len(set(expected)) > 1 and (hs.GreedyAgent(shifted).predict(beliefs)[0] == expected).all()


def test_models_that_differ_beside_a_far_value_have_other_fingerprints():
    values = [[0, 1, 1e15], [0, 2, 1e15], [1, 0, 1e15]]
    assert len({watched(PLAIN, objective=variance_of(each)).fingerprint for each in values}) == 3


@pytest.mark.parametrize("offset", [1e7, [[1e3], [-1e3], [0]]])
def test_fitted_is_trained_and_scored_alike_under_an_offset(offset):
    loss = np.array([[0, 1, 2], [3, 0, 1], [6, 2, 0]])
    plain, shifted = (watched(PLAIN, objective={"measure": "decision", "loss": each}) for each in (loss, loss + offset))
    shift = plain.occupancy @ np.broadcast_to(offset, (3, 1))[:, 0]
    found, expected = (hs.evaluate(each, hs.train(each, "fitted"), steps=20_000) for each in (shifted, plain))
    assert found.value - shift == pytest.approx(expected.value, abs=1e-6) and found.width < expected.width + 1e-4


def test_a_fitted_agent_that_never_looks_is_scored_round_its_closed_form():
    model = watched(PLAIN, costs=(1e6, 1e6 + 9, 1e6 + 9), objective=variance_of([0, 1, 2]))
    found = hs.evaluate(model, hs.train(model, "fitted"), memoryless=False, steps=20_000)
    assert found.low <= 1e6 + exact_variance(model.occupancy, [0, 1, 2]) <= found.high < found.low + 1e-4
