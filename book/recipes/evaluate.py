"""Load an agent from its zip alone, and score it on seeded episodes."""

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

ALGO, MODEL = sb3.PPO, "agent/model.zip"
SEEDS = range(10)  # one episode for each


def make_env() -> gym.Env:
    """One env, such as MyEnv(prices, fee=0.01). Its episodes must end."""
    return gym.make("Pendulum-v1")


def check_statistics(model: BaseAlgorithm) -> None:
    """Stop if the model trained on while its statistics stood still."""
    stats, steps = model.statistics, model.num_timesteps
    if model._n_updates and model._num_timesteps_at_start == 0:
        # learn() may have reset that count. It never resets _n_updates.
        if hasattr(model, "train_freq"):
            rate = model.train_freq.frequency / model.gradient_steps
        else:
            rate = getattr(model, "n_steps", 0) / getattr(model, "n_epochs", 1)
        n_envs = np.size(model._last_episode_starts)  # as in training
        steps = max(steps, model._n_updates * rate * n_envs)
    if stats.get("training", True) and stats["ret_rms"].count < steps:
        raise SystemExit("The statistics inside this model are stale.")


bare = make_vec_env(make_env)
model = ALGO.load(MODEL, bare, device="cpu")  # refuses changed spaces
check_statistics(model)
stats = model.statistics
venv = VecNormalize(
    bare,
    norm_obs=stats.get("norm_obs", True),
    norm_obs_keys=stats.get("norm_obs_keys"),
)
vars(venv).update(stats, training=False, norm_reward=False)

returns = []
for seed in SEEDS:
    venv.seed(seed)
    returns.append(evaluate_policy(model, venv, 1, deterministic=True)[0])
venv.close()
print(f"Return: {np.mean(returns):.2f} +/- {np.std(returns):.2f}")
