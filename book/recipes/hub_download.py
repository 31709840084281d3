"""Fetch an agent and its statistics from one commit, and score it."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from huggingface_hub import snapshot_download
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

REPO, REVISION = "your-name/ppo-Pendulum-v1", "main"
TRUSTED = ""  # REPO's name again, once you trust its owner to run code here
ALGO = sb3.PPO
MODEL, STATS = "model.zip", "vec_normalize.pkl"  # names in the repository
SEEDS = range(10)  # one episode for each


def make_env() -> gym.Env:
    """One env, such as MyEnv(prices, fee=0.01). Its episodes must end."""
    return gym.make("Pendulum-v1")


if TRUSTED != REPO:
    raise SystemExit(
        f"Loading {REPO} runs whatever code its owner put into the files. "
        f'If you trust them, set TRUSTED = "{REPO}".'
    )
folder = Path(
    snapshot_download(REPO, revision=REVISION, allow_patterns=[MODEL, STATS])
)
bare = make_vec_env(make_env)
model = ALGO.load(folder / MODEL, bare, device="cpu")  # refuses changed spaces
venv = VecNormalize.load(folder / STATS, bare)
venv.training = venv.norm_reward = False

returns = []
for seed in SEEDS:
    venv.seed(seed)
    returns.append(evaluate_policy(model, venv, 1, deterministic=True)[0])
venv.close()
print(f"Return: {np.mean(returns):.2f} +/- {np.std(returns):.2f}")
