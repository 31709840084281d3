"""The envs of one process, stepped in turn. It imports no torch, so that a worker need not."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from helpers.runtime.wrapper import refuse_vector_env

Env = gym.Env[Any, Any]
Info = dict[str, Any]
_IMMUTABLE = {bool, int, float, str, type(None), np.bool_, np.int64, np.float32, np.float64}


def blame(index: int, error: Exception) -> None:
    """Give `error` the env's index, as `env_index` and in a note under the traceback."""
    if not hasattr(error, "env_index"):
        vars(error)["env_index"] = index
        error.add_note(f"Env {index} raised {type(error).__name__}: {error}")


@dataclass(frozen=True)
class SharedArray:
    """An array in memory that every process sees. The memory has no name, so it cannot leak."""

    memory: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def view(self) -> np.ndarray:
        """The array, without a copy."""
        return np.ndarray(self.shape, self.dtype, self.memory)


def make_env(index: int, env_fn: Callable[[], Env]) -> Env:
    """Call `env_fn`, and name the env if that fails."""
    try:
        env = env_fn()
        refuse_vector_env(env)
        if not isinstance(env, gym.Env):  # SB3 adapts an env of the old gym, and refuses the rest
            from stable_baselines3.common.vec_env import DummyVecEnv

            env = DummyVecEnv([lambda: env]).envs[0]
    except Exception as error:
        blame(index, error)
        raise
    return env


class EnvGroup:
    """Some of a VecEnv's envs, by index. Each writes its own row of the shared arrays."""

    def __init__(
        self, observations: Mapping[Any, SharedArray], rewards: SharedArray, dones: SharedArray
    ) -> None:
        self.envs: dict[int, Env] = {}
        self.observations = {key: shared.view() for key, shared in observations.items()}
        self.rewards, self.dones = rewards.view(), dones.view()

    def add(self, env_fns: Mapping[int, Callable[[], Env]]) -> None:
        """Make the envs."""
        made = {id(env.unwrapped) for env in self.envs.values()}
        for index, env_fn in env_fns.items():
            env = make_env(index, env_fn)
            if id(env.unwrapped) in made:
                raise ValueError("env_fns returned one env twice. Each call must make a new env.")
            made.add(id(env.unwrapped))
            self.envs[index] = env

    def step(self, actions: Any) -> tuple[list[Info], dict[int, Info]]:
        """Step each env as `DummyVecEnv` does. Return the infos, and those of any resets."""
        infos, reset_infos = [], {}
        for (index, env), action in zip(self.envs.items(), actions, strict=True):
            try:
                obs, self.rewards[index], terminated, truncated, info = env.step(action)
                self.dones[index] = done = terminated or truncated
                info["TimeLimit.truncated"] = truncated and not terminated
                if done:
                    info["terminal_observation"] = obs
                    obs, reset_infos[index] = env.reset()
                self._write(index, obs)
                infos.append(_snapshot(info))
            except Exception as error:
                blame(index, error)
                raise
        return infos, reset_infos

    def reset(self, seeds: Sequence[int | None], options: Sequence[Info]) -> dict[int, Info]:
        """Reset each env with its own seed and options, and return the infos."""
        infos = {}
        for index, env in self.envs.items():
            try:
                extra = {"options": options[index]} if options[index] else {}
                obs, infos[index] = env.reset(seed=seeds[index], **extra)
                self._write(index, obs)
            except Exception as error:
                blame(index, error)
                raise
        return infos

    def apply(self, function: Callable[[Env], Any], indices: Sequence[int]) -> dict[int, Any]:
        """`function(env)` for those of `indices` that are here, by position in `indices`."""
        results = {}
        for position, index in enumerate(indices):
            try:
                if index in self.envs:
                    results[position] = function(self.envs[index])
            except Exception as error:
                blame(index, error)
                raise
        return results

    def close(self) -> None:
        """Close every env, even if one of them raises."""
        with contextlib.ExitStack() as closing:
            while self.envs:
                closing.callback(self.envs.popitem()[1].close)

    def _write(self, index: int, obs: Any) -> None:
        for key, array in self.observations.items():
            array[index] = obs if key is None else obs[key]


def _snapshot(info: Info) -> Info:
    """A deep copy, because an env may reuse its dict. Most infos are flat, and copy much faster."""
    flat = type(info) is dict and _IMMUTABLE.issuperset(map(type, info.values()))
    return info.copy() if flat else deepcopy(info)


def get_attr(name: str, env: Env) -> Any:
    """The attribute, from the outermost wrapper that has it."""
    return env.get_wrapper_attr(name)


def has_attr(name: str, env: Env) -> bool:
    """Whether the env or one of its wrappers has the attribute."""
    try:
        env.get_wrapper_attr(name)
    except AttributeError:
        return False
    return True


def set_attr(name: str, value: Any, env: Env) -> None:
    """Write to the outermost wrapper, as SB3's own VecEnvs do."""
    setattr(env, name, value)


def call_method(name: str, args: tuple[Any, ...], kwargs: Info, env: Env) -> Any:
    """Call the method, on the outermost wrapper that has it."""
    return env.get_wrapper_attr(name)(*args, **kwargs)


def class_name(cls: type) -> str:
    """Names a class in every process. One from a notebook or a script is a copy in a worker."""
    return f"{cls.__module__.replace('__mp_main__', '__main__')}.{cls.__name__}"


def is_wrapped(name: str, env: Env) -> bool:
    """Whether one of the env's wrappers is of the class with this `class_name`."""
    while isinstance(env, gym.Wrapper):
        if name in map(class_name, type(env).__mro__):
            return True
        env = env.env
    return False
