"""Make a model the whole agent: its statistics in one attribute, and the rest as JSON in another."""

import uuid
from copy import copy
from dataclasses import replace
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from helpers.runtime import staleness
from helpers.runtime.normalizer import Normalizer
from helpers.training.sb3.private import updates_of
from helpers.training.sb3.recipe import Recipe

_SHARED = ("obs_rms", "ret_rms", "norm_obs_keys")
SETTINGS = ("clip_obs", "epsilon", "norm_obs", "norm_reward", "clip_reward", "gamma")
# The rest of what any VecNormalize holds. A field outside all three is a subclass's own.
_OTHERS = (
    *("venv", "num_envs", "observation_space", "action_space", "obs_spaces", "class_attributes"),
    *("metadata", "render_mode", "reset_infos", "_seeds", "_options", "returns", "training"),
    *("old_obs", "old_reward", "norm_reward_in_training"),
)


def runs_of(model: BaseAlgorithm) -> dict[str, int | None]:
    """The ids of the model's run and of those that it resumed, each with the update it left them at.

    The model's own run is the last, with `None`. It gets its id when it is first asked for.
    """
    start = {"format": staleness.FORMAT, "version": staleness.VERSION}
    record = vars(model).setdefault(staleness.RECORD, start)
    runs: dict[str, int | None] = record.setdefault("runs", {uuid.uuid4().hex: None})
    return runs


def branch(model: BaseAlgorithm) -> None:
    """Start a run for a model that was just loaded, since others may go on from the same file."""
    runs = {run: updates_of(model) if end is None else end for run, end in runs_of(model).items()}
    vars(model)[staleness.RECORD]["runs"] = runs | {uuid.uuid4().hex: None}


def whole_agent(
    model: BaseAlgorithm, recipe: Recipe, norm: Normalizer | None, wrapper: VecNormalize | None
) -> BaseAlgorithm:
    """A shallow copy of `model` to save, so that the caller's `statistics` stay as they are."""
    runs_of(model)
    attach(twin := copy(model), recipe, norm, wrapper)
    return twin


def attach(
    model: BaseAlgorithm, recipe: Recipe, norm: Normalizer | None, wrapper: VecNormalize | None
) -> None:
    """Record that `norm` is right for the model as it is now, or that it needs none.

    :param wrapper: holds `norm`. The model shares its running statistics, and so stays current.
    """
    fields = vars(model)
    held = fields.get("statistics")
    held = fields.pop("statistics") if isinstance(held, dict) and "ret_rms" in held else {}
    if norm and wrapper:
        fields["statistics"] = statistics_of(norm, wrapper)
        # A wrapper that was frozen only to evaluate has seen every step, and is live on resuming.
        missed_steps = staleness.why_stale(fields.get, replace(norm, training=True))
        was_frozen = held.get("training") is False or any("inside" in step for step in recipe)
        if not norm.training and (missed_steps or was_frozen):
            fields["statistics"]["training"] = False
    runs_of(model)
    fields[staleness.RECORD] = fields[staleness.RECORD] | {
        "stamp": staleness.stamp(fields.get, norm.returns.count if norm else 0),
        "normalized": norm is not None,
        "wrappers": recipe,
    }


def statistics_of(norm: Normalizer, wrapper: VecNormalize) -> dict[str, Any]:
    """The attributes that make any wrapper of this class normalize as `wrapper` does."""
    fields = vars(wrapper)
    own = set(fields) - {*SETTINGS, *_OTHERS} if type(wrapper) is not VecNormalize else set()
    shared = {name: fields.get(name) for name in (*_SHARED, *sorted(own))}
    return shared | {name: getattr(norm, name) for name in SETTINGS}
