"""Every use of SB3's private fields. `tests/training/sb3/test_private.py` pins each one."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.rules.evidence import Trace
from helpers.runtime.spaces import describe_space


def force_reset(model: BaseAlgorithm) -> None:
    """Make the next `learn` reset the env, as `set_env` does."""
    model._last_obs = None


def restart_episodes(model: BaseAlgorithm) -> None:
    """Reset a model's env after it was stepped for something else, leaving its statistics alone."""
    if model.env is None or model._last_obs is None:
        return
    if wrapper := model.get_vec_normalize_env():
        was_training, wrapper.training = wrapper.training, False
    vars(model).update(
        _last_obs=model.env.reset(), _last_episode_starts=np.ones(model.n_envs, bool)
    )
    if wrapper:
        wrapper.training, model._last_original_obs = was_training, wrapper.get_original_obs()


def as_model_sees(venv: VecEnv) -> VecEnv:
    """`venv` with the image transpose that SB3 adds by itself, where it would add one."""
    return BaseAlgorithm._wrap_env(venv, verbose=0)


def trace_of(model: BaseAlgorithm) -> Trace:
    """What training left in the model.

    That is `_last_obs`, `_last_original_obs`, `_n_updates`, `_num_timesteps_at_start`,
    `_total_timesteps` and `_current_progress_remaining`.
    """
    spaces = describe_space(model.observation_space), describe_space(model.action_space)
    return Trace.read(vars(model).get, *spaces)


def trained_on_its_env(model: BaseAlgorithm) -> bool:
    """Whether `learn` has run on the env that the model has now, with no load or `set_env` since."""
    return model.env is not None and model._last_obs is not None and "_logger" in vars(model)


def pending_seeds(base: VecEnv) -> list[int | None]:
    """The seeds that the next `reset` of an unwrapped VecEnv will use."""
    return list(getattr(base, "_seeds", [None] * base.num_envs))


def last_observations(model: BaseAlgorithm) -> tuple[Any, Any]:
    """The last batch that the model saw in training, and a recent one before normalization.

    Either can be `None`. Loading onto an env clears the first.
    """
    return model._last_obs, model._last_original_obs


def updates_of(model: BaseAlgorithm) -> int:
    """How often the model was updated. Unlike its steps, `learn` never resets that."""
    return int(model._n_updates)
