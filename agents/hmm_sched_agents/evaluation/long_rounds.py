"""Round robin on a fleet whose round is too long to simulate whole.

The order of the turns does not change the long-run loss. So each run draws its own, which makes any stretch of steps a
fair sample of the round. The cost is known exactly.
"""

from dataclasses import replace

import numpy as np

from hmm_sched_agents.abilities import TakesTurns
from hmm_sched_agents.binding import Binding, bind
from hmm_sched_agents.evaluation.counting import Simulation
from hmm_sched_agents.evaluation.monte_carlo import simulate
from hmm_sched_agents.evaluation.run_length import default_steps, run_length, worth_of_a_look
from hmm_sched_env import Estimate
from hmm_sched_env._support.limits import Allowance

_SHORT_ROUND = 50  # steps
_PATIENCE = 15
_STEPS_A_TURN = 16  # in a simulation of whole rounds: four runs, each of four rounds


def simulate_any(binding: Binding, seed: np.random.SeedSequence, steps: int | None, allowance: Allowance) -> Simulation:
    """`simulate`, in a random order of turns if that is called for."""
    simulator = _simulate_in_random_order if _has_a_long_round(binding, steps) else simulate
    return simulator(binding, seed, steps, allowance)


def _has_a_long_round(binding: Binding, steps: int | None) -> bool:
    # On a fleet with other looks or costs than the agent's own, other sensors are read than it asks for.
    if binding.ability(TakesTurns) is None or binding.agent.fleet != binding.problem:
        return False
    affordable = max(steps or 0, default_steps(binding))
    if _STEPS_A_TURN * binding.problem.mixing_time > binding.clock:  # A shorter run would not forget its start.
        affordable *= _PATIENCE
    return binding.clock > max(_SHORT_ROUND, affordable / _STEPS_A_TURN)


def _simulate_in_random_order(
    binding: Binding, seed: np.random.SeedSequence, steps: int | None, allowance: Allowance
) -> Simulation:
    fleet, agent = binding.problem, binding.agent
    shuffled, share = bind(fleet, agent.in_random_order()), agent.sensor_share()
    length = run_length(shuffled, steps, allowance.seconds)
    found = simulate(shuffled, seed, steps, allowance).uncertainty
    # By the rule of three, no more than three looks of the greatest worth were missed for each stretch as long as ours.
    missed = 3 * worth_of_a_look(fleet, binding.clock) / min(2 * length.half * length.runs, 3 * binding.clock)
    uncertainty, cost = replace(found, low=found.low - missed), float(fleet.mean_cost(share))
    loss = replace(found, value=found.value + cost, low=uncertainty.low + cost, high=found.high + cost)
    return Simulation(loss, Estimate.bracket(cost, cost), uncertainty, share, drifts=False)
