"""What a schedule keeps low: a concave function of the belief. Both bounds hold for any such function.

A new measure is a kernel, a branch of `apply_formula`, and a subclass of `Objective` that `_MEASURES` lists.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hmm_sched_env._numerics.jit import kernel
from hmm_sched_env._numerics.sparse_product import Panels, cut_into_panels, product
from hmm_sched_env._numerics.xlogx import times_own_log
from hmm_sched_env._support.arrays import BoolArray, FloatArray, IntArray, read_only
from hmm_sched_env._support.attributes import set_once
from hmm_sched_env._support.checks import as_floats, as_names, check_size, listed, quoted

_ENTROPY, _ERROR, VARIANCE, _DECISION, NO_UNCERTAINTY = range(5)
_NO_MATRIX = cut_into_panels(np.ones((1, 1)))
_FLOOR = 1e-14  # under a probability, so that a tangent of the entropy is finite
_SMALL_RANGE = 0.1  # Under this, tolerances shrink with an objective's range.
_CLOSE_VALUES = 1e-5  # of their range; a smaller gap is lost in the digits that a fingerprint keeps
_NEAR_TIE = 1e-9  # relative; rounding could put either of two such decisions first


class Kernel(NamedTuple):
    """An objective as compiled code reads it: a formula of the belief times `matrix`.

    A variance has no matrix, and keeps its values, as one row, in `matrix.values`. One more array would slow each step.
    """

    formula: int
    columns: int  # of the matrix; 0 for none
    matrix: Panels


@kernel
def entropy(laws: FloatArray) -> FloatArray:
    """Return the entropy of each row, in nats."""
    flat_terms = times_own_log(laws.reshape(laws.size))
    terms = flat_terms.reshape(laws.shape)
    out = np.empty(len(laws))
    if laws.shape[1] == 2:  # Setting up a loop over two states would cost more than their logarithms.
        for row in range(len(laws)):
            out[row] = -flat_terms[2 * row] - flat_terms[2 * row + 1]
        return out
    for row in range(len(laws)):
        total = 0.0
        for state in range(laws.shape[1]):
            total -= terms[row, state]
        out[row] = total
    return out


@kernel
def error_rate(laws: FloatArray) -> FloatArray:
    """Return, for each row, the chance that its likeliest state is not the true one."""
    out = np.empty(len(laws))
    for row in range(len(laws)):
        largest = 0.0
        for state in range(laws.shape[1]):
            largest = max(largest, laws[row, state])
        out[row] = 1 - largest
    return out


@kernel
def variance(laws: FloatArray, values: FloatArray, kinds: IntArray) -> FloatArray:
    """Return the variance of `values[kinds[row]]` under each row.

    Moments are taken about the likeliest state's value. That is near the mean, so they cannot cancel.
    """
    out = np.empty(len(laws))
    for row in range(len(laws)):
        kind, largest, centre = np.uint64(kinds[row]), -1.0, 0.0
        for state in range(laws.shape[1]):
            centre = values[kind, state] if laws[row, state] > largest else centre
            largest = max(largest, laws[row, state])
        first, second = 0.0, 0.0
        for state in range(laws.shape[1]):
            distance = values[kind, state] - centre
            first += laws[row, state] * distance
            second += laws[row, state] * distance * distance
        out[row] = max(0.0, second - first * first)
    return out


@kernel
def measure(objective: Kernel, beliefs: FloatArray) -> FloatArray:
    """Return the objective at each belief."""
    if objective.formula == VARIANCE:
        return variance(beliefs, objective.matrix.values, np.zeros(len(beliefs), np.int64))
    seen = product(beliefs, objective.matrix) if objective.columns else beliefs
    return apply_formula(objective.formula, seen, objective.columns)


@kernel
def apply_formula(formula: int, seen: FloatArray, columns: int) -> FloatArray:
    if formula == _ENTROPY:
        return entropy(seen)
    if formula == _ERROR:
        return error_rate(seen)
    if formula == NO_UNCERTAINTY:
        return np.zeros(len(seen))
    out = np.empty(len(seen))
    for row in range(len(seen)):
        out[row] = seen[row, 0]
        for decision in range(1, columns):
            out[row] = min(out[row], seen[row, decision])
    return out


def tolerance_scale(span: float) -> float:
    """Return what absolute tolerances are multiplied by, for an objective whose range is this wide."""
    return min(1.0, float(span) / _SMALL_RANGE) or 1.0


class Objective:
    """A measure of a belief, and the decision that attains it. It equals the name or the mapping that gave it.

    Attributes:
        source: That name or mapping, as plain data.
        projection: The matrix that a belief is multiplied by before the formula, or None.
        range: The least and the greatest value, or bounds on them.
        greatest_risk: A bound on the loss of acting on a wrong belief.
        decisions: The names that `decide` indexes, or None if it estimates a value.
        is_additive: Whether it is the sum of its values on independent chains.
        is_piecewise_linear: Whether it is the least of finitely many linear functions.
    """

    formula: ClassVar[int]
    source: Any = None
    range: tuple[float, float]
    greatest_risk: float
    decisions: tuple[str, ...] | None = None
    is_additive = is_piecewise_linear = False

    def __init__(self, n_states: int, projection: FloatArray | None, values: FloatArray | None = None) -> None:
        self.n_states, self.projection = n_states, projection
        columns = 0 if projection is None else projection.shape[1]
        matrix = _NO_MATRIX if projection is None else cut_into_panels(projection)
        self.kernel = Kernel(
            self.formula, columns, matrix if values is None else matrix._replace(values=np.array([values]))
        )

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else self.source["measure"]

    @property
    def parameters(self) -> list[FloatArray]:
        """The numbers that it depends on, besides its name and the chain."""
        return [] if isinstance(self.source, str) or self.projection is None else [self.projection]

    def value(self, beliefs: FloatArray) -> FloatArray:
        return measure(self.kernel, beliefs)

    def magnitude(self, beliefs: FloatArray) -> FloatArray:
        """Return what the rounding error of `value` is relative to."""
        return np.ones(len(beliefs))

    def confined_to(self, states: BoolArray) -> "Objective":
        """Return an objective that is the same on beliefs over these states, with no wider range than they need."""
        return self

    def less_certain_loss(self) -> "Objective":
        """Return the objective less its mean under full knowledge. That is linear, so sensors rank as they did."""
        return self

    def tangents(self, beliefs: FloatArray) -> FloatArray:
        """Return the loss in each state of acting on each belief: a linear function that touches `value` from above."""
        raise NotImplementedError

    def risk(self, beliefs: FloatArray, assumed: "Objective", acted_on: FloatArray) -> FloatArray:
        """Return the mean loss under `beliefs` of acting on other beliefs, which a model with `assumed` holds."""
        return np.vecdot(assumed.tangents(acted_on), beliefs)

    def widened(self, columns: int) -> FloatArray:
        """Return the projection with more columns that change no value, so that several objectives fit in one array."""
        projection = np.eye(self.n_states) if self.projection is None else self.projection
        return np.pad(
            projection,
            ((0, 0), (0, columns - projection.shape[1])),
            "edge" if self.formula == _DECISION else "constant",
        )

    def decide(self, beliefs: FloatArray) -> np.ndarray:
        return self._seen(beliefs).argmax(axis=1)

    def decision(self, belief: FloatArray) -> str | float:
        """Return the name of the decision at one belief, or the estimate."""
        best = self.decide(belief[None]).item()
        return best if self.decisions is None else self.decisions[best]

    def _seen(self, beliefs: FloatArray) -> FloatArray:
        return beliefs if self.projection is None else beliefs @ self.projection

    def _by_state(self, losses: FloatArray) -> FloatArray:
        return losses if self.projection is None else losses @ self.projection.T

    def __eq__(self, other: object) -> bool:
        return self.source == (other.source if isinstance(other, Objective) else other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return f"{self.name} of groups" if "groups" in self.source else self.name

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __repr__(self) -> str:
        return repr(self.source)


class Entropy(Objective):
    formula = _ENTROPY
    greatest_risk = math.inf

    def __init__(self, n_states: int, projection: FloatArray | None = None) -> None:
        super().__init__(n_states, projection)
        self.range = 0.0, math.log(self.kernel.columns or n_states)

    def tangents(self, beliefs: FloatArray) -> FloatArray:
        chances = np.maximum(self._seen(beliefs), _FLOOR)
        return self._by_state(_FLOOR * chances.shape[1] - np.log(chances))  # The floor adds this much mass at most.

    def risk(self, beliefs: FloatArray, assumed: Objective, acted_on: FloatArray) -> FloatArray:
        true, claimed = self._seen(beliefs), assumed._seen(acted_on)
        if not claimed.all() and (ruled_out := ((claimed == 0) & (true > 1e-12)).any(axis=0)).any():
            name = quoted((self.decisions or range(true.shape[1]))[ruled_out.argmax()])
            raise ValueError(
                f"the assumed belief rules out {name}, which is possible, so the cross-entropy is infinite"
            )
        return -np.vecdot(true, np.log(np.maximum(claimed, 1e-308)))


class Error(Objective):
    formula = _ERROR
    greatest_risk = 1.0
    is_piecewise_linear = True

    def __init__(self, n_states: int, projection: FloatArray | None = None) -> None:
        super().__init__(n_states, projection)
        self.range = 0.0, 1 - 1 / (self.kernel.columns or n_states)

    def tangents(self, beliefs: FloatArray) -> FloatArray:
        return self._by_state(1.0 * (self.decide(beliefs)[:, None] != np.arange(self.kernel.columns or self.n_states)))


@set_once("values")
class Variance(Objective):
    formula = VARIANCE

    def __init__(self, values: FloatArray) -> None:
        super().__init__(len(values), None, values)
        self.values = read_only(values)
        self.greatest_risk = float(np.ptp(values) ** 2)
        self.range = 0.0, self.greatest_risk / 4

    @property
    def parameters(self) -> list[FloatArray]:
        centred = self.values - (self.values.min() + self.values.max()) / 2
        moments, gaps = np.column_stack([centred, centred**2]), np.diff(np.unique(self.values))
        if (gaps < _CLOSE_VALUES * gaps.sum()).any():
            return [moments, gaps, np.searchsorted(np.unique(self.values), self.values).astype(float)]
        return [moments]

    def magnitude(self, beliefs: FloatArray) -> FloatArray:
        return self.value(beliefs)

    def confined_to(self, states: BoolArray) -> Objective:
        return Variance(self.values.clip(self.values[states].min(), self.values[states].max()))

    def tangents(self, beliefs: FloatArray) -> FloatArray:
        distances = self.values - self.values[beliefs.argmax(axis=1), None]
        return (distances - np.vecdot(beliefs, distances)[:, None]) ** 2

    def decide(self, beliefs: FloatArray) -> np.ndarray:
        return beliefs @ self.values


@set_once("loss")
class Decision(Objective):
    formula = _DECISION
    is_piecewise_linear = True

    def __init__(self, loss: FloatArray) -> None:
        super().__init__(len(loss), loss)
        self.loss = read_only(loss)
        self.range = float(loss.min()), float(loss.max(axis=0).min())
        self.greatest_risk = float(loss.max())

    def magnitude(self, beliefs: FloatArray) -> FloatArray:
        means, sizes = self._seen(beliefs), beliefs @ np.abs(self.loss)
        could_be_least = means - _NEAR_TIE * sizes <= means.min(axis=1, keepdims=True)
        return (sizes * could_be_least).max(axis=1)

    def confined_to(self, states: BoolArray) -> Objective:
        return Decision(self.loss.clip(self.loss[states].min(axis=0), self.loss[states].max(axis=0)))

    def less_certain_loss(self) -> "Decision":
        return Decision(self.loss - self.loss.min(axis=1, keepdims=True))

    def tangents(self, beliefs: FloatArray) -> FloatArray:
        return self.loss.T[self.decide(beliefs)]

    def decide(self, beliefs: FloatArray) -> np.ndarray:
        return self._seen(beliefs).argmin(axis=1)


class Cost(Objective):
    """No uncertainty term: the loss is the cost alone."""

    formula = NO_UNCERTAINTY
    range = 0.0, 0.0
    greatest_risk = 0.0
    is_piecewise_linear = True

    def magnitude(self, beliefs: FloatArray) -> FloatArray:
        return np.zeros(len(beliefs))

    def tangents(self, beliefs: FloatArray) -> FloatArray:
        return np.zeros(beliefs.shape)


def make_objective(source: Any, transition: FloatArray, states: Sequence[str]) -> Objective:
    """Return the objective that a name or a mapping describes, for a model with this chain."""
    source = source.source if isinstance(source, Objective) else source
    keys = dict(source) if isinstance(source, Mapping) else {"measure": source}
    name = str(keys.pop("measure", "")).strip().lower()
    if name not in _MEASURES:
        place = "objective, measure" if isinstance(source, Mapping) else "objective"
        raise ValueError(f"{place} is {quoted(name)}; it must be one of {listed(_MEASURES)}")
    make, required, optional = _MEASURES[name]
    if not set(required) <= set(keys) <= {*required, *optional}:
        takes = [f"{verb} {listed(names)}" for verb, names in [("needs", required), ("may have", optional)] if names]
        takes = takes or ["has no other key"]
        raise ValueError(
            f"objective {quoted(name)} is a mapping that {' and '.join(takes)}, but it has {listed(keys) or 'none'}"
        )
    objective, checked = make(name, transition, states, **keys)
    objective.source = {"measure": name, **checked} if checked else name
    return objective


def _of_chances(
    name: str, transition: FloatArray, states: Sequence[str], groups: Any = None
) -> tuple[Objective, dict[str, Any]]:
    projection, checked = None, {}
    if groups is not None:
        if isinstance(groups, str) or not hasattr(groups, "__len__") or len(groups) != len(states):
            raise ValueError(f"objective, groups must be a list of {len(states)} names, one for each state")
        checked["groups"] = [str(group) for group in groups]
        states = list(dict.fromkeys(checked["groups"]))
        projection = 1.0 * (np.array(checked["groups"])[:, None] == states)
    if name == "estimation_entropy":
        projection = transition if projection is None else transition @ projection
    objective = (Error if name == "error" else Entropy)(len(transition), projection)
    objective.decisions, objective.is_additive = tuple(states), name != "error" and groups is None
    return objective, checked


def _of_values(
    name: str, transition: FloatArray, states: Sequence[str], values: Any
) -> tuple[Objective, dict[str, Any]]:
    numbers = _as_table(values, "values", 1, states)
    return Variance(numbers), {"values": numbers.tolist()}


def _of_decisions(
    name: str, transition: FloatArray, states: Sequence[str], loss: Any, decisions: Any = None
) -> tuple[Objective, dict[str, Any]]:
    objective = Decision(_as_table(loss, "loss", 2, states))
    count = objective.loss.shape[1]
    if decisions is not None and not hasattr(decisions, "__len__"):
        raise ValueError(f"objective, decisions must be a list of {count} names")
    objective.decisions = as_names(range(count) if decisions is None else decisions, count, "objective, decisions")
    return objective, {"loss": objective.loss.tolist()} | (
        {} if decisions is None else {"decisions": list(objective.decisions)}
    )


def _of_cost(name: str, transition: FloatArray, states: Sequence[str]) -> tuple[Objective, dict[str, Any]]:
    objective = Cost(len(states), None)
    objective.decisions = tuple(states)
    return objective, {}


def _as_table(given: Any, key: str, dimensions: int, states: Sequence[str]) -> FloatArray:
    table = as_floats(given, f"objective, {key}")
    if table.ndim != dimensions or len(table) != len(states) or table.size == 0:
        each = "number" if dimensions == 1 else "row"
        raise ValueError(
            f"objective, {key} has shape {table.shape}; it needs one {each} for each of {len(states)} states"
        )
    check_size(len(states), table.size)
    for place in np.argwhere(~(np.abs(table) < 1e100))[:1]:
        where = f"row {place[0]} ({quoted(states[place[0]])})" + "".join(f", entry {k}" for k in place[1:])
        raise ValueError(f"objective, {key}, {where} is {table[tuple(place)]}; it must be a finite number")
    return table


_MEASURES: dict[str, tuple[Any, list[str], list[str]]] = {  # each maker, with its required and its optional keys
    "entropy": (_of_chances, [], ["groups"]),
    "estimation_entropy": (_of_chances, [], ["groups"]),
    "error": (_of_chances, [], ["groups"]),
    "variance": (_of_values, ["values"], []),
    "decision": (_of_decisions, ["loss"], ["decisions"]),
    "cost": (_of_cost, [], []),
}
