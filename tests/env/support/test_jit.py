import os
import shutil

import pytest
from oracles import python


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_compile_cache_is_a_miss(tmp_path, suffix):
    (tmp_path / "mine.py").write_text(
        "from hmm_sched_env._numerics.jit import kernel\n@kernel\ndef one():\n    return 1\n"
    )
    code = "import mine; print(mine.one(), sum(mine.one.stats.cache_hits.values()))"
    assert python(code, cwd=tmp_path) == "1 0"
    next(tmp_path.rglob(f"*.{suffix}")).write_bytes(b"")
    assert [python(code, cwd=tmp_path) for _ in range(2)] == ["1 0", "1 1"]


def test_code_that_was_cached_under_another_signature_is_a_miss(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from hmm_sched_env._numerics.jit import kernel\n@kernel\ndef second(row):\n    return row[1]\n"
    )
    both = "import mine, numpy as np; print(mine.second(np.arange(4)), mine.second(np.arange(4)[::2]))"
    assert python(both, cwd=tmp_path) == "1 2"
    shutil.copy(*sorted(tmp_path.rglob("*.nbc")))
    assert python("import mine, numpy as np; print(mine.second(np.arange(4)[::2]))", cwd=tmp_path) == "2"


def test_a_kernel_is_compiled_again_when_an_imported_constant_changes(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from hmm_sched_env._numerics.jit import kernel\nfrom other import SIZE\n@kernel\ndef f():\n    return SIZE\n"
    )
    for size in ("1", "20"):
        (tmp_path / "other.py").write_text(f"SIZE = {size}")
        assert python("import mine; print(mine.f())", cwd=tmp_path) == size


def test_a_full_cache_disk_is_no_loss(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from hmm_sched_env._numerics.jit import kernel\n@kernel\ndef one():\n    return 1\n"
    )
    code = """
import mine, numba.core.caching as caching
def full(*_):
    raise OSError(28, "No space left on device")
caching.IndexDataCacheFile.save = full
print(mine.one())
"""
    assert python(code, cwd=tmp_path) == "1"


def test_everything_runs_without_the_compiler():
    code = """
import hmm_sched_agents as hs, hmm_sched_env as he
model = he.load_model("pump-monitor")
run = hs.rollout(model, hs.GreedyAgent(model, cost_weight=0.1), 30)
bracket = he.entropy_rate(model, 2, tol=1e-3)
print(run.readings, run.losses.sum().round(9), he.viterbi(model, [[1, 1], [0, -1]]), round(bracket.low, 6))
print(round(hs.evaluate(he.two_state_model(), hs.ThresholdAgent(0.5)).value, 9))
"""
    assert python(code, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}) == python(code)
