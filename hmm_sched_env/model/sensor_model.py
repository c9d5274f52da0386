"""What is hidden, and what can look at it."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env import belief as bayes
from hmm_sched_env._numerics.sampling import Sampler, make_sampler
from hmm_sched_env._numerics.sparse_product import cut_into_panels
from hmm_sched_env._support.arrays import FloatArray, IntArray, aligned, read_only
from hmm_sched_env._support.checks import (
    as_floats,
    as_indices,
    as_laws,
    as_matrix,
    as_names,
    as_number,
    check_size,
    listed,
    quoted,
)
from hmm_sched_env.belief import Tables
from hmm_sched_env.model import markov_chain
from hmm_sched_env.model.objective import Objective, make_objective, tolerance_scale
from hmm_sched_env.model.record import Record, entry
from hmm_sched_env.model.sensor import Sensor


class Outcomes(NamedTuple):
    """Everything that can follow one use of a sensor. An impossible reading's belief is all zeros."""

    probability: FloatArray  # (..., readings)
    belief: FloatArray  # (..., readings, states)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class SensorModel(Record):
    """A hidden Markov chain and the sensors that can look at it. A model never changes.

    Args:
        transition: The chance of each move, from the row's state to the column's.
        sensors: `Sensor`s or bare matrices.
        start: The belief before the first move. By default, the long-run law from a uniform start.
        states: A name for each state.
        objective: `"entropy"` of the belief, `"estimation_entropy"` (that of its prediction) or `"error"`; or a
            mapping, for those over groups of states, for the variance of a value, or for a loss matrix.
        name: A title for tables and plots.
        description: Free text.
        step_seconds: The real time that one step stands for.
        missing: Values that mean a failed read, in a log or from a live sensor.
    """

    noun = "single model"
    n_members = 1

    name: str | None = entry("text")
    description: str | None = entry("text")
    objective: Objective = entry("objective", affects_loss=True)
    step_seconds: float | None = entry("number")
    missing: tuple[str, ...] | None = entry("names")
    states: tuple[str, ...] = entry("names")
    transition: FloatArray = entry("matrix", affects_loss=True)
    start: FloatArray = entry("vector", affects_loss=True)
    sensors: tuple[Sensor, ...] = entry("sensors", affects_loss=True)

    def __init__(
        self,
        transition: ArrayLike,
        sensors: Sequence[Sensor | ArrayLike],
        *,
        start: ArrayLike | None = None,
        states: Sequence[str] | None = None,
        objective: str | Mapping[str, Any] | Objective = "entropy",
        name: str | None = None,
        description: str | None = None,
        step_seconds: float | None = None,
        missing: Sequence[str] | None = None,
    ) -> None:
        moves = as_matrix(transition, "transition")
        n = len(moves)
        if moves.shape != (n, n):
            raise ValueError(f"transition is {n} by {moves.shape[1]}; it must be square")
        names = None if states is None else as_names(states, n, "states")
        if step_seconds is not None:
            step_seconds = as_number(step_seconds, "step_seconds", least=1e-9)
        moves = as_laws(moves, "transition", names)
        names = names or tuple(map(str, range(n)))
        self.__dict__.update(
            transition=moves,
            sensors=_as_sensors(sensors, n),
            states=names,
            objective=make_objective(objective, moves, names),
            name=name,
            description=description,
            step_seconds=step_seconds,
            missing=tuple(dict.fromkeys(map(str, [missing] if isinstance(missing, str) else missing or ()))) or None,
        )
        if start is None:
            start = _default_start(moves)
        self.__dict__["start"] = self.as_beliefs(start, "start")
        if self.start.ndim != 1:
            raise ValueError(f"start must be one list of {n} probabilities")
        self.transition.flags.writeable = self.start.flags.writeable = False

    @property
    def n_states(self) -> int:
        return len(self.transition)

    @property
    def n_sensors(self) -> int:
        return len(self.sensors)

    @cached_property
    def costs(self) -> FloatArray:
        return read_only(np.array([sensor.cost for sensor in self.sensors]))

    @cached_property
    def sensor_names(self) -> tuple[str, ...]:
        return tuple(str(sensor.name) for sensor in self.sensors)

    @cached_property
    def sleep(self) -> int | None:
        """The index of the cheapest sensor with a single reading, if there is one."""
        sleeps = [index for index, sensor in enumerate(self.sensors) if sensor.is_sleep]
        return min(sleeps, key=lambda index: self.sensors[index].cost, default=None)

    @cached_property
    def active_sensors(self) -> tuple[int, ...]:
        """The indices of the sensors that are not sleep."""
        return tuple(index for index, sensor in enumerate(self.sensors) if not sensor.is_sleep)

    @property
    def looks(self) -> tuple[int, ...]:
        """`active_sensors`. It is no count, as a fleet's `looks` is."""
        return self.active_sensors

    @property
    def occupancy(self) -> FloatArray:
        """The share of an unending run from `start` that the chain spends in each state."""
        return self.long_run.occupancy

    @cached_property
    def long_run(self) -> markov_chain.LongRun:
        """The chain's closed classes, and the chance of each from `start`."""
        return markov_chain.long_run(self.transition, self.start)

    @cached_property
    def period(self) -> int:
        """The steps after which every closed class is back in the same phase."""
        return math.lcm(*markov_chain.periods(self.transition, self.long_run.label))

    @cached_property
    def limit(self) -> markov_chain.LongRun:
        """The long run after whole periods. Each phase of a closed class is a class here, so the start's is kept."""
        if self.period == 1:
            return self.long_run
        return markov_chain.long_run(markov_chain.power(self.transition, self.period), self.start)

    @property
    def has_one_ending(self) -> bool:
        """Whether the start settles which closed class the chain ends in, and in which phase."""
        return bool(np.count_nonzero(self.limit.chance) == 1)

    def at_limit(self) -> "SensorModel":
        """Return the model that starts where this one's chain ends up."""
        law = self.limit.occupancy
        return self if (np.abs(law - self.start) <= 1e-12 * law).all() else self.replace(start=law)

    @cached_property
    def mixing_time(self) -> float:
        """Roughly how many steps the chain remembers."""
        return markov_chain.mixing_time(self.transition)

    @property
    def kinds(self) -> tuple["SensorModel", ...]:
        return (self,)

    @property
    def kind_of(self) -> IntArray:
        return np.zeros(1, np.int64)

    @property
    def weights(self) -> FloatArray:
        return np.ones(1)

    @property
    def owners(self) -> IntArray:
        return np.zeros(self.n_sensors, np.int64)

    @property
    def own_indices(self) -> IntArray:
        return np.arange(self.n_sensors)

    @property
    def member_ranges(self) -> FloatArray:
        return np.array([self.long_run_objective.range])

    @cached_property
    def long_run_objective(self) -> Objective:
        """An objective that gives each policy the same average loss, and whose range no transient state widens."""
        is_recurrent = self.occupancy > 0
        return self.objective if is_recurrent.all() else self.objective.confined_to(is_recurrent)

    @cached_property
    def tolerance_scale(self) -> float:
        least, most = self.long_run_objective.range
        return tolerance_scale(most - least)

    @property
    def cost_range(self) -> tuple[float, float]:
        return float(self.costs.min()), float(self.costs.max())

    def mean_cost(self, sensor_share: FloatArray) -> Any:
        """Return the cost of a step, from the share of steps on which each sensor is used."""
        return sensor_share @ self.costs

    @cached_property
    def loss_range(self) -> tuple[float, float]:
        """The least and the greatest loss that a step can have in the long run."""
        least, most = self.long_run_objective.range
        return float(self.costs.min()) + least, float(self.costs.max()) + most

    @property
    def step_nanoseconds(self) -> float:
        return 200 + 3 * self.n_states + self.tables.transition.values.size / 20

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that a loss depends on. Names, and rounding past 11 digits, leave it alone."""
        digest = hashlib.sha256(self.objective.name.encode())
        for array in (array for key in self.loss_fields() for array in _arrays_of(getattr(self, key))):
            mantissa, exponent = np.frexp(array)
            rounded = np.ldexp(np.round(mantissa * 2.0**36), exponent - 36) + 0.0  # The sum turns -0 into 0.
            digest.update(str(array.shape).encode() + rounded.astype("<f8").tobytes())
        return digest.hexdigest()[:32]

    @cached_property
    def tables(self) -> Tables:
        """The model as compiled code reads it."""
        return Tables(
            transition=cut_into_panels(self.transition),
            likelihood=aligned(np.concatenate([sensor.matrix.T for sensor in self.sensors])),
            first_branch=np.cumsum([0, *(sensor.n_readings for sensor in self.sensors)]),
            costs=self.costs.copy(),
            objective=self.objective.kernel,
        )

    @cached_property
    def sampler(self) -> Sampler:
        """What the simulator draws from: the transition's rows, then each sensor's, then the start."""
        return make_sampler([self.transition, *(sensor.matrix for sensor in self.sensors), self.start[None]])

    def replace(self, *, costs: ArrayLike | None = None, **changes: Any) -> "SensorModel":
        """Return a copy with new `costs`, one for each sensor, or with any of the constructor's arguments changed.

        A `start` that was the default stays the default, under a new transition too.
        """
        arguments = self.arguments() | changes
        inherits_start = "transition" in changes and "start" not in changes
        if inherits_start and np.allclose(self.start, _default_start(self.transition), rtol=0, atol=1e-12):
            arguments["start"] = None
        if costs is not None:
            values = as_floats(costs, "costs")
            sensors = _as_sensors(arguments["sensors"], len(arguments["transition"]))
            if values.shape != (len(sensors),):
                raise ValueError(f"costs has {values.size} values; it needs {len(sensors)}, one for each sensor")
            arguments["sensors"] = [each.replace(cost=cost) for each, cost in zip(sensors, values, strict=True)]
        changed = SensorModel(**arguments)
        if "transition" not in changes:
            known = ("period", "mixing_time") if "start" in changes else ("period", "mixing_time", "long_run", "limit")
            vars(changed).update({key: vars(self)[key] for key in known if key in vars(self)})
        return changed

    def with_objective(self, objective: Any) -> "SensorModel":
        return self if self.objective == objective else self.replace(objective=objective)

    def index_of(self, sensor: int | str) -> int:
        """Return the index of a sensor that is given by name or by index."""
        if isinstance(sensor, str):
            if sensor in self.sensor_names:
                return self.sensor_names.index(sensor)
        elif isinstance(sensor, int | np.integer | np.ndarray) and np.ndim(sensor) == 0:
            return int(as_indices(sensor, self.n_sensors, "the sensor"))
        raise ValueError(f"there is no sensor {quoted(sensor)}; the sensors are {listed(self.sensor_names)}")

    def as_beliefs(self, beliefs: ArrayLike, place: str = "the belief") -> FloatArray:
        """Return a checked `float64` copy of one belief or a batch."""
        values = as_floats(beliefs, place)
        if values.ndim not in (1, 2) or values.shape[-1] != self.n_states:
            raise ValueError(f"{place} has shape {values.shape}; it needs {self.n_states} entries, one for each state")
        return as_laws(values, place)

    def update(self, belief: ArrayLike, sensor: Any, reading: Any) -> FloatArray:
        """Return the belief after the chain moves and `sensor` gives `reading`. Each argument may be a batch."""
        beliefs = self.as_beliefs(belief)
        branches = self._branches(sensor, reading)
        shape = np.broadcast_shapes(beliefs.shape[:-1], branches.shape)
        rows = np.broadcast_to(beliefs, (*shape, self.n_states)).reshape(-1, self.n_states).copy()
        flat_branches = np.broadcast_to(branches, shape).flatten()
        probability, successors = bayes.update(self.tables, rows, flat_branches)
        if not probability.all():
            row = int(np.argmin(probability))
            raise ValueError((f"row {row}: " if shape else "") + self.impossible(flat_branches[row]))
        return successors.reshape(*shape, self.n_states)

    def outcomes(self, belief: ArrayLike, sensor: int | str) -> Outcomes:
        """Return the probability of each of a sensor's readings and the belief after it, for a belief or a batch."""
        beliefs = self.as_beliefs(belief)
        index = self.index_of(sensor)
        first, last = self.tables.first_branch[index : index + 2]
        probability, successors = bayes.outcomes(self.tables, np.atleast_2d(beliefs), first, last)
        shape = (*beliefs.shape[:-1], last - first)
        return Outcomes(probability.reshape(shape), successors.reshape(*shape, self.n_states))

    def expected_loss(self, belief: ArrayLike) -> FloatArray:
        """Return the mean next-step loss of each sensor, for a belief or a batch."""
        beliefs = self.as_beliefs(belief)
        losses = bayes.expected_loss(self.tables, np.atleast_2d(beliefs), 0, self.n_sensors)
        return losses.reshape(*beliefs.shape[:-1], self.n_sensors)

    def uncertainty(self, belief: ArrayLike) -> FloatArray:
        """Return the objective's measure of a belief or a batch."""
        beliefs = self.as_beliefs(belief)
        return self.objective.value(np.atleast_2d(beliefs)).reshape(beliefs.shape[:-1])

    def decide(self, belief: ArrayLike) -> Any:
        """Return the index of the best state, group or decision, or the estimated value, for a belief or a batch."""
        beliefs = self.as_beliefs(belief)
        return self.objective.decide(np.atleast_2d(beliefs)).reshape(beliefs.shape[:-1])[()]

    def impossible(self, branch: int) -> str:
        """Return the complaint about a reading that had no chance."""
        index = int(np.searchsorted(self.tables.first_branch, branch, side="right")) - 1
        sensor = self.sensors[index]
        reading = branch - self.tables.first_branch[index]
        name = quoted(sensor.readings[reading]) if sensor.readings else reading
        return f"reading {name} of sensor {quoted(sensor.name)} is impossible under the model, given what came before"

    def _branches(self, sensor: Any, reading: Any) -> IntArray:
        first = self.tables.first_branch
        if np.ndim(sensor) == 0:
            sensor = self.index_of(sensor)
            if isinstance(reading, str):
                reading = self.sensors[sensor].index_of(reading)
        sensors = as_indices(sensor, self.n_sensors, "the sensor")
        return np.asarray(first[sensors] + as_indices(reading, np.diff(first)[sensors], "the reading"))

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<SensorModel {quoted(self.name or '')}: {self.n_states} states, sensors {listed(self.sensor_names)}>"


def _arrays_of(value: Any) -> list[FloatArray]:
    """Return the numbers in a field. The sensors' come field by field, with their scalars as one array."""
    if isinstance(value, Objective):
        return value.parameters
    if isinstance(value, np.ndarray):
        return [value]
    columns = [[getattr(sensor, key) for sensor in value] for key in Sensor.loss_fields()]
    return [array for column in columns for array in (column if np.ndim(column[0]) else [np.array(column)])]


def _default_start(transition: FloatArray) -> FloatArray:
    return markov_chain.long_run(transition, np.full(len(transition), 1 / len(transition))).occupancy


def _as_sensors(given: Sequence[Sensor | ArrayLike], n_states: int) -> tuple[Sensor, ...]:
    sensors, entries = [], n_states**2
    for index, each in enumerate(given):
        sensor = each if isinstance(each, Sensor) else Sensor(each, name=f"sensor-{index}")
        if sensor.name is None:
            sensor = sensor.replace(name=f"sensor-{index}")
        if len(sensor.matrix) != n_states:
            hint = " (is it transposed?)" if sensor.n_readings == n_states else ""
            raise ValueError(
                f"sensor {quoted(sensor.name)} has {len(sensor.matrix)} rows; "
                f"it needs {n_states}, one for each state{hint}"
            )
        entries += sensor.matrix.size
        check_size(n_states, entries)
        sensors.append(sensor)
    if not sensors:
        raise ValueError("sensors is empty; a model needs at least one")
    as_names([sensor.name for sensor in sensors], len(sensors), "sensors")
    return tuple(sensors)
