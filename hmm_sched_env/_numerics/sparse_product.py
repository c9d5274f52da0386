"""Rows times a matrix, at a cost that follows the matrix's non-zero entries.

BLAS is no faster here, and its rounding depends on the size of the batch and the number of threads.
This product adds its terms in one order, so a belief has one successor wherever it is computed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmm_sched_env._numerics import simd
from hmm_sched_env._numerics.jit import inlined, kernel
from hmm_sched_env._numerics.simd import WIDTH, add_scaled, load, store
from hmm_sched_env._support.arrays import FloatArray, Index, IntArray, aligned


class Panels(NamedTuple):
    """A matrix cut into panels of eight columns, each without its rows of zeros."""

    starts: NDArray[np.uint32]  # (panels + 1,) where each panel's entries begin
    rows: NDArray[np.uint32]  # (entries,)
    values: FloatArray  # (entries, 8)


def cut_into_panels(matrix: FloatArray) -> Panels:
    blocks = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % WIDTH))).reshape(len(matrix), -1, WIDTH)
    panels, rows = np.nonzero(blocks.any(axis=2).T)
    starts = np.searchsorted(panels, np.arange(blocks.shape[1] + 1))
    return Panels(starts.astype(np.uint32), rows.astype(np.uint32), aligned(blocks[rows, panels]))


def side_by_side(matrices: Sequence[FloatArray]) -> Panels:
    """Return the panels of several square matrices, each padded to whole panels."""
    return cut_into_panels(np.hstack([np.pad(each, ((0, 0), (0, -len(each) % WIDTH))) for each in matrices]))


@kernel
def product_by(left: FloatArray, right: Panels, picks: IntArray) -> FloatArray:
    """Return each row times the matrix that it picks of those `side_by_side`, padded as `product` pads it."""
    panels = (left.shape[1] + WIDTH - 1) // WIDTH
    if len(right.starts) - 1 == panels:
        return product(left, right)
    out = np.empty((len(left), panels * WIDTH))
    for row in range(len(left)):
        for panel in range(panels):
            store(out, row, panel * WIDTH, _times_panel(left, row, right, np.uint64(picks[row] * panels + panel)))
    return out


@kernel
def product(left: FloatArray, right: Panels) -> FloatArray:
    """Return `left @ right`, with columns of zeros up to a multiple of eight."""
    out = np.empty((len(left), (len(right.starts) - 1) * WIDTH))
    starts, rows, values = right
    tiled = len(left) // 6 * 6
    # Six rows at a time fill the vector registers.
    for panel in range(len(starts) - 1):
        column = panel * WIDTH
        for tile in range(tiled // 6):
            i = 6 * tile
            a = b = c = d = e = f = simd.full(0.0)
            for entry in range(starts[panel], starts[panel + 1]):
                k, line = rows[entry], load(values, entry, 0)
                a = add_scaled(a, left[i, k], line)
                b = add_scaled(b, left[i + 1, k], line)
                c = add_scaled(c, left[i + 2, k], line)
                d = add_scaled(d, left[i + 3, k], line)
                e = add_scaled(e, left[i + 4, k], line)
                f = add_scaled(f, left[i + 5, k], line)
            store(out, i, column, a)
            store(out, i + 1, column, b)
            store(out, i + 2, column, c)
            store(out, i + 3, column, d)
            store(out, i + 4, column, e)
            store(out, i + 5, column, f)
    for row in range(tiled, len(left)):
        multiply_row(left, row, right, out, row)
    return out


@inlined
def multiply_row(left: FloatArray, row: Index, right: Panels, out: FloatArray, out_row: Index) -> None:
    """Set `out[out_row]`, padded as `product` pads it, to `left[row] @ right`."""
    for panel in range(len(right.starts) - 1):
        store(out, out_row, panel * WIDTH, _times_panel(left, row, right, panel))


@inlined
def _times_panel(left: FloatArray, row: Index, right: Panels, panel: Index) -> Any:
    total = simd.full(0.0)
    for entry in range(right.starts[panel], right.starts[panel + np.uint8(1)]):
        total = add_scaled(total, left[row, right.rows[entry]], load(right.values, entry, 0))
    return total
