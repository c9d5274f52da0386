"""Finding the least of many dot products without computing most of them.

Similar vectors share a shelf. A query has no negative entry, so its product with a shelf's entrywise minimum
is a floor under the whole shelf, and most shelves need no further look.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env import lanes
from hmm_sched_env.arrays import FloatArray, IntArray, aligned
from hmm_sched_env.compiled import inlined, kernel
from hmm_sched_env.lanes import WIDTH, add_scaled, load, store

SHELF = 4 * WIDTH


class Shelves(NamedTuple):
    """Vectors stood side by side, 32 to a block of rows."""

    vectors: FloatArray  # (shelves * dimensions, 32)
    floors: FloatArray  # the shelves' minima, stood in the same way
    ids: IntArray  # (shelves * 32,) each vector's row in the original


class Scratch(NamedTuple):
    """Working space for searches."""

    query: FloatArray  # (dimensions,) the non-zero entries
    axes: IntArray  # (dimensions,) where they are
    floors: FloatArray  # (blocks, 32) the floor under each shelf
    scores: FloatArray  # (1, 32)
    work: IntArray  # (1,) multiplications so far


def similar_together(points: FloatArray) -> IntArray:
    """Return an order of the rows in which each run of 32 is a compact cluster."""
    order = np.arange(len(points))
    pending = [(0, len(points))]
    while pending:
        first, last = pending.pop()
        if last - first > SHELF:
            rows = points[order[first:last]]
            sample = rows[:: 1 + len(rows) // 128]
            centred = sample - sample.mean(axis=0)
            direction = (centred @ centred[np.einsum("ij,ij->i", centred, centred).argmax()]) @ centred
            half = -(first - last) // SHELF // 2 * SHELF or SHELF
            order[first:last] = order[first:last][np.argpartition(rows @ direction, half)]
            pending += [(first, first + half), (first + half, last)]
    return order


def shelve(vectors: FloatArray, order: IntArray) -> Shelves:
    """Return the rows in `order` on shelves."""
    ids = _filled(order)
    stacks = vectors[ids].reshape(-1, SHELF, vectors.shape[1])
    floors = _filled(stacks.min(axis=1)).reshape(-1, SHELF, vectors.shape[1])
    stood = [aligned(each.transpose(0, 2, 1)).reshape(-1, SHELF) for each in (stacks, floors)]
    return Shelves(stood[0], stood[1], ids)


def _filled(rows: np.ndarray) -> np.ndarray:
    return rows[np.minimum(np.arange(len(rows) + -len(rows) % SHELF), len(rows) - 1)]


@kernel
def make_scratch(shelves: Shelves, dimensions: int) -> Scratch:
    floors = np.empty((len(shelves.floors) // dimensions, SHELF))
    return Scratch(
        np.empty(dimensions), np.empty(dimensions, np.int64), floors, np.empty((1, SHELF)), np.zeros(1, np.int64)
    )


@inlined
def _multiply(vectors: FloatArray, block: int, scratch: Scratch, count: int, out: FloatArray, row: int) -> None:
    a = b = c = d = lanes.full(0.0)
    for k in range(count):
        line = block * len(scratch.query) + scratch.axes[k]
        scale = scratch.query[k]
        a = add_scaled(a, scale, load(vectors, line, 0))
        b = add_scaled(b, scale, load(vectors, line, WIDTH))
        c = add_scaled(c, scale, load(vectors, line, 2 * WIDTH))
        d = add_scaled(d, scale, load(vectors, line, 3 * WIDTH))
    store(out, row, 0, a)
    store(out, row, WIDTH, b)
    store(out, row, 2 * WIDTH, c)
    store(out, row, 3 * WIDTH, d)
    scratch.work[0] += (count + 4) * SHELF


@inlined
def find_floors(shelves: Shelves, query: FloatArray, scratch: Scratch) -> int:
    """Begin a search: fill in the floors, and return the query's number of non-zero entries."""
    count = 0
    for axis in range(len(query)):
        scratch.query[count] = query[axis]
        scratch.axes[count] = axis
        count += query[axis] != 0
    for block in range(len(scratch.floors)):
        _multiply(shelves.floors, block, scratch, count, scratch.floors, block)
    return count


@inlined
def floor_under(scratch: Scratch, shelf: int) -> float:
    return scratch.floors[np.uint64(shelf) // np.uint64(SHELF), np.uint64(shelf) % np.uint64(SHELF)]


@inlined
def least_on_shelf(shelves: Shelves, shelf: int, scratch: Scratch, count: int, bar: float) -> tuple[int, float]:
    """Return the id and product of a shelf's least vector, or -1 and `bar` if none is under `bar`."""
    _multiply(shelves.vectors, shelf, scratch, count, scratch.scores, 0)
    under, best = 0, -1
    for k in range(SHELF):
        under += scratch.scores[0, k] < bar
    if under == 0:
        return best, bar
    for k in range(SHELF):
        if scratch.scores[0, k] < bar:
            best, bar = k, scratch.scores[0, k]
    return shelves.ids[shelf * SHELF + best], bar


@kernel
def least(shelves: Shelves, query: FloatArray, scratch: Scratch) -> tuple[int, float]:
    """Return the id of the vector whose product with `query` is least, and that product."""
    count = find_floors(shelves, query, scratch)
    n_shelves = len(shelves.ids) // SHELF
    likeliest = 0
    lowest_floor = np.inf
    for shelf in range(n_shelves):
        if floor_under(scratch, shelf) < lowest_floor:
            likeliest = shelf
            lowest_floor = floor_under(scratch, shelf)
    best, bar = least_on_shelf(shelves, likeliest, scratch, count, np.inf)
    for shelf in range(n_shelves):
        if floor_under(scratch, shelf) < bar and shelf != likeliest:
            found, bar = least_on_shelf(shelves, shelf, scratch, count, bar)
            best = found if found >= 0 else best
    return best, bar


@kernel
def least_for_each(shelves: Shelves, queries: FloatArray) -> tuple[IntArray, FloatArray]:
    scratch = make_scratch(shelves, queries.shape[1])
    ids = np.empty(len(queries), np.int64)
    products = np.empty(len(queries))
    for row in range(len(queries)):
        ids[row], products[row] = least(shelves, queries[row], scratch)
    return ids, products
