import numpy as np

from hmm_sched_agents import (
    AlternatingAgent,
)


def test_a_cycles_phase_travels_in_state_and_restarts_with_the_episode():
    agent, beliefs = AlternatingAgent([2, 0, 1]), np.full((2, 2), 0.5)
    _, state = agent.predict(beliefs)
    assert agent.predict(beliefs, state, np.array([False, True]))[0].tolist() == [0, 2]
