import numpy as np
import pytest

from hmm_sched_env import load_model
from hmm_sched_env._numerics.sampling import draw, make_sampler
from hmm_sched_env.simulation.simulator import Simulator
from hmm_sched_env.simulation.views import View, make_simulator
from hmm_sched_env.tasks.loading import load_problem


@pytest.mark.parametrize("seed", range(5))
def test_the_sampler_is_exact_and_never_gives_an_impossible_outcome(seed):
    rng = np.random.default_rng(seed)
    law = rng.dirichlet(np.full(9, 0.3)) * [0, 1, 1, 0, 1, 1, 1, seed % 2, 0]
    sampler = make_sampler([law[None] / law.sum()])
    draws = [draw(sampler, np.uint64(0), np.uint64(bits)) for bits in [*range(0, 2**64, 2**50), 2**64 - 1]]
    assert (law[draws] > 0).all()
    assert np.bincount(draws, minlength=9) / len(draws) == pytest.approx(law / law.sum(), abs=1e-3)


def test_moves_and_readings_come_at_the_models_rates():
    model = load_model("drill-wear")
    simulator = Simulator(model, 100_000)
    simulator.reset(0)
    before = simulator.states.copy()
    simulator.step(np.full(simulator.count, 2))
    for rows, columns, matrix in [
        (before, simulator.states, model.transition),
        (simulator.states, simulator.readings, model.sensors[2].matrix),
    ]:
        counts = np.zeros(matrix.shape)
        np.add.at(counts, (rows, columns), 1)
        expected = counts.sum(axis=1, keepdims=True) * matrix
        assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected)).all()


@pytest.mark.parametrize("task", ["drill-wear", "fleet-channels"])
def test_the_realised_reward_is_kept_beside_the_expected_one(task):
    problem = load_problem(task)
    realised, expected = (make_simulator(problem, View(), 5, reward=each) for each in ("realised", "expected"))
    sensors = np.ones((5, *realised.readings.shape[1:]), np.int64)
    realised.reset(0)
    expected.reset(0)
    assert np.array_equal(realised.step(sensors)[1], (expected.step(sensors), expected.realised)[1])
