"""Using random streams that belong to the user, and leaving them as they were."""

import contextlib
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

STREAM_CLASSES = (np.random.Generator, np.random.RandomState, random.Random)


@contextlib.contextmanager
def borrowing_streams(seed: int, streams: Iterable[Any] = ()) -> Iterator[None]:
    """Seed the global streams of Python, NumPy and PyTorch, and any others given. Put them all back afterwards."""
    seeds = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,)))
    with contextlib.ExitStack() as afterwards:
        for stream in [random, np.random, *streams, *_torch_generators()]:
            own_seed = int(seeds.integers(2**32))
            if isinstance(stream, np.random.Generator):
                afterwards.callback(setattr, stream.bit_generator, "state", stream.bit_generator.state)
                stream.bit_generator.state = type(stream.bit_generator)(own_seed).state
            elif hasattr(stream, "getstate"):
                afterwards.callback(stream.setstate, stream.getstate())
                stream.seed(own_seed)
            else:
                afterwards.callback(stream.set_state, stream.get_state())
                getattr(stream, "manual_seed", stream.seed)(own_seed)
        yield


def _torch_generators() -> list[Any]:
    torch = sys.modules.get("torch")
    return [] if torch is None else [torch.default_generator, *torch.cuda.default_generators]
