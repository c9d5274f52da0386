"""Agents that choose sensors, and the means to score, solve, train, save and deploy them."""

from hmm_sched_agents.agent import Agent
from hmm_sched_agents.agent_files import load_agent, save_agent
from hmm_sched_agents.baselines import (
    AlternatingAgent,
    Eq114Agent,
    FixedAgent,
    GreedyAgent,
    RandomAgent,
    ThresholdAgent,
)
from hmm_sched_agents.evaluation.average_loss import evaluate
from hmm_sched_agents.evaluation.measures import Measure, invariant_measure, step_measure
from hmm_sched_agents.evaluation.result import Evaluation
from hmm_sched_agents.evaluation.rollouts import Rollout, rollout
from hmm_sched_agents.learning.checkpoints import Checkpoint, TrainedAgent
from hmm_sched_agents.learning.training import make_sb3_vec_env, train
from hmm_sched_agents.optimal.regrets import optimal_loss, regret
from hmm_sched_agents.optimal.solution import Solution
from hmm_sched_agents.optimal.solver import solve
from hmm_sched_agents.optimal.threshold import has_unique_invariant_measure, optimal_threshold, threshold_losses
from hmm_sched_agents.optimal.tuning import baseline_agents, best_timer, timer, tuned_greedy
from hmm_sched_agents.scheduler import Scheduler
from hmm_sched_agents.two_state_theory import SpecialCase, special_case

__all__ = [
    "Agent",
    "AlternatingAgent",
    "Checkpoint",
    "Eq114Agent",
    "Evaluation",
    "FixedAgent",
    "GreedyAgent",
    "Measure",
    "RandomAgent",
    "Rollout",
    "Scheduler",
    "Solution",
    "SpecialCase",
    "ThresholdAgent",
    "TrainedAgent",
    "baseline_agents",
    "best_timer",
    "evaluate",
    "has_unique_invariant_measure",
    "invariant_measure",
    "load_agent",
    "make_sb3_vec_env",
    "optimal_loss",
    "optimal_threshold",
    "regret",
    "rollout",
    "save_agent",
    "solve",
    "special_case",
    "step_measure",
    "threshold_losses",
    "timer",
    "train",
    "tuned_greedy",
]
