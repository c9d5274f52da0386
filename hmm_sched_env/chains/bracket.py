"""An anytime bracket on a problem's optimum: split for the lower end, merge for the upper, and add beliefs."""

import contextlib
import math
import os

import numpy as np

from hmm_sched_env.chains.growth import first_points, next_points
from hmm_sched_env.chains.merging import Controller, MergedChain
from hmm_sched_env.chains.problem import Budget, OutOfBudget, Problem
from hmm_sched_env.chains.splitting import SplitChain
from hmm_sched_env.progress import working

_GROWTH = float(os.environ.get("G",0.35))
_MOST_SLOTS = 30_000_000  # of 12 bytes, and twice that while the set grows
_MOST_POINTS = 200_000


class Bracket:
    """The best bounds so far. They are valid at every moment, an interrupted one included.

    Attributes:
        low: No policy has a lower average loss.
        controller: The best controller found, if any.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.low = float(problem.tables.costs.min())
        self.controller: Controller | None = None

    @property
    def high(self) -> float:
        return self.controller.high if self.controller else math.inf

    def narrow(self, tol: float, budget: Budget, known: float = math.inf) -> "Bracket":
        """Work until the budget is spent, or `low` is within `tol` of `high` or of a loss `known` to be reached."""
        with working("Bounding") as status, contextlib.suppress(OutOfBudget):
            most = min(_MOST_POINTS, _MOST_SLOTS // np.count_nonzero(self.problem.tables.likelihood))
            if self.problem.model.n_states > most:
                return self
            split, merged = SplitChain(self.problem, budget), MergedChain(self.problem, budget)
            points, idle_rounds, depth = first_points(self.problem), 0, int(os.environ.get("L",4))
            gap = 1.0
            while idle_rounds < 4 and len(split.points) + len(points) <= most:
                if len(points):
                    split.add(points, 0.02 * gap)
                before = self.low
                self.low = max(self.low, split.improve(0.02 * gap))
                if min(self.high, known) - self.low <= tol:
                    break
                regrets = split.action_values - split.action_values.min(axis=1, keepdims=True)
                controller = merged.improve(split.points, split.order, split.visits, regrets <= float(os.environ.get("M",10)) * gap, depth, 0.02 * gap)
                if controller.high < self.high:
                    self.controller = controller
                gap = min(self.high, known) - self.low
                status.detail = f"{self.low:.7f} to {self.high:.7f}"
                if os.environ.get("V"): print(f"{budget.deadline.elapsed:6.2f} N={len(split.points)} nodes={len(controller.sensors)} {self.low:.8f} {controller.high:.8f} {gap:.1e} work {1e15-budget.work:.1e}")
                if gap <= tol:
                    break
                points = next_points(split, merged, max(16, int(_GROWTH * len(split.points))))
                idle_rounds = 0 if len(points) else idle_rounds + 1
        return self
