"""Train PPO to a return sooner than its defaults do, and save it."""

from pathlib import Path

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

N_ENVS, STEPS = 16, 50_000
FOLDER = Path("agent")


def make_env() -> gym.Env:
    """One env, such as MyEnv(prices, fee=0.01)."""
    return gym.make("Pendulum-v1")


torch.set_num_threads(1)
# Leave the next line out while you debug: those checks stop a run at a NaN.
torch.distributions.Distribution.set_default_validate_args(False)
adam = dict(fused=True, eps=1e-5)  # repeat PPO's eps, or it is lost

venv = VecNormalize(make_vec_env(make_env, N_ENVS))
is_dict = isinstance(venv.observation_space, gym.spaces.Dict)
model = PPO(
    "MultiInputPolicy" if is_dict else "MlpPolicy",
    venv,
    n_steps=64,
    batch_size=256,  # a quarter as many gradient steps
    learning_rate=LinearSchedule(2e-3, 0, 1),  # high at first, 0 at STEPS
    policy_kwargs=dict(optimizer_kwargs=adam),
    device="cpu",
    verbose=1,
)
model.statistics = dict(
    obs_rms=venv.obs_rms,
    ret_rms=venv.ret_rms,
    clip_obs=venv.clip_obs,
    epsilon=venv.epsilon,
)

FOLDER.mkdir(parents=True)  # stops here if another run has this folder
model.learn(STEPS)
model.save(FOLDER / "model.zip")
venv.save(FOLDER / "vecnormalize.pkl")
venv.close()
