import os

import pytest

os.environ |= {"HMM_SCHED_QUIET": "1", "MPLBACKEND": "agg", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run `hmm-sched` in a scratch folder, and return its status, standard output and standard error."""
    from hmm_sched_experiments.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main([str(each) for each in arguments]), *capsys.readouterr()

    return run
