"""What people run: comparisons, grids, logs, plots and the papers. Names load on first use, so `--help` is quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hmm_sched_experiments.comparison import compare
    from hmm_sched_experiments.grids.results import load_results
    from hmm_sched_experiments.grids.running import run_grid
    from hmm_sched_experiments.logs.decoding import decode_log
    from hmm_sched_experiments.logs.fitting import fit_log
    from hmm_sched_experiments.logs.replaying import replay, replay_timeline
    from hmm_sched_experiments.logs.steps import read_log
    from hmm_sched_experiments.papers.page import reproduce
    from hmm_sched_experiments.plots.agents import plot_comparison, plot_learning_curve, plot_sensor_use, plot_trade_off
    from hmm_sched_experiments.plots.beliefs import plot_measure, plot_policy
    from hmm_sched_experiments.plots.timelines import plot_timeline
    from hmm_sched_experiments.policies import policy_intervals, trade_off
    from hmm_sched_experiments.report.statistics import summarise

_HOMES = {
    "comparison": ["compare"],
    "grids.results": ["load_results"],
    "grids.running": ["run_grid"],
    "logs.decoding": ["decode_log"],
    "logs.fitting": ["fit_log"],
    "logs.replaying": ["replay", "replay_timeline"],
    "logs.steps": ["read_log"],
    "papers.page": ["reproduce"],
    "plots.agents": ["plot_comparison", "plot_learning_curve", "plot_sensor_use", "plot_trade_off"],
    "plots.beliefs": ["plot_measure", "plot_policy"],
    "plots.timelines": ["plot_timeline"],
    "policies": ["policy_intervals", "trade_off"],
    "report.statistics": ["summarise"],
}

__all__ = [
    "compare",
    "decode_log",
    "fit_log",
    "load_results",
    "plot_comparison",
    "plot_learning_curve",
    "plot_measure",
    "plot_policy",
    "plot_sensor_use",
    "plot_timeline",
    "plot_trade_off",
    "policy_intervals",
    "read_log",
    "replay",
    "replay_timeline",
    "reproduce",
    "run_grid",
    "summarise",
    "trade_off",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
