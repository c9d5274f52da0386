import pytest
from oracles import reference
from small_fleets import channel, joint, tiny_members

import hmm_sched_agents as agents
from hmm_sched_env import Fleet

REFERENCE = reference("fleets")["fleets"]


@pytest.mark.parametrize(("seed", "sizes"), [(0, (2, 2)), (1, (2, 3)), (2, (2, 2, 2))])
def test_the_bracket_holds_the_joint_optimum(seed, sizes):
    members = tiny_members(seed, sizes)
    ours, whole = agents.solve(Fleet(members), work=3e9), agents.solve(joint(members), work=3e9)
    assert ours.low * len(sizes) <= whole.high
    assert ours.high * len(sizes) >= whole.low - 1e-3


@pytest.mark.parametrize("case", REFERENCE)
def test_the_bound_is_just_under_the_exact_one(case):
    low = agents.solve(Fleet([channel(*chain) for chain in case["chains"]], case["looks"])).low
    assert 0.999 * case["bound"] <= low <= case["bound"] + 5e-7  # The reference has six decimals.
