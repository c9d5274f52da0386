"""The example of Rezaeian's Section V, and its Figure 1. Everything here is in bits, as in the paper."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import entropy

from hmm_sched_agents import FixedAgent, invariant_measure, solve
from hmm_sched_env import Estimate, SensorModel, entropy_rate, entropy_terms, estimation_entropy
from hmm_sched_experiments.plots.beliefs import plot_measure
from hmm_sched_experiments.plots.canvas import colour, panels

_BIT, _TOLERANCE = math.log(2), 4e-6


def example_model() -> SensorModel:
    transition = [[0.02, 0.03, 0.05, 0.9], [0.8, 0.06, 0.04, 0.1], [0.1, 0.7, 0.15, 0.05], [0.9, 0.03, 0.03, 0.04]]
    emission = [[0.1, 0.2, 0.5, 0.2], [0.6, 0.1, 0.2, 0.1], [0.5, 0.2, 0.1, 0.2], [0.3, 0.2, 0.1, 0.4]]
    return SensorModel(transition, [emission])


def numbers(n_terms: int = 14) -> dict[str, Any]:
    """Return the example's limits as brackets, and the terms of Eq. 54 from three starts."""
    model = example_model()
    filtered = solve(model, tol=_TOLERANCE)
    limits = {
        "entropy_rate": entropy_rate(model, tol=_TOLERANCE),
        "estimation_entropy": estimation_entropy(model, tol=_TOLERANCE),
        "filtered_entropy": Estimate.bracket(filtered.low, filtered.high),
    }

    def terms(*firsts: Any, weights: Any = (1,)) -> dict[str, list[float]]:
        found = [entropy_terms(model, n_terms, first=first) for first in firsts]
        return {
            key: (weights @ np.array([getattr(each, key) for each in found]) / _BIT).tolist() for key in vars(found[0])
        }

    return {
        "stationary": model.start.tolist(),
        "chain_entropy_rate": float(model.start @ entropy(model.transition, base=2, axis=1)),
        "emission_entropy": float(model.start @ entropy(model.sensors[0].matrix, base=2, axis=1)),
        **{key: [limit.low / _BIT, limit.high / _BIT] for key, limit in limits.items()},
        "terms": {
            "from_stationary": terms(model.start),
            "from_uniform": terms(np.full(4, 0.25)),
            "given_previous_state": terms(*model.transition, weights=model.start),
        },
    }


def figure_1(found: dict[str, Any]) -> Figure:
    figure, axes = panels(1, 2, 9, 3.2)
    for ax, key in zip(axes, ("entropy_rate", "estimation_entropy"), strict=True):
        for index, (start, terms) in enumerate(found["terms"].items()):
            ax.plot(terms[key], ".-", color=colour(index), label=start.replace("_", " "))
        ax.axhline(np.mean(found[key]), color="black", linewidth=0.8, linestyle="--", label="limit")
        ax.set(xlabel="n", ylabel=f"{key.replace('_', ' ')} (bits)")
    axes[1].legend(frameon=False, fontsize=8)
    return figure


def blackwell_figure() -> Figure:
    """Draw the law of the belief under a noisy sensor, for a symmetric three-state chain."""
    model = SensorModel(0.55 * np.eye(3) + 0.15, [0.55 * np.eye(3) + 0.15])
    figure, (ax,) = panels(1, 1, 5, 4.4)
    plot_measure(model, invariant_measure(model, FixedAgent(0)), ax=ax)
    return figure
