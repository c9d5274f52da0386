"""A labelled log in folds: the model that the other folds give for each, and its beliefs under a schedule."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hmm_sched_agents import PlanAgent
from hmm_sched_agents.binding import bind
from hmm_sched_agents.playback import Tape, make_tape
from hmm_sched_env import Sensor, SensorModel, fit
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env.inference import binning
from hmm_sched_env.inference.baum_welch import count_moves
from hmm_sched_env.inference.filtering import forward
from hmm_sched_env.inference.forward_backward import Hmm
from hmm_sched_env.inference.readings import NOT_READ, CodedLog
from hmm_sched_experiments.logs.coding import logged_steps
from hmm_sched_experiments.logs.fitting import coded, coded_sensor, sleep_beside

SLEEP = 0  # The log's columns are sensors 1, 2 and so on.
WHOLE_LOG = None  # in place of a fold, to fit on every row

Fold = int | None


class Setting(NamedTuple):
    """How a column becomes a sensor. A power under 1 tempers its likelihood, since real errors last."""

    leaves: int
    power: float


Settings = Mapping[int, Setting]  # by sensor


class FoldedLog:
    """A log's rows in contiguous folds. If the label changes too seldom, there is one, and nothing is held out.

    Attributes:
        labels: Each row's index into `states`, or a negative number.
        costs: Of each sensor, sleep included.
        spans: The rows of each fold.
        columns: By sensor.
    """

    def __init__(self, table: pd.DataFrame, costs: Mapping[str, float], label: str) -> None:
        self.states, self.labels = coded(table[label])
        self.labelled_rows = np.flatnonzero(self.labels >= 0)
        self.costs = np.array([0.0, *costs.values()])
        self.is_logged, self._is_start = logged_steps(table), table.index.codes[1] == 0
        folds = binning.fold_of_each_row(self.labels)
        self.has_folds = bool(folds.any())
        self.spans = [slice(*ends) for ends in itertools.pairwise(np.searchsorted(folds, range(folds[-1] + 2)))]
        self.columns: dict[int, binning.LabelledColumn] = {}
        self._names = dict(enumerate(costs, 1))
        self._sleep = sleep_beside(costs, len(self.states))
        self._coded_sensors: dict[int, Sensor] = {}  # of the columns that hold names, and need no bins
        for sensor, name in self._names.items():
            column = table[name]
            values = column.to_numpy()
            if named := coded_sensor(column, costs[name]):
                self._coded_sensors[sensor] = named
                values = np.where(column.notna(), coded(column)[1], np.nan)
            self.columns[sensor] = binning.LabelledColumn(values, self.labels, folds, len(self.states), bool(named))
        self._cuts = functools.cache(lambda sensor, leaves, fold: self.columns[sensor].cuts(leaves, fold))
        self._chain = functools.cache(lambda fold: SensorModel(self._transition(fold), [self._sleep]))
        self._hmm = functools.cache(lambda fold: Hmm.of_model(self._chain(fold)))

    def __len__(self) -> int:
        return len(self.labels)

    def rows_in(self, fold: int) -> IntArray:
        return np.arange(len(self))[self.spans[fold]]

    def training_rows(self, fold: Fold) -> IntArray:
        rows = np.arange(len(self))
        return np.delete(rows, self.spans[fold]) if fold is not None and self.has_folds else rows

    def model(self, settings: Settings, fold: Fold) -> SensorModel:
        """Return the model that is fitted without a fold."""
        sensors = [self._sleep]
        for sensor, column in self.columns.items():
            matrix = self._likelihood(sensor, settings[sensor], fold).T
            if sensor in self._coded_sensors:
                sensors.append(self._coded_sensors[sensor].replace(matrix=matrix))
            else:
                edges = column.edges(self._cuts(sensor, settings[sensor].leaves, fold))
                sensors.append(Sensor(matrix, name=self._names[sensor], cost=self.costs[sensor], edges=edges))
        return self._chain(fold).replace(sensors=sensors, states=self.states)

    def tape(self, agent: PlanAgent, settings: Settings, fold: Fold, rows: IntArray) -> Tape:
        """Return some rows as the agent's model, which was fitted without `fold`, reads them."""
        columns = [self._readings(sensor, settings[sensor], fold, rows) for sensor in self.columns]
        readings = np.column_stack([np.full(len(rows), NOT_READ), *columns])
        follows_a_cut = np.diff(rows, prepend=-2) > 1
        cap = bind(agent.model, agent).new_cap()
        return make_tape(agent.model, readings, self._is_start[rows] | follows_a_cut, self.is_logged[rows], cap)

    def beliefs(self, choices: IntArray, used: Sequence[int], settings: Settings, held_out: bool) -> FloatArray:
        """Return the beliefs under choices among `used` that are known in advance, held out or on the fitted rows."""
        beliefs = np.empty((len(self), len(self.states)))
        parts: list[tuple[Fold, slice]] = [*enumerate(self.spans)] if held_out else [(WHOLE_LOG, slice(0, len(self)))]
        for fold, span in parts:
            likelihoods, first_branch = [], 0
            branches = np.full((span.stop - span.start, 1), NOT_READ)
            for sensor in sorted(set(used)):
                rows = np.flatnonzero(choices[span] == sensor)
                readings = self._readings(sensor, settings[sensor], fold, span.start + rows)
                branches[rows, 0] = np.where(readings < 0, NOT_READ, first_branch + readings)
                likelihoods.append(self._likelihood(sensor, settings[sensor], fold))
                first_branch += len(likelihoods[-1])
            branches.flags.writeable = False
            run_bounds = np.union1d(np.flatnonzero(self._is_start[span]), [0, len(branches)])
            hmm = self._hmm(fold)._replace(likelihood=np.concatenate(likelihoods))
            forward(hmm, CodedLog(branches, np.zeros(1, np.int64), run_bounds), beliefs[span])
        return beliefs

    def brier(self, beliefs: FloatArray) -> float:
        """Return the mean squared distance from each belief to its row's label."""
        rows = self.labelled_rows
        squares = np.einsum("ij,ij->i", beliefs, beliefs)[rows]
        return float((squares - 2 * beliefs[rows, self.labels[rows]]).mean() + 1)

    def _transition(self, fold: Fold) -> FloatArray:
        n, labels = len(self.states), self.labels.copy()
        run_bounds = np.append(np.flatnonzero(self._is_start), len(labels))
        if fold is not None and self.has_folds:
            labels[self.spans[fold]] = NOT_READ
            run_bounds = np.union1d(run_bounds, [self.spans[fold].start])
        if len(self.labelled_rows) < len(labels) / 2:  # The chain may move twice between sparse labels.
            no_readings = np.full(len(labels), NOT_READ)
            return fit(no_readings, n, labels=labels, lengths=np.diff(run_bounds), tol=1e-2).model.transition
        moves = count_moves(labels, run_bounds, n) + 1 / n
        return moves / moves.sum(axis=1, keepdims=True)

    def _likelihood(self, sensor: int, setting: Setting, fold: Fold) -> FloatArray:
        """Return readings by states."""
        counts = np.add.reduceat(self.columns[sensor].training_counts(fold), self._cuts(sensor, setting.leaves, fold))
        tempered = (counts + 1.0) ** setting.power
        return tempered / tempered.sum(axis=0)

    def _readings(self, sensor: int, setting: Setting, fold: Fold, rows: IntArray) -> IntArray:
        cuts = self._cuts(sensor, setting.leaves, fold)
        return np.searchsorted(cuts, self.columns[sensor].cells[rows], side="right") - 1
