"""A task's name works wherever a model or a fleet does."""

import numpy as np
import pytest

import hmm_sched_agents as hs
import hmm_sched_env as world
import hmm_sched_experiments as experiments

READINGS = np.array([[0, -1], [-1, 1], [1, -1]])
FIXED = hs.FixedAgent(0)
ON_MODELS = {
    "evaluate": lambda model: hs.evaluate(model, FIXED),
    "regret": lambda model: hs.regret(model, FIXED),
    "rollout": lambda model: hs.rollout(model, FIXED, 9).losses,
    "solve": lambda model: hs.solve(model).low,
    "optimal_loss": hs.optimal_loss,
    "baseline_agents": lambda model: list(hs.baseline_agents(model)),
    "tuned_greedy": lambda model: hs.tuned_greedy(model).cost_weight,
    "agents": lambda model: [each(model).model for each in (hs.GreedyAgent, hs.RandomAgent, hs.Eq114Agent)],
    "optimal_threshold": lambda model: hs.optimal_threshold(model).threshold,
    "special_case": hs.special_case,
    "threshold_losses": lambda model: hs.threshold_losses(model, [0.5]),
    "has_unique_invariant_measure": lambda model: hs.has_unique_invariant_measure(model, FIXED),
    "invariant_measure": lambda model: hs.invariant_measure(model, FIXED).weights,
    "step_measure": lambda model: hs.step_measure(model, FIXED, [0.5, 0.5], [1]).weights,
    "Scheduler": lambda model: hs.Scheduler(model, FIXED).belief,
    "filter_beliefs": lambda model: world.filter_beliefs(model, READINGS),
    "smooth_beliefs": lambda model: world.smooth_beliefs(model, READINGS),
    "log_likelihood": lambda model: world.log_likelihood(model, READINGS),
    "viterbi": lambda model: world.viterbi(model, READINGS),
    "fit": lambda model: world.fit(READINGS, initial=model).model,
    "entropy_rate": world.entropy_rate,
    "estimation_entropy": world.estimation_entropy,
    "entropy_terms": lambda model: world.entropy_terms(model, 3).entropy_rate,
    "policy_intervals": lambda model: experiments.policy_intervals(model, FIXED),
}
ON_SLEEPERS = {
    "timer": lambda model: hs.timer(model, 1, 3).sensors,
    "best_timer": lambda model: hs.best_timer(model).sensors,
    "PlanAgent": lambda model: hs.PlanAgent(model, [1], 1.0, 0.1).model,
}
ON_FLEETS = {
    "evaluate": lambda fleet: hs.evaluate(fleet, hs.FleetGreedyAgent(fleet), steps=2000),
    "rollout": lambda fleet: hs.rollout(fleet, hs.FleetRandomAgent(fleet), 9).losses,
    "Scheduler": lambda fleet: hs.Scheduler(fleet, hs.RoundRobinAgent(fleet)).choose(),
}


@pytest.mark.parametrize(
    ("task", "load", "call"),
    [
        pytest.param(task, load, call, id=f"{task}-{name}")
        for task, load, calls in [
            ("two-state", world.load_model, ON_MODELS),
            ("pump-monitor", world.load_model, ON_SLEEPERS),
            ("fleet-channels", world.load_fleet, ON_FLEETS),
        ]
        for name, call in calls.items()
    ],
)
def test_a_name_gives_what_its_problem_does(task, load, call):
    np.testing.assert_equal(call(task), call(load(task)))
