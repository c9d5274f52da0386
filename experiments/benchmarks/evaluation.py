"""Certified evaluation on random two-state models, and one step of a `Scheduler`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import seconds_per_call

import hmm_sched_agents as hs
from hmm_sched_env import load_model, two_state_model


def timed(times: list[float], function: Callable[..., Any], *arguments: Any) -> Any:
    began = time.perf_counter()
    result = function(*arguments)
    times.append(time.perf_counter() - began)
    return result


def main() -> None:
    rng = np.random.default_rng(1)
    evaluations = []
    searches = []
    slow = 10 ** rng.uniform([-4, -4, -2.5, -2.5], [-1, -1, 0, 0], (40, 4))  # and as many that nearly alternate
    for parameters in [(0.8, 0.8, 0.5, 0.5), *rng.random((120, 4)), *slow, *np.abs([1, 1, 0, 0] - slow)]:
        model = two_state_model(*parameters)
        best = timed(searches, hs.optimal_threshold, model)
        for agent in (best, hs.FixedAgent(0), hs.AlternatingAgent(), hs.GreedyAgent(model), hs.Eq114Agent(model)):
            loss = timed(evaluations, hs.evaluate, model, agent)
            assert loss.certified and loss.width < 1e-9
    for name, times in [("evaluate", evaluations[5:]), ("optimal_threshold", searches[1:])]:
        print(f"\n{name}: median {1e3 * np.median(times):.2f} ms, slowest {1e3 * max(times):.0f} ms")
    model = load_model("office")
    agents = {"optimal": hs.solve(model).agent, "greedy": hs.GreedyAgent(model), "timer": hs.timer(model, 3, 7)}
    agents |= {"ppo": hs.train(model, steps=2048), "fitted": hs.train(model, "fitted")}
    for name, agent in (agents | {"within a budget": hs.solve(model, budget=0.05).agent}).items():
        scheduler = hs.Scheduler(model, agent)
        (step,) = seconds_per_call(lambda live=scheduler: (live.choose(), live.measure(300.0)))
        print(f"Scheduler step, {name}: {1e6 * step:.1f} µs")


if __name__ == "__main__":
    main()
