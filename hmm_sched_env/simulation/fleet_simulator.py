"""A batch of simulated fleets."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env._numerics.jit import unchecked
from hmm_sched_env._numerics.sampling import Sampler, Seed, make_sampler, seeded_streams
from hmm_sched_env._numerics.threads import default_threads, run_in_parts
from hmm_sched_env._support.arrays import BoolArray, FloatArray, IntArray, Observation, writable
from hmm_sched_env._support.checks import as_count, as_indices, listed, quoted
from hmm_sched_env.member_beliefs import outcomes, times, uncertainty
from hmm_sched_env.model.fleet import Fleet
from hmm_sched_env.simulation import fleet_stepping
from hmm_sched_env.simulation.fleet_stepping import UNUSED
from hmm_sched_env.simulation.simulator import MAX_BELIEF_ENTRIES, REWARDS, reseed

_ENTRIES_FOR_A_THREAD = 50_000


def sensors_to_read(fleet: Fleet, actions: ArrayLike, count: int, place: str = "the scores") -> IntArray:
    """Return what each of `count` rows of scores reads, rows by looks, as indices into `fleet.sensors` or UNUSED."""
    try:
        scores = np.array(actions, np.float64, order="C", copy=None)
    except (TypeError, ValueError):
        raise ValueError(f"{place} must be numbers, one for each of the fleet's {fleet.n_sensors} sensors") from None
    if scores.shape != (count, fleet.n_sensors):
        found, needed = (
            (scores.shape[1:], (fleet.n_sensors,)) if count == 1 else (scores.shape, (count, fleet.n_sensors))
        )
        raise ValueError(f"{place} have shape {found}; one for each of the fleet's sensors makes {needed}")
    used = np.empty((count, min(fleet.looks, fleet.n_members)), np.int64)
    if not fleet_stepping.highest_scores(
        scores if scores.flags.writeable else scores.copy(), fleet.owners, fleet.costs, used
    ):
        row, sensor = np.argwhere(~np.isfinite(scores))[0]
        raise ValueError(f"{place} have {scores[row, sensor]} for sensor {sensor}; each must be a finite number")
    return used


class FleetSimulator:
    """Independent runs of one fleet, with the interface of `Simulator`.

    Attributes:
        beliefs: Runs by members by states, updated in place.
        states: The hidden states, runs by members.
        readings: Those of the sensors that were last used, runs by looks.
        losses: Each member's last loss, runs by members.
    """

    def __init__(
        self, model: Fleet, count: int, *, reward: str = "realised", threads: int | None = None, action: str = "scores"
    ) -> None:
        for key, value, known in [("reward", reward, REWARDS), ("action", action, ("scores", "discrete"))]:
            if value not in known:
                raise ValueError(f"{key} is {quoted(value)}; it must be one of {listed(known)}")
        if action == "discrete" and model.looks != 1:
            raise ValueError(f'action="discrete" takes one index, but the fleet has {model.looks} looks')
        if as_count(count, "the number of environments") * model.start.size > MAX_BELIEF_ENTRIES:
            raise ValueError(f"{count:,} fleets of {model.n_members:,} members pass the limit of 2^30 entries")
        self.model, self.count, self.reward, self.action = model, int(count), reward, action
        self.threads = default_threads() if threads is None else as_count(threads, "threads")
        self.beliefs = np.tile(model.start, (count, 1, 1))
        self.states = np.zeros((count, model.n_members), np.uint32)
        self.readings = np.zeros((count, min(model.looks, model.n_members)), np.int64)
        self.losses = np.zeros(self.states.shape)
        self.streams = seeded_streams(None, count)
        self._bind()

    def reset(self, seed: Seed = None, mask: BoolArray | None = None) -> Observation:
        rows = np.arange(self.count) if mask is None else np.flatnonzero(mask)
        reseed(self.streams, seed, rows)
        self.beliefs[rows] = self.model.start
        fleet_stepping.draw_starts(self._arrays, rows)
        return self.observe()

    def observe(self) -> Observation:
        return self.beliefs.astype(np.float32)

    def as_sensors(self, actions: ArrayLike) -> IntArray:
        if self.action == "scores":
            return sensors_to_read(self.model, actions, self.count)
        if np.size(actions) != self.count:
            raise ValueError(f"the actions have shape {np.shape(actions)}; each of {self.count} environments needs one")
        return as_indices(actions, self.model.n_sensors, "the action").reshape(-1, 1)

    def step(self, used: IntArray) -> tuple[Observation, FloatArray]:
        observations, rewards = np.empty(self.beliefs.shape, np.float32), np.empty(self.count)
        self.losses, self.realised = np.empty(self.states.shape), rewards
        expected = self._expected_losses(used) if self.reward == "expected" else None
        parts = min(self.count, 8 * self.threads, self.beliefs.size // _ENTRIES_FOR_A_THREAD)
        if parts <= 1 or self.threads == 1:
            self._advance(self._arrays, used, observations, self.losses, rewards, 0, self.count)
        else:
            work = functools.partial(self._advance, self._arrays, used, observations, self.losses, rewards)
            run_in_parts(work, self.count, parts, self.threads)
        if expected is not None:
            self.losses[expected[0]] = expected[1]
            rewards = -self.losses.mean(axis=1)
        return observations, rewards

    def _expected_losses(self, used: IntArray) -> tuple[tuple[IntArray, IntArray], FloatArray]:
        """Return the (run, member) pairs that are read, and the mean loss of each over its readings."""
        fleet, tables = self.model, self.model.tables
        runs, sensors = np.nonzero(used != UNUSED)[0], used[used != UNUSED]
        owners = fleet.owners[sensors]
        kinds = fleet.kind_of[owners]
        predicted = times(self.beliefs[runs, owners], tables.transitions, kinds, tables.sizes)
        chances, after = outcomes(tables, predicted, fleet.table_sensors[sensors], fleet.most_readings)
        unsure = uncertainty(tables, after, np.repeat(kinds, fleet.most_readings)).reshape(chances.shape)
        return (runs, owners), fleet.weights[owners] * np.vecdot(chances, unsure) + fleet.costs[sensors]

    def _bind(self) -> None:
        sampler, first_law = _laws_of(self.model)
        members = fleet_stepping.members_of(self.model)
        self._arrays = fleet_stepping.FleetArrays(
            members, sampler, first_law, self.streams, self.states, self.readings, self.beliefs
        )
        examples = self.readings, np.empty((0, 0, 0), np.float32), np.empty((0, 0)), np.empty(0)
        self._advance = unchecked(fleet_stepping.advance, self._arrays, *examples, 0, 0)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state))
        self._bind()


@functools.lru_cache(maxsize=2)
def _laws_of(fleet: Fleet) -> tuple[Sampler, IntArray]:
    matrices = [
        each
        for kind in fleet.kinds
        for each in (kind.transition, *(kind.sensors[k].matrix for k in kind.active_sensors))
    ]
    counts = fleet.tables.sizes * (1 + np.diff(fleet.tables.first_sensor))
    starts = fleet.padded([kind.start for kind in fleet.kinds])
    return make_sampler([*matrices, starts]), (np.cumsum(counts) - counts)[fleet.kind_of]
