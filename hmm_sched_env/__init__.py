"""Hidden Markov models with several sensors, and their Gymnasium environments. Importing registers the ids."""

from hmm_sched_env.envs.registration import register_environments
from hmm_sched_env.envs.single import SensorEnv
from hmm_sched_env.envs.vector import SensorVectorEnv
from hmm_sched_env.estimate import Estimate
from hmm_sched_env.loading import load_model, save_model
from hmm_sched_env.model import Outcomes, SensorModel
from hmm_sched_env.sensor import Sensor
from hmm_sched_env.tasks import task_names
from hmm_sched_env.tasks.scalable import random_model
from hmm_sched_env.tasks.two_state import two_state_model

register_environments()
