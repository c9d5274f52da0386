"""The Lagrangian relaxation of a restless bandit (Whittle, 1988), which gives both its lower bound and its index.

Let every member look whenever it likes, at a price. Each then has a small problem of its own, and at any price the sum
of their optima, less the price of all the looks, bounds the whole from below. Two-state members are solved at every
price at once, on grids. Larger ones are solved at one price at a time, as any other model is.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.limits import WORK_A_SECOND, Allowance
from hmm_sched_env._support.progress import working
from hmm_sched_env.bounds import grid_mdps, parametric
from hmm_sched_env.bounds.bracket import Bracket
from hmm_sched_env.bounds.pomdp import Pomdp
from hmm_sched_env.model.fleet import Fleet
from hmm_sched_env.model.sensor_model import SensorModel

_GRID_SIZES = 24, 400  # the fewest and the most points
_GRID_WORK = 5e9  # for all the grids, each of which takes its points cubed
_ENTRIES_AT_ONCE = 2**21
_TRIED_PRICES, _SAMPLED_GROUPS = 8, 8  # in the search for the best price, where there are larger members
_RUNG = 2.0  # the ratio between the prices of a ladder
_FREE = 1e-6  # A price this near the least needs no ladder.
_TOLERANCE = 5e-4  # of a member's range

# Shares of the allowance that is left
_GRIDS_SHARE, _PRICE_SHARE, _UNSEEN_SHARE, _OUTER_RUNG_SHARE = 0.3, 0.35, 0.1, 0.15


class Relaxation(NamedTuple):
    """A bound, and the members' own solutions, from which the Whittle index follows."""

    low: float  # on the fleet's loss
    price: float  # at which that holds
    groups: IntArray  # (members,) each one's grid; or past those, its ladder; or -1 if it has no sensor
    points: FloatArray  # (grids, points) the chance of state 1, padded with ones
    scores: FloatArray  # (grids, points, sensors) the index, less what the sensor loses to the best one
    ladders: list[list[Bracket]]  # for each group of larger members, its solution at each of `prices`
    prices: list[float]


class _Group(NamedTuple):
    """Members that are equal in model and weight, and so are solved once."""

    model: SensorModel
    weight: float
    members: IntArray

    def solved(self, price: float, allowance: Allowance) -> Bracket:
        """Return the bracket of one member's own problem, in the unit of its objective."""
        own = with_free_sleep(self.model, 1 / self.weight, price)
        return Bracket(Pomdp(own)).narrow(_TOLERANCE * np.ptp(own.objective.range), allowance)

    def total(self, bracket: Bracket) -> float:
        """Return the bound on the sum of its members' optima."""
        return len(self.members) * self.weight * bracket.low


def with_free_sleep(member: SensorModel, scale: float, price: float) -> SensorModel:
    """Return a member's own problem: sleep first and free, and then the others, at `scale` times cost plus price."""
    active = [member.sensors[index] for index in member.active_sensors]
    priced = [sensor.replace(name=None, cost=scale * (sensor.cost + price)) for sensor in active]
    return member.replace(sensors=[np.ones((member.n_states, 1)), *priced])


def relax(fleet: Fleet, allowance: Allowance, least_price: float = 0.0) -> Relaxation:
    """Return the best bound over prices from `least_price` up. One under 0 holds only if no look may be skipped."""
    groups = _groups_of(fleet)
    small = [group for group in groups if group.model.active_sensors and group.model.n_states == 2]
    large = [group for group in groups if group.model.active_sensors and group.model.n_states != 2]
    unseen = [group for group in groups if not group.model.active_sensors]
    looks = min(fleet.looks, fleet.n_members)
    with working("Pricing the look"):
        grids = _Grids(small, least_price, allowance)
        if large:
            price = _search_price(grids, large, looks, least_price, allowance.part(_PRICE_SHARE))
        else:
            price = grids.clearing_price(looks, least_price)
        total, points, scores = grids.at(price)
        total += sum(group.total(group.solved(0, allowance.part(_UNSEEN_SHARE / len(unseen)))) for group in unseen)
        prices = _ladder_round(price, least_price)
        ladders = []
        for done, group in enumerate(large):
            ladders.append(_solve_ladder(group, prices, allowance.part(1 / (len(large) - done))))
            total += group.total(ladders[-1][len(prices) // 2])
    places = np.full(fleet.n_members, -1)
    for place, group in [*enumerate(small), *enumerate(large, len(points))]:
        places[group.members] = place
    low = float(total - price * looks) / fleet.n_members
    return Relaxation(low, price, places, points, scores, ladders, prices)


def _groups_of(fleet: Fleet) -> list[_Group]:
    pairs, labels = np.unique(np.column_stack([fleet.kind_of, fleet.weights]), axis=0, return_inverse=True)
    by_label = np.argsort(labels.ravel(), kind="stable")
    members = np.split(by_label, np.cumsum(np.bincount(labels.ravel()))[:-1])
    return [_Group(fleet.kinds[int(kind)], weight, own) for (kind, weight), own in zip(pairs, members, strict=True)]


def _ladder_round(price: float, least_price: float) -> list[float]:
    """Return the prices between which a larger member's index is interpolated."""
    above_least = price - least_price
    if above_least <= _FREE:
        return [price]
    return [least_price + above_least / _RUNG, price, least_price + above_least * _RUNG]


def _solve_ladder(group: _Group, prices: list[float], allowance: Allowance) -> list[Bracket]:
    """Only the middle price counts for the bound, so it is solved last, with all that is left."""
    brackets = [group.solved(price, allowance.part(_OUTER_RUNG_SHARE)) for price in prices[::2] if len(prices) > 1]
    brackets.insert(len(prices) // 2, group.solved(prices[len(prices) // 2], allowance))
    return brackets


class _Grids:
    """The two-state members, solved at every price at once.

    Attributes:
        prices: Each price at which some member starts to look more often.
        rises: By how much the looks of a step then rise, over all the members of its group.
    """

    def __init__(self, groups: list[_Group], least_price: float, allowance: Allowance) -> None:
        self._groups = groups
        work_each = min(_GRID_WORK, _GRIDS_SHARE * allowance.seconds * WORK_A_SECOND) / max(1, len(groups))
        self._size = int(np.clip(work_each ** (1 / 3), *_GRID_SIZES))
        allowance.charge(len(groups) * self._size**3)
        self._indices = []  # for each batch, members by points
        prices, rises = [np.zeros(0)], [np.zeros(0)]
        for mdps, counts in self._batches():
            descent = parametric.descend(mdps, least_price)
            # Where no price makes a look worth it, the index is what the look falls short by.
            values = mdps.action_values(descent.values, least_price)
            shortfall = least_price + values[..., 0] - values[..., 1:].min(axis=2)
            self._indices.append(np.where(np.isnan(descent.indices), shortfall, descent.indices))
            is_rise = descent.rises != 0
            prices.append(descent.prices[is_rise])
            rises.append((descent.rises * counts[:, None])[is_rise])
        self.prices, self.rises = np.concatenate(prices), np.concatenate(rises)

    def clearing_price(self, looks: int, least_price: float) -> float:
        """Return the price at which the members together want just the looks that there are, where the bound peaks."""
        falling = np.argsort(-self.prices)
        enough = np.flatnonzero(np.cumsum(self.rises[falling]) >= looks)
        return float(self.prices[falling[enough[0]]]) if len(enough) else least_price

    def saving(self, price: float) -> float:
        """Return how far below never looking the members' optima are, in all."""
        return float(self.rises @ np.maximum(self.prices - price, 0))

    def at(self, price: float) -> tuple[float, FloatArray, FloatArray]:
        """Return a proven bound on the sum of the members' optima, and the `points` and `scores` of a `Relaxation`."""
        most_sensors = max((len(group.model.active_sensors) for group in self._groups), default=1)
        points = np.ones((max(1, len(self._groups)), self._size))
        points[:, 0] = 0
        scores = np.zeros((*points.shape, most_sensors))
        total, first = 0.0, 0
        for (mdps, counts), indices in zip(self._batches(), self._indices, strict=True):
            values = np.nan_to_num(parametric.descend(mdps, price).values, posinf=0, neginf=0)
            total += float(counts @ mdps.lower_bounds(values, price))
            looking = mdps.action_values(values, price)[..., 1:]
            behind_best = np.nan_to_num(looking - looking.min(axis=2, keepdims=True), posinf=0)
            finite_indices = np.nan_to_num(indices).clip(-1e100, 1e100)
            _, size, n_sensors = looking.shape
            rows = slice(first, first + len(counts))
            points[rows, :size] = mdps.points
            scores[rows, :size, :n_sensors] = finite_indices[..., None] - behind_best
            first = rows.stop
        return total, points, scores

    def _batches(self) -> Iterator[tuple[grid_mdps.GridMdps, FloatArray]]:
        """Yield the MDPs of a few groups at a time, with the number of members in each."""
        sample = [group.model for group in self._groups[:50]]
        branches = max((model.n_sensors * len(model.tables.likelihood) for model in sample), default=1)
        at_once = max(1, _ENTRIES_AT_ONCE // (4 * self._size * branches))
        for first in range(0, len(self._groups), at_once):
            models, weights, members = zip(*self._groups[first : first + at_once], strict=True)
            counts = np.array([len(each) for each in members], float)
            yield grid_mdps.on_grids(models, np.array(weights), self._size), counts


def _search_price(grids: _Grids, large: list[_Group], looks: int, least_price: float, allowance: Allowance) -> float:
    """Return a price near the bound's peak. Any gives a valid bound, so a sample of the larger members is enough."""
    from scipy.optimize import minimize_scalar

    sample = large[:: math.ceil(len(large) / _SAMPLED_GROUPS)]
    n_large = sum(len(group.members) for group in large)
    scale = n_large / sum(len(group.members) for group in sample)
    solves_left = (_TRIED_PRICES + 1) * len(sample)

    def minus_bound(root: float) -> float:
        """The search is over the square root of the price, since the peak is usually at a small one."""
        nonlocal solves_left
        price, total = least_price + root**2, 0.0
        for group in sample:
            total += group.total(group.solved(price, allowance.part(1 / max(1, solves_left))))
            solves_left -= 1
        return price * looks + grids.saving(price) - scale * total

    # A look saves a member's whole range at most, for as long as the member remembers it or waits for the next.
    wait = 2 * n_large / looks
    savings = [each.weight * np.ptp(each.model.objective.range) * min(each.model.mixing_time, wait) for each in sample]
    top = math.sqrt(max(*savings, grids.prices.max(initial=0)) - least_price)
    found = minimize_scalar(minus_bound, bounds=(0, top), options={"maxiter": _TRIED_PRICES, "xatol": 0.01 * top})
    return least_price + (found.x**2 if found.fun < minus_bound(0) else 0.0)
