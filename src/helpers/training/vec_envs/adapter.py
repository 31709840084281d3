"""`VectorEnvAdapter`: a Gymnasium vector env, or an EnvPool, as an SB3 `VecEnv`."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn
from stable_baselines3.common.vec_env.util import dict_to_obs, obs_space_info

Info = dict[str, Any]
Batch = dict[Any, np.ndarray]  # an array for each key of the observation, or one under None
# Before 1.4, RecordEpisodeStatistics leaves out each episode's first step in same-step mode.
RECORDS_SAME_STEP = [int(part) for part in gym.__version__.split(".")[:2]] >= [1, 4]
_NO_PARTIAL_RESET = (
    "{} cannot reset one env alone, so the step after each episode would be a false transition. "
    "Use gym.make_vec(..., vectorization_mode='sync') with no vector wrapper around it, and "
    "normalize with VecNormalize. Or make it with autoreset_mode='SameStep', if it has that option."
)


class VectorEnvAdapter(VecEnv):
    """A Gymnasium `VectorEnv`, or an EnvPool, with `DummyVecEnv`'s auto-reset and infos.

    All three autoreset modes give the same transitions. Unless the mode is same-step, the adapter
    resets a finished env itself, and refuses a vector env that cannot reset one env alone. To find
    that out early, it resets any env but Gymnasium's own sync and async classes when it is made.
    Add `VecMonitor` to log episodes. An EnvPool takes its seed from `envpool.make` alone.

    :param vector_env: a synchronous vector env, in which each step returns every env's result.
    """

    def __init__(self, vector_env: VectorEnv) -> None:
        if not isinstance(vector_env, VectorEnv):
            raise ValueError(
                f"Expected a Gymnasium vector env, not {type(vector_env).__name__}. Make one with "
                "gym.make_vec or envpool.make_gymnasium. An SB3 VecEnv needs no adapter."
            )
        self.vector_env, self._inner = vector_env, vector_env.unwrapped
        self._has_envs = isinstance(self._inner, SyncVectorEnv | AsyncVectorEnv)
        # Vector envs of one class share their metadata, so the attribute is more to be trusted.
        mode = getattr(self._inner, "autoreset_mode", vector_env.metadata.get("autoreset_mode"))
        self._resets_itself = mode in (AutoresetMode.SAME_STEP, AutoresetMode.SAME_STEP.value)
        self.num_envs = count = vector_env.num_envs
        if getattr(self._inner, "config", vars(self._inner)).get("batch_size", 0) not in (0, count):
            raise ValueError("SB3 needs every env's result at each step. Leave batch_size unset.")
        if not self._resets_itself and not getattr(self._inner, "shared_memory", True):
            # Its workers still reset at the next step, although they were reset already.
            raise ValueError(_NO_PARTIAL_RESET.format("AsyncVectorEnv(shared_memory=False)"))
        super().__init__(count, vector_env.single_observation_space, vector_env.single_action_space)
        self._keys = obs_space_info(self.observation_space)[0]
        if not self._resets_itself and not (self._has_envs and vector_env is self._inner):
            self._reset_some(np.arange(count) == 0, self._batch(vector_env.reset()[0]))

    def reset(self) -> VecEnvObs:
        if any(each is not self._options[0] and each != self._options[0] for each in self._options):
            raise ValueError("A Gymnasium vector env gives all of its envs the same options.")
        obs, info = self.vector_env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos = _split(info, self.num_envs)
        self._reset_seeds()
        self._reset_options()
        return dict_to_obs(self.observation_space, self._batch(obs))

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, terminated, truncated, info = self.vector_env.step(np.asarray(self.actions))
        batch, dones = self._batch(obs), np.logical_or(terminated, truncated)
        final_obs: Any = info.pop("final_obs", None)
        infos, ended = _split(info, self.num_envs), np.flatnonzero(dones).tolist()
        for index in ended:
            if self._resets_itself:
                if "final_info" in infos[index]:  # the rest is then the reset's info
                    self.reset_infos[index] = infos[index]
                    infos[index] = infos[index].pop("final_info")
                    episode = self.reset_infos[index].pop("episode", None)  # a vector wrapper's
                    if isinstance(episode, dict) and RECORDS_SAME_STEP:
                        infos[index]["episode"] = episode
                infos[index]["terminal_observation"] = final_obs[index]
            else:
                last = {key: array[index].copy() for key, array in batch.items()}
                infos[index]["terminal_observation"] = dict_to_obs(self.observation_space, last)
        if ended and not self._resets_itself:
            self._reset_some(dones, batch)
        for each, timed_out in zip(infos, (dones & ~terminated).tolist(), strict=True):
            each["TimeLimit.truncated"] = timed_out
        return dict_to_obs(self.observation_space, batch), rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        frames: Any = self.vector_env.render()
        return list(frames)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if not self._has_envs:  # one object simulates them all
            return [getattr(self._inner, attr_name) for _ in self._get_indices(indices)]
        if not all(self._call("has_wrapper_attr", attr_name)):  # or an async worker would die
            raise AttributeError(f"The envs have no attribute {attr_name!r}.")
        values = self._call("get_wrapper_attr", attr_name)
        return [values[index] for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._call("__setattr__", attr_name, value, indices=indices)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self._call(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        stacks = self._call("__str__") if self._has_envs else [""] * self.num_envs
        return [f"<{wrapper_class.__name__}<" in stacks[i] for i in self._get_indices(indices)]

    def _call(
        self, name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if not isinstance(self._inner, SyncVectorEnv | AsyncVectorEnv):
            raise ValueError("This vector env holds no Python envs. Use the adapter's vector_env.")
        if list(self._get_indices(indices)) != list(range(self.num_envs)):
            raise ValueError("A Gymnasium vector env calls all of its envs. Leave indices unset.")
        return list(self._inner.call(name, *args, **kwargs))

    def _batch(self, obs: Any) -> Batch:
        """A copy, since a vector env may write the next observations into the same arrays."""
        return {key: np.array(obs if key is None else obs[key]) for key in self._keys}

    def _reset_some(self, chosen: np.ndarray, batch: Batch) -> None:
        """Reset the chosen envs, and write their first observations into `batch`."""
        refusal = _NO_PARTIAL_RESET.format(type(self.vector_env).__name__)
        before = list(_wrapper_state(self.vector_env))
        try:
            obs, info = self.vector_env.reset(options={"reset_mask": chosen.copy()})
        except (AssertionError, ValueError) as error:
            text = str(error)  # Gymnasium 1.1 refuses with a bare assert
            if text and "partial" not in text and "reset_mask" not in text:
                raise
            raise ValueError(refusal) from error
        for attributes, name, old in before:  # in a copy, since an info may hold the array
            old[chosen] = attributes[name][chosen]
            attributes[name] = old
        new, indices = self._batch(obs), np.flatnonzero(chosen).tolist()
        returned = len(new[self._keys[0]])
        rows = indices if returned == self.num_envs else list(range(returned))  # as EnvPool does
        for key, array in batch.items():
            if (
                returned == self.num_envs
                and new[key][~chosen].tobytes() != array[~chosen].tobytes()
            ):
                raise ValueError(refusal)
            array[indices] = new[key][rows]
        infos = _split(info, returned)
        for index, row in zip(indices, rows, strict=True):
            self.reset_infos[index] = infos[row]


def _wrapper_state(env: VectorEnv) -> Iterator[tuple[dict[str, Any], str, np.ndarray]]:
    """A copy of each array in which a vector wrapper keeps a row for each env, and where it lives.

    Gymnasium takes the mask out of a reset's options before its wrappers read them. So they start
    every env's row again, and `RecordEpisodeStatistics` would lose the running episodes' returns.
    """
    while isinstance(env, VectorWrapper):
        for name, value in vars(env).items():
            if isinstance(value, np.ndarray) and value.shape[:1] == (env.num_envs,):
                yield vars(env), name, value.copy()
        env = env.env


def _split(info: Info, count: int) -> list[Info]:
    """One info for each env, from a vector env's. There, `_key` marks the envs that have `key`."""
    infos: list[Info] = [{} for _ in range(count)]
    for key, column in info.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in {*info, "final_obs"}:
            continue
        if isinstance(column, dict):
            values: Any = _split(column, count)
        else:
            values = column.tolist() if column.ndim == 1 else column.copy()
        present = info.get(f"_{key}")
        for index in range(count) if present is None else np.flatnonzero(present):
            infos[index][key] = values[index]
    return infos
