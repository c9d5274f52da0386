"""A batch of simulated hidden chains with their beliefs. Environments and evaluators all step this."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_env import belief
from hmm_sched_env._numerics.jit import unchecked
from hmm_sched_env._numerics.sampling import Seed, make_sampler, seeded_streams
from hmm_sched_env._numerics.threads import default_threads, run_in_parts
from hmm_sched_env._support.arrays import BoolArray, FloatArray, IntArray, Observation, aligned, writable
from hmm_sched_env._support.checks import as_count, as_indices, listed, quoted
from hmm_sched_env.model.sensor_model import SensorModel
from hmm_sched_env.simulation import stepping

REWARDS = ("realised", "expected")
MAX_BELIEF_ENTRIES = 2**30
_NANOSECONDS_FOR_A_THREAD = 250_000  # Waking a thread costs about a fifth of this.
_INT64 = np.dtype(np.int64)
_FLOAT32 = np.dtype(np.float32)


def reseed(streams: np.ndarray, seed: Seed, rows: IntArray) -> None:
    """Give some runs new streams, from one seed for the batch or one for each run. `None` lets a stream run on."""
    if isinstance(seed, Sequence | np.ndarray):
        if len(seed) != len(streams):
            raise ValueError(f"got {len(seed)} seeds for {len(streams)} environments")
        seeded = [row for row in rows.tolist() if seed[row] is not None]
        streams[seeded] = [seeded_streams(seed[row], 1)[0] for row in seeded]
    elif seed is not None:
        streams[rows] = seeded_streams(seed, len(streams))[rows]


class Simulator:
    """Independent runs of one model, without episodes.

    Attributes:
        beliefs: The `float64` beliefs, runs by states, updated in place.
        hidden: Each run's `state` and last `reading`.
        streams: The state of each run's random stream.
        realised: The last step's realised rewards, whichever `step` returned.
    """

    _arrays: stepping.SimulatorArrays

    def __init__(self, model: SensorModel, count: int, *, reward: str = "realised", threads: int | None = None) -> None:
        if reward not in REWARDS:
            raise ValueError(f"reward is {quoted(reward)}; it must be one of {listed(REWARDS)}")
        if as_count(count, "the number of environments") * model.n_states > MAX_BELIEF_ENTRIES:
            raise ValueError(f"{count:,} beliefs of {model.n_states} states pass the limit of 2^30 entries")
        self.model = model
        self.count = int(count)
        self.reward = reward
        self.threads = default_threads() if threads is None else as_count(threads, "threads")
        self.beliefs = aligned(np.broadcast_to(model.start, (count, model.n_states)))
        self.hidden = np.zeros(count, stepping.STATE_AND_READING)
        self.streams = seeded_streams(None, count)
        self._bind()

    def reset(self, seed: Seed = None, mask: BoolArray | None = None) -> Observation:
        """Restart the runs in `mask`, or all, and return every observation."""
        rows = np.arange(self.count) if mask is None else np.flatnonzero(mask)
        reseed(self.streams, seed, rows)
        self.beliefs[slice(None) if mask is None else rows] = self.model.start
        stepping.draw_starts(self._arrays.sampler, self.streams, self.hidden, rows)
        return self.observe()

    def place(self, beliefs: FloatArray, rng: np.random.Generator) -> None:
        """Give each run a belief, and a hidden state that is drawn from it."""
        self.beliefs[:] = beliefs
        self.states[:] = rng.multinomial(1, beliefs / beliefs.sum(axis=1, keepdims=True)).argmax(axis=1)

    def tilt(self, share: float) -> None:
        """Make this share of the draws take any possible move or reading alike. The filter is not told."""
        possible = [1.0 * (law > 0) for law in self.model.laws]
        laws = [
            (1 - share) * law + share * each / each.sum(axis=1, keepdims=True)
            for law, each in zip(self.model.laws, possible, strict=True)
        ]
        self._arrays = self._arrays._replace(sampler=make_sampler(laws) if share else self.model.sampler)

    def observe(self) -> Observation:
        return self.beliefs.astype(np.float32)

    def as_sensors(self, actions: ArrayLike) -> IntArray:
        """Return one valid sensor for each run, as `step` needs them."""
        sensors = np.asarray(actions)
        if sensors.shape != (self.count,):
            raise ValueError(f"the actions have shape {sensors.shape}; each of {self.count} environments needs one")
        if sensors.dtype is _INT64 and sensors.flags.carray and self._all_below(sensors, self._n_sensors):
            return sensors
        return as_indices(sensors, self._n_sensors, "the action")

    def step(self, sensors: IntArray) -> tuple[Observation, FloatArray]:
        """Step every run with what `as_sensors` returned, and return fresh observations and rewards."""
        observations = np.empty(self._shape, _FLOAT32)
        rewards = self.realised = np.empty(self.count)
        expected = self._expected_rewards(sensors) if self.reward == "expected" else None
        if self._parts == 1:
            self._advance(self._arrays, sensors, observations, rewards, 0, self.count)
        else:
            work = functools.partial(self._advance, self._arrays, sensors, observations, rewards)
            run_in_parts(work, self.count, self._parts, self.threads)
        return observations, rewards if expected is None else expected

    def _expected_rewards(self, sensors: IntArray) -> FloatArray:
        return -belief.expected_loss_of(self.model.tables, self.beliefs, sensors)

    def _bind(self) -> None:
        model = self.model
        self._n_sensors, self._shape = model.n_sensors, self.beliefs.shape
        self.states, self.readings = self.hidden["state"], self.hidden["reading"]
        self._arrays = stepping.SimulatorArrays(model.tables, model.sampler, self.streams, self.hidden, self.beliefs)
        examples = np.empty(0, np.int64), np.empty((0, 0), np.float32), np.empty(0)
        self._advance = unchecked(stepping.advance, self._arrays, *examples, 0, 0)
        self._all_below = unchecked(stepping.all_below, examples[0], 0)
        nanoseconds = self.count * (6 + 2 * model.n_states + model.move_work // 24)
        most_parts = 1 if self.threads == 1 else 8 * self.threads
        self._parts = max(1, min(most_parts, self.count // 6, nanoseconds // _NANOSECONDS_FOR_A_THREAD))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state), beliefs=aligned(state["beliefs"]))
        self._bind()
