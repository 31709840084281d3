"""Read a stack of wrappers without stepping it, and without a request that could end a worker."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
)

from helpers.runtime.wrapper import refuse_vector_env


def as_vec_env(env: Any) -> VecEnv:
    """A VecEnv as it is, or a Gymnasium env inside a monitor and a `DummyVecEnv`."""
    if isinstance(env, VecEnv):
        return env
    refuse_vector_env(env)
    if not isinstance(env, gym.Env):
        raise ValueError(f"Expected a VecEnv or a Gymnasium env, not {type(env).__name__}.")
    venv = DummyVecEnv([lambda: env])
    return venv if is_wrapped(venv, Monitor) else DummyVecEnv([lambda: Monitor(env)])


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


def is_wrapped(venv: VecEnv, wrapper: type[Any]) -> bool:
    """Whether any env is known to have this Gymnasium wrapper."""
    return any(_ask(venv, "env_is_wrapped", wrapper))


def env_wrappers(venv: VecEnv) -> list[str]:
    """The names of the first env's wrappers, class and id, in turn. Empty if it cannot be asked."""
    texts = _ask(venv, "env_method", "__str__")  # such as <Monitor<TimeLimit<CartPoleEnv ...
    return re.findall(r"<([^<> ]+)", str(texts[0])) if texts else []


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


def _ask(venv: VecEnv, method: str, argument: Any) -> list[Any]:
    base = layers(venv)[-1]
    is_busy = vars(base).get("closed") or vars(base).get("waiting")
    workers = base.processes if isinstance(base, SubprocVecEnv) else []
    if not is_busy and all(each.is_alive() for each in workers):  # a dead one may never answer
        with suppress(Exception):  # a simulator's VecEnv may lack the method
            return list(getattr(base, method)(argument))
    return []
