import json
import math
import pickle

import numpy as np
import pytest
import safetensors.numpy
from oracles import fuzz, mutations, python

import hmm_sched_agents as hs
from hmm_sched_agents.deployment import agent_files
from hmm_sched_agents.policies.mixed import MixedAgent
from hmm_sched_env import load_model, two_state_model

MODEL, CHANNELS = two_state_model(0.9, 0.6, 0.3, 0.7), load_model("channels-3", channels=4)
MAKERS = {
    "fixed": lambda: hs.FixedAgent(np.int64(1)),
    "alternating": lambda: hs.AlternatingAgent([1, 1, 0]),
    "random": lambda: hs.RandomAgent(MODEL),
    "threshold": lambda: hs.ThresholdAgent(math.inf, above=1, below=0),
    "greedy": lambda: hs.GreedyAgent(load_model("office"), cost_weight=0.1),
    "eq114": lambda: hs.Eq114Agent(MODEL),
    "planes": lambda: hs.solve(load_model("office")).agent,
    "index": lambda: hs.solve(CHANNELS, tol=0.1, work=1e10).agent,
    "mixed": lambda: MixedAgent(hs.FixedAgent(0), hs.GreedyAgent(MODEL), 0.3),
    "network": lambda: hs.train(MODEL, "ppo", steps=2048),
    "fitted": lambda: hs.train(load_model("office"), "fitted", steps=20_000),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_every_agent_loads_and_acts_as_it_was_saved(kind, tmp_path):
    agent = MAKERS[kind]()
    hs.save_agent(agent, tmp_path / "agent")
    beliefs = np.random.default_rng(0).dirichlet(np.ones(agent.n_states or 2), 500)
    copies = hs.load_agent(tmp_path / "agent"), pickle.loads(pickle.dumps(agent))
    expected = agent.predict(beliefs)[0]
    for each in copies:
        assert type(each) is agent_files._CLASSES[kind] and np.array_equal(each.predict(beliefs)[0], expected)
        assert getattr(each, "history", None) == getattr(agent, "history", None)


def test_a_saved_network_runs_without_pytorch(tmp_path):
    hs.save_agent(agent := MAKERS["network"](), tmp_path / "agent")
    code = (
        "import sys, hmm_sched_agents as hs; print(hs.load_agent('agent').predict([1, 0])[0], 'torch' in sys.modules)"
    )
    assert python(code, cwd=tmp_path) == f"{agent.predict([1, 0])[0]} False"


def test_truncated_damaged_and_newer_files_are_refused(tmp_path):
    hs.save_agent(MAKERS["greedy"](), path := tmp_path / "agent")
    whole = path.read_bytes()
    cases = [(whole[:size], "truncated") for size in (0, 5, 100, len(whole) - 1)]
    for content, message in [
        *cases,
        (whole[:-1] + b"\1", "damaged"),
        (whole.replace(b'"format":"1"', b'"format":"2"'), "upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            hs.load_agent(path)
    fuzz(hs.load_agent, path, whole)


@pytest.mark.parametrize("kind", ["planes", "mixed", "fitted"])
def test_content_with_a_valid_checksum_is_still_checked(kind, tmp_path):
    tensors, outcomes = {}, set()
    text = json.dumps(agent_files._encode({"agent": MAKERS[kind]()}, tensors))
    for content in (each.decode("latin-1") for each in mutations(text.encode(), 300)):
        header = {"format": "1", "content": content, "sha256": agent_files._checksum(content, tensors)}
        safetensors.numpy.save_file(tensors, tmp_path / "agent", header)
        try:
            outcomes.add(hs.load_agent(tmp_path / "agent").predict([0.5, 0.5])[0] >= 0)
        except ValueError as error:
            outcomes.add(str(error).isprintable())
    assert outcomes == {True}


def test_an_agent_is_refused_on_a_model_of_another_shape():
    agent = MAKERS["planes"]()
    with pytest.raises(ValueError, match="for 2 states and 5 sensors, but the model has 2 and 3"):
        hs.evaluate(load_model("pump-monitor"), agent)
    with pytest.raises(ValueError, match="over 2 states"):
        agent.predict([0.2, 0.3, 0.5])


def test_a_certificate_holds_only_on_its_own_model():
    other = load_model("office").replace(costs=[0, 1, 1, 1, 1])
    assert not hs.evaluate(other, MAKERS["planes"](), steps=1000).certified


@pytest.mark.parametrize(
    "make",
    [
        lambda model: hs.solve(model).agent,
        lambda model: hs.solve(model, budget=0.05, work=1e9).agent,
        lambda model: hs.train(model, "ppo", steps=2048),
        lambda model: hs.timer(model, 1, 3),
        hs.GreedyAgent,
    ],
)
def test_a_loaded_agent_is_refused_on_a_model_in_another_order(make, tmp_path):
    model = load_model("pump-monitor")
    hs.save_agent(make(model), tmp_path / "agent")
    agent = hs.load_agent(tmp_path / "agent")
    hs.Scheduler(model.replace(states=["good", "bad"]), agent)
    for changes in ({"sensors": model.sensors[::-1]}, {"states": model.states[::-1]}):
        with pytest.raises(ValueError, match=f"for the {next(iter(changes))} .* order"):
            hs.Scheduler(model.replace(**changes), agent)
