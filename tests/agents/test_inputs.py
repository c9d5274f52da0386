import numpy as np
import pytest
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack

import hmm_sched_agents as agents
from hmm_sched_agents.binding import bind
from hmm_sched_env import Sensor, SensorModel

TRUE = SensorModel([[0.9, 0.1], [0.2, 0.8]], [[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.05, 0.95]]])
WRONG = SensorModel([[0.97, 0.03], [0.1, 0.9]], [[[0.8, 0.2], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]]])


def simulated(choose, assumed, objective="entropy", runs=2000, steps=250):
    """The mean loss against the hidden state itself, with one filter and no true belief."""
    rng, (matrices, own) = np.random.default_rng(0), (np.array([s.matrix for s in m.sensors]) for m in (TRUE, assumed))
    states, last, beliefs, losses = np.zeros(runs, int), np.zeros((runs, 4)), np.full((runs, 2), 0.5), []
    for _ in range(steps):
        sensors = choose(beliefs, last)
        states = (rng.random(runs) < TRUE.transition[states, 1]).astype(int)
        readings = (rng.random(runs) < matrices[sensors, states, 1]).astype(int)
        beliefs = beliefs @ assumed.transition * own[sensors, :, readings]
        beliefs, last = beliefs / beliefs.sum(axis=1, keepdims=True), np.eye(4)[2 * sensors + readings]
        losses.append(
            -np.log(beliefs[np.arange(runs), states]) if objective == "entropy" else beliefs.argmax(1) != states
        )
    return np.mean(losses[50:])


@pytest.mark.parametrize("objective", ["entropy", "error"])
def test_an_assumed_filter_costs_what_a_plain_simulation_says(objective):
    found = agents.evaluate(TRUE.replace(objective=objective), lambda b: int(b[0] < 0.6), assumed=WRONG, steps=300_000)
    assert found.value == pytest.approx(simulated(lambda b, _: 1 * (b[:, 0] < 0.6), WRONG, objective), abs=6e-3)


def test_a_rule_on_readings_costs_what_a_plain_simulation_says():
    found = agents.evaluate(TRUE, lambda last: int(last[1] + last[3]), observation="readings", steps=300_000)
    assert found.value == pytest.approx(simulated(lambda _, last: last[:, 1::2].sum(1).astype(int), TRUE), abs=4e-3)


def test_an_assumed_filter_that_is_right_charges_the_true_loss():
    greedy, right = (
        agents.GreedyAgent(TRUE),
        TRUE.replace(costs=[1, 2]),
    )  # Costs make it another model, and no other filter.
    assert bind(TRUE, greedy, assumed=right).inputs.filter_name == "assumed"
    plain, assumed = (agents.rollout(TRUE, greedy, 500, assumed=each) for each in (None, right))
    assert assumed.losses == pytest.approx(plain.losses, abs=1e-12) and (assumed.sensors == plain.sensors).all()
    assert bind(TRUE, greedy, assumed=TRUE).inputs.filter_name == "true"


def test_a_frame_stack_is_scored_in_its_own_order():
    learner = PPO("MlpPolicy", VecFrameStack(agents.make_sb3_vec_env(TRUE, 1, observation="readings"), 3), seed=0)
    learner.env.seed(7)
    shown, sensors = learner.env.reset(), []
    for _ in range(60):
        sensors.append(learner.predict(shown, deterministic=True)[0].item())
        shown = learner.env.step(sensors[-1:])[0]
    assert len(set(sensors)) == 2
    assert agents.rollout(TRUE, learner, 60, seed=7, observation="readings").sensors.tolist() == sensors


def test_a_recurrent_agent_on_readings_gets_a_regret():
    env = agents.make_sb3_vec_env(TRUE, 1, observation="readings")
    learner = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 4}, seed=0)
    found = agents.regret(TRUE, learner, observation="readings", steps=20_000)
    assert not found.certified and 0 < found.high < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assumed": "office"}, "assumed model has"),
        ({"assumed": WRONG, "observation": "readings"}, "does not combine"),
        ({"history": 2}, "needs observation"),
        ({"assumed": WRONG.replace(sensors=[Sensor([[1, 0], [1, 0]], readings=["off", "on"]), np.eye(2)])}, '"on"'),
        ({"assumed": WRONG.replace(sensors=[np.eye(2)] * 2, states=["up", "down"])}, "rules out"),
    ],
)
def test_bad_views_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        agents.evaluate(TRUE, lambda shown: 0, **options)
