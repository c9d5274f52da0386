"""A fleet's two-state members, solved on grids at every price of a look."""

from collections.abc import Iterator

import numpy as np

from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.limits import WORK_A_SECOND, Allowance
from hmm_sched_env.bounds import grid_mdps, parametric
from hmm_sched_env.bounds.member_groups import RELATIVE_TOLERANCE, Group
from hmm_sched_env.model.sensor_model import SensorModel

_GRID_SIZES = 24, 400  # the fewest and the most points
_GRID_WORK = 5e9  # for all the grids, each of which takes its points cubed
_GRIDS_SHARE = 0.3  # of the allowance
_WORK_A_BRANCH = 8
_MOST_REFINED = 50
_ENTRIES_AT_ONCE = 2**21


class MemberGrids:
    """The grids of some groups, and what they say of each price.

    Attributes:
        prices: Each price at which some member starts to look more often.
        rises: By how much the looks of a step then rise, over all the members of its group.
        total_at_least_price: A proven bound on the sum of the members' optima there.
    """

    def __init__(self, groups: list[Group], least_price: float, allowance: Allowance) -> None:
        self._groups = groups
        work_each = min(_GRID_WORK, _GRIDS_SHARE * allowance.seconds * WORK_A_SECOND) / max(1, len(groups))
        pair_work = _WORK_A_BRANCH * _most_options(groups)  # for each pair of points
        self._size = int(np.clip(min(work_each ** (1 / 3), (work_each / pair_work) ** 0.5), *_GRID_SIZES))
        allowance.charge(len(groups) * self._size**2 * max(self._size, pair_work))
        self._indices = []  # for each batch, members by points
        self.total_at_least_price = 0.0
        prices, rises = [np.zeros(0)], [np.zeros(0)]
        for mdps, counts in _batches(self._groups, self._size):
            descent = parametric.descend(mdps, least_price)
            self.total_at_least_price += float(counts @ mdps.lower_bounds(descent.values, least_price))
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

    def at(self, price: float, allowance: Allowance) -> tuple[float, FloatArray, FloatArray]:
        """Return a proven bound on the sum of the members' optima, and the `points` and `scores` of a `Relaxation`."""
        most_sensors = max((len(group.model.active_sensors) for group in self._groups), default=1)
        points = np.ones((max(1, len(self._groups)), self._size))
        points[:, 0] = 0
        scores = np.zeros((*points.shape, most_sensors))
        totals, first = np.zeros(len(self._groups)), 0
        for (mdps, counts), indices in zip(_batches(self._groups, self._size), self._indices, strict=True):
            values = parametric.descend(mdps, price).values
            looking = mdps.action_values(values, price)[..., 1:]
            behind_best = np.nan_to_num(looking - looking.min(axis=2, keepdims=True), posinf=0)
            finite_indices = np.nan_to_num(indices).clip(-1e100, 1e100)
            _, size, n_sensors = looking.shape
            rows = slice(first, first + len(counts))
            totals[rows] = counts * mdps.lower_bounds(values, price)
            points[rows, :size] = mdps.points
            scores[rows, :size, :n_sensors] = finite_indices[..., None] - behind_best
            first = rows.stop
        return self._refined(totals, price, allowance), points, scores

    def _refined(self, totals: FloatArray, price: float, allowance: Allowance) -> float:
        """Return the sum of the groups' bounds, after the general solver has raised those whose grid is too coarse.

        That is so for a slow chain with a noisy sensor. A grid's error is taken to be its gain over one half as fine.
        """
        suspects = [k for k, group in enumerate(self._groups) if _may_need_more_than(self._size, group.model)]
        if not suspects or allowance.is_spent:
            return float(totals.sum())
        batches = _batches([self._groups[k] for k in suspects], self._size // 2)
        coarse = [sizes * mdps.lower_bounds(parametric.descend(mdps, price).values, price) for mdps, sizes in batches]
        errors = np.maximum(totals[suspects] - np.concatenate(coarse), 0)
        allowed = 2 * RELATIVE_TOLERANCE * (totals.sum() - sum(group.least_total(price) for group in self._groups))
        rising = np.argsort(errors)
        worst = rising[np.cumsum(errors[rising]) > allowed][::-1][:_MOST_REFINED]
        for done, k in enumerate(np.array(suspects)[worst]):
            group = self._groups[k]
            totals[k] = max(totals[k], group.total(group.solved(price, allowance.part(1 / (len(worst) - done)))))
        return float(totals.sum())


def _may_need_more_than(size: int, member: SensorModel) -> bool:
    return member.mixing_time > size / 4 and grid_mdps.has_noisy_reading(member)


def _most_options(groups: list[Group]) -> int:
    """Return the sensors times the branches of the largest member, from a sample."""
    sample = [group.model for group in groups[:: 1 + len(groups) // 50]]
    return max((model.n_sensors * len(model.tables.likelihood) for model in sample), default=1)


def _batches(groups: list[Group], size: int) -> Iterator[tuple[grid_mdps.GridMdps, FloatArray]]:
    """Yield the MDPs of a few groups at a time, with the size of each group."""
    at_once = max(1, _ENTRIES_AT_ONCE // (4 * size * _most_options(groups)))
    for first in range(0, len(groups), at_once):
        models, weights, _, sizes = zip(*groups[first : first + at_once], strict=True)
        yield grid_mdps.on_grids(models, np.array(weights), size), np.array(sizes)
