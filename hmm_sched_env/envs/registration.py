"""The Gymnasium ids: one for each task, `HMMSched/Custom-v0` and `HMMSched/Fleet-v0`."""

import functools

import gymnasium as gym

from hmm_sched_env.envs.fleets import FleetVectorEnv
from hmm_sched_env.envs.single import EPISODE_STEPS
from hmm_sched_env.envs.vector import SensorVectorEnv
from hmm_sched_env.tasks import environment_id, fleet_names, task_names

# `make_vec` passes on a spec's time limit if it has one, and else says nothing.
make_vector_env = functools.partial(SensorVectorEnv, max_episode_steps=-1)
make_fleet_vector_env = functools.partial(FleetVectorEnv, max_episode_steps=-1)


def register_environments() -> None:
    for key, general, names, single, vector in [
        ("model", "custom", task_names(), "single:SensorEnv", "registration:make_vector_env"),
        ("fleet", "fleet", fleet_names(), "fleets:FleetEnv", "registration:make_fleet_vector_env"),
    ]:
        for name in [general, *names]:
            gym.register(
                environment_id(name),
                entry_point=f"hmm_sched_env.envs.{single}",
                vector_entry_point=f"hmm_sched_env.envs.{vector}",
                max_episode_steps=EPISODE_STEPS,
                kwargs={} if name == general else {key: name},
            )
