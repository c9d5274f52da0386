"""The arrays that the library passes around."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Observation = NDArray[np.float32]


def aligned(values: FloatArray) -> FloatArray:
    """Return a C-ordered copy that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(values.size + 7)
    first = -spare.ctypes.data % 64 // 8
    copy = spare[first : first + values.size].reshape(values.shape)
    copy[...] = values
    return copy
