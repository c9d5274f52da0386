"""Proofs for schedules that ignore the belief. Each is the optimum of a model that has only one sensor."""

import numpy as np

from hmm_sched_agents.evaluation.result import Evaluation
from hmm_sched_env import Estimate, SensorModel
from hmm_sched_env._support.arrays import FloatArray
from hmm_sched_env._support.limits import Allowance
from hmm_sched_env.bounds.bracket import Bracket
from hmm_sched_env.bounds.exact.renewal import ROUNDING
from hmm_sched_env.bounds.pomdp import Pomdp

_WORK = 1.5e9
_COST_ROUNDING = 1e-14  # relative
_MOST_STATES, _MOST_ENTRIES = 64, 100_000


def certify_cycle(
    model: SensorModel, cycle: tuple[int, ...], allowance: Allowance, tol: float = 1e-9
) -> Evaluation | None:
    """Return a proven bracket for using the sensors of `cycle` in turn, or None if the model is too large.

    `tol` is multiplied by the model's `tolerance_scale`.
    """
    share = np.bincount(cycle, minlength=model.n_sensors) / len(cycle)
    cost, cost_size = float(model.costs @ share), float(np.abs(model.costs) @ share)
    is_blind = not any(np.ptp(model.sensors[sensor].matrix, axis=0).any() for sensor in set(cycle))
    if is_blind and model.period * model.n_states <= _MOST_ENTRIES:
        laws = _limits(model)
        loss = float(model.uncertainty(laws).mean()) + cost
        rounding = ROUNDING * max(abs(loss), model.objective.magnitude(laws).mean(), cost_size)
        return Evaluation.of(model, Estimate.bracket(loss - rounding, loss + rounding), share)
    looks = [phase for phase, sensor in enumerate(cycle) if not model.sensors[sensor].is_sleep]
    if len(looks) <= 1 and len(cycle) * model.n_states**2 <= _MOST_ENTRIES:
        pomdp = _one_look(model, cycle, looks[0] if looks else 0)
        steps = len(cycle)
    elif len(cycle) * model.n_states <= _MOST_STATES:
        pomdp, steps = _with_phases(model, cycle), 1
    else:
        return None
    bracket = Bracket(pomdp).narrow(tol * model.tolerance_scale * steps, allowance.part(most_work=_WORK))
    if bracket.controller is None:
        return None
    rounding = _COST_ROUNDING * cost_size
    low, high = bracket.low / steps + cost - rounding, bracket.high / steps + cost + rounding
    return Evaluation.of(model, Estimate.bracket(low, high, timed_out=allowance.timed_out), share)


def _limits(model: SensorModel) -> FloatArray:
    """Return the beliefs that are left without readings: the chain's limit, in each of its phases."""
    laws = [model.limit.occupancy]
    for _ in range(model.period - 1):
        laws.append(laws[-1] @ model.transition)
    return np.array(laws)


def _one_look(model: SensorModel, cycle: tuple[int, ...], phase: int) -> Pomdp:
    """Return the pomdp whose step is a whole cycle: the look, charged with the sleeps that follow it."""
    powers = [np.eye(model.n_states)]
    for _ in cycle:
        powers.append(powers[-1] @ model.transition)
    sensor = model.sensors[cycle[phase]].matrix
    start = model.start @ powers[phase + 1]
    lapped = SensorModel(powers[-1], [sensor], start=start)
    return Pomdp(lapped, model.long_run_objective, powers[:-1])


def _with_phases(model: SensorModel, cycle: tuple[int, ...]) -> Pomdp:
    """Return the pomdp whose states are (phase, state), and whose readings also tell the phase."""
    from scipy.linalg import block_diag

    phases = np.eye(len(cycle))
    transition = np.kron(np.roll(phases, 1, axis=1), model.transition)
    sensor = block_diag(*(model.sensors[index].matrix for index in cycle))
    phased = SensorModel(transition, [sensor], start=np.kron(phases[-1], model.start))
    return Pomdp(phased, model.long_run_objective, [np.tile(np.eye(model.n_states), (len(cycle), 1))])
