"""The code of a fix: lines that build a stack of wrappers again, and use it."""

from typing import Any

from stable_baselines3.common.vec_env import VecCheckNan, VecNormalize

from helpers.training.diagnosis.case import TRAINING, Role
from helpers.training.sb3.recipe import step_of
from helpers.training.sb3.stack import layers

NORMALIZE, MONITOR = "norm.set_venv(env)\nenv = norm", "env = VecMonitor(env)"
FREEZE = "env.training = env.norm_reward = False"
NEW_MODEL = "model = type(model)(model.policy_class, env, gamma=model.gamma)  # and your settings"


def wrappers_of(role: Role) -> list[str]:
    """The code that adds each of its wrappers, innermost first, with `NORMALIZE` once at most."""
    lines = [_code_of(layer) for layer in reversed(layers(role.venv)[:-1])]
    return [line for i, line in enumerate(lines) if line != NORMALIZE or line not in lines[:i]]


def _code_of(layer: Any) -> str:
    name = type(layer).__name__
    if isinstance(layer, VecNormalize):
        return NORMALIZE
    if "n_stack" in (step := step_of(layer)):
        return f"env = VecFrameStack(env, {step['n_stack']}, {step['channels_order']!r})"
    if isinstance(layer, VecCheckNan):
        return f"env = VecCheckNan(env, raise_exception={layer.raise_exception})"
    if name == "VecTransposeImage":
        return f"env = VecTransposeImage(env, skip={layer.skip})"
    return MONITOR if name == "VecMonitor" else f"# Add this wrapper here, as before: {name!r}"


def new_envs(role: Role) -> str:
    """The expression for as many new envs."""
    return f"make_vec_env(make_env, {role.venv.num_envs})  # your function for one env"


def rebuilt(role: Role, wrappers: list[str], normalize: str = "", base: str = "") -> list[str]:
    """The lines that put `wrappers` around its envs, and use the result in its place.

    :param normalize: the code for `NORMALIZE`. By default, it keeps its own statistics.
    :param base: the expression for the envs. By default, it keeps its own.
    """
    own = f"DummyVecEnv([lambda: {role.code}])" if role.is_plain else f"{role.code}.unwrapped"
    keep = [f"norm = copy({role.norm_code})"] if NORMALIZE in wrappers and not normalize else []
    lines = [normalize if normalize and line == NORMALIZE else line for line in wrappers]
    use = "model.set_env(env)" if role.code == TRAINING else f"{role.code} = env"
    return [*keep, f"env = {base or own}", *lines, use]


def remade(role: Role) -> list[str]:
    """The lines that swap the envs under its wrappers for new ones."""
    if role.is_plain:
        return [f"{role.code} = make_env()  # your function for one env"]
    return rebuilt(role, wrappers_of(role), base=new_envs(role))


def like_training(train: Role, role: Role, base: str = "") -> list[str]:
    """The lines that give `role` the training env's wrappers, with frozen statistics."""
    frozen = f"norm = deepcopy({train.norm_code})\n{NORMALIZE}\n{FREEZE}"
    return rebuilt(role, wrappers_of(train), frozen, base)


def normalized_last(role: Role, keys: list[Any] | None = None, base: str = "") -> list[str]:
    """The lines that train a new model, with a new `VecNormalize` around the other wrappers."""
    others = [line for line in wrappers_of(role) if line != NORMALIZE]
    own = vars(role.norm) if role.norm else {}
    names = ("norm_obs", "norm_obs_keys", "norm_reward", "clip_obs", "epsilon")
    settings = {name: own[name] for name in names if own.get(name) is not None}
    if keys:
        settings |= {"norm_obs": True, "norm_obs_keys": None if keys == [None] else keys}
    options = "".join(f", {name}={value!r}" for name, value in settings.items())
    last = f"env = VecNormalize(env, gamma=model.gamma{options})"
    return [*rebuilt(role, [*others, last], base=base)[:-1], NEW_MODEL]
