"""The arrays that the library passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Index = Any  # a Python or NumPy integer; in compiled code an unsigned one skips the test for a negative index
Observation = NDArray[np.float32]


def totals_by(groups: IntArray, weights: FloatArray, count: int = 0) -> FloatArray:
    """Return the sum of the weights in each of at least `count` groups."""
    return np.bincount(groups.ravel(), weights, count).astype(np.float64, copy=False)


def aligned(values: FloatArray) -> FloatArray:
    """Return a C-ordered copy that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(values.size + 7)
    first = -spare.ctypes.data % 64 // 8
    copy = spare[first : first + values.size].reshape(values.shape)
    copy[...] = values
    return copy


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def writable(state: dict[str, Any]) -> dict[str, Any]:
    """Return an unpickled state with copies of its arrays, which may lie on read-only or shared buffers."""
    return {key: each.copy() if isinstance(each, np.ndarray) else each for key, each in state.items()}
