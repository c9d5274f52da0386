"""Every awkward model, through pairs of features that must give the same answer."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from awkward import AWKWARD, UNCONTROLLED
from c_headers import compiled
from oracles import plain_costs, plain_uncertainty, plain_update

import hmm_sched_agents as hs
from hmm_sched_env import Fleet
from hmm_sched_experiments import replay_timeline

every_model = pytest.mark.parametrize("model", AWKWARD.values(), ids=AWKWARD)
every_member = pytest.mark.parametrize("model", UNCONTROLLED.values(), ids=UNCONTROLLED)

NOISY = 1
AGENTS = {
    "cycle": lambda model: hs.AlternatingAgent([1, 0, 2, 0, 0]),
    "threshold": lambda model: hs.ThresholdAgent(0.617, above=1, below=2),
    "greedy": hs.GreedyAgent,
}


class Nothing(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


def assert_agree(one, other):
    """Two 95% intervals round one value all but always come this near."""
    slack = (one.width + other.width) / 4 + 1e-12 * abs(one.value)
    assert one.low - slack <= other.high and other.low - slack <= one.high, (str(one), str(other))


def make_env(model):
    return gym.make("HMMSched/Custom-v0", model=model)


@pytest.mark.parametrize("size", [1, 2])
@every_member
def test_a_fleet_with_a_look_for_each_member_costs_what_the_model_does(model, size):
    fleet = Fleet([model] * size, looks=size)
    scores = np.tile([1.0, -1.0], size)  # Sleep is no sensor of a fleet, so the noisy one comes first.
    together = hs.evaluate(fleet, lambda beliefs: scores, memoryless=True, steps=30_000)
    alone = hs.evaluate(model, hs.FixedAgent(NOISY), memoryless=False, steps=30_000 * size)
    assert_agree(together, alone)
    assert_agree(together, hs.evaluate(model, hs.FixedAgent(NOISY), steps=30_000))
    assert together.cost == pytest.approx(model.costs[NOISY]) and together.width < 3 * alone.width + 1e-6


@every_member
def test_a_fleets_scheduler_believes_what_the_models_does(model):
    fleet = Fleet([model])
    member, alone = hs.Scheduler(fleet, hs.RoundRobinAgent(fleet)), hs.Scheduler(model, hs.FixedAgent(NOISY))
    for step, reading in enumerate([0] * 900 + [1] * 950):  # On a frozen chain, state 1 underflows and comes back.
        member.observe({0: reading})
        alone.observe(reading)
        if step % 500 == 499:
            member.skip(7)
            alone.skip(7)
        assert np.allclose(member.belief[0], alone.belief, rtol=0, atol=1e-9)
    assert (member.state, member.decision) == ([alone.state], [pytest.approx(alone.decision)])


@every_model
def test_a_right_assumed_filter_and_an_idle_wrapper_change_nothing(model):
    agent = AGENTS["threshold"](model)
    right = model.replace(costs=model.costs + 1)  # another model, so that its filter really runs
    plain = hs.evaluate(model, agent, steps=30_000)
    assert hs.evaluate(model, agent, steps=30_000, assumed=model) == plain
    assert_agree(plain, hs.evaluate(model, agent, steps=30_000, assumed=right))
    assert_agree(plain, hs.evaluate(Nothing(make_env(model)), agent, steps=10_000))
    run = hs.rollout(model, agent, 300, seed=1)
    for other in (
        hs.rollout(model, agent, 300, seed=1, assumed=right),
        hs.rollout(Nothing(make_env(model)), agent, 300, seed=1),
    ):
        assert (other.sensors == run.sensors).all() and other.losses == pytest.approx(run.losses, rel=1e-12, abs=1e-9)


@pytest.mark.parametrize("name", AGENTS)
@every_model
def test_every_way_to_run_an_agent_takes_the_same_steps(model, name):
    agent, steps = AGENTS[name](model), 200
    run = hs.rollout(model, agent, steps, seed=2)
    env, scheduler, belief = make_env(model), hs.Scheduler(model, agent), model.start
    observation, agent_state = env.reset(seed=2)[0], None
    for step in range(steps):
        sensor, agent_state = agent.predict(observation, agent_state)
        observation, reward, *_, info = env.step(sensor)
        assert scheduler.choose() == sensor == run.sensors[step]
        scheduler.observe(index=info["reading"])
        cost, belief = plain_costs(model)[sensor] @ belief, plain_update(model, belief, sensor, info["reading"])
        loss = plain_uncertainty(model, belief) + cost
        assert np.allclose([scheduler.belief, run.beliefs[step]], belief, rtol=0, atol=1e-12)
        assert -reward == run.losses[step] == pytest.approx(loss, rel=1e-9, abs=1e-9)


@every_member
@pytest.mark.parametrize("name", AGENTS)
def test_a_replay_takes_those_steps_too(model, name):
    agent, steps = AGENTS[name](model), 200
    run = hs.rollout(model, agent, steps, seed=2)
    log = pd.DataFrame({model.sensor_names[k]: np.where(run.sensors == k, run.readings, np.nan) for k in (1, 2)})
    timeline = replay_timeline(model, log.assign(t=range(steps)), agent, time="t")
    assert (timeline.sensor.cat.codes == run.sensors).all()
    assert timeline.iloc[:, 1:].to_numpy() == pytest.approx(run.beliefs, abs=1e-12)


@pytest.mark.parametrize("name", ["threshold", "greedy"])
@every_model
def test_the_c_header_takes_those_steps_too(model, name, tmp_path):
    agent = AGENTS[name](model)
    node, _ = compiled(tmp_path, hs.Scheduler(model, agent), max_bytes=8000)
    run = hs.rollout(model, agent, 2000, seed=3)
    for sensor, reading, belief in zip(run.sensors, run.readings, run.beliefs, strict=True):
        assert node.choose() == sensor and node.observe(int(reading)) == 0
        assert np.allclose([node.belief(state) for state in range(model.n_states)], belief, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", AGENTS)
@every_model
def test_evaluate_gives_the_mean_of_a_gymnasium_loop(model, name):
    agent, runs, steps = AGENTS[name](model), 400, 420
    started = model.at_limit() if model is AWKWARD["slow"] else model
    envs = gym.make_vec("HMMSched/Custom-v0", runs, model=started, max_episode_steps=-1)
    observations, agent_state, totals = envs.reset(seed=4)[0], None, np.zeros(runs)
    means = np.zeros(2 * steps)
    for step in range(2 * steps):
        sensors, agent_state = agent.predict(observations, agent_state)
        observations, rewards, *_ = envs.step(sensors)
        totals -= (step >= steps) * rewards / steps
        means[step] = rewards.mean()
    found, error = hs.evaluate(model, agent, steps=100_000), 4 * totals.std() / runs**0.5
    if model.is_controlled:  # All runs may repair in step, and the loop then ends within a cycle.
        error += np.ptp(np.cumsum(means[steps:] - means[steps:].mean())) / steps
    # The loop is too short to meet a rare state as often as it should.
    error += 2.0 if model is AWKWARD["a rare state"] else 1e-9 * abs(found.value) + 1e-9
    assert found.low - error <= totals.mean() <= found.high + error


@every_model
def test_the_solvers_bracket_holds_its_agent_and_no_rule_beats_it(model):
    solution = hs.solve(model, tol=1e-2, work=2e8)
    own, greedy = (
        hs.evaluate(model, each, memoryless=False, steps=30_000) for each in (solution.agent, hs.GreedyAgent(model))
    )
    assert own.low - own.width / 2 <= solution.high and solution.low <= min(
        each.high + each.width / 2 for each in (own, greedy)
    )
