"""Train on stacked Atari frames, and keep the best model."""

from pathlib import Path

import ale_py
import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecFrameStack,
    VecTransposeImage,
)

N_ENVS, N_STACK = 8, 4
STEPS, EVAL_EVERY, EPISODES = 10_000_000, 100_000, 5
FOLDER = Path("pixels")


def make_env() -> gym.Env:
    """One Atari game, with no frame skip of its own."""
    gym.register_envs(ale_py)
    return gym.make("PongNoFrameskip-v4")


def make_stack(n_envs: int) -> VecEnv:
    """The same wrappers, in the same order, to train and to evaluate."""
    venv = make_atari_env(make_env, n_envs)  # 84 x 84 x 1, uint8
    venv = VecFrameStack(venv, N_STACK)  # 84 x 84 x 4
    return VecTransposeImage(venv)  # 4 x 84 x 84


class Rewind(BaseCallback):
    """Seed the eval env again, so that each evaluation starts alike."""

    def _on_step(self) -> bool:
        eval_env.seed(0)
        return True


eval_env = make_stack(1)
eval_env.seed(0)
callback = EvalCallback(
    eval_env,
    callback_after_eval=Rewind(),
    best_model_save_path=FOLDER,
    n_eval_episodes=EPISODES,
    eval_freq=max(EVAL_EVERY // N_ENVS, 1),
)
model = PPO(
    "CnnPolicy",  # it divides the pixels by 255 itself
    make_stack(N_ENVS),
    n_steps=128,
    batch_size=256,
    n_epochs=4,
    learning_rate=2.5e-4,
    clip_range=0.1,
    ent_coef=0.01,
    verbose=1,
)
FOLDER.mkdir(parents=True)  # stops here if another run has this folder
model.learn(STEPS, callback)
model.save(FOLDER / "model.zip")
