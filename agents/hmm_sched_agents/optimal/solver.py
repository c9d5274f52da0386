"""`solve`: the best agent for any model, and proof of how good it is."""

import math

import numpy as np

from hmm_sched_agents.agent import Agent, Randomised
from hmm_sched_agents.baselines import FixedAgent
from hmm_sched_agents.evaluation.average_loss import evaluate
from hmm_sched_agents.evaluation.simulation import SCORING_SEED, default_steps
from hmm_sched_agents.optimal.budgets import solve_within_budget
from hmm_sched_agents.optimal.independent import independent_chains, price_the_look
from hmm_sched_agents.optimal.planes import PlaneAgent
from hmm_sched_agents.optimal.solution import Solution
from hmm_sched_agents.optimal.threshold import optimal_threshold
from hmm_sched_agents.optimal.tuning import baseline_agents, pick_best
from hmm_sched_agents.two_state_theory import why_not_special
from hmm_sched_env import Estimate, SensorModel
from hmm_sched_env.chains.bracket import Bracket
from hmm_sched_env.chains.problem import Allowance, Problem
from hmm_sched_env.model import check_model
from hmm_sched_env.progress import Deadline, working
from hmm_sched_env.validation import as_number

DEFAULT_WORK = 1e11  # about 20 s
_NOISE = 1e-3  # Within this share of the loss, simulation cannot tell agents apart.
_LEAST_SECONDS = 0.7  # for ranking the baselines, even when time is up


def solve(
    model: SensorModel,
    *,
    tol: float = 1e-5,
    seconds: float | None = None,
    budget: float | None = None,
    work: float | None = None,
    interruptible: bool = False,
) -> Solution:
    """Return the best agent found, and a bracket on the least average loss of any policy.

    Args:
        model: The model to solve.
        tol: Stop once `high - low` is this small.
        seconds: Stop after this long. The bracket is valid whenever the search stops.
        budget: Find the least uncertainty at a mean cost of at most this much a step, in the costs' own unit.
        work: Stop after this many multiplications, which gives the same result on any machine. Without
            `seconds` it defaults to 1e11, about 20 s.
        interruptible: On Ctrl-C, return the best so far.
    """
    check_model(model)
    tol = as_number(tol, "tol", least=0)
    deadline = Deadline(seconds)
    usual_work = DEFAULT_WORK if seconds is None else math.inf
    work = usual_work if work is None else as_number(work, "work", least=0)
    with working("Solving"):
        if budget is not None:
            return solve_within_budget(model, as_number(budget, "budget"), tol, work, deadline, interruptible)
        search = _Search(model, tol)
        try:
            search.run(work, deadline)
        except KeyboardInterrupt:
            if not interruptible:
                raise
            deadline = Deadline(0)
        return search.finish(deadline)


class _Search:
    """The bounds so far, and the agents that have been scored."""

    def __init__(self, model: SensorModel, tol: float) -> None:
        self.model, self.tol = model, tol
        self.bracket = Bracket(Problem(model))
        self.scored: list[tuple[Agent, Estimate]] = []
        self.cut_short = True

    @property
    def known(self) -> float:
        return min((loss.high for _, loss in self.scored), default=math.inf)

    def run(self, work: float, deadline: Deadline) -> None:
        model, bracket = self.model, self.bracket
        if why_not_special(model) is None and model.mixing_time < 2e4:
            self._score(optimal_threshold(model, seconds=deadline.left(0.3)), deadline.left(0.2))
        elif model.n_states > 8 and len(chains := independent_chains(model)) > 1:
            low, agent = price_the_look(model, chains, Deadline(deadline.left(0.4)))
            bracket.low = max(bracket.low, low)
            if agent:
                self._score(agent, deadline.left(0.5), effort=min(12.0, work / 1e10 + 1))
        searching = Deadline(deadline.left(1.0 if model.n_states <= 4 else 0.9))
        if self.known - bracket.low > self.tol:
            bracket.narrow(self.tol, Allowance(work, searching), self.known)
        self.cut_short = searching.passed

    def finish(self, deadline: Deadline) -> Solution:
        """Return the best agent. Where the bracket is wide, a baseline might be, so they are tried too."""
        planes = PlaneAgent.of(self.bracket)
        low = self.bracket.low
        if planes:
            self.scored.append((planes, Estimate.bracket(low, planes.high)))
        if self.known - low > max(1e-5, _NOISE * abs(low)):
            deadline = Deadline(None if deadline.seconds is None else max(deadline.left() or 0, _LEAST_SECONDS))
            rivals = [agent for agent, _ in self.scored] + [
                agent
                for agent in baseline_agents(self.model, seconds=deadline.left(0.3)).values()
                if not isinstance(agent, Randomised)
            ]
            self._score(pick_best(self.model, rivals, Deadline(deadline.left(0.5))), deadline.left())
        agent, loss = self._best()
        agent.made_for(self.model)
        high = float(max(low, loss.high))  # A simulated interval may fall just short of the proof.
        return Solution(agent, float(low), high, loss.certified, self.cut_short, fingerprint=self.model.fingerprint)

    def _best(self) -> tuple[Agent, Estimate]:
        """Return the lowest `high`. A proof gives way only to a simulation that clearly beats it."""
        most = Estimate.bracket(*self.model.loss_range)
        scored = [*self.scored, (FixedAgent(int(np.argmin(self.model.costs))), most)]
        return min(scored, key=lambda pair: pair[1].high + (0 if pair[1].certified else pair[1].width))

    def _score(self, agent: Agent, seconds: float | None, effort: float = 1.0) -> None:
        steps = int(effort * default_steps(self.model, agent))
        self.scored.append((agent, evaluate(self.model, agent, steps=steps, seconds=seconds, seed=SCORING_SEED)))
