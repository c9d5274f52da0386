import pickle
import shutil

import numpy as np
import pytest
from oracles import ROOT, plain_uncertainty, plain_update, python, reference
from scipy.special import entr

from hmm_sched_env import Sensor, SensorModel, load_model, random_model, two_state_model
from hmm_sched_env.model import markov_chain
from hmm_sched_env.model.objective import entropy

CHAIN, EYE = [[0.9, 0.1], [0.2, 0.8]], np.eye(2)


@pytest.mark.parametrize("objective", ["entropy", "estimation_entropy", "error"])
@pytest.mark.parametrize("n", [1, 2, 3, 9, 33])
def test_update_outcomes_and_losses_agree_with_plain_numpy(n, objective):
    model = random_model(n, 2, 3, seed=n).replace(objective=objective, costs=[0.25, -1])
    beliefs = np.random.default_rng(0).dirichlet(np.ones(n), 13)
    for sensor in range(2):
        after = np.array([[plain_update(model, z, sensor, reading) for reading in range(3)] for z in beliefs])
        chances = beliefs @ model.transition @ model.sensors[sensor].matrix
        assert model.outcomes(beliefs, sensor).belief == pytest.approx(after, abs=1e-14)
        assert model.outcomes(beliefs[0], sensor).probability == pytest.approx(chances[0], abs=1e-14)
        assert model.update(beliefs, sensor, np.arange(13) % 3) == pytest.approx(after[range(13), np.arange(13) % 3])
        losses = (chances * plain_uncertainty(model, after)).sum(axis=1) + model.costs[sensor]
        assert model.expected_loss(beliefs)[:, sensor] == pytest.approx(losses, abs=1e-13)


def test_entropy_is_accurate_at_every_magnitude():
    values = np.concatenate([[0, 1, 5e-324], np.geomspace(1e-300, 1, 5000), 1 - np.geomspace(1e-16, 0.5, 500)])
    assert entropy(values[:, None]) == pytest.approx(entr(values), rel=2e-15, abs=1e-300)


def test_a_float32_belief_is_accepted():
    model = random_model(7, 1, 2, seed=0)
    assert model.update(model.start.astype(np.float32), 0, 1) == pytest.approx(plain_update(model, model.start, 0, 1))


def test_an_impossible_reading_is_refused():
    with pytest.raises(ValueError, match='reading 1 of sensor "sensor-0" is impossible'):
        SensorModel(EYE, [EYE]).update([1, 0], 0, 1)


@pytest.mark.parametrize(
    ("transition", "start"),
    [
        (CHAIN, [2 / 3, 1 / 3]),
        ([[0, 1], [1, 0]], [0.5, 0.5]),
        ([[1, 0, 0], [0.1, 0.6, 0.3], [0, 0, 1]], [5 / 12, 0, 7 / 12]),
        ([[1, 1e-200], [3e-200, 1]], [0.75, 0.25]),
    ],
)
def test_the_default_start_is_the_long_run_law_from_uniform(transition, start):
    assert SensorModel(transition, [np.ones((len(start), 1))]).start == pytest.approx(start, abs=1e-15)


@pytest.mark.parametrize("seed", range(20))
def test_the_long_run_agrees_with_powers_of_the_lazy_chain(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 70)
    moves = (rng.random((n, n)) < 1.5 / n) + np.eye(n)[rng.integers(n, size=n)]
    moves, start = moves / moves.sum(axis=1, keepdims=True), rng.dirichlet(np.ones(n))
    expected = start @ np.linalg.matrix_power((np.eye(n) + moves) / 2, 2**20)
    assert markov_chain.long_run(moves, start).occupancy == pytest.approx(expected, abs=1e-8)


def test_a_long_drifting_chain_does_not_overflow():
    moves = 0.9 * np.eye(600, k=-1) + 0.1 * np.eye(600, k=1)
    moves[0, 0], moves[-1, -1] = 0.9, 0.1
    assert SensorModel(moves, [np.ones((600, 1))]).start[:2] == pytest.approx([8 / 9, 8 / 81])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SensorModel([[0.8, 0.1], [0, 1]], [EYE], states=["a", "b"]), r'transition, row 0 \("a"\) sums to 0.9'),
        (lambda: Sensor([[1, 0], [np.nan, 1]], name="x"), 'sensor "x", row 1, entry 0 is nan'),
        (lambda: Sensor([[1.5, -0.5]]), "row 0, entry 1 is -0.5"),
        (lambda: SensorModel([[1, 0], [1]], [EYE]), "transition, row 1 has 1 entries"),
        (lambda: SensorModel([], [EYE]), "transition is empty"),
        (lambda: SensorModel(np.transpose(CHAIN), [EYE]), "transposed"),
        (lambda: SensorModel(CHAIN, [np.full((3, 2), 0.5)]), "has 3 rows.*transposed"),
        (lambda: SensorModel(CHAIN, []), "sensors is empty"),
        (lambda: SensorModel(CHAIN, [Sensor(EYE, name="x")] * 2), '"x" twice'),
        (lambda: SensorModel(CHAIN, [EYE], objective="bits"), 'objective is "bits"'),
        (lambda: SensorModel(CHAIN, [EYE], start=[1, 0, 0]), "start has shape"),
        (lambda: Sensor(EYE, cost=np.inf), "cost is inf"),
        (lambda: Sensor(EYE, edges=[1, 2]), "2 readings need 1"),
        (lambda: two_state_model(a=1.2), "a is 1.2"),
        (lambda: random_model(5000, 1, 1, seed=0), "limit is 4,096"),
        (lambda: load_model("radar-ring", cells=10**9), "limit is 4,096"),
        (lambda: load_model("radar-ring", cell=3), 'unknown parameter "cell"'),
        (lambda: load_model("radar"), 'unknown task "radar".*"radar-ring"'),
    ],
)
def test_bad_input_names_the_place(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_model_is_immutable_even_after_pickling():
    source = np.array(CHAIN)
    model = SensorModel(source, [EYE])
    source[0] = 0.5
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each == SensorModel(CHAIN, [EYE])
        with pytest.raises(ValueError, match="read-only"):
            each.sensors[0].matrix[0, 0] = 0
        with pytest.raises(AttributeError):
            each.objective = "error"


@pytest.mark.parametrize("name", [name for name in reference("task_matrices") if name != "about"])
def test_tasks_match_their_published_matrices(name):
    model, published = load_model(name), reference("task_matrices")[name]
    matrices = [model.transition, *(sensor.matrix for sensor in model.sensors)]
    assert [each.ravel() @ np.cos(1 + np.arange(each.size)) for each in matrices] == pytest.approx(
        published["checksums"], abs=1e-9
    )
    assert [list(model.sensor_names), model.costs.tolist(), model.states[-1]] == [
        published[key] for key in ("sensors", "costs", "last_state")
    ]


def test_imports_stay_light():
    loaded = "import sys, {}; print(sorted({{'torch', 'matplotlib', 'pandas', 'numba'}} & set(sys.modules)))"
    assert python(loaded.format("hmm_sched_env, hmm_sched_agents")) == "['numba']"
    assert python(loaded.format("hmm_sched_experiments.cli")) == "[]"


def test_editing_a_kernel_leaves_no_stale_caller(tmp_path):
    header = "from hmm_sched_env._numerics.jit import kernel\n"
    (tmp_path / "outer.py").write_text(
        f"{header}from inner import value\n@kernel\ndef doubled():\n    return 2 * value()\n"
    )
    for value in (1, 20):
        (tmp_path / "inner.py").write_text(f"{header}@kernel\ndef value():\n    return {value}\n")
        assert python("import outer; print(outer.doubled())", cwd=tmp_path) == str(2 * value)


def test_a_default_start_follows_a_new_transition_and_a_chosen_one_stays():
    moves = [[0.9, 0.1], [0.3, 0.7]]
    assert two_state_model().replace(transition=moves).start == pytest.approx([0.75, 0.25])
    assert two_state_model().replace(start=[1, 0]).replace(transition=moves).start.tolist() == [1, 0]


def test_editing_the_simd_code_leaves_no_stale_kernel(tmp_path):
    shutil.copytree(ROOT / "hmm_sched_env", tmp_path / "hmm_sched_env", ignore=shutil.ignore_patterns("__pycache__"))
    code = "from hmm_sched_env.simulation.stepping import advance; print(advance.py_func.__qualname__)"
    names = [python(code, cwd=tmp_path)]
    for name in ("simd", "xlogx"):
        with (tmp_path / "hmm_sched_env" / "_numerics" / f"{name}.py").open("a") as source:
            source.write("# edited\n")
        names.append(python(code, cwd=tmp_path))
    assert len(set(names)) == 3


def test_a_subnormal_leak_still_carries_all_of_the_chance():
    moves = np.array([[1, 1e-320, 3e-320], [0, 1, 0], [0, 0, 1]])
    assert markov_chain.long_run(moves, np.eye(3)[0]).occupancy == pytest.approx([0, 0.25, 0.75], abs=1e-3)
