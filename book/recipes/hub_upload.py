"""Publish what playing needs, and nothing else, to a new Hub repository."""

import inspect
import io
import pickle

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from huggingface_hub import CommitOperationAdd, HfApi, ModelCardData
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

REPO, PRIVATE = "your-name/ppo-Pendulum-v1", True
ALGO, MODEL = sb3.PPO, "agent/model.zip"
ENV_NAME = "Pendulum-v1"  # all that the card says of the env


def make_env() -> gym.Env:
    """One env. Only its spaces are published."""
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
vars(venv).update(stats)
venv.close()

# A zip holds every attribute: paths, the last observation, and each schedule
# with the globals that it names. Keep the numeric settings and these.
keep = """policy_class policy_kwargs observation_space action_space statistics
    num_timesteps _num_timesteps_at_start _n_updates train_freq""".split()
for name in inspect.signature(ALGO).parameters:
    if isinstance(getattr(model, name, None), int | float):
        keep.append(name)
model.n_envs = np.size(model._last_episode_starts)  # as in training
keep += ["n_envs", "_last_episode_starts"]
try:
    if b"__main__" in pickle.dumps([getattr(model, n, None) for n in keep]):
        raise pickle.PicklingError("It names this script")
except (pickle.PicklingError, AttributeError) as error:
    raise SystemExit(
        f"{error}. That code would be published with its globals and paths. "
        "Define it in a module that you import."
    ) from None
model.save(file := io.BytesIO(), exclude=set(vars(model)) - set(keep))

metadata = ModelCardData(
    library_name="stable-baselines3",
    pipeline_tag="reinforcement-learning",
    tags=[ENV_NAME, "deep-reinforcement-learning"],
)
card = f"""---
{metadata.to_yaml()}
---
# {ALGO.__name__} on {ENV_NAME}

This agent trained under `VecNormalize`. Load `vec_normalize.pkl` with
`VecNormalize.load`, and set `training = False`, before you run `model.zip`.
The zip holds the same statistics, as `model.statistics`.
It holds no schedules: to train it further, give `load` a `learning_rate`.
"""
files = [
    CommitOperationAdd("model.zip", file.getvalue()),
    CommitOperationAdd("vec_normalize.pkl", pickle.dumps(venv)),
    CommitOperationAdd("README.md", card.encode()),
]

api = HfApi()
api.create_repo(REPO, private=PRIVATE)  # refuses one that exists
api.create_commit(REPO, files, commit_message="Add weights and statistics")
print(f"Published {REPO}")
