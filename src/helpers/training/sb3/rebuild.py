"""Put the wrappers of a recipe around another env."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from helpers.runtime.moments import under
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.spaces import describe_space
from helpers.training.sb3.copies import copy_with, with_inner
from helpers.training.sb3.inside import inner_wrapper, put_inside
from helpers.training.sb3.recipe import Recipe, normalizes, step_of
from helpers.training.sb3.spaces import AS_IN_TRAINING
from helpers.training.sb3.stack import layers
from helpers.training.sb3.unpickling import subclasses


def rebuild(
    venv: VecEnv,
    recipe: Recipe,
    norm: Normalizer | None,
    like: VecNormalize | None = None,
    training: bool = False,
    without: Collection[str] = (),
) -> VecEnv:
    """Add to `venv` the wrappers of `recipe` that it lacks. The layers of `venv` are not changed.

    :param like: a wrapper whose class and extra fields the `VecNormalize` is to have.
    :param without: names of wrappers that the caller goes without on purpose.
    """
    present = {step["name"]: step for step in map(step_of, layers(venv)[:-1]) if step}
    inner = inner_wrapper(venv)
    recipe = [step for step in recipe if step["name"] not in without]
    if norm and not any(map(normalizes, recipe)):  # it goes where the statistics fit
        is_first = norm.fits(describe_space(layers(venv)[-1].observation_space))
        recipe.insert(0 if is_first else len(recipe), {"name": "VecNormalize"})
    for index, step in enumerate(recipe):
        name = step["name"]
        if norm and inner and step.get("inside") == inner:
            put_inside(venv, norm, training)
            norm = replace(norm, norm_obs=False, training=True)  # the rest is for scaling rewards
        elif norm and normalizes(step):
            outside = {s["name"] for s in recipe[index + 1 :]} - {s["name"] for s in recipe[:index]}
            venv, norm = _insert(venv, norm, like, training, outside), None
        elif "custom" in step and not normalizes(step):
            if not (inner if "in_env" in step else name in present):
                raise lacking(name)
        elif "n_stack" in step and name not in present:
            venv = VecFrameStack(venv, step["n_stack"], step["channels_order"])
        elif "n_stack" in step and (frames := present[name].get("n_stack")) != step["n_stack"]:
            raise ValueError(
                f"The model trained on {step['n_stack']} stacked frames, not {frames}."
            )
        elif name == "VecTransposeImage" and name not in present:
            space = describe_space(venv.observation_space)
            if space and any(len(shape) == 3 for shape in space.shapes.values()):
                venv = VecTransposeImage(venv)
    return venv


def lacking(name: str) -> ValueError:
    """The refusal of an env that lacks a wrapper which only its owner can add."""
    return ValueError(
        f"The agent trained under {name}, which this env lacks. Add it, or pass without=[{name!r}] "
        "if the agent does not depend on it."
    )


def subclass_like(name: str, fields: Mapping[str, Any]) -> VecNormalize:
    """A `like` for `rebuild`: the caller's subclass of this name, with its saved fields."""
    if not (found := [cls for cls in subclasses(VecNormalize) if cls.__name__ == name]):
        raise ValueError(
            f"This agent trained under {name}, a subclass of VecNormalize. Define or import that "
            f"class first, or pass without=[{name!r}] to use the plain formula."
        )
    like: VecNormalize = object.__new__(found[-1])
    vars(like).update(fields)
    return like


def _insert(
    venv: VecEnv, norm: Normalizer, like: VecNormalize | None, training: bool, outside: set[str]
) -> VecEnv:
    """Wrap the outermost layer that the statistics fit, under the wrappers named in `outside`."""
    stack = layers(venv)
    names = [step_of(layer).get("name") for layer in stack[:-1]]
    first = max((depth + 1 for depth, name in enumerate(names) if name in outside), default=0)
    spaces = [describe_space(layer.observation_space) for layer in stack]
    depth = next((i for i in range(first, len(stack)) if norm.fits(spaces[i])), None)
    if depth is None:
        shapes = space.shapes if (space := spaces[first]) else {}
        key = next(key for key, shape in norm.shapes.items() if shapes.get(key) != shape)
        raise ValueError(
            f"Wrong observation space{under(key)}: the statistics have shape {norm.shapes[key]}, "
            f"and the env has {shapes.get(key, space)}. {AS_IN_TRAINING}."
        )
    wrapper = norm.wrap(stack[depth], training)
    wrapper.training = training and norm.training
    return with_inner(stack[:depth], copy_with(like, vars(wrapper)) if like else wrapper)
