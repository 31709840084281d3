"""Make a model the whole agent: its statistics in one attribute, and the rest as JSON in another."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.runtime import staleness
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import Statistics
from helpers.training.sb3.copies import copy_with
from helpers.training.sb3.pairing import choose, plain_formula
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.rebuild import subclass_like
from helpers.training.sb3.recipe import Recipe, recipe_of, trained_under
from helpers.training.sb3.stack import normalizers
from helpers.training.sb3.stats_file import as_wrapper

_SHARED = ("obs_rms", "ret_rms", "norm_obs_keys")
_SETTINGS = ("clip_obs", "epsilon", "norm_obs", "norm_reward", "clip_reward", "gamma")
# The rest of what any VecNormalize holds. A field outside all three is a subclass's own.
_OTHERS = (
    *("venv", "num_envs", "observation_space", "action_space", "obs_spaces", "class_attributes"),
    *("metadata", "render_mode", "reset_infos", "_seeds", "_options", "returns", "training"),
    *("old_obs", "old_reward", "norm_reward_in_training"),
)
# Not an attribute of the model, which every fork of its zip would inherit.
_OWN_ZIPS: WeakKeyDictionary[BaseAlgorithm, set[str | None]] = WeakKeyDictionary()


def own_zips(model: BaseAlgorithm) -> set[str | None]:
    """The checksums of the zips that this very object wrote or was loaded from, and may replace."""
    return _OWN_ZIPS.setdefault(model, set())


def whole_agent(
    model: BaseAlgorithm, stats: Any, venv: VecEnv | None, without: Collection[str] = ()
) -> tuple[BaseAlgorithm, VecNormalize | None]:
    """A shallow copy of `model` to save, and the wrapper that holds its statistics.

    It records the wrappers that the model trained under or, where it knows of none, those of `venv`.
    """
    norm = plain_formula(choose(model, stats, venv))
    if norm and stats is None and (held := _held(model)):
        # A wrapper that is set to evaluate no longer shows whether training scaled rewards.
        is_recorded = "norm_reward" in held or held.get("training", True)
        if is_recorded and not norm.training and not norm.norm_reward:
            norm = replace(norm, norm_reward=bool(held.get("norm_reward", True)))
    recipe = trained_under(model) or ([] if venv is None else recipe_of(as_model_sees(venv)))
    recipe = [step for step in recipe if step["name"] not in without]
    wrapper = _wrapper_for(model, venv, recipe, norm) if norm else None
    attach(twin := copy(model), recipe, norm, wrapper)
    return twin, wrapper


def _held(model: BaseAlgorithm) -> dict[str, Any]:
    """`model.statistics`. Empty if it has none, or if that name holds something of the user's."""
    held = vars(model).get("statistics")
    return held if isinstance(held, dict) and "ret_rms" in held else {}


def _wrapper_for(
    model: BaseAlgorithm, venv: VecEnv | None, recipe: Recipe, norm: Normalizer
) -> VecNormalize:
    """The `VecNormalize` that holds `norm`: one at hand if it does, or else a new one of its class."""
    subclass = next((step["subclass"] for step in recipe if "subclass" in step), None)
    live = [each for env in (model.get_env(), venv) if env for each in normalizers(env)]
    live = [each for each in live if type(each).__name__ == (subclass or "VecNormalize")]
    for wrapper in live:
        held = Statistics.of(wrapper)
        is_same = held.count == norm.count and not held.distance(norm)
        if is_same and all(getattr(held, name) == getattr(norm, name) for name in _SETTINGS):
            return wrapper
    if subclass is None:
        return as_wrapper(norm)
    like = live[0] if live else subclass_like(subclass, vars(model).get("statistics", {}))
    return copy_with(like, vars(as_wrapper(norm)))


def attach(
    model: BaseAlgorithm, recipe: Recipe, norm: Normalizer | None, wrapper: VecNormalize | None
) -> None:
    """Record that `norm` is right for the model as it is now, or that it needs none.

    :param wrapper: holds `norm`. The model shares its running statistics, and so stays current.
    """
    fields = vars(model)
    if held := _held(model):
        del fields["statistics"]
    if norm and wrapper:
        fields["statistics"] = statistics_of(norm, wrapper)
        # A wrapper that was frozen only to evaluate has seen every step, and is live on resuming.
        missed_steps = staleness.why_stale(fields.get, replace(norm, training=True))
        was_frozen = held.get("training") is False or any("inside" in step for step in recipe)
        if not norm.training and (missed_steps or was_frozen):
            fields["statistics"]["training"] = False
    fields[staleness.RECORD] = staleness.record_of(fields.get) | {
        "format": staleness.FORMAT,
        "version": staleness.VERSION,
        "stamp": staleness.stamp(fields.get, norm.returns.count if norm else 0),
        "normalized": norm is not None,
        "wrappers": recipe,
    }


def statistics_of(norm: Normalizer, wrapper: VecNormalize) -> dict[str, Any]:
    """The attributes that make any wrapper of this class normalize as `wrapper` does."""
    fields = vars(wrapper)
    own = set(fields) - {*_SETTINGS, *_OTHERS} if type(wrapper) is not VecNormalize else set()
    shared = {name: fields.get(name) for name in (*_SHARED, *sorted(own))}
    return shared | {name: getattr(norm, name) for name in _SETTINGS}
