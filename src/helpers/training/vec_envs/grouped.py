"""`GroupedVecEnv`: several envs for each process, and shared memory between the processes.

Several envs to a worker is PufferLib's idea; writing results into one batch in place is EnvPool's.
"""

import math
import multiprocessing
import os
import weakref
from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import cloudpickle
import gymnasium as gym
import joblib
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn
from stable_baselines3.common.vec_env.util import dict_to_obs, obs_space_info

from helpers.runtime.wrapper import refuse_vector_env
from helpers.training.vec_envs.env_group import Env, EnvGroup, SharedArray, is_wrapped, make_env
from helpers.training.vec_envs.env_worker import Worker, step_request, stop


class GroupedVecEnv(VecEnv):
    """A VecEnv that gives `DummyVecEnv`'s results from several processes.

    The envs are split evenly between the main process and the workers. An env's exception arrives
    as itself, with `env_index` and the worker's traceback, and a worker's death as a `RuntimeError`.
    As in `SubprocVecEnv`, envs in different processes share no Python state, such as NumPy's global
    generator. `get_attr` gives the object itself for an env of the main process, and a copy for a
    worker's, so change an env through `env_method` or `env_map`. With a small network, call
    `torch.set_num_threads(1)`: idle torch threads hold the workers' cores.

    :param env_fns: functions that each make one env.
    :param n_workers: processes to start beside the main one, at most one fewer than the envs. By
        default, one for each further core that this process may use. Envs that wait instead of
        computing gain from more.
    :param start_method: "fork", "forkserver" or "spawn". By default SB3's choice: "forkserver"
        where it exists, and otherwise "spawn". Both need a main guard in a script.
    """

    def __init__(
        self,
        env_fns: Sequence[Callable[[], Env]],
        n_workers: int | None = None,
        start_method: str | None = None,
    ) -> None:
        refuse_vector_env(env_fns)
        env_fns = [] if callable(env_fns) or isinstance(env_fns, str | gym.Env) else list(env_fns)
        if not env_fns or not all(map(callable, env_fns)):
            raise ValueError("env_fns must be a list of one or more functions that make an env.")
        if n_workers is not None and not (isinstance(n_workers, Integral) and n_workers >= 0):
            raise ValueError(f"n_workers must be a whole number from 0 up, not {n_workers!r}.")
        methods = multiprocessing.get_all_start_methods()
        if start_method not in (None, *methods):
            raise ValueError(f"start_method must be one of {methods}, not {start_method!r}.")
        default = "forkserver" if "forkserver" in methods else "spawn"
        context = multiprocessing.get_context(start_method or default)
        n_envs, cores = len(env_fns), joblib.cpu_count()  # counts affinity and container limits
        self.n_workers = min(cores - 1 if n_workers is None else n_workers, n_envs - 1)
        edges = [n_envs * k // (self.n_workers + 1) for k in range(self.n_workers + 2)]
        own, *others = (range(*pair) for pair in pairwise(edges))

        def shared(shape: tuple[int, ...], dtype: Any) -> SharedArray:
            size = n_envs * math.prod(shape) * np.dtype(dtype).itemsize
            return (n_envs, *shape), dtype, context.RawArray("b", size or 1)

        first = make_env(0, env_fns[0])
        keys, shapes, dtypes = obs_space_info(first.observation_space)
        observations = {key: shared(shapes[key], dtypes[key]) for key in keys}
        arrays = observations, shared((), np.float32), shared((), bool)
        self.group, self.workers = EnvGroup(*arrays), list[Worker]()
        self.group.envs[0] = first
        self._stepping, self._early_replies = False, list[Any]()
        self._stop = weakref.finalize(self, stop, self.workers, os.getpid())
        try:
            for rows in others:
                self.workers.append(Worker(context, rows, env_fns, arrays))
            self.group.add({index: env_fns[index] for index in own[1:]})
            self._replies()
            super().__init__(n_envs, first.observation_space, first.action_space)
        except BaseException:
            self.close()
            raise
        self.metadata = first.metadata

    def step_async(self, actions: np.ndarray) -> None:
        if len(actions) != self.num_envs:
            raise ValueError(f"Expected {self.num_envs} actions, one an env, not {len(actions)}.")
        self.actions, self._stepping, self._early_replies = actions, False, []
        for worker in self._open_workers():
            worker.send(step_request(actions[worker.rows.start : worker.rows.stop]))
        self._stepping = True

    def step_wait(self) -> VecEnvStepReturn:
        if not self._stepping:
            raise ValueError("Call step_async before step_wait.")
        self._stepping = False
        # step_async started the workers. Step our share meanwhile, then collect their infos.
        results = self.group.step(self.actions[: len(self.group.envs)])
        for theirs in self._early_replies or self._replies():
            results += theirs
        infos = [info for info, _ in results]
        for index, (_, reset_info) in enumerate(results):
            if reset_info is not None:
                self.reset_infos[index] = reset_info
        # The rest is already in shared memory.
        return self._observations(), self.group.rewards.copy(), self.group.dones.copy(), infos

    def reset(self) -> VecEnvObs:
        self._stepping = False
        infos = self._everywhere("reset", self._seeds, self._options)
        self.reset_infos = [infos[index] for index in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return self._observations()

    def close(self) -> None:
        self._stepping = False
        self._stop()
        self.group.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        drawn = self.render_mode == "rgb_array"
        return self.env_method("render") if drawn else [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        return all(self.env_map(lambda env: env.has_wrapper_attr(attr_name)))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.env_map(lambda env: env.get_wrapper_attr(attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.env_map(lambda env: setattr(env, attr_name, value), indices)  # as SB3's own do

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self.env_map(lambda env: env.get_wrapper_attr(method_name)(*args, **kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        name = wrapper_class.__name__  # the class itself would make a worker import torch
        return self.env_map(lambda env: is_wrapped(env, name), indices)

    def env_map(self, function: Callable[[Env], Any], indices: VecEnvIndices = None) -> list[Any]:
        """Call `function(env)` on each env, in the process that holds it."""
        every = range(len(self.group.dones))
        wanted: Any = [indices] if isinstance(indices, Integral) else indices
        chosen = every if wanted is None else [every[index] for index in wanted]
        results = self._everywhere("apply", function, chosen)
        return [results[position] for position in range(len(chosen))]

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return not self._stop.alive

    def _everywhere(self, method: str, *arguments: Any) -> dict[int, Any]:
        workers = self._open_workers()
        if self._stepping and not self._early_replies:  # keep them for step_wait
            self._early_replies = self._replies()
        for worker in workers:
            worker.send(cloudpickle.dumps((method, arguments)))
        results: dict[int, Any] = getattr(self.group, method)(*arguments)
        for reply in self._replies():
            results |= reply
        return results

    def _open_workers(self) -> list[Worker]:
        if self.closed:
            raise ValueError("This GroupedVecEnv is closed. Make a new one.")
        return self.workers

    def _replies(self) -> list[Any]:
        return [worker.receive() for worker in self.workers]

    def _observations(self) -> VecEnvObs:
        copies = {key: array.copy() for key, array in self.group.observations.items()}
        return dict_to_obs(self.observation_space, copies)
