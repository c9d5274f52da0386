"""One step of many simulated fleets, compiled."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmm_sched_env._numerics.jit import inlined, kernel
from hmm_sched_env._numerics.sampling import Sampler, draw, next_bits
from hmm_sched_env._support.arrays import FloatArray, IntArray, Observation
from hmm_sched_env.belief import condition
from hmm_sched_env.member_beliefs import KindTables, times, uncertainty
from hmm_sched_env.model.fleet import Fleet

UNUSED = -1  # in place of a sensor, for a look that is not taken
_BELIEFS_AT_ONCE = 1024  # Small fleets are stepped together, in blocks that stay in the cache.


class Members(NamedTuple):
    """A fleet as compiled code reads it."""

    tables: KindTables
    kinds: IntArray  # (members,)
    weights: FloatArray  # (members,)
    owners: IntArray  # (sensors,)
    table_sensors: IntArray  # (sensors,) into `tables`
    costs: FloatArray  # (sensors,)


class FleetArrays(NamedTuple):
    """Everything that a step reads and writes."""

    members: Members
    sampler: Sampler  # kind by kind, the rows of its transition and then of each sensor; last, each kind's start
    first_law: IntArray  # (members,) in the sampler
    streams: NDArray[np.uint64]  # (runs,)
    states: NDArray[np.uint32]  # (runs, members)
    readings: IntArray  # (runs, looks) of the sensors that were used
    beliefs: FloatArray  # (runs, members, states)


def members_of(fleet: Fleet) -> Members:
    return Members(fleet.tables, fleet.kind_of, fleet.weights, fleet.owners, fleet.table_sensors, fleet.costs)


@kernel
def highest_scores(scores: FloatArray, owners: IntArray, costs: FloatArray, used: IntArray) -> bool:
    """Fill in each run's sensors to read, in rising order. Return False if a score is not finite."""
    n_sensors, looks = scores.shape[1], used.shape[1]
    bids, scratch = np.empty(n_sensors), np.empty(n_sensors)
    chosen = np.empty(n_sensors + 1, np.int64)
    shares_owners = False
    for sensor in range(1, n_sensors):
        shares_owners |= owners[sensor] == owners[sensor - 1]
    for run in range(len(scores)):
        is_finite = True
        for sensor in range(n_sensors):
            score = scores[run, sensor]
            is_finite &= abs(score) < np.inf
            bids[sensor] = score if (score > 0) | (costs[sensor] <= 0) else -np.inf
        if not is_finite:
            return False
        best = 0
        for sensor in range(1, n_sensors if shares_owners else 0):  # Only a member's highest bid stands.
            if owners[sensor] != owners[best]:
                best = sensor
            elif bids[sensor] > bids[best]:
                bids[best], best = -np.inf, sensor
            else:
                bids[sensor] = -np.inf
        bar = _kth_largest(bids, scratch, min(looks, n_sensors))
        ties = looks
        for sensor in range(n_sensors):
            ties -= bids[sensor] > bar
        ties, count = ties if bar > -np.inf else 0, np.uint64(0)
        for sensor in range(n_sensors):
            is_tie = (bids[sensor] == bar) & (ties > 0)
            ties -= is_tie
            chosen[count] = sensor
            count += np.uint64((bids[sensor] > bar) | is_tie)
        for look in range(looks):
            used[run, look] = chosen[look] if look < np.int64(count) else UNUSED
    return True


@inlined
def _kth_largest(values: FloatArray, scratch: FloatArray, k: int) -> float:
    """Quickselect. It counts and then copies, with no branch on the data."""
    size = len(values)
    for i in range(size):
        scratch[i] = values[i]
    turn = np.uint64(0)
    while True:
        turn, bits = next_bits(turn)
        a = scratch[(bits >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)]
        b = scratch[(bits & np.uint64(2**32 - 1)) * np.uint64(size) >> np.uint64(32)]
        pivot = max(a, b) if 2 * k < size else min(a, b)
        above, equal = 0, 0
        for i in range(size):
            above += scratch[i] > pivot
            equal += scratch[i] == pivot
        if above < k <= above + equal:
            return pivot
        kept = np.uint64(0)
        if k <= above:
            for i in range(size):
                scratch[kept] = value = scratch[i]
                kept += np.uint64(value > pivot)
        else:
            for i in range(size):
                scratch[kept] = value = scratch[i]
                kept += np.uint64(value < pivot)
            k -= above + equal
        size = np.int64(kept)  # type: ignore[assignment]


@kernel
def draw_starts(arrays: FleetArrays, runs: IntArray) -> None:
    first = len(arrays.sampler.laws) - len(arrays.members.tables.sizes)
    for run in runs:
        for member, kind in enumerate(arrays.members.kinds):
            arrays.streams[run], bits = next_bits(arrays.streams[run])
            arrays.states[run, member] = draw(arrays.sampler, np.uint64(first + kind), bits)


@kernel
def advance(
    arrays: FleetArrays,
    used: IntArray,
    observations: Observation,
    losses: FloatArray,
    rewards: FloatArray,
    first: int,
    last: int,
) -> None:
    """Step runs `first` to `last`, and fill in their observations, each member's loss, and the rewards."""
    members, sampler, first_law, streams, states, readings, beliefs = arrays
    tables, kinds, weights, owners, table_sensors, costs = members
    sizes, transitions, first_sensor, first_branch, likelihood, _, _, _ = tables
    size, block = len(kinds), max(1, min(last - first, _BELIEFS_AT_ONCE // len(kinds)))
    row_kinds = kinds if block == 1 else kinds.repeat(block).reshape(size, block).T.flatten()
    bits = np.empty(size + used.shape[1], np.uint64)  # A look that is not taken still draws, to keep paths common.
    for top in range(first, last, block):
        end = min(top + block, last)
        after = times(beliefs[top:end].reshape(-1, beliefs.shape[2]), transitions, row_kinds, sizes)
        for run in range(top, end):
            stream = streams[run]
            for k in range(len(bits)):
                stream, bits[k] = next_bits(stream)
            streams[run] = stream
            for member in range(size):
                states[run, member] = draw(sampler, np.uint64(first_law[member] + states[run, member]), bits[member])
            for k in range(used.shape[1]):
                if used[run, k] != UNUSED:
                    member, sensor = owners[used[run, k]], table_sensors[used[run, k]]
                    law = first_law[member] + (1 + sensor - first_sensor[kinds[member]]) * sizes[kinds[member]]
                    readings[run, k] = draw(sampler, np.uint64(law + states[run, member]), bits[size + k])
                    row = (run - top) * size + member
                    condition(after, row, likelihood, first_branch[sensor] + readings[run, k], after, row)
        unsure = uncertainty(tables, after, row_kinds).reshape(-1, size)
        for run in range(top, end):
            total = 0.0
            for member in range(size):
                losses[run, member] = weights[member] * unsure[run - top, member]
                total += losses[run, member]
            for k in range(used.shape[1]):
                if used[run, k] != UNUSED:
                    losses[run, owners[used[run, k]]] += costs[used[run, k]]
                    total += costs[used[run, k]]
            rewards[run] = -total / size
        exact, kept, shown = after.ravel(), beliefs[top:end].ravel(), observations[top:end].ravel()
        for i in range(after.size):
            kept[i] = exact[i]
            shown[i] = exact[i]
