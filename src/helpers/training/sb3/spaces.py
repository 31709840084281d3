"""Compare a model's spaces with an env's, and turn stored spaces back into Gymnasium's."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from helpers.runtime.spaces import Space, describe_space
from helpers.runtime.statistics import SPACES
from helpers.training.sb3.private import as_model_sees

AS_IN_TRAINING = "Pass the env of training, with its wrappers: a plain zip records no VecFrameStack"


def require_spaces(model: Any, venv: VecEnv) -> None:
    """Refuse an env whose spaces differ from a live model's in more than a Box's bounds."""
    for name in SPACES:
        require_space(name, describe_space(getattr(model, name)), as_model_sees(venv), bounds=False)


def require_space(name: str, saved: Space | None, venv: VecEnv, bounds: bool) -> None:
    """Refuse an env whose "observation_space" or "action_space" is not the model's."""
    given = describe_space(getattr(venv, name))
    if saved is None or (given and saved.matches(given, bounds)):
        return
    way_out = AS_IN_TRAINING
    if given and saved.matches(given, bounds=False):
        way_out = (
            "Only the bounds differ. If the values mean what they did, pass "
            f"custom_objects={{{name!r}: venv.{name}}}"
        )
    where = ""
    if given and saved.kind == given.kind == "Dict":
        for key in (*saved.parts, *given.parts):
            ours, theirs = saved.parts.get(key), given.parts.get(key)
            if not (ours and theirs and ours.matches(theirs, bounds)):
                where, saved, given = f" under the key {key!r}", ours, theirs
                break
    raise ValueError(
        f"Wrong {name.replace('_', ' ')}{where}: the model has {saved or 'nothing'}, and the env "
        f"has {given or 'nothing like it'}. {way_out}."
    )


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
