"""The index policy of a model that is a product of independent chains."""

from collections.abc import Sequence

import numpy as np

from hmm_sched_agents.agent import Agent
from hmm_sched_agents.policies.alpha_vectors import AlphaVectorAgent
from hmm_sched_agents.policies.whittle import WhittleAgent
from hmm_sched_env import Fleet, SensorModel
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.attributes import set_once
from hmm_sched_env.model.factors import independent_factors


@set_once("model")
class IndexAgent(Agent, saved_as="index"):
    """The look with the highest Whittle index, where the model's chains are the members of a fleet.

    Args:
        model: The product.
        chains: The fleet's agent. Files from 0.1.0 hold each chain's alpha vectors at one price instead.
    """

    def __init__(self, model: SensorModel, chains: WhittleAgent | Sequence[AlphaVectorAgent]) -> None:
        self.made_for(model)
        self.model = model
        factors = independent_factors(model)
        fleet = Fleet([factor.model for factor in factors])
        if not isinstance(chains, WhittleAgent):
            seen = np.diff(fleet.first_sensor) > 0
            ladders = [[agent] for agent, is_seen in zip(chains, seen, strict=True) if is_seen]
            chains = WhittleAgent(
                fleet, np.where(seen, np.cumsum(seen), -1), [[0, 1]], np.zeros((1, 2, 1)), ladders, [0]
            )
        chains.check_fits(fleet)
        self.chains = chains
        self._sensors = [sensor for factor in factors for sensor in factor.sensors]
        self._marginals = np.hstack(
            [np.pad(each.marginal, ((0, 0), (0, fleet.n_states - each.model.n_states))) for each in factors]
        )
        self.nanoseconds = chains.nanoseconds + self._marginals.size / 10

    def choose(self, beliefs: FloatArray) -> IntArray:
        scores = np.tile(-self.model.costs, (len(beliefs), 1))
        scores[:, self._sensors] = self.chains.choose(
            (beliefs @ self._marginals).reshape(-1, *self.chains.fleet.start.shape)
        )
        return scores.argmax(axis=1)
