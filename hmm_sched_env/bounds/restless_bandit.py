"""The Lagrangian relaxation of a restless bandit (Whittle, 1988), which gives both its lower bound and its index.

Let every member look whenever it likes, at a price. Each then has a small problem of its own, and at any price the sum
of their optima, less the price of all the looks, bounds the whole from below. Two-state members are solved at every
price at once, on grids. Larger ones are solved at one price at a time, as any other model is.
"""

from typing import NamedTuple

import numpy as np

from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.limits import WORK_A_SECOND, Allowance
from hmm_sched_env._support.progress import working
from hmm_sched_env.bounds.bracket import Bracket
from hmm_sched_env.bounds.member_grids import MemberGrids
from hmm_sched_env.bounds.member_groups import Group, groups_of, quick_total
from hmm_sched_env.model.fleet import Fleet

_TRIED_PRICES, _SAMPLED_GROUPS = 8, 8  # in the search for the best price, where there are larger members
_NEARER_HIGH = 0.75  # where in a hurried bracket the optimum is taken to be
_RUNG = 2.0  # the ratio between the prices of a ladder
_FREE = 1e-6  # A price this near the least needs no ladder.
_LEAST_LADDER_WORK = 1e8  # Less would prove nothing.

# Shares of the allowance that is left
_PRICE_SHARE, _REFINING_SHARE, _FLOORS_SHARE, _OUTER_RUNG_SHARE = 0.35, 0.5, 0.9, 0.15


class Relaxation(NamedTuple):
    """A bound, and the members' own solutions, from which the Whittle index follows."""

    low: float  # on the fleet's loss
    price: float  # at which the members were solved
    groups: IntArray  # (members,) each one's grid; or past those, its ladder; or -1 if it has neither
    points: FloatArray  # (grids, points) the chance of state 1, padded with ones
    scores: FloatArray  # (grids, points, sensors) the index, less what the sensor loses to the best one
    ladders: list[list[Bracket]]  # for each group of larger members, its solution at each of `prices`
    prices: list[float]


def relax(fleet: Fleet, allowance: Allowance, least_price: float = 0.0) -> Relaxation:
    """Return the best bound over prices from `least_price` up. One under 0 holds only if no look may be skipped."""
    groups = groups_of(fleet, allowance.seconds)
    small = [group for group in groups if group.model.active_sensors and group.model.n_states == 2]
    large = [group for group in groups if group.model.active_sensors and group.model.n_states != 2]
    looks = min(fleet.looks, fleet.n_members)
    with working("Pricing the look"):
        of_unseen = sum(quick_total(group, 0.0) for group in groups if not group.model.active_sensors)
        grids = MemberGrids(small, least_price, allowance)
        # Where time is short, only those with the most at stake are solved. A floor holds at any higher price.
        large.sort(key=lambda group: -group.size * group.stake)
        floors = _floors(large, least_price, allowance.part(_FLOORS_SHARE))
        del large[int(min(len(large), 1 + allowance.seconds * WORK_A_SECOND / _LEAST_LADDER_WORK)) :]
        if large:
            price = _search_price(grids, large, looks, least_price, allowance.part(_PRICE_SHARE))
        else:
            price = grids.clearing_price(looks, least_price)
        of_small, points, scores = grids.at(price, allowance.part(_REFINING_SHARE))
        prices = _ladder_round(price, least_price, fleet.tolerance_scale)
        ladders = _solve_ladders(large, prices, allowance)
        del large[len(ladders) :]
        of_large = [_total(large, [ladder[rung] for ladder in ladders], floors) for rung in range(len(prices))]
        at_price = of_small + of_large[len(prices) // 2] - price * looks

        # The bound is concave in the price. So it is no higher at the least one, unless the lowest rung is higher.
        rise = of_large[len(prices) // 2] - of_large[0] + grids.saving(prices[0]) - grids.saving(price)
        again = _solve_ladders(large, [least_price], allowance) if rise < (price - prices[0]) * looks else []
        at_least_price = grids.total_at_least_price + _total(large, [ladder[0] for ladder in again], floors)
    low = float(max(at_price, at_least_price - least_price * looks) + of_unseen) / fleet.n_members
    places = _places(fleet, [*enumerate(small), *enumerate(large, len(points))])
    return Relaxation(low, price, places, points, scores, ladders, prices)


def _places(fleet: Fleet, numbered: list[tuple[int, Group]]) -> IntArray:
    places = np.full(fleet.n_members, -1)
    for place, group in numbered:
        places[group.members] = place
    return places


def _floors(groups: list[Group], price: float, allowance: Allowance) -> list[float]:
    return [group.least_total(price) if allowance.timed_out else quick_total(group, price) for group in groups]


def _total(groups: list[Group], brackets: list[Bracket], floors: list[float]) -> float:
    """Return a bound on the sum of the members' optima, where only the first groups have brackets."""
    solved = map(max, floors, map(Group.total, groups, brackets))
    return sum(solved) + sum(floors[len(brackets) :])


def _ladder_round(price: float, least_price: float, tolerance_scale: float) -> list[float]:
    """Return the prices between which a larger member's index is interpolated."""
    above_least = price - least_price
    if above_least <= _FREE * tolerance_scale:
        return [price]
    return [least_price + above_least / _RUNG, price, least_price + above_least * _RUNG]


def _solve_ladders(groups: list[Group], prices: list[float], allowance: Allowance) -> list[list[Bracket]]:
    """Solve groups until time is up. Only the middle price counts for the bound, so it gets the most time."""
    ladders: list[list[Bracket]] = []
    for group in groups:
        if allowance.timed_out:
            break
        share = allowance.part(1 / (len(groups) - len(ladders)))
        ladder = [group.solved(price, share.part(_OUTER_RUNG_SHARE)) for price in prices[::2] if len(prices) > 1]
        ladder.insert(len(prices) // 2, group.solved(prices[len(prices) // 2], share))
        ladders.append(ladder)
    return ladders


def _search_price(
    grids: MemberGrids, large: list[Group], looks: int, least_price: float, allowance: Allowance
) -> float:
    """Return a price near the bound's peak. Any gives a valid bound, so a sample of the larger members is enough."""
    from scipy.optimize import minimize_scalar

    strata = np.array_split(np.arange(len(large)), min(len(large), _SAMPLED_GROUPS))
    sample = [large[each[len(each) // 2]]._replace(size=sum(large[k].size for k in each)) for each in strata]
    solves_left = (_TRIED_PRICES + 1) * len(sample)

    def minus_bound(root: float) -> float:
        """The search is over the square root of the price, since the peak is usually at a small one."""
        nonlocal solves_left
        price, total = least_price + top * root**2, 0.0
        for group in sample:
            rough = group.solved(price, allowance.part(1 / max(1, solves_left)))
            # A hurried lower end falls further short at a higher price, and alone would put the peak too low.
            guess = rough.low + (_NEARER_HIGH * (rough.high - rough.low) if rough.controller else 0.0)
            total += group.size * group.weight * guess
            solves_left -= 1
        return (price * looks + grids.saving(price) - total) / top

    # A look saves a member's whole range at most, for as long as the member remembers it or waits for the next.
    wait = 2 * sum(group.size for group in large) / looks
    savings = [each.stake * min(each.model.mixing_time, wait) - min(0, each.model.costs.min()) for each in sample]
    top = max(*savings, grids.prices.max(initial=0)) - least_price
    if top <= 0:
        return least_price
    found = minimize_scalar(minus_bound, bounds=(0, 1), options={"maxiter": _TRIED_PRICES, "xatol": 0.01})
    return least_price + (top * found.x**2 if found.fun < minus_bound(0) else 0.0)
