"""A scheduler as one C header, for a microcontroller."""

import contextlib
import re
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from hmm_sched_agents.abilities import CForm, HasCForm, count_alphas
from hmm_sched_agents.agent import Agent
from hmm_sched_agents.binding import Binding, bind
from hmm_sched_agents.budget import PATIENCE, RETRY, SLACK, Cap
from hmm_sched_agents.deployment.scheduler import Scheduler
from hmm_sched_agents.evaluation.evaluate import evaluate_binding
from hmm_sched_agents.evaluation.result import Evaluation
from hmm_sched_agents.evaluation.run_length import default_steps
from hmm_sched_agents.evaluation.runs import selection_seed, start_runs
from hmm_sched_agents.policies.plan import HORIZON, MOST_SAVED
from hmm_sched_env import SensorModel
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.checks import as_count, quoted
from hmm_sched_env._support.files import PathLike
from hmm_sched_env._support.writing import write_atomically

_FAINTEST = 1e-18  # Its square is still a normal `float`.
_LARGEST_INDEX = 2**15 - 1  # of an `int` on an 8-bit processor
_SLOWEST = 1e5  # mixing time; past it, a step's change to the belief is lost in a `float`'s rounding
_STEPS_SAVED = 1e5
_WIDTH = 0.004  # of the loss
_MEASURES = ("Entropy", "Error", "Variance", "Decision")  # the objectives that the template has arithmetic for
_PRUNING_RUNS, _PRUNING_SAMPLES = 256, 40

Tables = dict[str, np.ndarray]
Functions = dict[str, tuple[CForm, Any]]  # the form and the agent of each C function that chooses, with callers last


@dataclass(frozen=True)
class Export:
    """A C header, and what it achieves on the model.

    Attributes:
        code: Its text.
        table_bytes: The size of its constant tables.
        agent: The agent that it holds, with only the alpha vectors that fit.
        loss: That agent's average loss and cost.
        unpruned: The same for the agent as it was given, or None if nothing was dropped.
    """

    code: str
    table_bytes: int
    agent: Agent
    loss: Evaluation
    unpruned: Evaluation | None


def export_c(
    scheduler: Scheduler, path: PathLike | None = None, *, name: str = "node", max_bytes: int = 4096
) -> Export:
    """Return the scheduler's model and agent as a C99 header, and write it to `path` if that is given.

    Args:
        scheduler: Of a plan, a cycle or timer, a threshold, greedy, or an agent from `solve`.
        path: The header file.
        name: The prefix of every C name.
        max_bytes: The most that the tables may take. Alpha vectors are dropped to fit.
    """
    model, whole = getattr(scheduler, "model", None), getattr(scheduler, "agent", None)
    if not isinstance(model, SensorModel) or whole is None:
        raise ValueError(f"export takes a Scheduler of a single model, not a {type(model or scheduler).__name__}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise ValueError(f"name is {quoted(name)}; it must be a C identifier that starts with a letter, such as node")
    if max(model.transition.size, model.tables.likelihood.size) > _LARGEST_INDEX or model.mixing_time > _SLOWEST:
        raise ValueError(
            f"export takes tables of {_LARGEST_INDEX:,} entries and a mixing time of {_SLOWEST:,.0f} at most"
        )
    if type(model.objective).__name__ not in _MEASURES:
        raise ValueError(f"the objective {model.objective} has no form in C")
    functions = _functions(model, whole)
    binding = bind(model, whole)
    cap, n_alphas = binding.new_cap(), count_alphas(whole)
    alpha_bytes = 4 * model.n_states + 2
    other_bytes = _size(_tables(model, functions, cap)) - alpha_bytes * n_alphas
    if as_count(max_bytes, "max_bytes") < (least := other_bytes + alpha_bytes * min(2, n_alphas)):
        raise ValueError(f"max_bytes is {max_bytes:,}, but this model and agent need at least {least:,}")
    agent, loss, unpruned = whole, _scored(binding), None
    if n_alphas > (room := (max_bytes - other_bytes) // alpha_bytes):
        agent = whole.pruned(model, room, _visited_beliefs(binding))
        agent.budget = whole.budget
        functions, loss, unpruned = _functions(model, agent), _scored(bind(model, agent)), loss
        if agent.budget is not None and loss.cost > SLACK * agent.budget:
            raise ValueError(
                f"in {max_bytes:,} bytes the agent would spend {loss.cost:.4g}, over its budget; raise max_bytes"
            )
    tables = _tables(model, functions, cap)
    code = _render(name, model, functions, tables, cap)
    if path is not None:
        write_atomically(path, code)
    return Export(code, _size(tables), agent, loss, unpruned)


def _scored(binding: Binding) -> Evaluation:
    """Simulate for longer, within reason, if the usual interval is too wide to check a device against."""
    loss = evaluate_binding(binding)
    longer = min((loss.width / max(_WIDTH * abs(loss.value), 1e-9)) ** 2, 10)
    return evaluate_binding(binding, steps=int(longer * default_steps(binding))) if longer > 1.5 else loss


def _visited_beliefs(binding: Binding) -> FloatArray:
    runs, samples = start_runs(binding, _PRUNING_RUNS, selection_seed()), []
    for _ in range(_PRUNING_SAMPLES):
        for _ in range(int(np.clip(binding.problem.mixing_time / 2, 1, 200))):
            runs.choose()
            runs.advance()
        samples.append(runs.beliefs.copy())
    return np.concatenate(samples)


def _functions(model: SensorModel, agent: Any, name: str = "agent") -> Functions:
    exportable = bind(model, agent).ability(HasCForm)
    form = exportable.c_form(model, name) if exportable else None
    if form is None or (form.has_state and name != "agent"):
        raise ValueError(
            f"{getattr(agent, '__name__', type(agent).__name__)} cannot be exported; plans, cycles, timers, "
            "thresholds, greedy and the solver's alpha vectors can"
        )
    functions: Functions = {}
    for part_name, part in form.parts.items():
        functions |= _functions(model, part, part_name)
    return functions | {name: (form, agent)}


def _tables(model: SensorModel, functions: Functions, cap: Cap | None) -> Tables:
    laws = {"start": model.start, "transition": model.transition, "likelihood": model.tables.likelihood}
    tables: dict[str, Any] = {key: np.where(law > 0, np.maximum(law, _FAINTEST), 0) for key, law in laws.items()}
    tables |= {"first_branch": model.tables.first_branch, "projection": model.objective.projection}
    if any(edges := [sensor.edges or () for sensor in model.sensors]):
        tables |= {"edges": np.concatenate(edges), "first_edge": np.cumsum([0, *map(len, edges)])}
    if cap:
        tables |= {"costs": model.costs, "fallbacks": cap.fallbacks}
    for form, _ in functions.values():
        tables |= form.tables
    return {key: np.ravel(table) for key, table in tables.items() if table is not None and np.size(table)}


def _size(tables: Tables) -> int:
    return sum(table.size * (4 if table.dtype.kind == "f" else 2) for table in tables.values())


def _render(name: str, model: SensorModel, functions: Functions, tables: Tables, cap: Cap | None) -> str:
    import jinja2

    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "literal": _literal,
        "comment": lambda text: re.sub(r"[^\w .,()+=<>-]", "_", text, flags=re.A),
    }
    (form, agent), objective = functions["agent"], model.objective
    legend = [("States", model.states), ("Sensors", model.sensor_names), ("Decisions", objective.decisions)]
    legend += [(f"Readings of {sensor.name}", sensor.readings) for sensor in model.sensors]
    missing = []
    for value in model.missing or ():
        with contextlib.suppress(ValueError):  # A word never reaches C.
            missing.append(float(value))
    return environment.from_string(resources.files(__package__).joinpath("header.h.jinja").read_text()).render(
        p=name,
        P=name.upper(),
        model=model,
        legend=[(title, names) for title, names in legend if names],
        measure=type(objective).__name__,
        columns=model.n_states if objective.projection is None else objective.projection.shape[1],
        missing=[value for value in missing if np.isfinite(value)],
        outer_rule=form.rule,
        rules={name: (form.rule, agent) for name, (form, agent) in functions.items()},
        tables=tables,
        cap=cap,
        most_credit=cap and float(cap.credit[0] + _STEPS_SAVED * abs(cap.income)),
        least_debt=form.rule == "plan" and -MOST_SAVED * HORIZON * agent.budget,
        patience=PATIENCE,
        retry=RETRY,
        faintest=_FAINTEST,
    )


def _literal(value: float) -> str:
    if isinstance(value, int | np.integer):
        return str(value)
    if abs(value) > float(np.finfo(np.float32).max):
        raise ValueError(f"{value:g} is too large for a C float")
    return f"{np.float32(value)!s}f" if abs(value) > 1e-37 else "0.0f"
