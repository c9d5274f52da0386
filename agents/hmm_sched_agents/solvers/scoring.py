"""The upper end of a solution's bracket."""

from hmm_sched_agents.agent import Agent
from hmm_sched_agents.binding import bind
from hmm_sched_agents.evaluation.evaluate import evaluate_binding
from hmm_sched_agents.evaluation.run_length import default_steps
from hmm_sched_agents.evaluation.runs import SCORING_SEED
from hmm_sched_env import Estimate
from hmm_sched_env._support.estimate import check_order
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.model.problem import Problem

_TRIES = 4


def score_above(problem: Problem, agent: Agent, low: float, allowance: Allowance, effort: float = 1.0) -> Estimate:
    """Return the agent's loss, which a proof says is at least `low`.

    An interval that ends under `low` is one of the 5% that miss, so the agent is simulated again for longer. A proof
    under `low` raises, and so does a simulation that is six standard errors under it.
    """
    binding = bind(problem, agent)
    for attempt in range(_TRIES):
        steps = int(effort * 2**attempt * default_steps(binding))
        loss = evaluate_binding(binding, steps=steps, seed=SCORING_SEED + attempt, allowance=allowance.part(0.8))
        six_errors_up = loss.high if loss.certified else loss.value + 3 * (loss.high - loss.value)
        check_order(low, six_errors_up)
        if low <= loss.high:
            return loss
        if allowance.is_spent:
            break
    return Estimate(loss.value, loss.low, six_errors_up, False)
