"""Fleets as JSON or YAML files, and as the same plain data."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictFloat, StrictInt

from hmm_sched_env._support.files import blaming, check_format, parse
from hmm_sched_env.model.fleet import Fleet, check_members, fleet_of_kinds
from hmm_sched_env.model.model_files import model_to_data
from hmm_sched_env.model.sensor_model import SensorModel

FORMAT = 1


class _MemberData(BaseModel):
    """Any other keys are the model, or a task's parameters."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    model: str | dict[str, Any] | None = None
    count: Annotated[StrictInt, Field(ge=1)] = 1
    weight: Annotated[StrictFloat, Field(gt=0, allow_inf_nan=False)] = 1.0
    name: str | None = None


def _as_member(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {"model" if key in ("task", "path") else key: each for key, each in value.items()}
    return {"model": value}


class _FleetData(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    format: StrictInt = FORMAT
    name: str | None = None
    description: str | None = None
    looks: Annotated[StrictInt, Field(ge=1)] = 1
    members: Annotated[list[Annotated[_MemberData, BeforeValidator(_as_member)]], Field(min_length=1, fail_fast=True)]


def fleet_from_data(data: Any, load_member: Callable[..., SensorModel]) -> Fleet:
    check_format(data, FORMAT)
    fleet = parse(_FleetData, data)
    check_members(sum(entry.count for entry in fleet.members))
    kinds, kind_of, weights = [], [], []
    names: list[str] = []
    for index, entry in enumerate(fleet.members):
        with blaming(f"members[{index}]"):
            rest = entry.model_extra or {}
            kinds.append(load_member(rest) if entry.model is None else load_member(entry.model, **rest))
        kind_of += [index] * entry.count
        weights += [entry.weight] * entry.count
        if entry.name is None:
            names += map(str, range(len(names), len(kind_of)))
        else:
            names += [entry.name] if entry.count == 1 else [f"{entry.name}-{k}" for k in range(entry.count)]
    about = {"name": fleet.name, "description": fleet.description}
    return fleet_of_kinds(kinds, kind_of, fleet.looks, weights=weights, names=names, **about)


def _stretches(fleet: Fleet) -> Iterator[tuple[int, float, str | None, int]]:
    def key(index: int) -> tuple[int, float, str | None]:
        name = fleet.names[index]
        stem = None if name == str(index) else name.rpartition("-")[0]
        return int(fleet.kind_of[index]), float(fleet.weights[index]), stem

    for (kind, weight, stem), same in itertools.groupby(range(len(fleet)), key):
        names = [fleet.names[index] for index in same]
        if stem is None or (len(names) > 1 and names == [f"{stem}-{k}" for k in range(len(names))]):
            yield kind, weight, stem, len(names)
        else:
            yield from ((kind, weight, name, 1) for name in names)


def fleet_to_data(fleet: Fleet) -> dict[str, Any]:
    """Return the fleet with each stretch of equal members as one entry, if they are unnamed or numbered from 0."""
    members = []
    for kind, weight, name, count in _stretches(fleet):
        entry = {"name": name, "count": count, "weight": weight}
        members.append(
            {key: value for key, value in entry.items() if value not in (None, 1)}
            | {"model": model_to_data(fleet.kinds[kind])}
        )
    about = {key: text for key in ("name", "description") if (text := getattr(fleet, key)) is not None}
    return {"format": FORMAT, **about, "looks": fleet.looks, "members": members}
