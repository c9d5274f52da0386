"""The threshold of Zhao's Eq. 114."""

from hmm_sched_agents.policies.threshold import ThresholdAgent
from hmm_sched_agents.two_state.theory import special_case
from hmm_sched_env import load_model
from hmm_sched_env._support.attributes import set_once
from hmm_sched_env.tasks.loading import ModelSource


@set_once("model", "threshold", "above", "below")
class Eq114Agent(ThresholdAgent, saved_as="eq114"):
    """The threshold of Zhao's Eq. 114 as printed, for the two-state special case.

    The thesis calls it greedy, but it weighs each entropy by the chance of the other reading, and takes that
    chance at the stationary law and not at the belief. `GreedyAgent` is the policy that the text describes.
    """

    def __init__(self, model: ModelSource) -> None:
        model = load_model(model)
        case = special_case(model)
        super().__init__(case.eq114_threshold(), above=case.sensors[0], below=case.sensors[1])
        self.made_for(model)
        self.model = model
