"""Controlled models: stepping beside NumPy, and the solver's gap in 10 s. With `learners`, the learners' excess."""

import sys
import time

import numpy as np

from hmm_sched_agents import evaluate, optimal_loss, solve, train
from hmm_sched_env import Sensor, SensorModel, load_model, task_names, with_battery, with_switching_cost


def random_machine(n: int, seed: int) -> SensorModel:
    """Return a machine that wears unseen, with two inspections, a partial repair and a replacement."""
    rng, states, blind = np.random.default_rng(seed), np.arange(n), np.ones((n, 1))
    wear = np.triu(rng.dirichlet([0.4] * n, n), 1) * rng.uniform(0.03, 0.25) + np.diag([0.02] * (n - 1), 1)
    wear += np.diag(1 - wear.sum(axis=1))
    damage = np.sort(rng.exponential(1, n)) ** 2 * (states > 0) + rng.uniform(5, 40) * (states == n - 1)
    repair = np.tril(rng.dirichlet([1] * n, n))

    def inspection(sharpness: float, readings: int) -> np.ndarray:
        noise = rng.dirichlet([1] * readings, n)
        return (1 - sharpness) * noise + sharpness * np.eye(readings)[states * readings // n]

    sensors = [
        Sensor(blind, cost=damage),
        Sensor(inspection(0.5, 2), cost=damage + rng.uniform(0.05, 0.4)),
        Sensor(inspection(0.9, 3), cost=damage + rng.uniform(0.5, 2)),
        Sensor(blind, cost=damage + rng.uniform(2, 6), transition=repair / repair.sum(axis=1, keepdims=True) @ wear),
        Sensor(blind, cost=damage + rng.uniform(10, 25), transition=wear[[0] * n]),
    ]
    return SensorModel(wear, sensors, start=np.eye(n)[0], objective="cost")


TASKS = {name: model for name in task_names() if (model := load_model(name)).is_controlled}
OTHERS = {
    "A random machine, 5 states": random_machine(5, seed=11),
    "A random machine, 12 states": random_machine(12, seed=12),
    "`drill-wear` with a switching cost": with_switching_cost("drill-wear", 0.1),
    "`office` on a battery": with_battery("office", capacity=5, energy=[0, 1, 1, 2, 2], harvest=0.15),
}


def stepping_and_solving() -> None:
    import peers
    from environment import native, with_actions
    from timing import heading, race

    heading("1,024 environments beside NumPy")
    for name, model in (TASKS | OTHERS).items():
        race(
            name, native(model, 1024), with_actions(peers.controlled_numpy_step(model, 1024), model.n_sensors, 1024), 3
        )
    print("\n| Model | `low` | `high` | Gap | Seconds |\n|---|---|---|---|---|")
    for name, model in (TASKS | OTHERS).items():
        solve(model, work=1e8)
        began, found = time.perf_counter(), solve(model, seconds=9)
        gap, took = 1 - found.low / found.high, time.perf_counter() - began
        print(f"| {name} | {found.low:.6f} | {found.high:.6f} | {gap:.3%} | {took:.1f} |", flush=True)


def learners(algorithms: list[str]) -> None:
    print("\n| Model | Learner | Excess over `high`, by seed | Widest error | Slowest |\n|---|---|---|---|---|")
    for algorithm in algorithms:
        for name, model in (TASKS | OTHERS).items():
            high, seeds = optimal_loss(model).high, 5 if name in TASKS and algorithm != "dqn" else 1
            losses, times = [], []
            for seed in range(seeds):
                began, agent = time.process_time(), train(model, algorithm, seed=seed)
                times.append(time.process_time() - began)
                losses.append(evaluate(model, agent, steps=10**6 if algorithm == "fitted" else 10**7))
            excess = ", ".join(f"{loss.value / high - 1:.1%}" for loss in losses)
            error = max(loss.width for loss in losses) / 2 / high
            print(f"| {name} | {algorithm} | {excess} | ± {error:.1%} | {max(times):.0f} s |", flush=True)


if __name__ == "__main__":
    learners(sys.argv[2:] or ["fitted", "ppo", "dqn"]) if sys.argv[1:2] == ["learners"] else stepping_and_solving()
