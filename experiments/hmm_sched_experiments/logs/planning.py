"""From a labelled log, costs and a budget to a schedule, with every choice made by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hmm_sched_agents import PlanAgent
from hmm_sched_env import SensorModel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.checks import as_number, quoted
from hmm_sched_env._support.files import blaming
from hmm_sched_env._support.progress import working
from hmm_sched_env.inference import binning
from hmm_sched_experiments.logs.fitting import (
    Costs,
    as_costs,
    model_details,
    title_of,
)
from hmm_sched_experiments.logs.folds import SLEEP, WHOLE_LOG, FoldedLog
from hmm_sched_experiments.logs.plan_search import HeldOut, PlanSearch
from hmm_sched_experiments.logs.reading import LogSummary, read_log
from hmm_sched_experiments.logs.sources import LogSource
from hmm_sched_experiments.logs.timers import block_bootstrap

_TIMER_PHASES = 16
_LEAST_CHANCE = 1e-15  # keeps a log loss finite


@dataclass(frozen=True)
class Plan:
    """A schedule for a log's sensors. `Scheduler(plan.model, plan.agent)` runs it.

    Attributes:
        model: It has sleep first, and then every sensor that was given.
        agent: When to look, and with what.
        scores: The `error`, `log_loss` and `cost` of the `"plan"`, of the best `"timer"` at that cost, and of
            `"never look"`. Each row but the first also has `difference`, the plan's error less its own,
            with a 95% interval `low` to `high`.
        cross_validated: False if the label changed too seldom, so that the scores are on the rows that were fitted.
        notes: In plain words, where the plan is no better than those two.
        summary: What became of the log's rows.
    """

    model: SensorModel
    agent: PlanAgent
    scores: pd.DataFrame
    cross_validated: bool
    notes: tuple[str, ...]
    summary: LogSummary


def plan_log(log: LogSource, sensors: Costs, *, label: str, budget: float, **layout: Any) -> Plan:
    """Return a model and an agent that keep to `budget`, and how well they do on rows that they were not fitted to.

    Args:
        log: A log, as `read_log` takes it.
        sensors: A mapping of columns to the cost of one read. In a list of columns, each costs 1.
        label: The column of true states.
        budget: The mean cost of a step, in the costs' unit.
        **layout: The options of `read_log`, such as `time` and `run`.
    """
    costs = {
        name: as_number(1.0 if cost is None else cost, f"the cost of {quoted(name)}", least=0)
        for name, cost in as_costs(sensors).items()
    }
    budget = as_number(budget, "budget", least=1e-100)
    table = read_log(log, list(costs), label=label, **layout)
    with blaming(title_of(table)), working("Planning"):
        folded = FoldedLog(table, costs, label)
        search = PlanSearch(folded, budget)
        held_out = search.best_rule()
        scores = _scores(folded, search, held_out)
        model = folded.model(search.settings, WHOLE_LOG).replace(**model_details(table, layout))
        agent = search.priced(model, WHOLE_LOG, held_out.rule)
    return Plan(model, agent, scores, folded.has_folds, _notes(scores, folded), table.attrs["summary"])


def _scores(log: FoldedLog, search: PlanSearch, plan: HeldOut) -> pd.DataFrame:
    """Return the held-out scores of the plan, of the best timer at the same cost, and of never looking."""

    def beliefs_under(choices: IntArray) -> FloatArray:
        return log.beliefs(choices, search.turns, search.settings, held_out=True)

    spent = float(log.costs[plan.sensors[log.is_logged]].sum() / len(log))
    timers = search.timer_choices(search.turns, spent, _TIMER_PHASES)
    schedules = {  # each with its beliefs in every phase, and its cost
        "plan": ([plan.beliefs], spent),
        "timer": ([beliefs_under(choices) for choices in timers], min(spent, log.costs[search.turns].mean())),
        "never look": ([beliefs_under(np.full(len(log), SLEEP))], 0.0),
    }
    rows = log.labelled_rows
    truth = log.labels[rows]
    table, errors = {}, {}
    for name, (phases, cost) in schedules.items():
        errors[name] = np.mean([beliefs[rows].argmax(axis=1) != truth for beliefs in phases], axis=0)
        log_loss = np.mean([-np.log(np.maximum(beliefs[rows, truth], _LEAST_CHANCE)).mean() for beliefs in phases])
        difference = (np.nan,) * 3 if name == "plan" else block_bootstrap(errors["plan"] - errors[name], truth)
        table[name] = (errors[name].mean(), log_loss, cost, *difference)
    columns = ["error", "log_loss", "cost", "difference", "low", "high"]
    return pd.DataFrame.from_dict(table, "index", columns=columns).rename_axis("name")


def _notes(scores: pd.DataFrame, log: FoldedLog) -> tuple[str, ...]:
    notes = []
    if not log.has_folds:
        changes = len(binning.label_changes(log.labels))
        notes.append(
            f"The label changes only {changes} times, too few to cross-validate. The plan uses safe defaults, and "
            "these scores are on the rows that it was fitted to, so they flatter it."
        )
    advice = {
        "timer": ("a timer at the same cost", "A timer is simpler."),
        "never look": ("never looking", "The sensors may not be worth reading."),
    }
    for name, (rival, hint) in advice.items():
        if scores.difference[name] >= 0:
            notes.append(f"The plan is no better than {rival}. {hint}")
        elif scores.high[name] >= 0:
            notes.append(f"The plan is no better than {rival}, as far as this log can show: its lead could be chance.")
    return tuple(notes)
