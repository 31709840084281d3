"""Train under VecNormalize, and save the agent with its statistics."""

from pathlib import Path

import gymnasium as gym
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

ALGO, N_ENVS = sb3.PPO, 4
OPTIONS = dict(n_steps=512) if ALGO is sb3.PPO else {}  # the algorithm's
SETTINGS = dict(gamma=0.95)  # VecNormalize's
STEPS = 100_000
FOLDER = Path("agent")


def make_env() -> gym.Env:
    """One env, such as MyEnv(prices, fee=0.01). Its episodes must end."""
    return gym.make("Pendulum-v1")


settings = dict(norm_reward=not issubclass(ALGO, OffPolicyAlgorithm)) | SETTINGS
venv = VecNormalize(make_vec_env(make_env, N_ENVS), **settings)
is_dict = isinstance(venv.observation_space, gym.spaces.Dict)
policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
model = ALGO(policy, venv, gamma=venv.gamma, device="cpu", verbose=1, **OPTIONS)

# From here on, every zip holds the statistics of its own step.
model.statistics = settings | dict(
    obs_rms=venv.obs_rms if venv.norm_obs else None,
    ret_rms=venv.ret_rms,
    clip_obs=venv.clip_obs,
    epsilon=venv.epsilon,
)

FOLDER.mkdir(parents=True)  # stops here if another run has this folder
model.learn(STEPS)
model.save(FOLDER / "model.zip")
venv.save(FOLDER / "vecnormalize.pkl")  # for tools that expect SB3's file
venv.close()
