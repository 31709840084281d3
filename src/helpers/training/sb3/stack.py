"""Read a stack of VecEnv wrappers without stepping it or talking to its workers."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    VecVideoRecorder,
)

PASSIVE_WRAPPERS = (VecMonitor, VecCheckNan, VecVideoRecorder)
"""SB3's wrappers that change neither observations nor actions."""


def layers(venv: VecEnv) -> list[VecEnv]:
    """Every layer of `venv`: the outermost wrapper first, the base VecEnv last."""
    found = [venv]
    while isinstance(found[-1], VecEnvWrapper) and found[-1].venv is not None:
        found.append(found[-1].venv)
    return found


def normalizers(venv: VecEnv) -> list[VecNormalize]:
    """Every `VecNormalize` in the stack, outermost first. A healthy stack has one at most."""
    return [layer for layer in layers(venv) if isinstance(layer, VecNormalize)]


def describe(venv: VecEnv) -> str:
    """The stack as the code that builds it, such as `VecNormalize(DummyVecEnv)`."""
    names = [type(layer).__name__ for layer in layers(venv)]
    return "(".join(names) + ")" * (len(names) - 1)


def local_envs(venv: VecEnv) -> list[gym.Env[Any, Any]]:
    """The envs that the base VecEnv lists as `DummyVecEnv` does. A user's `envs` may be anything."""
    envs = vars(layers(venv)[-1]).get("envs")
    return [env for env in envs if isinstance(env, gym.Env)] if isinstance(envs, Sequence) else []


def share_envs(first: VecEnv, second: VecEnv) -> bool:
    """Whether stepping one would step an env of the other."""
    return bool(_simulators(first) & _simulators(second))


def _simulators(venv: VecEnv) -> set[int]:
    base = layers(venv)[-1]
    envs: list[Any] = local_envs(base)
    envs += [each for each in vars(base).values() if isinstance(each, gym.vector.VectorEnv)]
    return {id(base), *(id(env.unwrapped) for env in envs)}
