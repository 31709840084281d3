"""Run an agent on a real machine: no auto-reset, and no blind trust."""

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import check_for_correct_spaces

ALGO, MODEL = sb3.PPO, "agent/model.zip"
SAFE_ACTION = None  # choose it: for Pendulum, [0.0] is no torque
MAX_READING = 10.0  # in standard deviations from the mean of training
MAX_DRIFT, WINDOW = 3.0, 100  # the same, for the mean of this many readings


def make_env() -> gym.Env:
    """Your machine, such as MyBattery(port, limit=5.0)."""
    return gym.make("Pendulum-v1")


def alarm(message: str) -> None:
    """Tell someone. Raise here to end the run at the first alarm."""
    print(f"ALARM: {message}", flush=True)


def by_key(value: Any) -> Any:
    """Treat a Box observation as a Dict with one key."""
    is_dict = isinstance(value, dict | gym.spaces.Dict)
    return value if is_dict else {"obs": value}


env = make_env()


# Load the agent.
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


# HER's buffer would ask for a VecEnv, and playing needs no buffer.
no_her = dict(replay_buffer_class=None, replay_buffer_kwargs={})
model = ALGO.load(MODEL, device="cpu", **no_her)
check_for_correct_spaces(env, model.observation_space, model.action_space)
check_statistics(model)
stats, memory = model.statistics, None
rms = by_key(stats["obs_rms"]) if stats.get("norm_obs", True) else {}
mean = {key: rms[key].mean for key in rms}
std = {key: np.sqrt(rms[key].var + stats["epsilon"]) for key in rms}


def act(obs: Any) -> np.ndarray:
    global memory  # of a recurrent policy
    parts, limit = dict(by_key(obs)), stats["clip_obs"]
    for key in mean:
        scaled = (parts[key] - mean[key]) / std[key]
        parts[key] = np.clip(scaled, -limit, limit).astype(np.float32)
    inputs = parts if isinstance(obs, dict) else parts["obs"]
    action, memory = model.predict(inputs, memory, deterministic=True)
    return action


# Watch the readings.
recent = {key: deque(maxlen=WINDOW) for key in mean}


def fault_in(obs: Any) -> str | None:
    """Why the agent must not act on this observation, if it must not."""
    scaled = {}
    for key, space in by_key(env.observation_space).items():
        value = np.asarray(by_key(obs).get(key), dtype=float)
        if value.shape != space.shape or not np.isfinite(value).all():
            return f"{key} has a missing reading: {value}"
        if isinstance(space, gym.spaces.Box):
            if np.any((value < space.low) | (value > space.high)):
                return f"{key} is outside its bounds: {value}"
        if key in mean:
            scaled[key] = (value - mean[key]) / std[key]
            if np.any(abs(scaled[key]) > MAX_READING):
                return f"{key} is far from anything in training: {value}"
    for key in scaled:
        recent[key].append(scaled[key])
    for key, window in recent.items():
        drift = np.mean(window, axis=0)
        if len(window) == WINDOW and np.any(abs(drift) > MAX_DRIFT):
            return f"{key} has drifted by {drift.round(1)} standard deviations"
    return None


def send(action: Any) -> tuple:
    """Step the env. A Discrete action goes as a plain int."""
    is_discrete = isinstance(env.action_space, gym.spaces.Discrete)
    return env.step(int(action) if is_discrete else action)


if SAFE_ACTION is None:
    raise SystemExit("Set SAFE_ACTION to what is safe for your machine.")
safe_action = np.asarray(SAFE_ACTION, env.action_space.dtype)
if not env.action_space.contains(safe_action):
    raise SystemExit(f"SAFE_ACTION is not in {env.action_space}.")

obs, _ = env.reset(seed=0)
total, terminated, truncated = 0.0, False, False
try:
    while not (terminated or truncated):
        if fault := fault_in(obs):
            alarm(fault)
        action = safe_action if fault else act(obs)
        obs, reward, terminated, truncated, _ = send(action)
        total += reward
except BaseException:  # an error or Ctrl-C must not leave the last action on
    send(safe_action)
    raise
print(f"Return: {total:.2f}")
