"""Train a saved agent further on a changed env, into a new folder."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecNormalize

ALGO, MODEL, N_ENVS = sb3.PPO, "agent/model.zip", 4
STATISTICS = "move"  # or "freeze", or "new"
STEPS, LEARNING_RATE = 20_000, 3e-4
WARM_UP = 5_000  # further steps that fill a replay buffer, if there is one
FOLDER = Path("fine_tuned")


def make_env() -> gym.Env:
    """The changed env. Its spaces must be those of the old one."""
    return gym.make("Pendulum-v1", g=13.0)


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


if STATISTICS not in ("move", "freeze", "new"):
    raise SystemExit('STATISTICS must be "move", "freeze" or "new".')
bare = make_vec_env(make_env, N_ENVS)
model = ALGO.load(  # refuses changed spaces
    MODEL, bare, device="cpu", seed=None, learning_rate=LEARNING_RATE
)

# Keep VecNormalize's settings. A zip with lost statistics has none.
off_policy = isinstance(model, OffPolicyAlgorithm)
names = "norm_obs norm_obs_keys norm_reward clip_obs clip_reward epsilon gamma"
saved = getattr(model, "statistics", {})
settings = dict(gamma=model.gamma, norm_reward=not off_policy)
settings |= {name: saved[name] for name in names.split() if name in saved}
venv = VecNormalize(bare, **settings)
if STATISTICS == "new":
    model.statistics = settings | dict(
        obs_rms=venv.obs_rms if venv.norm_obs else None,
        ret_rms=venv.ret_rms,
        clip_obs=venv.clip_obs,
        epsilon=venv.epsilon,
    )
else:
    check_statistics(model)
model.statistics |= settings | dict(training=STATISTICS != "freeze")
vars(venv).update(model.statistics)
model.set_env(venv)
if venv.training and venv.ret_rms.count < model.num_timesteps:
    # New or thawed statistics missed those steps, and would look stale.
    model.num_timesteps = model._n_updates = 0
if hasattr(model, "exploration_schedule"):  # DQN would explore all over again
    model.exploration_initial_eps = model.exploration_final_eps
    model.exploration_schedule = ConstantSchedule(model.exploration_final_eps)

FOLDER.mkdir(parents=True)  # stops here if another run has this folder
if off_policy:  # play without updates until the buffer has something to teach
    gradient_steps, model.gradient_steps = model.gradient_steps, 0
    model.learn(WARM_UP, reset_num_timesteps=False)
    model.gradient_steps = gradient_steps
model.learn(STEPS, reset_num_timesteps=False)
model.save(FOLDER / "model.zip")
venv.save(FOLDER / "vecnormalize.pkl")
venv.close()
