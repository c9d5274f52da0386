"""Solve every task and rewrite the brackets that ship with the library."""

import json
import math
from pathlib import Path

from hmm_sched_agents import solve
from hmm_sched_agents.solvers import regret as regrets
from hmm_sched_agents.two_state.theory import is_special
from hmm_sched_env import load_model, task_names
from hmm_sched_env._support.writing import write_atomically


def main() -> None:
    optima = {}
    for name in task_names():
        model = load_model(name)
        digits = 10 if is_special(model) else 6
        optimum = regrets.describe_solution(model, solve(model, tol=10.0**-digits, work=1.5e11))
        print(f"{name}: {optimum}", flush=True)
        optima[model.fingerprint] = {
            "task": name,
            "low": math.floor(optimum.low * 10**digits) / 10**digits,
            "high": math.ceil(optimum.high * 10**digits) / 10**digits,
            "certified": optimum.certified,
            "sensor_share": optimum.sensor_share.round(4).tolist(),
        }
    write_atomically(Path(regrets.__file__).with_name("optima.json"), json.dumps(optima, indent=1) + "\n")


if __name__ == "__main__":
    main()
