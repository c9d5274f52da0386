import math

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
from oracles import plain_average_loss, reference

import hmm_sched_agents as hs
from hmm_sched_agents import (
    AlternatingAgent,
    Eq114Agent,
    FixedAgent,
    GreedyAgent,
    RandomAgent,
    ThresholdAgent,
    evaluate,
)
from hmm_sched_env import Sensor, SensorModel, load_model, two_state_model

CASES = reference("two_state")["cases"]


def model_of(case):
    return two_state_model(*(case[key] for key in "abpq"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_every_two_state_reference_value_is_certified(case):
    model = model_of(case)
    agents = {
        "fixed0": FixedAgent(0),
        "fixed1": FixedAgent(1),
        "alternating": AlternatingAgent(),
        "threshold_half": ThresholdAgent(0.5),
        "threshold_half_low": ThresholdAgent(0.5, above=1, below=0),
        "greedy": GreedyAgent(model),
        "eq114_printed": Eq114Agent(model),
        "best_threshold": hs.optimal_threshold(model),
    }
    for name, agent in agents.items():
        loss = evaluate(model, agent)
        assert loss.certified and loss.width < 1e-9 and loss.low <= case[name]["value"] <= loss.high, name


def test_with_two_closed_classes_the_loss_depends_on_the_start():
    model, rule = model_of(CASES[-1]), CASES[-1]["two_class_policy"]

    def agent(belief):
        return int(np.searchsorted(rule["edges"], belief[0], side="right") % 2)

    for name, start in [("from_0", [0, 1]), ("from_1", [1, 0]), ("from_stationary", None)]:
        loss = evaluate(model.replace(start=start), agent, memoryless=True)
        assert loss.certified and loss.value == pytest.approx(rule[name]["value"], abs=1e-9)
    assert not hs.has_unique_invariant_measure(model, agent)
    assert all(hs.has_unique_invariant_measure(model, ThresholdAgent(c, above=1, below=0)) for c in (0, 0.5, math.inf))


@pytest.mark.parametrize("objective", ["entropy", "estimation_entropy", "error"])
@pytest.mark.parametrize("cycle", [(1,), (0, 2, 0, 0), (0, 1, 2), (2, 2, 1)])
def test_a_schedule_is_certified_and_agrees_with_the_hidden_chain(cycle, objective):
    model = load_model("pump-monitor", objective=objective)
    loss, (mean, error) = (evaluate(model, AlternatingAgent(cycle)), plain_average_loss(model, AlternatingAgent(cycle)))
    assert loss.certified and loss.width < 1e-3 and loss.value == pytest.approx(mean, abs=4 * error)
    assert loss.sensor_share == pytest.approx(np.bincount(cycle, minlength=3) / len(cycle))
    assert loss.cost == pytest.approx(np.mean([[0, 0.1, 0.5][sensor] for sensor in cycle]))
    mean, error = plain_average_loss(model.replace(costs=[0, 0, 0]), AlternatingAgent(cycle))
    assert loss.uncertainty == pytest.approx(mean, abs=4 * error)


def test_only_agents_known_to_be_memoryless_are_certified():
    class Moody(FixedAgent):
        pass

    model, options = two_state_model(), {"steps": 20_000}
    assert evaluate(model, lambda belief: 0, memoryless=True).certified
    for agent in (lambda belief: 0, Moody(0), RandomAgent(model)):
        assert not evaluate(model, agent, **options).certified
    assert not evaluate(model, FixedAgent(0), memoryless=False, **options).certified
    assert evaluate(model, RandomAgent(model), **options) == evaluate(model, RandomAgent(model), **options)


@pytest.mark.parametrize("parameters", [(0.8, 0.8, 0.5, 0.5), (0.999, 0.999, 0.05, 0.08), (0.997, 0.999, 0.956, 0.48)])
def test_simulated_intervals_cover_the_true_value(parameters):
    model = two_state_model(*parameters).replace(start=[1, 0])
    truth = evaluate(model, FixedAgent(0)).value
    found = [evaluate(model, FixedAgent(0), memoryless=False, steps=20_000, seed=seed) for seed in range(100)]
    assert sum(each.low <= truth <= each.high for each in found) >= 90
    values = [each.value for each in found]
    assert np.mean(values) == pytest.approx(truth, abs=0.4 * np.std(values))


def test_a_noiseless_simulation_still_covers_what_is_left_of_the_start():
    model = load_model("office").replace(start=[1, 0])
    loss = evaluate(model, FixedAgent(0), memoryless=False, steps=1000)
    assert loss.low <= evaluate(model, FixedAgent(0)).value <= loss.high


def test_running_out_of_time_is_reported_and_the_interval_stays_true():
    model = two_state_model(0.999, 0.999, 0.05, 0.08)
    loss = evaluate(model, lambda belief: 0, seconds=0)
    assert loss.timed_out and loss.low <= evaluate(model, FixedAgent(0)).value <= loss.high


def test_a_rollout_is_the_environments_run_and_agrees_with_evaluate():
    model, env = two_state_model(), gym.make("HMMSched/TwoState-v0")
    run = hs.rollout(model, AlternatingAgent(), 100_000, seed=3)
    env.reset(seed=3)
    for step in range(50):
        _, reward, _, _, info = env.step(step % 2)
        assert (-reward, info["state"], info["reading"]) == (run.losses[step], run.states[step], run.readings[step])
    assert run.losses.mean() == pytest.approx(0.425182908, abs=0.004)


@pytest.mark.parametrize(
    "agent", [FixedAgent(2), AlternatingAgent([0, 2]), lambda belief: 2, lambda belief: -1, lambda belief: 0.5]
)
@pytest.mark.parametrize("run", [evaluate, lambda model, agent: hs.rollout(model, agent, 5)])
def test_an_agent_that_picks_a_missing_sensor_is_refused(run, agent):
    with pytest.raises(ValueError, match=r"the agent.*sensor"):
        run(two_state_model(), agent)


def test_the_invariant_measure_is_a_fixed_point_with_the_stationary_mean():
    model, agent = two_state_model(0.9, 0.8, 0.6, 0.65), ThresholdAgent(0.5)
    law = hs.invariant_measure(model, agent)
    after = hs.step_measure(model, agent, law.points, law.weights)
    assert law.exact and law.weights @ law.points == pytest.approx([2 / 3, 1 / 3], abs=1e-12)
    assert after.weights @ after.points**3 == pytest.approx(law.weights @ law.points**3, abs=1e-12)
    noisy = load_model("drill-wear")
    sample = hs.invariant_measure(noisy, FixedAgent(1))
    assert not sample.exact and sample.weights @ sample.points == pytest.approx(noisy.start, abs=0.01)


def test_a_random_policy_that_claims_to_be_memoryless_is_caught():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="two answers"):
        evaluate(two_state_model(), lambda belief: int(rng.integers(2)), memoryless=True)


@pytest.mark.parametrize("cost", [0, 100, 1e9])
def test_a_proof_holds_where_the_chance_of_a_long_silence_underflows(cost):
    transition = np.array([[0.999, 0.001], [0.002, 0.998]])
    model = SensorModel(transition, [Sensor([[0.2, 0, 0.8], [0, 0.2, 0.8]], cost=cost)])
    after_silence = [scipy.stats.entropy(np.linalg.matrix_power(transition, age), axis=1) for age in range(200)]
    truth = cost + 0.2 * 0.8 ** np.arange(200) @ after_silence @ [2 / 3, 1 / 3]
    found = evaluate(model, FixedAgent(0))
    assert found.certified and found.low <= truth <= found.high
