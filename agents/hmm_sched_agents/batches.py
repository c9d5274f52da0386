"""Batches of observations or actions. Under a user's wrappers they may be tensors, or dicts or tuples of arrays."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def take(batch: Any, rows: Any) -> Any:
    """Return `batch[rows]`, part by part."""
    if isinstance(batch, dict):
        return {key: take(part, rows) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(take(part, rows) for part in batch)
    return batch[rows]


def join(items: Sequence[Any], how: str) -> Any:
    """Return the items as one batch. `how` is "stack" if each is a row, and "concatenate" if each is a batch."""
    first = items[0]
    if isinstance(first, dict):
        return {key: join([item[key] for item in items], how) for key in first}
    if isinstance(first, tuple):
        return tuple(join(parts, how) for parts in zip(*items, strict=True))
    library = sys.modules["torch"] if type(first).__module__ == "torch" else np
    return getattr(library, how)(items)
