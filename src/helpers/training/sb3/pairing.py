"""Gather what live models and envs know, and put it to `decide`."""

from dataclasses import replace
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.decision import decide
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import Statistics
from helpers.training.sb3.inside import inner_statistics, inner_wrapper
from helpers.training.sb3.private import trained_on_its_env
from helpers.training.sb3.stack import normalizers


def choose(model: Any, stats: Any, venv: VecEnv | None) -> Statistics | None:
    """The statistics for a live model or for `AgentFiles`. Doubt is refused.

    :param stats: the caller's choice, which may be a normalized VecEnv.
    :param venv: the env at hand. The env that a model has just trained on comes before it.
    """
    if isinstance(stats, VecEnv):
        stats = _only_statistics(stats) or stats
    is_live, on_env = isinstance(model, BaseAlgorithm), _only_statistics(venv)
    if is_live and trained_on_its_env(model):
        return decide(model, stats, _only_statistics(model.env), trained_there=True).accept()
    if is_live and not on_env:
        on_env = _only_statistics(model.env)
    return decide(model, stats, on_env, trained_there=is_live and is_new(model)).accept()


def plain_formula(stats: Statistics | None) -> Normalizer | None:
    """The statistics, checked, for a caller that brings the subclass that they may be from."""
    return Normalizer.of(replace(stats, subclass="")) if stats else None


def is_new(model: BaseAlgorithm) -> bool:
    """Whether the model has never been updated. `set_parameters` brings an optimizer's state along."""
    if model.num_timesteps or model.env is None:
        return False
    return not any(each.get("state") for each in model.get_parameters().values())


def statistics_on(venv: VecEnv) -> Statistics | None:
    """What normalizes the observations of `venv`, damaged or not. Of several, what saw the most."""
    found = [Statistics.of(wrapper) for wrapper in normalizers(venv)]
    outer = max(found, key=lambda stats: (stats.norm_obs, stats.observed), default=None)
    if (outer and outer.norm_obs) or not (inner := inner_statistics(venv)):
        return outer
    rewards = ("returns", "norm_reward", "clip_reward", "gamma") if outer else ()
    return replace(Statistics.of(inner), **{name: getattr(outer, name) for name in rewards})


def _only_statistics(venv: VecEnv | None) -> Statistics | None:
    if venv is None:
        return None
    wrappers, inner = normalizers(venv), inner_wrapper(venv)
    if len(wrappers) > 1 or (inner and wrappers and wrappers[0].norm_obs):
        raise ValueError(
            f"This env has {inner or 'one VecNormalize'} under a VecNormalize, so it normalizes "
            "twice. Keep one."
        )
    return statistics_on(venv)
