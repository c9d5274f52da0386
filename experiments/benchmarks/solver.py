"""The solver's gap within the time that each kind of model is allowed."""

import time

import numpy as np

from hmm_sched_agents import solve
from hmm_sched_env import Sensor, SensorModel, load_model, random_model, two_state_model


def slowed(model: SensorModel, factor: float) -> SensorModel:
    """Return the model whose chain moves on only one step in `factor`."""
    return model.replace(transition=np.eye(model.n_states) * (1 - 1 / factor) + model.transition / factor)


def sharp(n_states: int) -> SensorModel:
    """Return a random model with sleep and two sensors at a cost, whose readings each favour few states."""
    rng = np.random.default_rng(7)
    sensors = [Sensor(rng.dirichlet(np.full(n_states, 0.05), n_states), cost=cost) for cost in (0.2, 0.3)]
    return random_model(n_states, 1, 1, seed=7).replace(sensors=[np.ones((n_states, 1)), *sensors])


def main() -> None:
    small = {name: load_model(name) for name in ("office", "pump-monitor", "drill-wear", "aircraft")}
    small |= {
        "two-state (.999, .999, .05, .08)": two_state_model(0.999, 0.999, 0.05, 0.08),
        "`pump-monitor` slowed 50-fold": slowed(small["pump-monitor"], 50),
        "random, 4 states": random_model(4, 3, 3, seed=7),
        **{f"random, {n} states, slowed 10-fold": slowed(random_model(n, 3, 3, seed=7), 10) for n in (2, 3, 4)},
    }
    medium = {"random, 16 states": random_model(16, 3, 3, seed=7)}
    medium |= {f"sharp sensors, {n} states, slowed 10-fold": slowed(sharp(n), 10) for n in (8, 16)}
    medium |= {"random, 8 states, slowed 10-fold": slowed(random_model(8, 3, 3, seed=7), 10)}
    medium |= {"random, 16 states, slowed 10-fold": slowed(random_model(16, 3, 3, seed=7), 10)}
    cases = [(name, model, 1e-5, 2) for name, model in small.items()]
    cases += [(name, load_model(name), *rest) for name, *rest in [("channels-3", 1e-4, 5), ("radar-ring", 1e-4, 5)]]
    cases += [(name, model, 0.005 * solve(model, work=1e9).low, 60) for name, model in medium.items()]
    cases += [
        (name, load_model(name), *rest) for name, *rest in [("animal-grid", 1e-3, 30), ("channels-6", 0.012, 300)]
    ]
    print("\n| Model | Gap | Of `high` | Seconds | Target |\n|---|---|---|---|---|")
    for name, model, tol, seconds in cases:
        began = time.perf_counter()
        solution = solve(model, tol=tol, seconds=seconds)
        gap = min(solution.high, solution.simulated.value if solution.simulated else solution.high) - solution.low
        took = time.perf_counter() - began
        target = f"{tol:.1e} in {seconds} s" + (" MISSED" if gap > tol or took > seconds else "")
        print(f"| {name} | {gap:.1e} | {gap / solution.high:.3%} | {took:.1f} | {target} |", flush=True)


if __name__ == "__main__":
    main()
