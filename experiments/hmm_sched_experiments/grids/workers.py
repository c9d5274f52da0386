"""Each run is done in a child process on one core, so that a crash costs one run and runs never share state.

A local thread and a Dask worker's thread both call `run_in_child`, and each keeps its child for the next run.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from typing import Any

_ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
_children: dict[int, "subprocess.Popen[bytes]"] = {}


def run_in_child(run: object) -> dict[str, Any]:
    """Return the run's result, or `{"error": ...}`."""
    child = _children.get(threading.get_ident())
    if child is None or child.poll() is not None:
        environment = os.environ | _ONE_CORE | {"HMM_SCHED_QUIET": "1"}
        # In a session of its own, Ctrl-C reaches the parent alone. The child ends when its input closes.
        child = _children[threading.get_ident()] = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
    assert child.stdin and child.stdout
    try:
        pickle.dump(run, child.stdin)
        child.stdin.flush()
        return pickle.load(child.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        child.kill()
        return {"error": f"the worker process died with exit status {child.wait()}"}


def stop_children() -> None:
    while _children:
        child = _children.popitem()[1]
        child.kill()
        child.wait()


def _serve() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a learner prints must not mix with the results.
    requests = os.fdopen(os.dup(0), "rb")
    runs = queue.Queue[Any]()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    from hmm_sched_experiments.grids.execution import execute

    def listen() -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                runs.put(pickle.load(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            result = execute(runs.get())
        except (Exception, SystemExit) as error:
            result = {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
        pickle.dump(result, results)
        results.flush()


if __name__ == "__main__":
    _serve()
