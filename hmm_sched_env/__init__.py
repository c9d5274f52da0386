"""Hidden Markov models with several sensors, and their Gymnasium environments. Importing registers the ids."""

from hmm_sched_env._support.estimate import Estimate
from hmm_sched_env.envs.fleets import FleetEnv, FleetVectorEnv
from hmm_sched_env.envs.registration import register_environments
from hmm_sched_env.envs.single import SensorEnv
from hmm_sched_env.envs.vector import SensorVectorEnv
from hmm_sched_env.inference.baum_welch import Fit, fit
from hmm_sched_env.inference.filtering import filter_beliefs, log_likelihood, smooth_beliefs
from hmm_sched_env.inference.viterbi import viterbi
from hmm_sched_env.information.rates import entropy_rate, estimation_entropy
from hmm_sched_env.information.terms import EntropyTerms, entropy_terms
from hmm_sched_env.model.fleet import Fleet
from hmm_sched_env.model.sensor import Sensor
from hmm_sched_env.model.sensor_model import Outcomes, SensorModel
from hmm_sched_env.tasks import fleet_names, task_names
from hmm_sched_env.tasks.loading import (
    load_fleet,
    load_model,
    save_fleet,
    save_model,
    with_battery,
    with_switching_cost,
)
from hmm_sched_env.tasks.random_models import random_model
from hmm_sched_env.tasks.two_state import two_state_model

__all__ = [
    "EntropyTerms",
    "Estimate",
    "Fit",
    "Fleet",
    "FleetEnv",
    "FleetVectorEnv",
    "Outcomes",
    "Sensor",
    "SensorEnv",
    "SensorModel",
    "SensorVectorEnv",
    "entropy_rate",
    "entropy_terms",
    "estimation_entropy",
    "filter_beliefs",
    "fit",
    "fleet_names",
    "load_fleet",
    "load_model",
    "log_likelihood",
    "random_model",
    "save_fleet",
    "save_model",
    "smooth_beliefs",
    "task_names",
    "two_state_model",
    "viterbi",
    "with_battery",
    "with_switching_cost",
]

register_environments()
