"""Side-by-side timing."""

import statistics
import time
from collections.abc import Callable


def seconds_per_call(*calls: Callable[[], object], rounds: int = 15, slot: float = 0.04) -> list[float]:
    """Return the median time of each call. They take turns, so that a busy moment slows all of them."""
    repeats = []
    for call in calls:
        call()
        repeats.append(max(1, round(slot / _mean_time(call, 2))))
    samples = [[_mean_time(*each) for each in zip(calls, repeats, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def race(label: str, ours: Callable[[], object], peer: Callable[[], object], target: float, rounds: int = 15) -> None:
    """Print one row of a Markdown table: our time, the peer's and their ratio."""
    our_time, peer_time = seconds_per_call(ours, peer, rounds=rounds)
    ratio = peer_time / our_time
    verdict = "" if ratio >= target else " MISSED"
    print(f"| {label} | {_spell(our_time)} | {_spell(peer_time)} | {ratio:.1f}x | {target:g}x{verdict} |", flush=True)


def heading(title: str) -> None:
    print(f"\n| {title} | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")


def _mean_time(call: Callable[[], object], repeats: int) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - began) / repeats


def _spell(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 2e-3 else f"{seconds * 1e6:.1f} µs"
