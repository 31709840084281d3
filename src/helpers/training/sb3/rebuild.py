"""Record a stack of VecEnv wrappers, write it as code, and put it back on another env."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecCheckNan,
    VecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

from helpers.runtime.normalizer import Normalizer
from helpers.runtime.spaces import Space, describe_space
from helpers.runtime.wrapper import refuse_vector_env
from helpers.training.sb3.inside import inner_steps, inner_wrapper, put_inside
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.probe import Probe
from helpers.training.sb3.stack import PASSIVE_WRAPPERS, layers

Step = dict[str, Any]
"""One wrapper as JSON values. book/formats.md lists the fields."""
Recipe = list[Step]
# A subclass that has one of these of its own may give the model other observations.
_OBSERVATION_METHODS = {
    "reset",
    "step",
    "step_wait",
    "step_async",
    "normalize_obs",
    "_normalize_obs",
}


def as_vec_env(env: Any) -> VecEnv:
    """A VecEnv as it is, or a Gymnasium env inside a monitor and a `DummyVecEnv`."""
    if isinstance(env, VecEnv):
        return env
    refuse_vector_env(env)
    if not isinstance(env, gym.Env):
        raise ValueError(f"Expected a VecEnv or a Gymnasium env, not {type(env).__name__}.")
    venv = DummyVecEnv([lambda: env])
    return venv if venv.env_is_wrapped(Monitor)[0] else DummyVecEnv([lambda: Monitor(env)])


def require_spaces(
    owner: Any, venv: VecEnv, names: Iterable[str] = ("observation_space", "action_space")
) -> None:
    """Refuse an env whose spaces differ, in more than a Box's bounds, from a model's or an env's."""
    for name in names:
        require_space(name, describe_space(getattr(owner, name)), as_model_sees(venv), bounds=False)


def require_space(name: str, wanted: Space | None, venv: VecEnv, bounds: bool) -> None:
    """Refuse an env whose "observation_space" or "action_space" is not the model's."""
    given = describe_space(live := getattr(venv, name))
    if wanted and not (given and wanted.matches(given, bounds)):
        raise ValueError(
            f"Wrong {name.replace('_', ' ')}: the model has {wanted}, and the env has {given or live}."
        )


def step_of(layer: VecEnv) -> Step:
    """The record of one wrapper. It is "custom" if we cannot tell what it does."""
    name, mro = type(layer).__name__, type(layer).__mro__
    known = (VecNormalize, VecTransposeImage, VecFrameStack, *PASSIVE_WRAPPERS)
    base = next((cls for cls in mro if cls in known), None)
    subclass = {"subclass": name} if base is VecNormalize and type(layer) is not base else {}
    if not base or any(_OBSERVATION_METHODS & set(vars(cls)) for cls in mro[: mro.index(base)]):
        return {"name": name, "custom": True, **subclass}
    if isinstance(layer, VecFrameStack):
        stacked = layer.stacked_obs
        parts = getattr(stacked, "sub_stacked_observations", {None: stacked})
        orders = {key: "first" if part.channels_first else "last" for key, part in parts.items()}
        return {
            "name": base.__name__,
            "n_stack": stacked.n_stack,
            "channels_order": orders.get(None, orders),
        }
    if isinstance(layer, VecCheckNan) and layer.raise_exception:
        return {"name": name, "passive": True, "raise_exception": True}
    if base in PASSIVE_WRAPPERS or (isinstance(layer, VecTransposeImage) and layer.skip):
        return {"name": name, "passive": True}
    return {"name": base.__name__, **subclass}


def steps_of(venv: VecEnv) -> Recipe:
    """Every VecEnv wrapper of `venv`, innermost first."""
    return [step_of(layer) for layer in reversed(layers(venv)[:-1])]


def recipe_of(venv: VecEnv) -> Recipe:
    """Whatever in `venv` may change observations or actions, innermost first."""
    return inner_steps(venv) + [step for step in steps_of(venv) if "passive" not in step]


def normalizes(step: Step) -> bool:
    """Whether the step is a `VecNormalize`, a subclass, or a normalizer inside the envs."""
    return step["name"] == "VecNormalize" or "subclass" in step


def as_code(steps: Recipe, normalize: Iterable[str] = ()) -> list[str]:
    """The lines that put these wrappers around `env`, with `normalize` for a `VecNormalize`."""
    lines: list[str] = []
    for step in steps:
        if normalizes(step):
            lines += normalize
        elif "n_stack" in step:
            options = f"n_stack={step['n_stack']}, channels_order={step['channels_order']!r}"
            lines.append(f"env = VecFrameStack(env, {options})")
        elif step["name"] in ("VecTransposeImage", "VecMonitor", "VecCheckNan"):
            options = ", raise_exception=True" if "raise_exception" in step else ""
            if step == {"name": "VecTransposeImage", "passive": True}:
                options = ", skip=True"
            lines.append(f"env = {step['name']}(env{options})")
        else:
            lines.append(f"# Add this wrapper here, as before: {step['name']!r}")
    return lines


def missing_wrappers(venv: VecEnv, recipe: Recipe, in_each_env: Iterable[str] = ()) -> str:
    """A sentence on the wrappers of training that `venv` lacks and only its owner can add."""
    present = {step["name"] for step in steps_of(venv)}
    custom = [s for s in recipe if "custom" in s and "in_env" not in s and not normalizes(s)]
    missing = [step["name"] for step in custom if step["name"] not in present]
    probe = Probe(layers(venv)[-1])
    missing += [name for name in in_each_env if not probe.has_wrapper_named(name)]
    if not missing:
        return ""
    return f"The agent trained under {' and '.join(missing)}, which this env lacks. Add it."


def rebuild(
    venv: VecEnv,
    recipe: Recipe,
    norm: Normalizer | None,
    training: bool,
    subclass: VecNormalize | None = None,
) -> VecEnv:
    """Add to `venv` the wrappers of `recipe` that it lacks. The layers of `venv` are not changed.

    :param subclass: a wrapper whose class and extra fields the `VecNormalize` is to have.
    """
    present, inner = {step["name"]: step for step in steps_of(venv)}, inner_wrapper(venv)
    if norm and not any(map(normalizes, recipe)):
        recipe = [{"name": "VecNormalize"}, *recipe]
    for index, step in enumerate(recipe):
        name = step["name"]
        if "in_env" in step and not inner:
            raise ValueError(
                f"The agent trained with {name} in each env, for which no VecNormalize can stand "
                "in. Pass an env with the same Gymnasium wrappers as in training."
            )
        if norm and inner and step.get("inside") == inner:
            put_inside(venv, norm, training)
            norm = replace(
                norm, norm_obs=False
            )  # what is left is for a wrapper that scales rewards
        elif norm and normalizes(step):
            outside = {s["name"] for s in recipe[index + 1 :]} - {s["name"] for s in recipe[:index]}
            is_live = training and (norm.training or "inside" not in step)
            venv, norm = _insert(norm, venv, is_live, outside, subclass), None
        elif "n_stack" in step and name not in present:
            venv = VecFrameStack(venv, step["n_stack"], step["channels_order"])
        elif "n_stack" in step and (frames := present[name].get("n_stack")) != step["n_stack"]:
            raise ValueError(
                f"The model was trained on a stack of {step['n_stack']} frames, not {frames}."
            )
        elif name == "VecTransposeImage" and name not in present:
            space = describe_space(venv.observation_space)
            if space and any(len(shape) == 3 for shape in space.shapes.values()):
                venv = VecTransposeImage(venv)
    return venv


def wrap_like(
    subclass: VecNormalize | None, norm: Normalizer, venv: VecEnv, training: bool
) -> VecNormalize:
    """`norm.wrap`, but of the class of `subclass` and with its extra fields, if it is given."""
    wrapper: VecNormalize = norm.wrap(venv, training)
    return wrapper if subclass is None else _copy_with(subclass, vars(wrapper))


def with_inner(outer: list[VecEnv], inner: VecEnv) -> VecEnv:
    """Copies of the wrappers `outer`, outermost first, around `inner`."""
    for layer in reversed(outer):
        inner = _copy_with(layer, {"venv": inner})
    return inner


def _insert(
    norm: Normalizer, venv: VecEnv, training: bool, outside: set[str], subclass: VecNormalize | None
) -> VecEnv:
    """Wrap the outermost layer that the statistics fit, under the wrappers named in `outside`."""
    stack = layers(venv)
    first = max(
        (i + 1 for i, s in enumerate(stack[:-1]) if step_of(s)["name"] in outside), default=0
    )
    depths = range(first, len(stack))
    depth = next(
        (i for i in depths if norm.fits(describe_space(stack[i].observation_space))), first
    )
    return with_inner(stack[:depth], wrap_like(subclass, norm, stack[depth], training))


def _copy_with(layer: Any, fields: dict[str, Any]) -> Any:
    copy = object.__new__(type(layer))  # copy.copy would drop a VecNormalize's env
    vars(copy).update(vars(layer) | fields)
    return copy


def to_gymnasium(space: Space) -> gym.Space[Any]:
    """The live space that `space` describes."""
    if space.kind == "Dict":
        return gym.spaces.Dict([(key, to_gymnasium(part)) for key, part in space.parts.items()])
    if space.kind == "Box":
        dtype: Any = np.dtype(space.dtype)
        return gym.spaces.Box(space.low.astype(dtype), space.high.astype(dtype), space.shape, dtype)
    if space.kind == "MultiBinary":
        return gym.spaces.MultiBinary(space.shape[0] if len(space.shape) == 1 else space.shape)
    sizes, start = (space.high - space.low + 1).astype(np.int64), space.low.astype(np.int64)
    if space.kind == "Discrete":
        return gym.spaces.Discrete(int(sizes), start=int(start))
    return gym.spaces.MultiDiscrete(sizes, start=start)
