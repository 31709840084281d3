"""Every use of SB3's private fields. `tests/training/sb3/test_private.py` pins each one."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.training.sb3.stack import share_envs


@contextmanager
def borrowing(model: BaseAlgorithm, venv: VecEnv) -> Iterator[None]:
    """Let the block step `venv`. If the model trains on those envs, it then starts new episodes."""
    try:
        yield
    finally:
        if model.env is not None and model._last_obs is not None and share_envs(venv, model.env):
            _restart_episodes(model, model.env)


def _restart_episodes(model: BaseAlgorithm, env: VecEnv) -> None:
    """Reset the model's env, without counting the new observations in its statistics."""
    if wrapper := model.get_vec_normalize_env():
        was_training, wrapper.training = wrapper.training, False
    try:
        vars(model).update(_last_obs=env.reset(), _last_episode_starts=np.ones(env.num_envs, bool))
    finally:
        if wrapper:
            wrapper.training, model._last_original_obs = was_training, wrapper.get_original_obs()


def as_model_sees(venv: VecEnv) -> VecEnv:
    """`venv` with the image transpose that SB3 adds by itself, where it would add one."""
    return BaseAlgorithm._wrap_env(venv, verbose=0)


def trained_on_its_env(model: BaseAlgorithm) -> bool:
    """Whether `learn` has run on the env that the model has now, with no load or `set_env` since."""
    return model.env is not None and model._last_obs is not None and "_logger" in vars(model)


def pending_seeds(base: VecEnv) -> list[int | None]:
    """The seeds that the next `reset` of an unwrapped VecEnv will use."""
    return list(getattr(base, "_seeds", [None] * base.num_envs))


def updates_of(model: BaseAlgorithm) -> int:
    """How often the model was updated. Unlike its steps, `learn` never resets that."""
    return int(model._n_updates)
