# python -m rl_zoo3.train --algo ppo --env HMMSched/DrillWear-v0 --gym-packages hmm_sched_env --conf-file examples/rl_zoo.yml
HMMSched/DrillWear-v0: &small
  policy: MlpPolicy
  n_envs: 32
  n_timesteps: 100000
  n_steps: 64
  batch_size: 512
  n_epochs: 4
  gamma: 0.9
  gae_lambda: 0.8
  ent_coef: 0.05
  learning_rate: lin_0.003
  normalize: "{'norm_obs': False, 'norm_reward': True}"
  policy_kwargs: "dict(activation_fn=nn.ReLU, features_extractor_class=__import__('hmm_sched_agents.learning.sb3_training', fromlist=['']).LogFeatures)"

HMMSched/TwoState-v0: *small
HMMSched/PumpMonitor-v0: *small

HMMSched/Office-v0: &slow
  <<: *small
  n_timesteps: 400000
  gamma: 0.985

HMMSched/Aircraft-v0: *slow
HMMSched/Channels3-v0: *slow
HMMSched/RadarRing-v0: *slow
