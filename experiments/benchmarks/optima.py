"""Solve every task and rewrite the brackets that ship with the library."""

import json
from pathlib import Path

from hmm_sched_agents import solve
from hmm_sched_agents.optimal import regrets
from hmm_sched_env import load_model, task_names
from hmm_sched_env.files import write_atomically


def main() -> None:
    optima = {}
    for name in task_names():
        model = load_model(name)
        optimum = regrets.describe_solution(model, solve(model, tol=1e-6, work=2e11))
        print(f"{name}: {optimum}", flush=True)
        optima[model.fingerprint] = {
            "task": name,
            **{key: getattr(optimum, key) for key in ("low", "high", "certified")},
            "sensor_share": optimum.sensor_share.round(4).tolist(),
        }
    write_atomically(Path(regrets.__file__).with_name("optima.json"), json.dumps(optima, indent=1) + "\n")


if __name__ == "__main__":
    main()
