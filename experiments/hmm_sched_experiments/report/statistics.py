"""The interquartile mean with a stratified bootstrap, after Agarwal et al. (2021)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import trim_mean

from hmm_sched_env.arrays import FloatArray

ALL_TASKS = "all tasks"
_RESAMPLES = 2000


def interquartile_mean(strata: Sequence[FloatArray]) -> tuple[float, float, float]:
    """Return the mean of the middle half of all scores, and its 95% interval from resampling within each stratum.

    A stratum of one score says nothing about the spread, so the interval is then NaN.
    """
    rng = np.random.default_rng(0)
    value = float(trim_mean(np.concatenate(strata), 0.25))
    if min(map(len, strata)) < 2:
        return value, np.nan, np.nan
    resampled = np.hstack([rng.choice(scores, (_RESAMPLES, len(scores))) for scores in strata])
    low, high = np.quantile(trim_mean(resampled, 0.25, axis=1), [0.025, 0.975])
    return value, float(low), float(high)


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Return the interquartile mean of `regret` and of `excess` over seeds, by task and agent.

    An agent that has results on every task also gets a row for "all tasks". `scoring_error` is the mean distance
    from one run's regret to the ends of its interval, which the spread over seeds does not include.
    """
    done, rows = results[results.status == "done"], []
    groups = [(task, agent, [runs]) for (task, agent), runs in done.groupby(["task", "agent"], sort=False)]
    for agent, runs in done.groupby("agent", sort=False):
        if 1 < results.task.nunique() == runs.task.nunique():
            groups.append((ALL_TASKS, agent, [part for _, part in runs.groupby("task")]))
    for task, agent, parts in groups:
        runs = pd.concat(parts)
        row = [task, agent, len(runs), runs.seconds.median(), (runs.regret_high - runs.regret_low).mean() / 2]
        rows.append(
            row
            + [
                each
                for key in ("regret", "excess")
                for each in interquartile_mean([part[key].to_numpy(float) for part in parts])
            ]
        )
    figures = [f"{key}{end}" for key in ("regret", "excess") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["task", "agent", "runs", "seconds", "scoring_error", *figures])
