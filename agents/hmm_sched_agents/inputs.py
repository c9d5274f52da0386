"""What lies between our simulator and an agent: the view, the user's wrappers, and transforms of a batch."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from hmm_sched_agents import sb3
from hmm_sched_agents.actions import actions_of
from hmm_sched_agents.wrappers.copies import Template
from hmm_sched_agents.wrappers.stack import NotOurs, Stack
from hmm_sched_env import SensorModel
from hmm_sched_env._support.arrays import Observation
from hmm_sched_env.envs.simulated import Setup
from hmm_sched_env.model.problem import Problem
from hmm_sched_env.simulation.views import View, make_simulator

Preprocess = Callable[[Observation], Any]
Asked = dict[str, Any]  # those of `observation`, `history` and `assumed` that the user gave

_UNKNOWN_WRAPPERS_MEMORY = 1500  # steps; enough for a battery to run down, say
_LAYER_NANOSECONDS = 6000  # for one step of one wrapper
_PASS_THE_ENV = "pass the environment that it was trained in: evaluate(env, agent), or --env module:function in a shell"


@dataclass(frozen=True)
class Inputs:
    """How an agent comes by its observations.

    Attributes:
        view: What our simulator shows.
        transforms: Applied in order to each batch of observations, last of all.
        wrappers: The user's wrappers round our environment, unless they change nothing for the agent.
    """

    view: View = View()
    transforms: tuple[Preprocess, ...] = ()
    wrappers: Template | None = None

    @property
    def window(self) -> int:
        """The steps of readings that are shown, or 0 for a belief."""
        return self.view.window

    @property
    def assumed(self) -> SensorModel | None:
        """The model of the agent's filter, if that is not the true one."""
        return self.view.assumed

    @property
    def filter_name(self) -> str:
        return "none" if self.window else "assumed" if self.assumed else "true"

    @property
    def is_direct(self) -> bool:
        """Whether the agent gets the view just as it is."""
        return not self.transforms and self.wrappers is None

    @property
    def follow_from_true_belief(self) -> bool:
        return not self.view and self.wrappers is None

    @property
    def is_known(self) -> bool:
        """Whether nothing here can keep a count."""
        return all(map(sb3.is_normaliser, self.transforms)) and (self.wrappers is None or self.wrappers.stack.is_known)

    @property
    def memory(self) -> int:
        """The steps that are remembered, besides the last."""
        steps = max(0, self.window - 1)
        if self.wrappers:
            stack = self.wrappers.stack
            steps += stack.frames + (0 if stack.is_known else _UNKNOWN_WRAPPERS_MEMORY)
        return steps

    def nanoseconds(self, problem: Problem) -> float:
        """Return roughly what they add to one step of one run."""
        cost = 2.0 * self.view.shape(problem)[0] if self.window > 1 else 0.0
        if self.wrappers:
            cost += _LAYER_NANOSECONDS * len(self.wrappers.stack.layers) / sum(self.wrappers.stack.runs)
        return cost

    def simulator(self, problem: Problem, count: int, **options: Any) -> Any:
        return make_simulator(problem, self.view, count, threads=1, **options)

    def at_limit(self) -> "Inputs":
        """Return the inputs whose assumed filter starts where its chain ends up."""
        return replace(self, view=View(assumed=self.assumed.at_limit())) if self.assumed else self

    def with_window(self, window: int) -> "Inputs":
        """Return the inputs that show these steps of readings or, for 0, the belief of the problem's own filter."""
        return replace(self, view=View(window))


def inputs_as_asked(problem: Problem, preprocess: Preprocess | None = None, **asked: Any) -> Inputs:
    """Return the inputs that a user's options describe. An option of None was not given."""
    view = View.of(**{key: value for key, value in asked.items() if value is not None})
    return Inputs(view.on(problem), (preprocess,) if preprocess else ())


def inputs_through(stack: Stack, problem: Problem, asked: Asked, preprocess: Preprocess | None) -> Inputs:
    """Return the inputs of an environment's wrappers, as they would be round an environment of `problem`."""
    setups = [bottom.setup for bottom in stack.bottoms]
    if any(setup.view != setups[0].view for setup in setups):
        raise ValueError("the environments differ in observation, history or assumed; pass one of them")
    view = View.of(**_agreed(setups[0].view, asked))
    if problem.noun != setups[0].problem.noun or setups[0]._replace(problem=problem).spaces() != setups[0].spaces():
        raise ValueError(f"the environment is for {_sizes(setups[0].problem)}, but this is {_sizes(problem)}")
    last = (preprocess,) if preprocess and preprocess not in stack.normalisers else ()
    if stack.is_bare:
        return Inputs(view.on(problem), (*stack.normalisers, *last))
    return Inputs(view.on(problem), last, Template(stack))


def inputs_in_training(agent: Any, problem: Problem, asked: Asked, preprocess: Preprocess | None) -> Inputs:
    """Return the inputs that a Stable-Baselines3 model had in training, or refuse if they cannot be known."""
    env = sb3.own_env(agent)
    if preprocess:
        return _preprocessed(agent, env, problem, asked, preprocess)
    if env is not None:
        stack = _own_stack(env)
        inputs = inputs_through(stack, problem, asked, None)
        check_trained_in(agent, stack, inputs)
        return inputs
    normaliser = sb3.own_normaliser(agent)
    inputs = inputs_as_asked(problem, normaliser and normaliser.normalize_obs, **asked)
    _check_was_bare(agent, problem, inputs.view, is_stated="observation" in asked)
    return inputs


def check_trained_in(agent: Any, stack: Stack, inputs: Inputs) -> None:
    """Refuse a Stable-Baselines3 model that shows signs of having been trained in another environment."""
    observations, actions = stack.spaces
    policy = sb3.policy_of(agent)
    if policy.action_space != actions:
        raise ValueError(
            f"the agent acts in {_in_short(policy.action_space)}, but the environment in {_in_short(actions)}; "
            f"{_PASS_THE_ENV}"
        )
    is_preprocessed = not all(map(sb3.is_normaliser, inputs.transforms))
    if policy.observation_space != observations and not is_preprocessed:
        raise ValueError(
            f"the agent sees {_in_short(policy.observation_space)}, "
            f"but the environment shows {_in_short(observations)}; {_PASS_THE_ENV}"
        )
    if inputs.is_direct:
        if sb3.own_normaliser(agent):
            raise _transformed("it is under VecNormalize, and this environment is not")
        _check_no_transform(agent, inputs.view)
    if stack.env is not sb3.own_env(agent) and sb3.has_been_trained(agent) and stack.has_blank_normaliser:
        raise ValueError(
            "the environment's normaliser has no statistics yet; load the training's, as by VecNormalize.load"
        )


def shows_a_transform(agent: Any) -> bool:
    """Return whether the last observations of a Stable-Baselines3 model were neither beliefs nor readings."""
    seen = sb3.last_observations(agent)
    return seen is not None and not (_are_beliefs(seen) or _are_readings(seen))


def _agreed(view: View, asked: Asked) -> Asked:
    """Return the options, if an environment's view allows them. One that assumes nothing allows any `assumed`."""
    own = view.options
    for key in own.keys() & asked.keys():
        if key == "assumed":
            if View.of(assumed=asked[key]).on(own[key]):
                raise ValueError("assumed differs from that of the agent's environment; leave it out")
        elif asked[key] != own[key]:
            raise ValueError(f"{key} is {asked[key]!r}, but the agent's environment has {own[key]!r}; leave it out")
    return own | asked


def _own_stack(env: Any) -> Stack:
    try:
        return Stack(env)
    except NotOurs as error:
        raise ValueError(
            f"the model was trained in {error.title}, which is not an hmm-sched environment; "
            "if that showed and took just what ours do, score agent.policy"
        ) from None


def _preprocessed(agent: Any, env: Any, problem: Problem, asked: Asked, preprocess: Preprocess) -> Inputs:
    """`preprocess` stands for the wrappers, so that only a live `VecNormalize` is run after it."""
    if env is not None and "observation" not in asked:
        with contextlib.suppress(ValueError):  # An environment that is out of reach is no obstacle here.
            asked = Stack(env).bottoms[0].setup.view.options | asked
    _check_actions(agent, problem)
    inputs, normaliser = inputs_as_asked(problem, preprocess, **asked), sb3.own_normaliser(agent)
    # Where the normaliser was given our own observations, the user's transform can only be that same normaliser.
    is_the_normaliser = sb3.is_normaliser(preprocess) or (
        sb3.last_observations(agent) is not None and not shows_a_transform(agent)
    )
    if normaliser is None or is_the_normaliser:
        return inputs
    return replace(inputs, transforms=(preprocess, normaliser.normalize_obs))


def _check_was_bare(agent: Any, problem: Problem, view: View, is_stated: bool) -> None:
    """Refuse a model without its environment, unless it is clear that it was trained on ours with no wrappers."""
    _check_actions(agent, problem)
    space, seen = sb3.policy_of(agent).observation_space, sb3.last_observations(agent)
    if space.shape != view.shape(problem):
        raise ValueError(
            f"the agent is for observations of shape {space.shape}, but this is {_sizes(problem)}, and shows "
            f'{view.shape(problem)}; for one step of readings, pass observation="readings", or else {_PASS_THE_ENV}'
        )
    if space != Setup(problem, view, {}).spaces()[0]:
        raise _transformed("its observation space is not Box(0, 1)")
    _check_no_transform(agent, view)
    if view.window > 1:
        raise ValueError(f"a saved agent does not say in which order it saw {view.window} steps; {_PASS_THE_ENV}")
    could_be_readings = space.shape == View(1).shape(problem) and (seen is None or _are_readings(seen))
    if could_be_readings and not (is_stated or view):
        raise ValueError(
            "the model has as many readings as states, and the agent does not say which it saw; "
            'pass observation="belief" or "readings"'
        )


def _check_no_transform(agent: Any, view: View) -> None:
    seen = sb3.last_observations(agent)
    if seen is not None and not (_are_readings(seen) if view.window else _are_beliefs(seen)):
        raise _transformed(f"its last observations were not {'readings' if view.window else 'probabilities'}")
    if sb3.lost_its_normaliser(agent):
        raise _transformed("it was trained under VecNormalize")


def _check_actions(agent: Any, problem: Problem) -> None:
    space, ours = sb3.policy_of(agent).action_space, actions_of(problem).spaces()
    if space not in ours:
        raise ValueError(
            f"the agent acts in {_in_short(space)}, but this is {_sizes(problem)}, and takes {_in_short(ours[0])}; "
            f"if a wrapper changed its actions, {_PASS_THE_ENV}"
        )


def _transformed(sign: str) -> ValueError:
    return ValueError(
        f"the agent was not trained on plain beliefs or readings ({sign}); {_PASS_THE_ENV}. "
        "Or give --vecnormalize FILE, or the transform as preprocess="
    )


def _are_beliefs(observations: Any) -> bool:
    rows = np.asarray(observations)
    return rows.dtype.kind == "f" and rows.min() >= 0 and np.allclose(rows.sum(axis=-1), 1, atol=1e-4)


def _are_readings(observations: Any) -> bool:
    return bool(np.isin(observations, (0, 1)).all())


def _sizes(problem: Problem) -> str:
    return f"a {problem.noun} of {problem.n_states} states and {problem.n_sensors} sensors"


def _in_short(space: gym.Space[Any]) -> str:
    return " ".join(str(space).split())[:80]
