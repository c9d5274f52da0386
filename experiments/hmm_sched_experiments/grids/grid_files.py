"""A grid file, as the list of runs that it asks for."""

import functools
import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from hmm_sched_agents import learning, policies
from hmm_sched_agents.baselines.catalogue import BASELINES, FLEET_BASELINES
from hmm_sched_agents.learning.training import ALGORITHMS
from hmm_sched_env import fleet_names, load_model, task_names
from hmm_sched_env._support.checks import as_names, listed, quoted
from hmm_sched_env._support.files import PathLike, blaming, check_format, parse, read_document
from hmm_sched_env.model.model_files import model_to_data
from hmm_sched_env.model.problem import Problem
from hmm_sched_env.tasks.loading import load_problem
from hmm_sched_experiments.grids.sources import Learner
from hmm_sched_experiments.user_code import is_reference

FORMAT = 1
MAX_RUNS = 100_000
_BASELINES = BASELINES | FLEET_BASELINES

Count = Annotated[int, Field(strict=True, ge=1)]
Seconds = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**32)]


class _TaskData(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    task: str = Field(validation_alias=AliasChoices("task", "model"))
    name: str | None = None
    solve_seconds: Seconds | None = None


class _AgentData(BaseModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    agent: str
    name: str | None = None
    steps: Count | None = None
    evaluation_steps: Count | None = None


def _named(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _seed_list(value: object) -> object:
    return list(range(min(value, MAX_RUNS + 1))) if type(value) is int else value


class _GridData(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    tasks: Annotated[list[Annotated[_TaskData, _named("task")]], Field(min_length=1, fail_fast=True)]
    agents: Annotated[list[Annotated[_AgentData, _named("agent")]], Field(min_length=1, fail_fast=True)]
    seeds: Annotated[list[Seed], Field(min_length=1, fail_fast=True), BeforeValidator(_seed_list)] = [0]
    steps: Count | None = None
    evaluation_steps: Count | None = None
    solve_seconds: Seconds | None = None
    out: str | None = None


@dataclass(frozen=True)
class Run:
    """One agent on one task with one seed. `task` and `agent` are only what the report calls them."""

    task: str
    agent: str
    seed: int
    model: Problem
    method: str
    learner: Learner | None
    steps: int | None
    evaluation_steps: int | None
    settings: dict[str, Any]
    version: str = metadata.version("hmm-sched")
    solve_seconds: float | None = None
    parameters: dict[str, Any] = field(default_factory=dict)  # of the task, where they are swept

    @property
    def task_key(self) -> str:
        """A name for everything that the optimum's bracket depends on."""
        return f"{self.model.fingerprint}-{self.solve_seconds or 0:g}-{self.version}"

    @functools.cached_property
    def key(self) -> str:
        """A digest of everything that the result depends on."""
        setup = [self.model.fingerprint, self.method, self.seed, self.steps, self.evaluation_steps, self.settings]
        digest = hashlib.sha256(json.dumps([*setup, self.version, self.solve_seconds], sort_keys=True).encode())
        if self.learner:
            digest.update(repr(list(self.learner.modules.items())).encode())
        elif self.method in ALGORITHMS:
            digest.update(_learning_source())
        return digest.hexdigest()[:24]


def read_grid(path: PathLike) -> tuple[list[Run], Path]:
    """Return a grid file's runs, and the folder for their results. Paths in it are relative to the file."""
    folder = Path(path).parent
    with blaming(path):
        data = read_document(
            path, text_keys={"name", "task", "model", "agent", "out", "groups", "decisions"}, most_values=MAX_RUNS * 2
        )
        check_format(data, FORMAT)
        grid = parse(_GridData, data)
        n_tasks = sum(math.prod(map(len, _choices(task).values())) for task in grid.tasks)
        if n_tasks * len(grid.agents) * len(grid.seeds) > MAX_RUNS:
            raise ValueError(f"the grid has more runs than the limit of {MAX_RUNS:,}")
        names = [agent.name or agent.agent for agent in grid.agents]
        as_names(names, len(names), "agents")
        as_names(grid.seeds, len(grid.seeds), "seeds")
        learners = [_learner(agent, folder) for agent in grid.agents]
        all_settings = [_settings(agent, folder) for agent in grid.agents]
        tasks = [
            (*each, task.solve_seconds or grid.solve_seconds) for task in grid.tasks for each in _expand(task, folder)
        ]
        as_names([name for name, *_ in tasks], len(tasks), "tasks")
    runs = [
        Run(
            task,
            name,
            seed,
            model,
            _method(agent),
            learner,
            _steps(grid, agent),
            agent.evaluation_steps or grid.evaluation_steps,
            settings,
            solve_seconds=seconds,
            parameters=swept,
        )
        for task, model, swept, seconds in tasks
        for name, agent, learner, settings in zip(names, grid.agents, learners, all_settings, strict=True)
        for seed in grid.seeds
    ]
    return runs, folder / (grid.out or f"{Path(path).stem}-results")


def _method(agent: _AgentData) -> str:
    return agent.agent if ":" in agent.agent else agent.agent.lower()


def _settings(agent: _AgentData, folder: Path) -> dict[str, Any]:
    """Return an agent's settings. An assumed model is written out, so that the run's key follows its content."""
    settings = dict(agent.model_extra or {})
    if isinstance(assumed := settings.get("assumed"), str):
        settings["assumed"] = model_to_data(load_model(folder / assumed if Path(assumed).suffix else assumed))
    return settings


def _is_baseline(agent: _AgentData) -> bool:
    return _method(agent) in (*_BASELINES, "optimal") or agent.agent.startswith("fixed:")


def _steps(grid: _GridData, agent: _AgentData) -> int | None:
    return None if _is_baseline(agent) else agent.steps or grid.steps


def _learner(agent: _AgentData, folder: Path) -> Learner | None:
    if _is_baseline(agent):
        known = _BASELINES[_method(agent)].options if _method(agent) in _BASELINES else []
        if unknown := set(agent.model_extra or ()) - {*known, "assumed"}:
            raise ValueError(f"agent {quoted(agent.agent)} has no setting {listed(sorted(unknown))}")
    elif _method(agent) in ALGORITHMS and "history" in (agent.model_extra or {}):
        raise ValueError(f"agent {quoted(agent.agent)} keeps its own memory; history is for your own learners")
    elif is_reference(agent.agent):
        return Learner.find(agent.agent, folder)
    elif _method(agent) not in ALGORITHMS:
        names = listed([*ALGORITHMS, "optimal", *_BASELINES, "fixed:SENSOR", "module:function"])
        raise ValueError(f"unknown agent {quoted(agent.agent)}; it must be one of {names}")
    return None


def _choices(task: _TaskData) -> dict[str, list[Any]]:
    choices = {key: value if isinstance(value, list) else [value] for key, value in (task.model_extra or {}).items()}
    if empty := [key for key, values in choices.items() if not values]:
        raise ValueError(f"task {quoted(task.task)}: {listed(empty)} is an empty list")
    return choices


def _expand(task: _TaskData, folder: Path) -> Iterator[tuple[str, Problem, dict[str, Any]]]:
    """Yield a name, a model and the swept values for each combination of the task's parameters."""
    is_file = task.task.lower() not in (*task_names(), *fleet_names()) and Path(task.task).suffix != ""
    choices = _choices(task)
    name = task.name or (task.task if is_file else task.task.lower())
    for values in itertools.product(*choices.values()):
        parameters = dict(zip(choices, values, strict=True))
        shown = ", ".join(
            f"{key}={json.dumps(value) if isinstance(value, dict) else value}"
            for key, value in parameters.items()
            if not task.name or len(choices[key]) > 1
        )
        yield (
            f"{name} ({shown})" if shown else name,
            load_problem(folder / task.task if is_file else task.task, **parameters),
            {key: value for key, value in parameters.items() if len(choices[key]) > 1},
        )


@functools.cache
def _learning_source() -> bytes:
    files = (file for package in (learning, policies) for file in sorted(Path(package.__path__[0]).glob("*.py")))
    return b"".join(file.read_bytes() for file in files)
