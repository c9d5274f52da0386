"""The environment's step as a careful user would write it, in batched NumPy and under `jax.jit`.

Each draws the move and the reading, filters in `float64`, and returns `float32` observations and the rewards.
Neither checks actions or keeps a time limit.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from hmm_sched_env import SensorModel

Step = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

jax.config.update("jax_enable_x64", True)


def _tables(model: SensorModel) -> tuple[np.ndarray, ...]:
    matrices = np.stack([sensor.matrix for sensor in model.sensors])
    likelihood = np.ascontiguousarray(matrices.transpose(0, 2, 1)).reshape(-1, model.n_states)
    moves = np.ascontiguousarray(model.transition.cumsum(axis=1)[:, :-1])
    emits = np.ascontiguousarray(matrices.cumsum(axis=2)[..., :-1]).reshape(len(matrices) * model.n_states, -1)
    return model.transition, likelihood, moves, emits, model.costs


def numpy_step(model: SensorModel, n_envs: int) -> Step:
    transition, likelihood, moves, emits, costs = _tables(model)
    n, n_readings = model.n_states, model.sensors[0].n_readings
    rng = np.random.default_rng(0)
    beliefs = np.tile(model.start, (n_envs, 1))
    states = rng.choice(n, n_envs, p=model.start)

    def step(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal beliefs, states
        draws = rng.random((2, n_envs, 1))
        states = (moves.take(states, axis=0) <= draws[0]).sum(axis=1)
        readings = (emits.take(actions * n + states, axis=0) <= draws[1]).sum(axis=1)
        beliefs = beliefs @ transition
        beliefs *= likelihood.take(actions * n_readings + readings, axis=0)
        beliefs /= np.einsum("ij->i", beliefs)[:, None]
        rewards = np.einsum("ij,ij->i", beliefs, np.log(np.maximum(beliefs, 1e-300))) - costs.take(actions)
        return beliefs.astype(np.float32), rewards

    return step


def jax_step(model: SensorModel, n_envs: int) -> Step:
    transition, likelihood, moves, emits, costs = map(jnp.asarray, _tables(model))
    n, n_readings = model.n_states, model.sensors[0].n_readings

    @jax.jit
    def compiled(carry: tuple[jax.Array, ...], actions: jax.Array) -> tuple[tuple[jax.Array, ...], ...]:
        key, beliefs, states = carry
        key, used = jax.random.split(key)
        draws = jax.random.uniform(used, (2, n_envs, 1))
        states = (moves[states] <= draws[0]).sum(axis=1)
        readings = (emits[actions * n + states] <= draws[1]).sum(axis=1)
        beliefs = beliefs @ transition * likelihood[actions * n_readings + readings]
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        rewards = (beliefs * jnp.log(jnp.maximum(beliefs, 1e-300))).sum(axis=1) - costs[actions]
        return (key, beliefs, states), (beliefs.astype(jnp.float32), rewards)

    carry = jax.random.PRNGKey(0), jnp.tile(model.start, (n_envs, 1)), jnp.zeros(n_envs, int)

    def step(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal carry
        carry, (observations, rewards) = compiled(carry, actions)
        return np.asarray(observations), np.asarray(rewards)

    return step


def controlled_numpy_step(model: SensorModel, n_envs: int) -> Step:
    """One product predicts by every distinct matrix, which is faster than gathering a matrix for each run."""
    n, n_moves, width = model.n_states, len(model.moves), max(sensor.n_readings for sensor in model.sensors)
    matrices = np.stack([np.pad(each.matrix, ((0, 0), (0, width - each.n_readings))) for each in model.sensors])
    likelihood = np.ascontiguousarray(matrices.transpose(0, 2, 1)).reshape(-1, n)
    transitions, first_rows = np.hstack(model.moves), np.arange(n_envs) * n_moves
    moves = np.ascontiguousarray(np.vstack(model.moves).cumsum(axis=1)[:, :-1])
    emits = np.ascontiguousarray(matrices.cumsum(axis=2)[..., :-1]).reshape(model.n_sensors * n, -1)
    groups, rng = model.objective.projection, np.random.default_rng(0)
    beliefs, states = np.tile(model.start, (n_envs, 1)), rng.choice(n, n_envs, p=model.start)

    def step(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal beliefs, states
        draws, own = rng.random((2, n_envs, 1)), model.move_of.take(actions)
        costs = model.costs.take(actions, axis=0)
        rewards = -np.einsum("ij,ij->i", beliefs, costs) if model.has_state_costs else -costs
        states = (moves.take(own * n + states, axis=0) <= draws[0]).sum(axis=1)
        readings = (emits.take(actions * n + states, axis=0) <= draws[1]).sum(axis=1)
        beliefs = (beliefs @ transitions).reshape(-1, n).take(first_rows + own, axis=0)
        beliefs *= likelihood.take(actions * width + readings, axis=0)
        beliefs /= np.einsum("ij->i", beliefs)[:, None]
        if groups is not None:
            chances = beliefs @ groups
            rewards += np.einsum("ij,ij->i", chances, np.log(np.maximum(chances, 1e-300)))
        return beliefs.astype(np.float32), rewards

    return step
