"""Train SAC to a return sooner than its defaults do, and save it."""

from pathlib import Path

import gymnasium as gym
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

N_ENVS, STEPS = 8, 10_000
FOLDER = Path("agent")


def make_env() -> gym.Env:
    """One env with continuous actions, such as MyEnv(prices, fee=0.01)."""
    return gym.make("Pendulum-v1")


torch.set_num_threads(1)
# Leave the next line out while you debug: those checks stop a run at a NaN.
torch.distributions.Distribution.set_default_validate_args(False)

venv = VecNormalize(make_vec_env(make_env, N_ENVS), norm_reward=False)
is_dict = isinstance(venv.observation_space, gym.spaces.Dict)
model = SAC(
    "MultiInputPolicy" if is_dict else "MlpPolicy",
    venv,
    gradient_steps=2,  # with eight envs, one for every four env steps
    learning_rate=1e-3,
    tau=0.02,  # the target networks keep up with a quarter as many
    policy_kwargs=dict(optimizer_kwargs=dict(fused=True)),
    device="cpu",
    verbose=1,
)
model.statistics = dict(
    obs_rms=venv.obs_rms,
    ret_rms=venv.ret_rms,
    clip_obs=venv.clip_obs,
    epsilon=venv.epsilon,
    norm_reward=False,
)

FOLDER.mkdir(parents=True)  # stops here if another run has this folder
model.learn(STEPS)
model.save(FOLDER / "model.zip")
venv.save(FOLDER / "vecnormalize.pkl")
venv.close()
