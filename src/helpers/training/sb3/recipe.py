"""Write down a stack of wrappers as JSON values. book/formats.md lists the fields."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common import vec_env
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from helpers.runtime.spaces import describe_space
from helpers.runtime.staleness import is_as_stamped, record_of
from helpers.runtime.statistics import own_formula
from helpers.runtime.wrapper import NORMALIZING_WRAPPERS
from helpers.training.sb3.inside import inner_statistics, inner_wrapper
from helpers.training.sb3.private import trained_on_its_env
from helpers.training.sb3.stack import env_wrappers, layers
from helpers.training.sb3.unpickling import subclasses

Step = dict[str, Any]
Recipe = list[Step]
_PASSIVE = (vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder)
_STEPPING = {"reset", "step", "step_wait", "step_async"}


def recipe_of(venv: VecEnv) -> Recipe:
    """Whatever in `venv` may change observations or actions, innermost first."""
    return _inner_steps(venv) + list(filter(None, map(step_of, reversed(layers(venv)[:-1]))))


def trained_under(model: BaseAlgorithm) -> Recipe:
    """The model's wrappers: its env's, or those in its record if that is the better witness."""
    get, own = vars(model).get, model.get_env()
    if own is not None and (trained_on_its_env(model) or not is_as_stamped(get)):
        return recipe_of(own)
    return list(record_of(get).get("wrappers", []))


def step_of(layer: VecEnv) -> Step:
    """One wrapper. It is "custom" if we cannot tell what it does, and empty if it only watches."""
    name, mro = type(layer).__name__, type(layer).__mro__
    if isinstance(layer, VecNormalize):
        if own_formula(type(layer)):
            return {"name": name, "custom": True, "subclass": name}
        subclass = {} if type(layer) is VecNormalize else {"subclass": name}
        return {"name": "VecNormalize", **subclass}
    base = next((cls for cls in mro if cls in (VecTransposeImage, VecFrameStack, *_PASSIVE)), None)
    if not base or any(_STEPPING & set(vars(cls)) for cls in mro[: mro.index(base)]):
        return {"name": name, "custom": True}
    if isinstance(layer, VecFrameStack):
        stacked = layer.stacked_obs
        parts = getattr(stacked, "sub_stacked_observations", {None: stacked})
        orders = {key: "first" if part.channels_first else "last" for key, part in parts.items()}
        order = orders.get(None, orders)
        return {"name": "VecFrameStack", "n_stack": int(stacked.n_stack), "channels_order": order}
    transposes = isinstance(layer, VecTransposeImage) and not layer.skip
    return {"name": "VecTransposeImage"} if transposes else {}


def normalizes(step: Step) -> bool:
    """Whether the step is a `VecNormalize`, a subclass, or a normalizer inside the envs."""
    return step["name"] == "VecNormalize" or "subclass" in step


def _inner_steps(venv: VecEnv) -> Recipe:
    """The normalizer inside the envs, and what a `VecNormalize` in its place would miss."""
    if not (name := inner_wrapper(venv)):
        return []
    if not (norm := inner_statistics(venv)):
        return [{"name": name, "custom": True, "in_env": True}]
    steps: Recipe = [{"name": "VecNormalize", "inside": name}]
    normalizing = {cls.__name__ for base in NORMALIZING_WRAPPERS for cls in subclasses(base)}
    changing = {cls.__name__ for cls in subclasses(gym.ObservationWrapper)}
    is_reshaped = not norm.fits(describe_space(layers(venv)[-1].observation_space))
    for later in env_wrappers(venv):
        if later in normalizing:
            break
        if later in changing or (is_reshaped and later != "Monitor"):
            return [*steps, {"name": later, "custom": True, "in_env": True}]
    return steps
