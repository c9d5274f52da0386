"""Sensors that move the chain, costs by state, and the product models."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from awkward import PLAIN, RENEWAL, WITH_ACTIONS, watched
from scipy.stats import entropy

import hmm_sched_agents as hs
import hmm_sched_env as env
import hmm_sched_experiments as experiments
from hmm_sched_env import Sensor, SensorModel, load_model, with_battery, with_switching_cost

BLIND, LEAK = np.ones((3, 1)), load_model("leak-alarm")


@pytest.mark.parametrize("suffix", ["json", "yaml"])
@pytest.mark.parametrize("model", WITH_ACTIONS.values(), ids=WITH_ACTIONS)
def test_a_file_gives_an_equal_model(model, suffix, tmp_path):
    env.save_model(model, tmp_path / f"m.{suffix}")
    for again in (load_model(tmp_path / f"m.{suffix}"), pickle.loads(pickle.dumps(model))):
        assert again == model and again.fingerprint == model.fingerprint and again != watched(PLAIN)


def test_repeating_the_models_transition_or_one_cost_changes_nothing():
    plain = watched(PLAIN)
    sensors = [each.replace(transition=PLAIN, cost=[each.cost] * 3) for each in plain.sensors]
    repeated = SensorModel(PLAIN, sensors)
    assert repeated == plain and repeated.fingerprint == plain.fingerprint
    assert not repeated.is_controlled and repeated.sleep == 0 and repeated.costs.shape == (3,)


def test_the_fingerprint_knows_which_sensor_moves_the_chain():
    def made(moving):
        return SensorModel(
            PLAIN, [Sensor(BLIND, transition=RENEWAL if k in moving else None) for k in range(2)], start=[1, 0, 0]
        )

    assert len({made(moving).fingerprint for moving in [(), (0,), (1,), (0, 1)]}) == 4


def test_a_blind_repair_is_not_sleep():
    assert LEAK.sleep == 0 and LEAK.active_sensors == (1, 2, 3) and not LEAK.sensors[3].is_sleep
    assert LEAK.replace(sensors=LEAK.sensors[1:]).sleep is None and LEAK.costs.shape == (4, 3)


@pytest.mark.parametrize("name", ["occupancy", "long_run", "period", "limit", "has_one_ending", "mixing_time"])
def test_a_controlled_chain_has_no_long_run_of_its_own(name):
    known = watched(PLAIN)
    getattr(known, name)  # A copy must not inherit it.
    with pytest.raises(ValueError, match='"alarm" has a transition'):
        getattr(known.replace(sensors=LEAK.sensors), name)


def test_only_the_states_of_end_components_that_the_start_reaches_can_recur():
    left = [[0, 1, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0.5, 0.5, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    right = [[0, 0, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    model = SensorModel(left, [np.ones((5, 1)), Sensor(np.ones((5, 1)), transition=right)], start=np.eye(5)[0])
    assert model.can_recur.tolist() == [False, True, False, True, False]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sensor(BLIND, name="fix", transition=np.eye(2)), '"fix", transition is 2 by 2; it must be 3 by 3'),
        (lambda: Sensor(BLIND, name="fix", transition=np.ones((3, 3))), '"fix", transition, row 0 sums to 3'),
        (lambda: Sensor(BLIND, name="fix", cost=[1, 2]), '"fix", cost has shape .2,.; .* each of 3 states'),
        (lambda: Sensor(BLIND, name="fix", cost=[1, np.nan, 2]), '"fix", cost, entry 1 is nan'),
        (lambda: SensorModel(PLAIN, LEAK.sensors), 'start is missing; sensor "alarm"'),
        (lambda: LEAK.replace(objective="estimation_entropy"), "estimation_entropy needs a chain that no action moves"),
        (lambda: with_battery("drill-wear", 3, [0, 1, 1], 0.5), "needs a sleep sensor"),
        (lambda: with_battery("pump-monitor", 3, [0, 1], 0.5), "list of 3 whole numbers"),
        (lambda: with_battery("pump-monitor", 3, [0, 1, 1.5], 0.5), 'energy of sensor "flow-test" is 1.5'),
        (lambda: with_battery("pump-monitor", 10**9, [0, 1, 1], 0.5), "battery: the model has 4,000,000,004 states"),
        (lambda: with_switching_cost(load_model("radar-ring", cells=1024), 1), "switching cost: the model has"),
    ],
)
def test_bad_input_names_the_sensor_or_the_size(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "job",
    [
        lambda: env.Fleet([LEAK]),
        lambda: hs.solve(LEAK, budget=1),
        lambda: hs.PlanAgent(LEAK, [1], 1.0, 0.1),
        lambda: env.entropy_rate(LEAK, sensor=1),
        lambda: env.estimation_entropy(LEAK, sensor=1),
        lambda: env.entropy_terms(LEAK, 2, sensor=1),
        lambda: env.filter_beliefs(LEAK, [[0, 0]]),
        lambda: env.smooth_beliefs(LEAK, [[0, 0]]),
        lambda: env.log_likelihood(LEAK, [[0, 0]]),
        lambda: env.viterbi(LEAK, [[0, 0]]),
        lambda: env.fit([[0, 0]], initial=LEAK),
        lambda: experiments.decode_log(LEAK, "log.csv"),
        lambda: experiments.replay(LEAK, "log.csv"),
    ],
)
def test_what_needs_an_unmoved_chain_says_so(job):
    with pytest.raises(ValueError, match='needs a chain that no action moves, but sensor "alarm"'):
        job()


@pytest.mark.parametrize("job", [lambda model: env.Fleet([model]), lambda model: hs.solve(model, budget=1)])
def test_fleets_and_budgets_refuse_costs_by_state(job):
    with pytest.raises(ValueError, match='one cost for each sensor, but "noisy"'):
        job(WITH_ACTIONS["costs by state"])


def test_a_switch_is_paid_for_but_never_on_the_first_step():
    first = watched(PLAIN, costs=(0, [0.1, 0.2, 0.4], 1))
    world, belief, last = gym.make("HMMSched/Custom-v0", model=with_switching_cost(first, 7)), first.start, None
    world.reset(seed=0)
    for sensor in np.random.default_rng(0).integers(3, size=200):
        _, reward, *_, info = world.step(sensor)
        cost, belief = first.costs[sensor] @ belief, first.update(belief, sensor, info["reading"])
        assert -reward == pytest.approx(entropy(belief) + cost + 7 * (last not in (None, sensor)))
        last = sensor


def test_a_sensor_that_lacks_energy_gets_sleeps_cost_move_and_reading():
    first, energy = WITH_ACTIONS["a repair and a decision"], [0, 1, 3]
    model = with_battery(first, capacity=4, energy=energy, harvest=0.3)
    world, belief, level, gains = gym.make("HMMSched/Custom-v0", model=model), first.start, 4, []
    world.reset(seed=0)
    for sensor in np.random.default_rng(0).integers(3, size=900):
        _, reward, *_, info = world.step(sensor)
        used = sensor if level >= energy[sensor] else 0
        reading, seen = model.sensors[sensor].readings[info["reading"]].split(", level ")
        assert (reading == "no look") == (used == 0)
        belief = first.update(belief, used, int(reading) if used else 0)
        assert -reward == pytest.approx(first.uncertainty(belief) + first.costs[used])
        gains += [int(seen) - level + energy[used]] if level - energy[used] < 4 else []
        level = int(seen)
    assert set(gains) == {0, 1} and np.mean(gains) == pytest.approx(0.3, abs=0.05)
