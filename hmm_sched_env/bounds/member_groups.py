"""The members of a fleet in groups, each of which is solved once."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from hmm_sched_env import belief
from hmm_sched_env._support.arrays import BoolArray, FloatArray, IntArray, totals_by
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.bounds import certificates
from hmm_sched_env.bounds.bracket import Bracket
from hmm_sched_env.bounds.pomdp import Pomdp
from hmm_sched_env.model.fleet import Fleet
from hmm_sched_env.model.sensor_model import SensorModel

_WEIGHT_RATIOS = 1.05, 1.1, 1.2, 1.5  # within a group; the last costs a bound about 0.5%
_GRID_SECONDS, _LADDER_SECONDS = 1e-3, 0.1  # to solve and score a group of two-state members, and one of larger ones
_MOST_STEPS, _MOST_ENTRIES, _MOST_WORK = 2, 2000, 1e7  # of `quick_total`
_TOLERANCE = 5e-4  # of a member's range
RELATIVE_TOLERANCE = 2e-3  # of its loss, which a slow chain or a rare state can leave far under that range


class Group(NamedTuple):
    """Members of one model and nearly one weight.

    A member's optimum is the least of functions that are linear in its weight, and so is concave in that. So a member
    whose weight lies between those of two groups is bounded by counting it in part for each.
    """

    model: SensorModel
    weight: float  # the least of its members'
    members: IntArray
    size: float  # the members that it counts for

    @property
    def stake(self) -> float:
        """The range of one member's weighted uncertainty."""
        least, most = self.model.long_run_objective.range
        return self.weight * (most - least)

    def solved(self, price: float, allowance: Allowance) -> Bracket:
        """Return the bracket of one member's own problem, in the unit of its objective."""
        bracket = Bracket(Pomdp(with_free_sleep(self.model, 1 / self.weight, price)))
        return bracket.narrow(_TOLERANCE * self.stake / self.weight, allowance, rtol=RELATIVE_TOLERANCE)

    def total(self, bracket: Bracket) -> float:
        """Return the bound on the sum of its members' optima."""
        return self.size * self.weight * bracket.low

    def least_total(self, price: float) -> float:
        """Return a bound on that sum which takes no search: the least loss of any step."""
        cheapest = min((self.model.sensors[index].cost + price for index in self.model.active_sensors), default=0)
        return self.size * (self.weight * self.model.long_run_objective.range[0] + min(0.0, cheapest))


def quick_total(group: Group, price: float) -> float:
    """Return a bound on the sum of the members' optima: that of an agent which is told the state a few steps late.

    It takes no search, and is tight for a chain that soon forgets. It is exact for one that nothing can read.
    """
    model = group.model
    objective, tables, first = model.long_run_objective, model.tables, model.tables.first_branch
    n, n_branches = model.n_states, len(tables.likelihood)
    if not model.active_sensors and model.period * n * n <= _MOST_WORK:
        moves = [model.transition] * (model.period - 1)
        laws = np.array(list(itertools.accumulate(moves, np.matmul, initial=model.limit.occupancy)))
        least, size = group.weight * objective.value(laws).mean(), group.weight * objective.magnitude(laws).mean()
        return group.size * (least - certificates.rounding(100 * size))
    if n * n * n_branches > _MOST_WORK:
        return group.least_total(price)
    beliefs = np.eye(n)
    chances: list[FloatArray] = []
    while beliefs.size * n_branches**2 <= _MOST_ENTRIES and len(chances) < _MOST_STEPS:
        chance, beliefs = belief.outcomes(tables, beliefs, 0, n_branches)
        chances.append(chance)
    free = tables._replace(objective=objective.kernel, costs=np.zeros_like(tables.costs))
    active = list(model.active_sensors)
    looking = group.weight * belief.expected_loss(free, beliefs, 0, model.n_sensors)[:, active] + model.costs[active]
    asleep = group.weight * objective.value(beliefs @ model.transition)
    least = np.minimum(asleep, looking.min(axis=1, initial=np.inf) + price)
    for chance in reversed(chances):  # The earlier looks are free.
        least = np.add.reduceat(chance * least.reshape(chance.shape), first[:-1], axis=1).min(axis=1)
    size = group.weight * np.abs(objective.range).max() + abs(min(0.0, model.costs.min())) + abs(price)
    return max(group.least_total(price), group.size * (model.occupancy @ least - certificates.rounding(100 * size)))


def with_free_sleep(member: SensorModel, scale: float, price: float) -> SensorModel:
    """Return a member's own problem: sleep first and free, and then the others, at `scale` times cost plus price."""
    active = [member.sensors[index] for index in member.active_sensors]
    priced = [sensor.replace(name=None, cost=scale * (sensor.cost + price)) for sensor in active]
    return member.replace(sensors=[np.ones((member.n_states, 1)), *priced])


def groups_of(fleet: Fleet, seconds: float) -> list[Group]:
    """Return the finest groups that this many seconds afford, by kind and then by weight."""
    order = np.lexsort((fleet.weights, fleet.kind_of))
    kinds, weights = fleet.kind_of[order], fleet.weights[order]
    seconds_each = np.where(fleet.tables.sizes == 2, _GRID_SECONDS, _LADDER_SECONDS)[kinds]
    is_heaviest = weights == weights[np.searchsorted(kinds, kinds, side="right") - 1]
    for ratio in _WEIGHT_RATIOS:
        is_first = _changes(kinds) | _changes(np.floor(np.log(weights) / math.log(ratio))) | _changes(is_heaviest)
        if seconds_each[is_first].sum() <= seconds:
            break
    firsts, own = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    above = own + ~is_heaviest
    least, next_least = weights[firsts[own]], weights[firsts[above]]
    share_above = (weights - least) / np.where(is_heaviest, 1, next_least - least)
    sizes = totals_by(own, 1 - share_above) + totals_by(above, share_above, len(firsts))
    members = np.split(order, firsts[1:])
    return list(map(Group, [fleet.kinds[kind] for kind in kinds[firsts]], weights[firsts], members, sizes))


def _changes(values: np.ndarray) -> BoolArray:
    return np.append(True, values[1:] != values[:-1])
