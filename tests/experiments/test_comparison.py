import gymnasium as gym
import numpy as np
import pytest

import hmm_sched_agents as agents
from hmm_sched_env import SensorModel, load_fleet
from hmm_sched_experiments import compare


def test_compare_ranks_the_index_over_the_simple_rules():
    table = compare("fleet-channels", steps=100_000).set_index("name")
    assert table.low["optimal"] < table.loss["whittle"] < table.loss[["greedy", "round-robin", "random"]].min()
    assert table["share:listen"].to_numpy() == pytest.approx(1 / 16)
    assert len(agents.rollout(load_fleet("fleet-channels"), lambda beliefs: beliefs.min(axis=1), 5).losses) == 5


TRUE = SensorModel([[0.9, 0.1], [0.2, 0.8]], [[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.05, 0.95]]])


WRONG = SensorModel([[0.97, 0.03], [0.1, 0.9]], [[[0.8, 0.2], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]]])


def test_compare_says_which_filter_a_foreign_agent_had():
    for options, word in [({}, "true"), ({"assumed": WRONG}, "assumed")]:
        row = compare(TRUE, {"mine": agents.GreedyAgent(WRONG)}, steps=20_000, **options).set_index("name").loc["mine"]
        assert row["filter"] == word and f"the {word} filter" in row.setting


def test_compare_scores_a_pair_through_its_environment():
    env = gym.wrappers.RescaleObservation(gym.make("HMMSched/TwoState-v0"), np.float32(-1), np.float32(1))
    table = compare("two-state", {"mine": agents.with_env(lambda scaled: int(scaled[0] < 0), env)}, steps=30_000)
    row = table.set_index("name").loc["mine"]
    assert row.origin == "yours" and abs(row.gap_to_threshold) < row.high - row.low < 0.02
