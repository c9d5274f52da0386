import hmm_sched_agents as agents
from hmm_sched_env import load_model


def test_an_agent_trained_on_readings_runs_anywhere(tmp_path):
    model = load_model("drill-wear")
    agents.save_agent(agents.train(model, "ppo", observation="readings", steps=150_000), tmp_path / "a")
    agent = agents.load_agent(tmp_path / "a")
    assert agents.regret(model, agent, steps=100_000).high < 0.05
    run, scheduler = agents.rollout(model, agent, 60), agents.Scheduler(model, agent)
    for sensor, reading in zip(run.sensors, run.readings, strict=True):
        scheduler.save(tmp_path / "s")
        scheduler = agents.Scheduler.load(tmp_path / "s")
        assert scheduler.choose() == sensor
        scheduler.observe(index=reading)
