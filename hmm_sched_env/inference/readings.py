"""Tables of readings, in whatever form users hold them, as indices."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env._support.arrays import IntArray
from hmm_sched_env._support.checks import as_indices, as_names, listed, quoted, refuse_ambiguous
from hmm_sched_env._support.files import blaming
from hmm_sched_env.model.sensor import Sensor
from hmm_sched_env.model.sensor_model import SensorModel

NOT_READ = -1


class CodedLog(NamedTuple):
    """Readings as compiled code takes them."""

    readings: IntArray  # (steps, columns) indices, or NOT_READ; read-only
    first_branch: IntArray  # (columns,) where each column's sensor begins in the model's likelihood table
    bounds: IntArray  # (runs + 1,) where each run begins


class RowError(ValueError):
    """A fault in one row of readings, which a caller may know by another name."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"


def make_log(model: SensorModel, readings: Any, lengths: ArrayLike | None) -> CodedLog:
    """Match the columns of `readings` to the model's sensors, and check every cell."""
    names, columns = split_columns(readings)
    sensors = _sensors_by_name(model, names) if names else _sensors_by_place(model, len(columns))
    if is_frame(readings):
        for sensor, column in zip(sensors, columns, strict=True):
            refuse_ambiguous_cells(
                column, model.sensors[sensor].readings, f"sensor {quoted(model.sensor_names[sensor])}"
            )
    indices = [as_readings(model.sensors[sensor], column) for sensor, column in zip(sensors, columns, strict=True)]
    is_as_given = (
        all(np.may_share_memory(each, readings) for each in indices) if type(readings) is np.ndarray else False
    )
    table = np.ascontiguousarray(
        readings.reshape(len(indices[0]), len(indices)) if is_as_given else np.column_stack(indices)
    )
    table = table.view()
    table.flags.writeable = False  # One type for the compiler, whether or not the user's array is writable.
    return CodedLog(table, model.tables.first_branch[sensors], run_bounds(lengths, len(table)))


def is_frame(table: object) -> bool:
    """Return whether `table` is a data frame or one of its columns, from pandas, Polars or Arrow."""
    return hasattr(table, "columns") or hasattr(table, "to_numpy")


def refuse_ambiguous_cells(column: np.ndarray, names: Sequence[str] | None, place: str) -> None:
    """A frame that was read from a file holds a log's numeric codes as integers, which are then no indices."""
    values, places = distinct_cells(column) if names else ([], None)
    for index, value in enumerate(values[:-1]):
        try:
            refuse_ambiguous(value, names, place)
        except ValueError as error:
            raise RowError(int(np.argmax(places == index)), f"{error}, or pass an array of indices") from None


def split_columns(readings: Any) -> tuple[list[str] | None, list[np.ndarray]]:
    """Return a table's column names, if it has any, and its columns."""
    names: list[str] | None
    if isinstance(readings, Mapping):
        names, columns = [str(name) for name in readings], [split_columns(each)[1][0] for each in readings.values()]
        if len(set(map(len, columns))) > 1:
            raise ValueError("the columns of readings differ in length; use -1 for a sensor that was not read")
    elif isinstance(readings, np.ndarray) and readings.dtype.names:
        return split_columns({name: readings[name] for name in readings.dtype.names})
    elif hasattr(readings, "columns"):
        titles = list(getattr(readings, "column_names", readings.columns))
        names = None if titles == list(range(len(titles))) else [str(title) for title in titles]
        as_names(titles, len(titles), "the list of columns")
        columns = [np.asarray(readings[title]) for title in titles]
    else:
        if np.ma.is_masked(readings):
            readings = np.where(readings.mask, np.array(None), readings.data.astype(object))
        try:
            table = np.asarray(readings)
        except ValueError:
            raise ValueError("the rows of readings differ in length; use -1 for a sensor that was not read") from None
        if table.dtype.kind in "US":  # NumPy turns an index beside a name into text.
            table = np.asarray(readings, dtype=object)
        if table.ndim not in (1, 2):
            raise ValueError(f"readings has {table.ndim} dimensions; it must be a table, steps by sensors")
        names, columns = None, list(np.atleast_2d(table.T))
    if not columns:
        raise ValueError("readings has no columns")
    return names, columns


def distinct_cells(column: np.ndarray) -> tuple[list[int | str | float], IntArray]:
    """Return a column's distinct values, with NOT_READ for every kind of blank, and each row's place among them."""
    import pandas as pd

    places, values = pd.factorize(column)
    whole = [int(value) if not isinstance(value, str) and _is_whole(value) else value for value in values.tolist()]
    return [*(NOT_READ if value == "" else value for value in whole), NOT_READ], places


def as_readings(sensor: Sensor, column: np.ndarray) -> IntArray:
    """Return one sensor's column as indices."""
    if column.dtype.kind in "iub" and (not len(column) or NOT_READ <= column.min() <= column.max() < sensor.n_readings):
        return column.astype(np.int64, copy=False)
    values, places = distinct_cells(column)
    indices = np.full(len(values), NOT_READ)
    for place, value in enumerate(values):
        try:
            if value != NOT_READ:
                indices[place] = sensor.index_of(value)  # type: ignore[arg-type]
        except ValueError as error:
            raise RowError(int(np.argmax(places == place)), str(error)) from None
    return indices[places]


def run_bounds(lengths: ArrayLike | None, steps: int) -> IntArray:
    if lengths is None:
        return np.array([0, steps])
    with blaming("lengths"):
        sizes = as_indices(lengths, sys.maxsize, "a length").ravel() if np.size(lengths) else np.zeros(0, np.int64)
    if sizes.sum() != steps or sizes.max(initial=0) > steps:
        raise ValueError(f"lengths add up to {sizes.sum()}, but there are {steps} rows of readings")
    return np.append(0, np.cumsum(sizes))


def _is_whole(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_) and abs(value) < 2**53 and value == int(value)  # type: ignore[operator]


def _sensors_by_name(model: SensorModel, names: Sequence[str]) -> list[int]:
    for name in names:
        if name not in model.sensor_names or names.count(name) > 1:
            raise ValueError(
                f"column {quoted(name)} must match one sensor, once; the sensors are {listed(model.sensor_names)}"
            )
    if missing := [sensor.name for sensor in model.sensors if not sensor.is_sleep and sensor.name not in names]:
        raise ValueError(f"no column for sensor {listed(missing)}; the columns are {listed(names)}")
    return [model.index_of(name) for name in names]


def _sensors_by_place(model: SensorModel, count: int) -> list[int]:
    if count not in (model.n_sensors, len(model.active_sensors)):
        raise ValueError(f"readings has {count} columns; it needs one for each sensor: {listed(model.sensor_names)}")
    return list(range(count) if count == model.n_sensors else model.active_sensors)
