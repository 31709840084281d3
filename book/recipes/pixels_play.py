"""Play one Atari game on a plain env, stacking frames as training did."""

from collections import deque

import ale_py
import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor

ALGO, MODEL, N_STACK = sb3.PPO, "pixels/best_model.zip", 4


def make_env() -> gym.Env:
    """One Atari game, with no frame skip of its own."""
    gym.register_envs(ale_py)
    return gym.make("PongNoFrameskip-v4")


game = Monitor(make_env())  # sees whole games, and their true score
env = AtariWrapper(game)  # ends an episode at each lost life, as in training
model = ALGO.load(MODEL)

frame, _ = env.reset(seed=0)
while not game.get_episode_rewards():
    # VecFrameStack starts each episode with zeros, and puts the newest last.
    frames = deque([np.zeros_like(frame)] * N_STACK, maxlen=N_STACK)
    terminated = truncated = False
    while not (terminated or truncated):
        frames.append(frame)
        stack = np.concatenate(frames, axis=-1)  # predict transposes it
        action, _ = model.predict(stack, deterministic=True)
        frame, _, terminated, truncated, _ = env.step(int(action))
    frame, _ = env.reset()  # presses FIRE for the next life
print(f"Return: {game.get_episode_rewards()[0]:.1f}")
