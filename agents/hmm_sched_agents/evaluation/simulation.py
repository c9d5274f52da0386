"""Average losses from many independent runs of the hidden chain."""

import math
from typing import NamedTuple

import numpy as np

from hmm_sched_agents.agent import Agent, AgentLike
from hmm_sched_agents.driver import Driver
from hmm_sched_agents.evaluation.result import Evaluation
from hmm_sched_env import Estimate, SensorModel
from hmm_sched_env.arrays import FloatArray, IntArray
from hmm_sched_env.compiled import kernel
from hmm_sched_env.envs.worlds import Worlds
from hmm_sched_env.progress import Deadline, working
from hmm_sched_env.validation import as_count

# Seeds of `evaluate` that no user is likely to pick: for comparing a few settings, and for scoring a chosen agent.
TUNING_SEED, SCORING_SEED = 2**32, 2**32 + 1
_FEWEST_RUNS, _MOST_RUNS = 48, 512
_LONGEST_WARM_UP = 40_000
_RETRIES = 3


class Runs(NamedTuple):
    """Each run's averages after its warm-up."""

    losses: FloatArray  # (runs,)
    shares: FloatArray  # (runs, sensors)
    bias: float  # what may remain of the start; infinite if time ran out during the warm-up
    timed_out: bool

    def evaluation(self, model: SensorModel) -> Evaluation:
        loss = interval(self.losses, self.bias)
        least, most = model.loss_range
        low = max(loss.low, min(least, loss.value))
        high = min(loss.high, max(most, loss.value))
        return Evaluation.of(
            model, Estimate(loss.value, low, high, False, timed_out=self.timed_out), self.shares.mean(axis=0)
        )


def evaluation_seed(seed: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(as_count(seed, "seed", least=0))


def selection_seed(seed: int = 0) -> np.random.SeedSequence:
    """Return streams for choosing among agents, which no `evaluate` uses. The winner's score there is optimistic."""
    return np.random.SeedSequence(seed, spawn_key=(1,))


def default_steps(model: SensorModel, agent: AgentLike) -> int:
    """Return as many steps as the agent takes in about a second. This counts work, so any machine gets the same."""
    nanoseconds = 200 + 3 * model.n_states + model.tables.transition.values.size / 20
    if isinstance(agent, Agent):
        nanoseconds += agent.nanoseconds
    else:
        nanoseconds += 500 if hasattr(agent, "predict") else 2000
    return int(max(20_000, 1e9 / nanoseconds))


def simulate(
    model: SensorModel,
    agent: AgentLike,
    seed: np.random.SeedSequence,
    steps: int | None = None,
    deadline: Deadline | None = None,
    *,
    deterministic: bool = True,
) -> Runs:
    """Run `agent` for `steps` counted steps in all, or more where the chain mixes too slowly for that.

    Each run first warms up for eight mixing times. If the counted steps still drift, they become warm-up too.
    """
    driver = Driver(model, agent, deterministic=deterministic, seed=seed)
    deadline = deadline or Deadline(None)
    usual = default_steps(model, agent)
    steps = steps or usual
    warm_up = math.ceil(50 + 8 * model.mixing_time)
    affordable = min(_LONGEST_WARM_UP, max(500, 8 * max(steps, usual) // _FEWEST_RUNS))
    if warm_up > affordable:  # The hidden chain starts settled, so that only the belief has to.
        model = model.replace(start=model.occupancy)
        warm_up = affordable
    count = int(np.clip(steps // warm_up, _FEWEST_RUNS, _MOST_RUNS))
    half = math.ceil(max(steps / count, warm_up / 4) / 2)
    with working("Simulating"):
        runner = _Runner(Worlds(model, count, threads=1), driver, seed, deadline)
        counted = runner.run(warm_up)
        if runner.timed_out:
            return counted.averaged(math.inf, True)
        steadier = agent if isinstance(agent, Agent) else None
        for retry in range(_RETRIES + 1):
            first = runner.run(half * 2**retry, steadier)
            second = runner.run(half * 2**retry, steadier)
            if first.steps == 0:
                return counted.averaged(math.inf, True)
            counted = _Totals(first.losses + second.losses, first.uses + second.uses)
            if runner.timed_out:  # Only a retry has seen drift, and it cannot say how much is left.
                return counted.averaged(math.inf if retry else 0.0, True)
            if (drift := _drift(first, second)) < 1e-7:
                break
    return counted.averaged(2 * drift + 1e-12, False)


def interval(samples: FloatArray, bias: float = 0.0) -> Estimate:
    """Return the mean of independent samples with a 95% interval, stretched towards their skew."""
    from scipy.special import stdtrit

    count = len(samples)
    mean = float(samples.mean())
    deviation = float(samples.std(ddof=1))
    t = float(stdtrit(count - 1, 0.975))
    skew = float(np.mean((samples - mean) ** 3) / deviation**3) if deviation > 1e-50 else 0.0
    shift = skew * (2 * t**2 + 1) / (6 * math.sqrt(count))  # Johnson (1978)
    error = deviation / math.sqrt(count)
    return Estimate(mean, mean - (t - min(shift, 0)) * error - bias, mean + (t + max(shift, 0)) * error + bias, False)


class _Totals(NamedTuple):
    """Each run's sums over some steps."""

    losses: FloatArray  # (runs,)
    uses: FloatArray  # (runs, sensors)

    @property
    def steps(self) -> float:
        return self.uses[0].sum()

    def averaged(self, bias: float, timed_out: bool) -> Runs:
        return Runs(self.losses / self.steps, self.uses / self.steps, bias, timed_out)


def _drift(first: _Totals, second: _Totals) -> float:
    """Return how far the mean loss moved between two stretches, or 0 if that is within 3.5 standard errors."""
    change = (second.losses - first.losses) / first.steps
    return abs(change.mean()) if abs(change.mean()) > 3.5 * change.std() / math.sqrt(len(change)) else 0.0


class _Runner:
    def __init__(self, worlds: Worlds, driver: Driver, seed: np.random.SeedSequence, deadline: Deadline) -> None:
        self._worlds = worlds
        self._driver = driver
        self._deadline = deadline
        self._observations = worlds.reset(seed)
        self.timed_out = False

    def run(self, steps: int, steadier: Agent | None = None) -> _Totals:
        """Take `steps` steps. The `steadied_losses` of `steadier`, if it has any, count in place of the real ones."""
        worlds = self._worlds
        losses = np.zeros(worlds.count)
        uses = np.zeros((worlds.count, worlds.model.n_sensors))
        for _ in range(steps):
            self.timed_out = self._driver.started and self._deadline.passed
            if self.timed_out:
                break
            sensors = self._driver(self._observations)
            steadied = steadier.steadied_losses(worlds.model, worlds.beliefs, sensors) if steadier else None
            self._observations, rewards = worlds.step(sensors)
            _tally(sensors, rewards if steadied is None else -steadied, losses, uses)
        return _Totals(losses, uses)


@kernel
def _tally(sensors: IntArray, rewards: FloatArray, losses: FloatArray, uses: FloatArray) -> None:
    for run, sensor in enumerate(sensors):
        losses[run] -= rewards[run]
        uses[run, sensor] += 1
