"""The choices that make a plan: each sensor's setting, the sensors to take in turn, and the price of a look."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmm_sched_agents import PlanAgent
from hmm_sched_env import SensorModel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_experiments.logs.folds import SLEEP, Fold, FoldedLog, Setting, Settings
from hmm_sched_experiments.logs.timers import timer_choices

_SAFE = Setting(leaves=4, power=0.5)  # for a log that is too short to choose on
_POWERS = 1.0, 0.5
_LEAVES, _MORE_LEAVES = (2, 4), (2, 4, 8)
_MOST_LABELS_FOR_FEW_LEAVES = 4  # Few labels seldom need more bins, and on a drifting sensor more did harm.
_CANDIDATES, _MOST_TURNS = 8, 5
_PHASES = 4  # that a timer is averaged over

# What each of these must multiply the Brier score by, at most
_WORTH_A_TURN, _WORTH_A_FREE_CHOICE = 0.99, 0.95
_WORTH_A_SECOND_SENSOR = 1.05  # A lone one may drift in ways that this log does not show.

_PRICE_SPAN, _BISECTIONS = 14, 12  # of the price's logarithm
_MOST_ROWS_FOR_A_PRICE = 200_000


class Rule(NamedTuple):
    """Which sensor a plan reads when it looks."""

    turns: Sequence[int]
    picks_best: bool  # among `turns`, and not the next in turn


class HeldOut(NamedTuple):
    """What a rule did on each row, in a plan that had not seen the row's fold."""

    rule: Rule
    sensors: IntArray
    beliefs: FloatArray


class PlanSearch:
    """The choices for one log and budget. Making it settles all but the rule and the price.

    Attributes:
        settings: The best of each sensor, alone on a timer.
        turns: The sensors of the best timer.
    """

    def __init__(self, log: FoldedLog, budget: float) -> None:
        self._log, self._budget = log, budget
        self.settings = {sensor: self._best_setting(sensor) for sensor in log.columns}
        alone = {sensor: self._timer_score([sensor]) for sensor in log.columns}
        self._candidates = sorted(alone, key=alone.__getitem__)[:_CANDIDATES]
        self.turns = self._best_turns(alone[self._candidates[0]])

    def best_rule(self) -> HeldOut:
        """Return the timer's turns, unless a free choice among the best sensors is clearly better."""
        in_turn = self._held_out(Rule(self.turns, picks_best=False))
        if not self._log.has_folds or len(self._candidates) == 1:
            return in_turn
        free = self._held_out(Rule(self._candidates, picks_best=True))
        is_better = self._log.brier(free.beliefs) < _WORTH_A_FREE_CHOICE * self._log.brier(in_turn.beliefs)
        return free if is_better else in_turn

    def priced(self, model: SensorModel, fold: Fold, rule: Rule) -> PlanAgent:
        """Return the agent whose price spends the budget on the rows outside `fold`, by bisection."""

        def agent_at(log_price: float) -> PlanAgent:
            return PlanAgent(model, rule.turns, float(np.exp(log_price)), self._budget, rule.picks_best)

        # A look comes when gain * age reaches the price. The gain is at most log(states) for a unit of cost.
        high = np.log(np.log(model.n_states) / self._budget)
        low = high - _PRICE_SPAN
        rows = self._log.training_rows(fold)[-_MOST_ROWS_FOR_A_PRICE:]
        tape = self._log.tape(agent_at(high), self.settings, fold, rows)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if agent_at(middle).spending(tape) > self._budget:
                low = middle
            else:
                high = middle
        return agent_at(high)

    def timer_choices(self, turns: Sequence[int], cost: float, phases: int) -> list[IntArray]:
        """Return the choices, in each of some phases, of the timer that spends `cost` a step on `turns`."""
        mean_cost = self._log.costs[turns].mean()
        rate = cost / mean_cost if mean_cost else 1.0
        return list(timer_choices(len(self._log), turns, rate, SLEEP, phases))

    def _best_setting(self, sensor: int) -> Setting:
        if not self._log.has_folds:
            return _SAFE
        if self._log.columns[sensor].is_coded:
            leaves: Sequence[int] = [_SAFE.leaves]
        else:
            leaves = _LEAVES if len(self._log.states) <= _MOST_LABELS_FOR_FEW_LEAVES else _MORE_LEAVES
        settings = itertools.starmap(Setting, itertools.product(leaves, _POWERS))
        return min(settings, key=lambda setting: self._timer_brier([sensor], {sensor: setting}, held_out=True))

    def _best_turns(self, best_score: float) -> list[int]:
        """Add turns to the best sensor, one at a time, while that improves the timer."""
        turns = self._candidates[:1]
        while self._log.has_folds and len(turns) < _MOST_TURNS:
            longer = [[*turns, sensor] for sensor in self._candidates]
            scores = np.array([self._timer_score(each) for each in longer])
            is_second = np.array([len(set(each)) == len(each) == 2 for each in longer])
            bars = np.where(is_second, _WORTH_A_SECOND_SENSOR, _WORTH_A_TURN)
            best = int(np.argmin(scores / bars))
            if scores[best] > bars[best] * best_score:
                break
            turns, best_score = longer[best], scores[best]
        return turns

    def _timer_score(self, turns: Sequence[int]) -> float:
        """Return the Brier score on held-out rows plus that on fitted ones."""
        return sum(self._timer_brier(turns, self.settings, held_out) for held_out in (True, False))

    def _timer_brier(self, turns: Sequence[int], settings: Settings, held_out: bool) -> float:
        timers = self.timer_choices(turns, self._budget, _PHASES)
        return float(np.mean([self._log.brier(self._log.beliefs(each, turns, settings, held_out)) for each in timers]))

    def _held_out(self, rule: Rule) -> HeldOut:
        tapes = []
        for fold in range(len(self._log.spans)):
            agent = self.priced(self._log.model(self.settings, fold), fold, rule)
            tapes.append(self._log.tape(agent, self.settings, fold, self._log.rows_in(fold)))
            agent.play(tapes[-1])
        sensors, beliefs = zip(*((tape.sensors, tape.beliefs) for tape in tapes), strict=True)
        return HeldOut(rule, np.concatenate(sensors), np.concatenate(beliefs))
