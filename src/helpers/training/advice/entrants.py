"""The VecEnvs that `advise` times: how to make each, and the code that does the same."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecMonitor

from helpers.training.vec_envs.adapter import VectorEnvAdapter
from helpers.training.vec_envs.grouped import GroupedVecEnv

_WORKERS_CODE = """from stable_baselines3.common.env_util import make_vec_env
from {module} import {cls}

if __name__ == "__main__":  # with a small network, also call torch.set_num_threads(1)
    venv = make_vec_env({env}, {n_envs}, vec_env_cls={cls}, vec_env_kwargs={options})"""
_DUMMY_CODE = """from stable_baselines3.common.env_util import make_vec_env

venv = make_vec_env({env}, {n_envs})"""
_BATCHED_CODE = """import {module}
from stable_baselines3.common.vec_env import VecMonitor
from helpers import VectorEnvAdapter

# This is another implementation of the task, so evaluate the agent on the original.
venv = VecMonitor(VectorEnvAdapter({module}.{call}))"""


@dataclass(frozen=True)
class Entrant:
    """One way to make the VecEnv."""

    name: str
    n_workers: int
    make: Callable[[], VecEnv]
    code: str


def entrants(env_fn: Any, n_envs: int, cores: int, start_method: str) -> Iterator[Entrant]:
    """No workers; a process for each core, two, and one for each env; then the batched versions."""
    name = getattr(env_fn, "__name__", "")
    env = repr(env_fn) if isinstance(env_fn, str) else name if name.isidentifier() else "make_env"

    def entrant(cls: Any, workers: int, module: str, **options: Any) -> Entrant:
        make = partial(make_vec_env, env_fn, n_envs, 0, vec_env_cls=cls, vec_env_kwargs=options)
        code = (_WORKERS_CODE if workers else _DUMMY_CODE).format(
            module=module, cls=cls.__name__, env=env, n_envs=n_envs, options=options
        )
        count = f", {workers} worker{'s' if workers > 1 else ''}" if workers else ""
        return Entrant(cls.__name__ + count, workers, make, code)

    sb3 = "stable_baselines3.common.vec_env"
    yield entrant(DummyVecEnv, 0, sb3)
    for count in sorted({min(each, n_envs) - 1 for each in (cores, 2 * cores, n_envs)} - {0}):
        yield entrant(GroupedVecEnv, count, "helpers", n_workers=count, start_method=start_method)
    if n_envs > 1:
        yield entrant(SubprocVecEnv, n_envs, sb3, start_method=start_method)
    # These come last, because no worker should be forked once they have started threads.
    if isinstance(env_fn, str) and (spec := gym.registry.get(env_fn.rpartition(":")[2])):
        if spec.vector_entry_point:
            yield _batched("gymnasium", "make_vec", spec.id, n_envs)
        if find_spec("envpool") and spec.id in import_module("envpool").list_all_envs():
            yield _batched("envpool", "make_gymnasium", spec.id, n_envs)


def _batched(module: str, function: str, env_id: str, n_envs: int) -> Entrant:
    def make() -> VecEnv:
        envs = getattr(import_module(module), function)(env_id, num_envs=n_envs)
        return VecMonitor(VectorEnvAdapter(envs))

    code = _BATCHED_CODE.format(module=module, call=f"{function}({env_id!r}, num_envs={n_envs})")
    return Entrant(f"VectorEnvAdapter, {module}", 0, make, code)
