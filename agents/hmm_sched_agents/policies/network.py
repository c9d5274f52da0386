"""A trained network that runs on NumPy alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmm_sched_agents.agent import as_finite
from hmm_sched_agents.policies.trained import TrainedAgent
from hmm_sched_env._support.arrays import FloatArray, IntArray
from hmm_sched_env._support.checks import as_number, listed, quoted

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # by their names in torch.nn
    "ReLU": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": lambda x: np.maximum(x, np.expm1(np.minimum(x, 0))),
    "SiLU": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


class Network(TrainedAgent):
    """A feed-forward network. A subclass says what goes in, and what the outputs mean."""

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        activation: str,
        history: Iterable[Mapping[str, Any]],
    ) -> None:
        super().__init__(history)
        if activation not in ACTIVATIONS:
            raise ValueError(f"the activation is {quoted(activation)}; it must be one of {listed(ACTIVATIONS)}")
        self.weights: list[np.ndarray] = []
        self.biases: list[np.ndarray] = []
        inputs = None
        for weight, bias in zip(weights, biases, strict=True):
            self.weights.append(as_finite(weight, (inputs, None), "a layer's weights").astype(np.float32))
            inputs = self.weights[-1].shape[1]
            self.biases.append(as_finite(bias, (inputs,), "a layer's biases").astype(np.float32))
        self.activation = activation
        self.nanoseconds = sum(weight.size for weight in self.weights) / 25

    def forward(self, layer: np.ndarray) -> np.ndarray:
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            layer = ACTIVATIONS[self.activation](layer.dot(weight) + bias)
        return layer.dot(self.weights[-1]) + self.biases[-1]


class NetworkAgent(Network, saved_as="network"):
    """The sensor with the highest output of a feed-forward network on `log(n * belief + floor) / scale`.

    When not `deterministic`, a policy network draws from its softmax. A Q-network still takes the highest.
    """

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        *,
        activation: str,
        floor: float,
        scale: float,
        is_policy: bool,
        history: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        super().__init__(weights, biases, activation, history)
        self.is_policy = bool(is_policy)
        self.floor = as_number(floor, "floor", least=1e-30)
        self.scale = as_number(scale, "scale", least=1e-30)
        self.n_states, self.n_sensors = len(self.weights[0]), len(self.biases[-1])
        self.rng = np.random.default_rng()

    def outputs(self, beliefs: FloatArray) -> np.ndarray:
        """Return the logits or action values, beliefs by sensors."""
        return self.forward(np.log(beliefs.astype(np.float32) * beliefs.shape[1] + self.floor) / self.scale)

    def choose(self, beliefs: FloatArray) -> IntArray:
        return self.outputs(beliefs).argmax(axis=1)

    def is_random(self, deterministic: bool) -> bool:
        return self.is_policy and not deterministic

    def _act(
        self, beliefs: FloatArray, agent_state: Any, episode_start: ArrayLike | None, deterministic: bool
    ) -> tuple[IntArray, None]:
        if not self.is_random(deterministic):
            return self.choose(beliefs), None
        logits = self.outputs(beliefs)
        return (logits + self.rng.gumbel(size=logits.shape)).argmax(axis=1), None
