"""Solve every task, or those that are named, and rewrite the brackets that ship with the library."""

import json
import math
import sys
from pathlib import Path

from hmm_sched_agents import solve
from hmm_sched_agents.solvers import regret as regrets
from hmm_sched_agents.two_state.theory import is_special
from hmm_sched_env import load_model, task_names
from hmm_sched_env._support.writing import write_atomically


def main() -> None:
    names, path = sys.argv[1:] or task_names(), Path(regrets.__file__).with_name("optima.json")
    optima = {key: entry for key, entry in json.loads(path.read_bytes()).items() if entry["task"] not in names}
    for name in names:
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
        } | ({"cost": round(optimum.cost, digits)} if model.has_state_costs else {})
    write_atomically(path, json.dumps(optima, indent=1) + "\n")


if __name__ == "__main__":
    main()
