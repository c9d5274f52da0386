import pytest
from oracles import reference

import hmm_sched_agents as hs
from hmm_sched_agents import (
    AlternatingAgent,
    GreedyAgent,
    evaluate,
)
from hmm_sched_env import load_model


def test_on_office_greedy_never_looks_and_the_best_timer_reads_light():
    model = load_model("office")
    greedy, timer = evaluate(model, GreedyAgent(model)), hs.best_timer(model)
    assert (round(greedy.value, 3), greedy.sensor_share[0]) == (0.517, 1)
    assert timer.sensors == (3, *[0] * 6) and round(evaluate(model, timer).value, 3) == 0.177


@pytest.mark.parametrize("name", ["drill-wear", "aircraft", "channels-3"])
def test_baselines_agree_with_the_reference_simulations(name):
    model, expected = load_model(name), reference("tasks")["tasks"][name]
    for key, agent in [("greedy", GreedyAgent(model)), ("round_robin", AlternatingAgent(range(model.n_sensors)))]:
        loss = evaluate(model, agent)
        assert loss.value == pytest.approx(expected[key]["value"], abs=4 * expected[key]["se"] + loss.width)
    assert evaluate(model, hs.tuned_greedy(model)).value < 1.01 * expected["rescaled_greedy"]["value"]
