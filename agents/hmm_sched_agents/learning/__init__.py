"""Agents that are trained: PPO and DQN from Stable-Baselines3, and a model-based learner of our own."""
