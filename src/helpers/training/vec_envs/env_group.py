"""The envs of one process, stepped in turn. It imports no torch, so that a worker need not."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from helpers.runtime.wrapper import refuse_vector_env

Env = gym.Env[Any, Any]
Info = dict[str, Any]
SharedArray = tuple[tuple[int, ...], Any, Any]  # a shape, a dtype, and shared memory
_IMMUTABLE = {bool, int, float, str, type(None), np.bool_, np.int64, np.float32, np.float64}


def blaming(index: int, work: Callable[..., Any], *arguments: Any) -> Any:
    """`work(*arguments)`. An error gets the env's index, as `env_index` and in a note."""
    try:
        return work(*arguments)
    except Exception as error:
        vars(error)["env_index"] = index
        error.add_note(f"Env {index} raised {type(error).__name__}: {error}")
        raise


def make_env(index: int, env_fn: Callable[[], Env]) -> Env:
    """Call `env_fn`, and check its result."""
    env: Env = blaming(index, env_fn)
    refuse_vector_env(env)
    if not isinstance(env, gym.Env):  # SB3 adapts an env of the old gym, and refuses the rest
        from stable_baselines3.common.vec_env import DummyVecEnv

        return DummyVecEnv([lambda: env]).envs[0]
    return env


class EnvGroup:
    """Some of a VecEnv's envs, by index. Each writes its own row of the shared arrays."""

    def __init__(
        self, observations: Mapping[Any, SharedArray], rewards: SharedArray, dones: SharedArray
    ) -> None:
        self.envs: dict[int, Env] = {}
        self.observations = {key: np.ndarray(*shared) for key, shared in observations.items()}
        self.rewards, self.dones = np.ndarray(*rewards), np.ndarray(*dones)

    def add(self, env_fns: Mapping[int, Callable[[], Env]]) -> None:
        """Make the envs."""
        for index, env_fn in env_fns.items():
            self.envs[index] = make_env(index, env_fn)
        if len({id(env.unwrapped) for env in self.envs.values()}) < len(self.envs):
            raise ValueError("env_fns returned one env twice. Each call must make a new env.")

    def step(self, actions: Any) -> list[tuple[Info, Info | None]]:
        """Step each env as `DummyVecEnv` does. Return its info, and its reset's if it had one."""
        pairs = zip(self.envs, actions, strict=True)
        return [blaming(index, self._step, index, action) for index, action in pairs]

    def step_packed(self, shape: Any, dtype: str, data: bytes) -> list[tuple[Info, Info | None]]:
        """Step with the array of actions that has these bytes."""
        return self.step(np.ndarray(shape, dtype, bytearray(data)))

    def reset(self, seeds: Sequence[int | None], options: Sequence[Info]) -> dict[int, Info]:
        """Reset each env with its own seed and options, and return the infos."""
        return {i: blaming(i, self._reset, i, seeds[i], options[i]) for i in self.envs}

    def apply(self, function: Callable[[Env], Any], indices: Sequence[int]) -> dict[int, Any]:
        """`function(env)` for those of `indices` that are here, by position in `indices`."""
        here = [(position, i) for position, i in enumerate(indices) if i in self.envs]
        return {position: blaming(i, function, self.envs[i]) for position, i in here}

    def close(self) -> None:
        """Close every env, even if one of them raises."""
        with ExitStack() as closing:
            while self.envs:
                closing.callback(self.envs.popitem()[1].close)

    def _step(self, index: int, action: Any) -> tuple[Info, Info | None]:
        env, reset_info = self.envs[index], None
        obs, self.rewards[index], terminated, truncated, info = env.step(action)
        self.dones[index] = done = terminated or truncated
        info["TimeLimit.truncated"] = truncated and not terminated
        if done:
            info["terminal_observation"] = obs
            obs, reset_info = env.reset()
        self._write(index, obs)
        # An env may reuse its dict. Most infos are flat, and a shallow copy is nine times as quick.
        is_flat = type(info) is dict and _IMMUTABLE.issuperset(map(type, info.values()))
        return info.copy() if is_flat else deepcopy(info), reset_info

    def _reset(self, index: int, seed: int | None, options: Info) -> Info:
        obs, info = self.envs[index].reset(seed=seed, **({"options": options} if options else {}))
        self._write(index, obs)
        return info

    def _write(self, index: int, obs: Any) -> None:
        for key, array in self.observations.items():
            array[index] = obs if key is None else obs[key]


def is_wrapped(env: Env, name: str) -> bool:
    """Whether a wrapper is of the class with this name. In a worker, a script's class is a copy."""
    while isinstance(env, gym.Wrapper):
        if any(cls.__name__ == name for cls in type(env).__mro__):
            return True
        env = env.env
    return False
