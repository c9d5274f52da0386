"""Filtering one reading at a time."""

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env._numerics.jit import unchecked
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.checks import as_laws, quoted
from hmm_sched_env.inference import forward_backward
from hmm_sched_env.inference.log_space import log_condition, log_panels, log_product, logs_of
from hmm_sched_env.inference.readings import NOT_READ, CodedLog
from hmm_sched_env.member_beliefs import times
from hmm_sched_env.model import markov_chain
from hmm_sched_env.model.fleet import Fleet
from hmm_sched_env.model.sensor_model import SensorModel


class OnlineFilter:
    """A belief that follows real readings. Like the passes over a log, it turns to logarithms near underflow.

    Attributes:
        beliefs: The belief, as a batch of one.
        log_belief: Its logarithm while some state is too faint for `beliefs` to hold, else None.
    """

    def __init__(self, model: SensorModel) -> None:
        self.model = model
        self.beliefs = model.start[None].copy()
        self.log_belief: FloatArray | None = None
        by_move = [forward_backward.Hmm.of(model.start, move, model.tables.likelihood) for move in model.moves]
        self._hmms = [by_move[move] for move in model.move_of]
        self._first_branch = model.tables.first_branch.tolist()
        self._branch = np.zeros(1, np.int64)
        self._log = CodedLog(np.broadcast_to(self._branch, (1, 1)), np.zeros(1, np.int64), np.array([0, 1]))
        self._none = np.empty((0, model.n_states))
        self._forward = unchecked(forward_backward.forward, by_move[0], self._log, 0, 1, self.beliefs, self._none)

    def advance(self, sensor: int, reading: int | None) -> None:
        """Move the chain and take in a valid reading, if any. An impossible one is refused and changes nothing."""
        branch = NOT_READ if reading is None else self._first_branch[sensor] + reading
        hmm = self._hmms[sensor]
        if self.log_belief is None and not hmm.is_extreme:
            self._branch[0] = branch
            after = self.beliefs.copy()
            if self._forward(hmm, self._log, 0, 1, after, self._none) < np.inf:  # not NaN
                self.beliefs = after
                return
        after = log_product(self._in_logs(), log_panels(hmm.onward))
        if branch != NOT_READ and log_condition(after, logs_of(hmm.likelihood[branch])) == -np.inf:
            raise ValueError(self.model.impossible(branch))
        self._adopt(after)

    def skip(self, steps: int) -> None:
        """Move the chain `steps` times by the model's own transition, in time that grows with their logarithm."""
        moves = logs_of(markov_chain.power(self.model.transition, steps))
        self._adopt(np.logaddexp.reduce(self._in_logs()[:, None] + moves, axis=0))

    def restore(self, belief: ArrayLike, log_belief: ArrayLike | None) -> None:
        self.beliefs = self.model.as_beliefs(belief).reshape(1, self.model.n_states)
        self.log_belief = None if log_belief is None else np.array(log_belief, float).reshape(self.model.n_states)

    def _in_logs(self) -> FloatArray:
        return logs_of(self.beliefs[0]) if self.log_belief is None else self.log_belief

    def _adopt(self, log_belief: FloatArray) -> None:
        self.beliefs = np.exp(log_belief)[None]
        is_faint = (np.isfinite(log_belief) & (log_belief < np.log(forward_backward.FAINT))).any()
        self.log_belief = log_belief if is_faint else None

    def __reduce__(self) -> tuple[object, ...]:
        return OnlineFilter, (self.model,), {"beliefs": self.beliefs, "log_belief": self.log_belief}


class OnlineFleetFilter:
    """The same for all the members of a fleet at once.

    Attributes:
        beliefs: Members by states.
        log_beliefs: Their logarithms, which still hold a state that is too faint for `beliefs`.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.restore(fleet.start, None)

    def advance(self, readings: dict[int, int]) -> None:
        """Move every chain and take in some sensors' valid readings. An impossible one changes nothing."""
        fleet, tables = self.fleet, self.fleet.tables
        logs = self._moved(tables.transitions)
        sensors = np.fromiter(readings, np.int64)
        members = fleet.owners[sensors]
        branches = tables.first_branch[fleet.table_sensors[sensors]] + np.fromiter(readings.values(), np.int64)
        np.add.at(logs, members, logs_of(tables.likelihood[branches]))
        totals = np.logaddexp.reduce(logs[members], axis=1)
        for sensor in sensors[totals == -np.inf][:1].tolist():
            member, own_index = fleet.sensors[sensor]
            model = fleet.members[member]
            complaint = model.impossible(int(model.tables.first_branch[own_index]) + readings[sensor])
            raise ValueError(f"member {quoted(fleet.names[member])}: {complaint}")
        logs[members] -= totals[:, None]
        self.beliefs, self.log_beliefs = np.exp(logs), logs

    def skip(self, steps: int) -> None:
        powers = self.fleet.padded([markov_chain.power(kind.transition, steps) for kind in self.fleet.kinds])
        self.log_beliefs = self._moved(powers)
        self.beliefs = np.exp(self.log_beliefs)

    def restore(self, beliefs: ArrayLike, log_beliefs: ArrayLike | None) -> None:
        shape = self.fleet.start.shape
        self.beliefs = as_laws(np.array(beliefs, float).reshape(shape), "the belief")
        self.log_beliefs = logs_of(self.beliefs) if log_beliefs is None else np.array(log_beliefs, float).reshape(shape)

    def _moved(self, transitions: FloatArray) -> FloatArray:
        """Return the logarithms after a move. Only a member with a faint state needs the slow sum of logarithms."""
        kinds = self.fleet.kind_of.copy()
        logs = logs_of(times(self.beliefs, transitions, kinds, self.fleet.tables.sizes))
        is_faint = (self.log_beliefs < np.log(forward_backward.FAINT)) & (self.log_beliefs > -np.inf)
        faint = np.unique(np.nonzero(is_faint)[0])
        logs[faint] = np.logaddexp.reduce(self.log_beliefs[faint, :, None] + logs_of(transitions[kinds[faint]]), axis=1)
        return logs
