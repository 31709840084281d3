"""Statistics that live inside each env: `FrozenNormalize`'s, or Gymnasium's `NormalizeObservation`'s."""

import warnings
from dataclasses import replace

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv

from helpers.runtime.moments import Moments
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import SAME_STATISTICS, Statistics
from helpers.runtime.wrapper import NORMALIZING_WRAPPERS
from helpers.training.sb3.stack import is_wrapped, layers

FROZEN, GYMNASIUM = "FrozenNormalize", "NormalizeObservation"
_FAR_APART = 1.0  # standard deviations between an env's statistics and the merged ones
_ENOUGH_ROWS = 100  # with fewer, envs that are alike can be that far apart


def inner_wrapper(venv: VecEnv) -> str | None:
    """The name of the wrapper that normalizes inside each env of `venv`, if there is one."""
    return next((cls.__name__ for cls in NORMALIZING_WRAPPERS if is_wrapped(venv, cls)), None)


def inner_statistics(venv: VecEnv) -> Normalizer | None:
    """The inner wrappers' statistics as one. `None` if each env was given its own on purpose."""
    base = layers(venv)[-1]
    cls = next((cls for cls in NORMALIZING_WRAPPERS if is_wrapped(venv, cls)), None)
    if cls is None or not all(base.env_is_wrapped(cls)):
        return None
    if cls.__name__ == FROZEN:
        parts = base.get_attr("norm")
        is_shared = _farthest(parts, parts[0]) < SAME_STATISTICS
        return replace(parts[0], norm_reward=False, training=False) if is_shared else None
    epsilon = base.get_attr("epsilon", 0)[0]
    moments = [Moments(rms.mean, rms.var, rms.count) for rms in base.get_attr("obs_rms")]
    parts = [Normalizer({None: each}, np.inf, epsilon, norm_reward=False) for each in moments]
    merged = Normalizer.merge(parts)
    if merged.count >= _ENOUGH_ROWS * len(parts) and _farthest(parts, merged) > _FAR_APART:
        warnings.warn(
            f"The envs' {GYMNASIUM} wrappers hold very different statistics, so the merged ones "
            "stand in badly for each. Train under one VecNormalize.",
            stacklevel=2,
        )
    return merged


def put_inside(venv: VecEnv, norm: Normalizer, training: bool) -> None:
    """Give the inner wrappers these statistics. A `FrozenNormalize` must have them already."""
    base = layers(venv)[-1]
    if inner_wrapper(venv) == FROZEN:
        if _farthest(base.get_attr("norm"), norm) > SAME_STATISTICS:
            raise ValueError(
                f"This env's {FROZEN} has other statistics than in training. Pass the env without "
                "it, or pass its Normalizer to load_agent as stats=."
            )
        return
    for index in range(base.num_envs):
        rms = RunningMeanStd()
        # Each env gets its share of the count, so that merging them again gives the whole.
        rms.mean, rms.var, rms.count = norm.mean.copy(), norm.var.copy(), norm.count / base.num_envs
        base.env_method("set_wrapper_attr", "obs_rms", rms, indices=index)
    base.env_method("set_wrapper_attr", "update_running_mean", training)


def _farthest(parts: list[Normalizer], norm: Normalizer) -> float:
    return max(Statistics.of(part).distance(norm) for part in parts)
