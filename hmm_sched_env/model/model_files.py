"""Models as JSON or YAML files, and as the same plain data."""

import inspect
import io
import json
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictFloat, StrictInt, create_model

from hmm_sched_env._support.checks import check_size
from hmm_sched_env._support.files import PathLike, blaming, check_format, document_suffix, parse
from hmm_sched_env._support.progress import working
from hmm_sched_env._support.writing import write_atomically
from hmm_sched_env.model.objective import Objective
from hmm_sched_env.model.record import Record
from hmm_sched_env.model.sensor import Sensor
from hmm_sched_env.model.sensor_model import SensorModel

FORMAT = 1

_as_list = BeforeValidator(lambda value: value.tolist() if isinstance(value, np.ndarray) else value)
Vector = Annotated[list[StrictFloat], Field(fail_fast=True), _as_list]
Matrix = Annotated[list[Vector], Field(fail_fast=True), _as_list]


_TYPES: dict[str, Any] = {"text": str, "number": StrictFloat, "names": list[str], "vector": Vector, "matrix": Matrix}
_TYPES["objective"] = _TYPES["number or vector"] = Any  # These check themselves.


def _schema(record: type[Record], **first: Any) -> type[BaseModel]:
    """Return the schema of a record's fields, with the constructor's defaults."""
    for key, field in record.__dataclass_fields__.items():
        file_type = _TYPES[field.metadata["file_type"]]
        default = inspect.signature(record).parameters[key].default
        if default is inspect.Parameter.empty:
            first[key] = (file_type, ...)
        else:
            first[key] = (file_type | None if default is None else file_type, default)
    return create_model(record.__name__, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **first)


_bare_matrix = BeforeValidator(lambda value: {"matrix": value} if isinstance(value, list | np.ndarray) else value)
_SensorData: Any = _schema(Sensor)
_TYPES["sensors"] = Annotated[list[Annotated[_SensorData, _bare_matrix]], Field(fail_fast=True)]
_ModelData = _schema(SensorModel, format=(StrictInt, FORMAT))
TEXT_KEYS = {"name", "description", "states", "readings", "model", "task", "path", "missing", "groups", "decisions"}


def model_from_data(data: Any) -> SensorModel:
    check_format(data, FORMAT)
    if isinstance(data, Mapping) and isinstance(data.get("transition"), list):
        check_size(len(data["transition"]), 0)
    fields = dict(parse(_ModelData, data))
    del fields["format"]
    fields["sensors"] = [
        Sensor(**vars(sensor) | {"name": f"sensor-{index}" if sensor.name is None else sensor.name})
        for index, sensor in enumerate(fields["sensors"])
    ]
    return SensorModel(**fields)


def model_to_data(model: SensorModel) -> dict[str, Any]:
    return {"format": FORMAT, **_plain(model)}


def write_document(data: dict[str, Any], entries: int, path: PathLike) -> None:
    with blaming(path), working("Writing the model"):
        if document_suffix(path) == ".json":
            return write_atomically(path, _json(data) + "\n")
        if entries > 1_200_000:
            raise ValueError("the model is too large for YAML; save it as .json")
        return write_atomically(path, _yaml(data))


def _plain(value: Any) -> Any:
    if isinstance(value, Record):
        return {key: _plain(each) for key, each in value.arguments().items() if each is not None}
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.source if isinstance(value, Objective) else value.tolist() if isinstance(value, np.ndarray) else value


def _json(value: Any, indent: str = "") -> str:
    """Return JSON with one matrix row to a line."""
    inner = indent + " "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(key)}: {_json(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + _json(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False)


class _Quoted(str):
    """Text to write in double quotes. Left bare, a name such as `?a` would read back as something else."""


def _quoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _quoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item) for item in value]
    return _Quoted(value) if isinstance(value, str) and not (value.isascii() and value.isidentifier()) else value


def _yaml(data: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    text = io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 2**20
    yaml.representer.add_representer(
        _Quoted, lambda representer, text: representer.represent_scalar("tag:yaml.org,2002:str", str(text), style='"')
    )
    yaml.dump(_quoted(data), text)
    return text.getvalue()
