"""The VecEnvs that are worth timing, and a fair race between them."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecMonitor

from helpers.training.vec_envs.adapter import VectorEnvAdapter
from helpers.training.vec_envs.grouped import GroupedVecEnv

EnvMaker = Callable[[], Any] | str
_CLASSES: dict[str, Any] = {
    cls.__name__: cls for cls in (DummyVecEnv, SubprocVecEnv, GroupedVecEnv)
}


@dataclass(frozen=True)
class Candidate:
    """A VecEnv class, by name, and how many processes it starts beside the main one."""

    vec_env: str
    n_workers: int = 0

    def __str__(self) -> str:
        workers = f", {self.n_workers} worker{'s' * (self.n_workers > 1)}"
        return self.vec_env + workers * bool(self.n_workers)

    def arguments(self, start_method: str) -> dict[str, Any]:
        """The class's keyword arguments."""
        own = {"n_workers": self.n_workers} if self.vec_env == "GroupedVecEnv" else {}
        return own | {"start_method": start_method} if self.n_workers else {}

    def make(self, env_fn: EnvMaker, n_envs: int, start_method: str) -> VecEnv:
        """The VecEnv, with a monitor on each env as in training."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # torch hangs in a forked child that uses its parent's threads
        try:
            cls, arguments = _CLASSES[self.vec_env], self.arguments(start_method)
            return make_vec_env(env_fn, n_envs, 0, vec_env_cls=cls, vec_env_kwargs=arguments)
        finally:
            torch.set_num_threads(threads)


@dataclass(frozen=True)
class Adapted(Candidate):
    """A batched version of a registered env, from "EnvPool" or "Gymnasium", behind the adapter."""

    vec_env: str = "VectorEnvAdapter"
    library: str = "EnvPool"
    env_id: str = ""

    def __str__(self) -> str:
        return f"{self.vec_env}, {self.library}"

    def code(self, n_envs: int) -> tuple[str, str]:
        """The import, and the expression that makes the vector env as `make` does."""
        if self.library == "EnvPool":
            return "import envpool", f"envpool.make_gymnasium({self.env_id!r}, num_envs={n_envs})"
        return (
            "import gymnasium as gym",
            f"gym.make_vec({self.env_id!r}, {n_envs}, 'vector_entry_point')",
        )

    def make(self, env_fn: EnvMaker, n_envs: int, start_method: str) -> VecEnv:
        """The VecEnv, with a monitor. It is refused unless its spaces are those of `env_fn`."""
        if self.library == "EnvPool":
            envs = import_module("envpool").make_gymnasium(self.env_id, num_envs=n_envs)
        else:
            envs = gym.make_vec(self.env_id, n_envs, "vector_entry_point")
        with contextlib.ExitStack() as on_failure, gym.make(self.env_id) as plain:
            on_failure.callback(envs.close)
            if _layout(envs.single_observation_space) != _layout(plain.observation_space):
                raise ValueError("its observations have another shape than this env's.")
            venv = VecMonitor(VectorEnvAdapter(envs))
            on_failure.pop_all()
        return venv


def _layout(space: gym.Space[Any]) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: part.shape for key, part in space.items()}
    return space.shape


def adapted(spec: gym.envs.registration.EnvSpec) -> list[Candidate]:
    """The batched versions of a registered env that are installed."""
    libraries = ["Gymnasium"] if spec.vector_entry_point else []
    if find_spec("envpool") and spec.id in import_module("envpool").list_all_envs():
        libraries.append("EnvPool")
    return [Adapted(library=library, env_id=spec.id) for library in libraries]


def candidates(n_envs: int, cores: int) -> list[Candidate]:
    """No workers; a process for each core; two for each core; and one for each env."""
    counts = sorted({min(processes, n_envs) - 1 for processes in (cores, 2 * cores, n_envs)} - {0})
    grouped = [Candidate("GroupedVecEnv", count) for count in counts]
    subproc = [Candidate("SubprocVecEnv", n_envs)] if n_envs > 1 else []
    return [Candidate("DummyVecEnv"), *grouped, *subproc]


@contextlib.contextmanager
def running(venv: VecEnv) -> Iterator[VecEnv]:
    """Close `venv` after the block, even where `SubprocVecEnv.close` would hang."""
    try:
        yield venv
    except BaseException:
        for process in getattr(venv, "processes", []):
            process.kill()
            process.join()
        raise
    finally:
        with contextlib.suppress(EOFError, ConnectionError):
            venv.close()


class Runner:
    """Steps a VecEnv with random actions. Runners get the same actions, and so the same episodes."""

    def __init__(self, venv: VecEnv) -> None:
        self.venv, self.steps = venv, 0
        venv.action_space.seed(0)
        sample = venv.action_space.sample
        self.actions = [np.array([sample() for _ in range(venv.num_envs)]) for _ in range(61)]
        self.episodes = 0
        venv.reset()

    def time(self, steps: int, limit: float = math.inf) -> tuple[int, float]:
        """Take `steps` vector steps, or fewer if `limit` seconds pass. Return steps and seconds."""
        dones: list[np.ndarray] = []
        began = perf_counter()
        while len(dones) < steps and (not dones or perf_counter() - began < limit):
            dones.append(self.venv.step(self.actions[self.steps % len(self.actions)])[2])
            self.steps += 1
        seconds = perf_counter() - began
        self.episodes += int(np.sum(dones))
        return len(dones), seconds
