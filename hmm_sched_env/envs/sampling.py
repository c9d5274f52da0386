"""Small random streams, and draws from a model's rows in constant time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmm_sched_env.arrays import FloatArray
from hmm_sched_env.compiled import kernel
from hmm_sched_env.validation import as_count

Seed = int | np.random.SeedSequence | Sequence[int | None] | None
SLOT = np.dtype([("keep", np.float64), ("own", np.uint32), ("alias", np.uint32)])


class Sampler(NamedTuple):
    """Walker's alias tables over the non-zero entries of many laws."""

    starts: NDArray[np.uint32]  # (laws + 1,) where each law's slots begin
    slots: NDArray[np.void]  # of type SLOT


def seeded_streams(seed: int | np.random.SeedSequence | None, count: int) -> NDArray[np.uint64]:
    """Return the states of `count` unrelated streams."""
    if not isinstance(seed, np.random.SeedSequence):
        seed = np.random.SeedSequence(None if seed is None else as_count(seed, "seed", least=0))
    return np.asarray(seed.generate_state(count, np.uint64), dtype=np.uint64)


@kernel
def next_uniform(stream: np.uint64) -> tuple[np.uint64, float]:
    """Return a stream's next state and a number in [0, 1), by SplitMix64 (Steele, Lea and Flood, 2014)."""
    stream += np.uint64(0x9E3779B97F4A7C15)
    bits = (stream ^ (stream >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return stream, float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel
def draw(sampler: Sampler, law: np.uint64, uniform: float) -> np.uint32:
    """Return the outcome of one of the sampler's laws at `uniform`. It never has probability zero."""
    first = sampler.starts[law]
    position = uniform * np.int64(sampler.starts[law + np.uint64(1)] - first)
    index = np.int64(position)
    slot = sampler.slots[first + np.uint64(index)]
    own, alias = slot["own"], slot["alias"]
    # Arithmetic, because a branch on a random number is mispredicted half the time.
    return np.uint32(alias ^ ((own ^ alias) & -np.int64(position - index < slot["keep"])))


def make_sampler(matrices: Sequence[FloatArray]) -> Sampler:
    """Return a sampler whose laws are the rows of all the matrices, in order."""
    sizes = np.concatenate([np.count_nonzero(matrix, axis=1) for matrix in matrices])
    sampler = Sampler(np.concatenate([[0], np.cumsum(sizes)]).astype(np.uint32), np.empty(sizes.sum(), SLOT))
    sampler.slots["own"] = sampler.slots["alias"] = np.concatenate([np.nonzero(matrix)[1] for matrix in matrices])
    sampler.slots["keep"] = np.concatenate([matrix[matrix > 0] for matrix in matrices]) * np.repeat(sizes, sizes)
    _pair_slots(sampler)
    return sampler


@kernel
def _pair_slots(sampler: Sampler) -> None:
    """Top up each slot that holds under 1 from one that holds more."""
    slots = sampler.slots
    for law in range(len(sampler.starts) - 1):
        donor, end = np.int64(sampler.starts[law]), np.int64(sampler.starts[law + 1])
        for scanned in range(donor, end):
            short = scanned
            # A donor that falls short behind the scan is served at once; one ahead of it waits its turn.
            while short <= scanned and slots[short]["keep"] < 1:
                while donor < end and slots[donor]["keep"] < 1:
                    donor += 1
                if donor == end:
                    break
                slots[short]["alias"] = slots[donor]["own"]
                slots[donor]["keep"] -= 1 - slots[short]["keep"]
                short = donor
