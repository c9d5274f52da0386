"""The log commands beside `pandas.read_csv`, as the CPU time of whole processes. An argument sets the rows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

COMMAND = [sys.executable, "-m", "hmm_sched_experiments"]


def write_log(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    busy = np.cumsum(rng.random(rows) < 0.01) % 2
    log = {
        "time": pd.date_range("2000-01-01", periods=rows, freq="min"),
        "temp": rng.normal(20 + busy, 1).round(2),
        "light": rng.normal(250 + 170 * busy, 80).round(1),
        "co2": rng.normal(500 + 150 * busy, 120).round(),
        "room": np.where(busy, "occupied", "empty"),
    }
    pd.DataFrame(log).to_csv(path, index=False)


def cost(*command: object) -> tuple[float, float]:
    """Return the least CPU seconds of three runs, and the peak memory in bytes."""
    usages = []
    for _ in range(3):
        child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, command
        usages.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024))
    return min(usages)


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        log, part, model, out = (Path(name, each) for each in ("log.csv", "part.csv", "model.json", "out.csv"))
        for path, count in [(log, rows), (part, rows // 10)]:  # in a child, whose peak memory later ones do not inherit
            subprocess.run([sys.executable, __file__, str(count), path], check=True)
        peer, _ = cost(sys.executable, "-c", f"import pandas; pandas.read_csv({str(log)!r}, parse_dates=['time'])")
        sensors = [f"--sensor={column}=0.3" for column in ("temp", "light", "co2")]
        print(f"\n| {rows:,} rows; pandas {peer:.1f} s | Seconds | Times pandas | Target | Memory, in files |")
        print("|---|---|---|---|---|")
        for title, target, arguments in [
            ("fit", 4, ["fit", log, *sensors, "--label=room", "--out", model]),
            ("decode --out", 5, ["decode", model, log, "--out", out]),
            ("replay, a tenth of the rows", 6, ["replay", model, part, "--label=room"]),
        ]:
            seconds, memory = cost(*COMMAND, *arguments, "--time=time")
            verdict = f"{target} MISSED" if seconds > target * peer else f"{target}"
            print(
                f"| {title} | {seconds:.1f} | {seconds / peer:.1f} | {verdict} | {memory / log.stat().st_size:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[2:]:
        write_log(Path(sys.argv[2]), int(sys.argv[1]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
