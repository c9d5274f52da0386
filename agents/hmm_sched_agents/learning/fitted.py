"""Average-reward fitted value iteration with exact one-step lookahead. It needs the model, and no PyTorch.

Each round runs the current policy, which both scores it and samples beliefs, and then solves the Bellman
equation on the sample by least-squares policy iteration.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_agents.evaluation.intervals import interval
from hmm_sched_agents.evaluation.runs import selection_seed
from hmm_sched_agents.learning.checkpoints import Curve
from hmm_sched_agents.policies.fitted import Features, FittedAgent
from hmm_sched_agents.policies.lookahead import mean_after, split_loss
from hmm_sched_agents.policies.trained import TrainedAgent
from hmm_sched_env import Estimate, SensorModel, belief
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.limits import Deadline
from hmm_sched_env.model.fully_observed import action_values
from hmm_sched_env.simulation.simulator import Simulator

_RUNS, _IMPROVEMENTS, _NEIGHBOURS = 96, 5, 16
_RIDGE = 1e-13  # A slow chain turns on tiny differences of value, which a larger one would flatten.


class _Effort(NamedTuple):
    rounds: int
    length: int  # the steps of each run in a round
    samples: int  # the beliefs that the equation is solved on
    horizons: int
    hinges: int  # at most


def train_fitted(model: SensorModel, steps: int | None, seed: int, keep: str, curve: Curve) -> TrainedAgent:
    n = model.n_states
    rng = np.random.default_rng([seed, 2])
    rounds, length, n_samples, n_horizons, most_hinges = _effort_for(model)
    if steps is not None:
        rounds = max(2, steps // (length * _RUNS))
        length = max(2, min(length, steps // (rounds * _RUNS)))
    horizons = [0, *np.unique(np.geomspace(1, max(2, model.memory / 2), n_horizons).astype(int)).tolist()]
    # The first policy is greedy or, where there is something to act on, QMDP.
    linear = action_values(model).min(axis=0) if model.is_controlled else np.zeros(n)
    agent = FittedAgent(model, horizons, np.zeros((n + 1, 1)), np.append(linear, np.zeros(len(horizons) + 1)))
    pool = np.empty((0, n))
    slowest = 0.0
    scores = []
    for turn in range(rounds):
        began = curve.deadline.elapsed
        loss, visited = _run(agent, length, n_samples // 2, rng, curve.deadline)
        if curve.deadline.passed and curve.agents:
            break
        curve.add(agent, (turn + 1) * length * _RUNS, loss.value)
        scores.append(loss.high)  # The first policies have the noisiest scores, and must not win by luck.
        left = curve.deadline.left()
        if turn + 1 == rounds or (left is not None and left <= slowest):
            break
        pool = np.concatenate([visited, rng.permutation(pool)[: n_samples - len(visited)]])
        n_hinges = min(most_hinges, 48 * 2**turn)  # A fine fit to a poor policy's beliefs goes wild elsewhere.
        agent = _improved(agent, pool, Features(model, horizons, _hinges(pool, n_hinges, rng)))
        slowest = max(slowest, curve.deadline.elapsed - began)
    best = curve.agents[int(np.argmin(scores)) if keep == "best" else -1]
    best.timed_out = len(curve.agents) < rounds
    return best


def _effort_for(model: SensorModel) -> _Effort:
    length = int(np.clip(1.5 * model.memory, 100, 600))
    if model.n_states > 16:
        return _Effort(rounds=8, length=min(length, 300), samples=12_000, horizons=5, hinges=768)
    if model.memory > 300:
        return _Effort(rounds=6, length=length, samples=6000, horizons=3, hinges=min(160, 32 * model.n_states))
    return _Effort(rounds=5, length=length, samples=4000, horizons=3, hinges=min(160, 24 * model.n_states))


def _run(
    agent: FittedAgent, length: int, count: int, rng: np.random.Generator, deadline: Deadline
) -> tuple[Estimate, FloatArray]:
    """Return the agent's loss, from the runs that follow it strictly, and a sample of all runs' beliefs."""
    model, strict = agent.model, _RUNS // 2
    simulator = Simulator(model, _RUNS, threads=1)
    simulator.reset(selection_seed())
    beliefs = simulator.beliefs
    wander = np.append(np.zeros(strict), np.geomspace(0.005, 0.5, _RUNS - strict))
    visited = []
    gains = []
    sensors = np.zeros(_RUNS, np.int64)
    straying = np.zeros(_RUNS, bool)
    for _ in range(length):
        values = agent.action_values(model, beliefs)
        # These are `control_variate_losses`, without a second lookahead.
        gains.append(values[:strict].min(axis=1) - agent.value(beliefs[:strict]) + split_loss(model)[1])
        visited.append(beliefs.copy())
        draws = rng.random((2, _RUNS))
        keeps_straying = straying & (draws[0] < 0.5)
        straying = keeps_straying | (draws[1] < wander)
        strays = np.where(keeps_straying, sensors, rng.integers(model.n_sensors, size=_RUNS))
        sensors = np.where(straying, strays, values.argmin(axis=1))
        simulator.step(sensors)
        if deadline.passed:
            break
    return interval(np.mean(gains[len(gains) // 3 :], axis=0)), rng.permutation(np.concatenate(visited))[:count]


def _hinges(pool: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Return planes that each pass between two sampled beliefs, so that there are most where beliefs are."""
    one = np.sqrt(pool[rng.integers(len(pool), size=count)])
    others = np.sqrt(pool[rng.integers(len(pool), size=(count, _NEIGHBOURS))])
    by_nearness = np.argsort(-np.vecdot(others, one[:, None]), axis=1)
    rank = (_NEIGHBOURS ** rng.random(count)).astype(int) - 1  # often a near one, for detail
    other = others[np.arange(count), by_nearness[np.arange(count), rank]]
    lengths = np.linalg.norm(one - other, axis=1, keepdims=True)
    normals = (one - other) / (lengths + 1e-12) / (0.3 * lengths + 0.03)
    between = one + rng.random((count, 1)) * (other - one)
    return np.vstack([normals.T, -np.vecdot(normals, between)])


def _improved(agent: FittedAgent, pool: FloatArray, features: Features) -> FittedAgent:
    """Return the agent after policy iteration on the pool, from its own policy."""
    model, rows = agent.model, np.arange(len(pool))
    losses = belief.expected_loss(split_loss(model)[0], pool, 0, model.n_sensors)
    now = features(pool)
    after = mean_after(model, pool, features)
    # In a basis that is orthonormal on the pool and has no constant, the average loss drops out of the equation.
    centre = now.mean(axis=0)
    now -= centre
    spread, axes = np.linalg.eigh(now.T @ now / len(pool))
    basis = axes / np.sqrt(np.maximum(spread, 0) + _RIDGE * spread[-1] + 1e-300)
    tests = (now @ basis).T / len(pool)
    discount = 1 - 1 / (20.0 * max(model.memory, 10))
    policy = agent.choose(pool) if agent.weights.any() else losses.argmin(axis=1)
    weights = np.zeros(features.size)
    for _ in range(_IMPROVEMENTS):
        system = np.eye(len(basis)) - discount * (tests @ after[rows, policy]) @ basis
        weights = basis @ np.linalg.solve(system, tests @ losses[rows, policy])
        policy = (losses + after @ weights).argmin(axis=1)
    return FittedAgent(model, features.horizons, features.hinges, weights)
