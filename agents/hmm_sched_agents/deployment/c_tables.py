"""A model's numbers as a C header holds them: in `float`, and scaled so that they neither overflow nor cancel."""

import math
from typing import NamedTuple

import numpy as np

from hmm_sched_agents.abilities import CForm
from hmm_sched_agents.budget import Cap
from hmm_sched_env import SensorModel
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.checks import quoted
from hmm_sched_env.model.objective import Cost, Decision, Entropy, Error, Variance

FAINTEST = 1e-18  # the least chance of a possible event; its square is still a normal `float`
_FLOAT = np.finfo(np.float32)
_UNSCALED, _SCALED_TO = (1e-6, 1e15), 50  # A table whose largest entry is outside the first is scaled to 2^50.
_NEVER_PAYS = 1e37  # a scaled cost
_GAP_ERROR = 1e-4  # relative, between neighbouring values

Tables = dict[str, np.ndarray]


class CObjective(NamedTuple):
    """An objective's numbers, less `offset` and times 2^`exponent`. That multiplies its loss by `loss_unit`."""

    tables: Tables
    exponent: int = 0
    loss_unit: float = 1.0
    offset: float = 0.0


def c_objective(model: SensorModel) -> CObjective:
    objective = model.objective
    if type(objective) is Cost:
        return CObjective({}, loss_unit=2.0 ** _exponent_for(model.costs))
    if type(objective) in (Entropy, Error):
        return CObjective({} if objective.projection is None else {"projection": objective.projection})
    if type(objective) is Decision:
        regrets = objective.less_certain_loss().loss
        exponent = _exponent_for(regrets)
        return CObjective({"projection": np.ldexp(regrets, exponent)}, exponent, 2.0**exponent)
    if type(objective) is Variance:
        return _c_variance(objective.values)
    raise ValueError(f"the objective {objective} has no form in C")


def _c_variance(values: FloatArray) -> CObjective:
    if (largest := np.abs(values).max()) and not _FLOAT.tiny <= largest <= _FLOAT.max:
        raise ValueError(f"the objective's values reach {largest:g}, which a C float cannot hold; change their unit")
    offset = values[np.abs(values).argmin()]
    exponent = _exponent_for(values - offset)
    scaled = np.ldexp(values - offset, exponent)
    leading = scaled.astype(np.float32).astype(float)
    remainders = (scaled - leading).astype(np.float32).astype(float)
    rising = np.unique(values, return_index=True)[1]
    gaps, kept_gaps = np.ldexp(np.diff(values[rising]), exponent), np.diff((leading + remainders)[rising])
    for place in np.flatnonzero((np.abs(kept_gaps - gaps) > _GAP_ERROR * gaps) | (gaps < FAINTEST))[:1]:
        one, other = values[rising[place : place + 2]].tolist()
        raise ValueError(f"beside the objective's other values, C floats cannot tell {one!r} from {other!r}")
    return CObjective({"values": leading, "remainders": remainders}, exponent, 4.0**exponent, float(offset))


def filter_tables(model: SensorModel) -> Tables:
    laws = {"start": model.start, "transition": np.array(model.moves), "likelihood": model.tables.likelihood}
    return {key: np.where(law > 0, np.maximum(law, FAINTEST), 0) for key, law in laws.items()}


def header_tables(model: SensorModel, forms: list[CForm], cap: Cap | None) -> Tables:
    """Return all of a header's constant tables, flat."""
    objective = c_objective(model)
    tables = filter_tables(model) | {"first_branch": model.tables.first_branch} | objective.tables | _edges(model)
    if len(model.moves) > 1:
        tables["moves"] = model.move_of
    if cap:
        tables |= {"costs": model.costs, "fallbacks": cap.fallbacks}
    for form in forms:
        tables |= form.tables
        tables |= {key: np.minimum(each * objective.loss_unit, _NEVER_PAYS) for key, each in form.costs.items()}
        tables |= {key: np.ldexp(each, _exponent_for(each)) for key, each in form.scale_free.items()}
    return {key: np.ravel(table) for key, table in tables.items() if np.size(table)}


def table_bytes(tables: Tables) -> int:
    return sum(table.size * (4 if table.dtype.kind == "f" else 2) for table in tables.values())


def literal(value: float) -> str:
    if isinstance(value, int | np.integer):
        return str(value)
    if abs(value) > float(_FLOAT.max):
        raise ValueError(f"{value:g} is too large for a C float")
    return f"{np.float32(value)!s}f" if abs(value) >= _FLOAT.tiny else "0.0f"


def threshold_literal(threshold: float) -> str:
    """Return the least `float` belief that reaches the threshold."""
    threshold = 0.0 if threshold <= 0 else min(max(threshold, float(_FLOAT.tiny)), 2.0)
    nearest = np.float32(threshold)
    return literal(float(nearest if float(nearest) >= threshold else np.nextafter(nearest, np.float32(2))))


def _edges(model: SensorModel) -> Tables:
    edges = [sensor.edges or () for sensor in model.sensors]
    for name, own in zip(model.sensor_names, edges, strict=True):
        if len(set(map(literal, own))) < len(own):
            raise ValueError(
                f"sensor {quoted(name)} has edges that are equal as C floats; take an offset off its values"
            )
    return {"edges": np.concatenate(edges), "first_edge": np.cumsum([0, *map(len, edges)])} if any(edges) else {}


def _exponent_for(table: FloatArray) -> int:
    largest = float(np.abs(table).max())
    return 0 if largest == 0 or _UNSCALED[0] <= largest <= _UNSCALED[1] else _SCALED_TO - math.frexp(largest)[1]
