"""Two-state members as finite MDPs, by interpolation on a grid of beliefs. A belief is the chance of state 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmm_sched_env._numerics.jit import inlined, kernel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env.bounds import certificates
from hmm_sched_env.member_beliefs import outcomes, times, uncertainty
from hmm_sched_env.model.fleet import Fleet
from hmm_sched_env.model.sensor_model import SensorModel

_APART = 1e-9  # the least distance between points
_MIXING_TIMES = 7  # of sleep, after which a belief is taken to be at its limit
_OLDEST = 1e15  # steps
_THINNING, _NOISY_THINNING = 7, 4  # the powers by which the ages on a grid grow apart


class GridMdps(NamedTuple):
    """One finite MDP for each member. Action 0 sleeps, and a missing action has an infinite loss."""

    sizes: IntArray  # (members,)
    points: FloatArray  # (members, points) rising, and padded with ones
    losses: FloatArray  # (members, points, actions)
    targets: IntArray  # (members, points, actions, successors)
    chances: FloatArray  # (members, points, actions, successors)
    occupancies: FloatArray  # (members, 2)
    magnitudes: FloatArray  # (members,) a bound on the terms of the least loss of a step in the long run
    tolerance_scale: float

    def action_values(self, values: FloatArray, price: float) -> FloatArray:
        """Return the loss of a step plus the mean value after it, members by points by actions."""
        onward = np.take_along_axis(values, self.targets.reshape(len(values), -1), axis=1).reshape(self.targets.shape)
        is_look = np.arange(self.losses.shape[2]) > 0
        return self.losses + price * is_look + np.vecdot(self.chances, onward)

    def residuals(self, values: FloatArray, price: float) -> FloatArray:
        """Return backup(values) - values, members by points. The padding repeats the first point's."""
        residuals = self.action_values(values, price).min(axis=2) - values
        return np.where(np.arange(values.shape[1]) < self.sizes[:, None], residuals, residuals[:, :1])

    def lower_bounds(self, values: FloatArray, price: float) -> FloatArray:
        """Return, for each member, a loss that no policy can beat when a look has this price."""
        bounds, one_class = np.empty(len(values)), np.zeros(values.shape[1], np.int64)
        magnitudes = self.magnitudes + np.abs(self.losses[..., 0]).max(axis=1) + abs(price)
        for member, residual in enumerate(self.residuals(values, price)):
            allowance = certificates.rounding(magnitudes[member], self.tolerance_scale)
            bounds[member] = certificates.lower_bound(residual, values[member], one_class, np.ones(1), allowance)
        return np.fmax(bounds, self._bounds_from_corners(price))

    def of(self, members: IntArray) -> "GridMdps":
        return GridMdps(*(each[members] for each in self[:-1]), self.tolerance_scale)  # type: ignore[arg-type,call-arg]

    def _bounds_from_corners(self, price: float) -> FloatArray:
        """A policy that is told the last state needs no values. That is tight for a frozen or a periodic chain."""
        ends = np.column_stack([0 * self.sizes, self.sizes - 1])[..., None]
        is_look = np.arange(self.losses.shape[2]) > 0
        least = (np.take_along_axis(self.losses, ends, axis=1) + price * is_look).min(axis=2)
        return np.vecdot(self.occupancies, least) - certificates.rounding(
            self.magnitudes + abs(price), self.tolerance_scale
        )


def on_grids(members: Sequence[SensorModel], weights: FloatArray, size: int) -> GridMdps:
    """Return the MDPs of two-state members that each have a sensor, with at most `size` points each."""
    fleet = Fleet(members, weights=weights)
    tables, n_readings = fleet.tables, fleet.most_readings
    sizes, points = _grids(fleet, size)
    kinds = np.repeat(fleet.kind_of, points.shape[1])
    beliefs = np.column_stack([1 - points.ravel(), points.ravel()])
    predicted = times(beliefs, tables.transitions, kinds, tables.sizes)
    n_sensors = np.diff(fleet.first_sensor)
    shape = (*points.shape, 1 + n_sensors.max())
    losses = np.empty(shape)
    chances, successors = np.zeros((2, *shape, n_readings))

    losses[..., 0] = weights[:, None] * uncertainty(tables, predicted, kinds).reshape(points.shape)
    chances[..., 0, 0] = 1
    successors[..., 0, 0] = predicted[:, 1].reshape(points.shape)
    for action in range(1, shape[2]):
        sensors = fleet.first_sensor[:-1] + np.minimum(action, n_sensors) - 1
        chance, after = outcomes(
            tables, predicted, np.repeat(fleet.table_sensors[sensors], points.shape[1]), n_readings
        )
        unsure = uncertainty(tables, after, np.repeat(kinds, n_readings)).reshape(chance.shape)
        costs = np.where(action <= n_sensors, fleet.costs[sensors], np.inf)
        losses[..., action] = weights[:, None] * np.vecdot(chance, unsure).reshape(points.shape) + costs[:, None]
        chances[..., action, :] = chance.reshape(*points.shape, n_readings)
        successors[..., action, :] = after[:, 1].reshape(*points.shape, n_readings)

    # Each successor is split between the points on either side of it.
    below, share = _between_points(sizes, points, successors.reshape(len(points), -1))
    below, share = below.reshape(successors.shape), share.reshape(successors.shape)
    return GridMdps(
        sizes=sizes,
        points=points,
        losses=losses,
        targets=np.concatenate([below, below + 1], axis=3),
        chances=np.concatenate([chances * (1 - share), chances * share], axis=3),
        occupancies=np.array([member.occupancy for member in members]),
        magnitudes=np.abs(fleet.member_ranges).max(axis=1)
        - np.minimum.reduceat(fleet.costs.clip(max=0), fleet.first_sensor[:-1]),
        tolerance_scale=fleet.tolerance_scale,
    )


def _grids(fleet: Fleet, size: int) -> tuple[IntArray, FloatArray]:
    """Return each member's number of points, and the points.

    A perfect sensor needs only the beliefs that each certain one drifts through while asleep: every age at first, and
    then ever fewer. A noisy reading can land anywhere, so for such a member, two thirds of the points fill in between.
    """
    transitions = fleet.tables.transitions[fleet.kind_of]
    up, down = transitions[:, 0, 1, None], transitions[:, 1, 0, None]
    limit = up / np.maximum(up + down, 1e-300)
    decay = 1 - up - down
    is_noisy = np.array([[has_noisy_reading(member)] for member in fleet.members])

    each_side = (size - 3) // 2  # The other three points are 0, 1 and the limit.
    ranks = np.arange(1, each_side + 1)
    n_ages = np.where(is_noisy, each_side // 3, each_side)
    is_age = ranks <= n_ages
    oldest = np.minimum(_MIXING_TIMES / np.maximum(1 - np.abs(decay), 1e-300), _OLDEST)
    skipped_share = np.minimum(ranks / n_ages, 1) ** np.where(is_noisy, _NOISY_THINNING, _THINNING)
    ages = ranks + np.floor(np.maximum(oldest - n_ages, 0) * skipped_share)
    remaining = np.where(is_age & (ages <= oldest + 1), decay ** np.minimum(ages, oldest + 1).round(), 0)
    # These are evenly spaced in the arcsine, which evens out the error of interpolating the entropy.
    filling = np.sin(np.pi / 4 * (ranks - n_ages) / (each_side - n_ages + 0.5)) ** 2
    sides = [np.where(is_age, limit + (end - limit) * remaining, np.abs(end - filling)) for end in (0, 1)]
    return _distinct(np.hstack([*sides, limit, np.zeros_like(limit)]).clip(0, 1))


def has_noisy_reading(member: SensorModel) -> bool:
    return any((member.sensors[index].matrix > 0).all(axis=0).any() for index in member.active_sensors)


def _distinct(points: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the sizes and the sorted rows, without points that all but repeat another, and ending in 1."""
    points = np.sort(points, axis=1)
    is_spare = (np.diff(points, prepend=-1, axis=1) < _APART) | (points > 1 - _APART)
    padded = np.pad(np.where(is_spare, 1.0, points), ((0, 0), (0, 1)), constant_values=1)
    sizes = np.count_nonzero(~is_spare, axis=1) + 1
    return sizes, np.ascontiguousarray(np.sort(padded, axis=1)[:, : sizes.max()])


@inlined
def bracket_point(points: FloatArray, member: int, size: int, belief: float) -> tuple[int, float]:
    """Return the last point of a member's grid at or under `belief`, short of the end, and the way on to the next."""
    below, span = 0, size - 1
    while span > 1:  # a binary search without branches
        half = span // 2
        below += half * (points[member, below + half] <= belief)
        span -= half
    share = (belief - points[member, below]) / (points[member, below + 1] - points[member, below])
    return below, min(1.0, max(0.0, share))


@kernel
def _between_points(sizes: IntArray, points: FloatArray, beliefs: FloatArray) -> tuple[IntArray, FloatArray]:
    below, share = np.empty(beliefs.shape, np.int64), np.empty(beliefs.shape)
    for member in range(len(points)):
        for k in range(beliefs.shape[1]):
            below[member, k], share[member, k] = bracket_point(points, member, sizes[member], beliefs[member, k])
    return below, share
