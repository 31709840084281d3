"""Work out what lies between the env's raw observation and the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.runtime.moments import Moments
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.spaces import Space, describe_space
from helpers.training.export.actor import CannotExport
from helpers.training.export.inputs import Input, find_input, frame_stack
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.recipe import Recipe, recipe_of
from helpers.training.sb3.stack import layers


@dataclass(frozen=True)
class Source:
    """A model, and the steps that its env's wrappers would take."""

    model: BaseAlgorithm
    inputs: dict[str | None, Input]  # by Dict key, or under None
    action_space: Space
    clip: float
    epsilon: float

    @property
    def n_stack(self) -> int:
        """How many frames the model sees at once."""
        return max(each.n_stack for each in self.inputs.values())

    def std(self, moments: Moments) -> np.ndarray:
        """What `VecNormalize` divides by."""
        return np.sqrt(moments.var + self.epsilon)


def find_wrappers(venv: VecEnv | None, recorded: Recipe, stats: Any) -> Recipe:
    """The wrappers of `venv`; or the `recorded` ones, if there is no env or it lacks their stack."""
    wrappers = recorded if venv is None else recipe_of(as_model_sees(venv))
    if frame_stack(recorded) and not frame_stack(wrappers):
        wrappers = recorded
    for step in wrappers:
        if "in_env" in step and stats is not False:
            raise CannotExport(
                f"Cannot export what {step['name']} does inside each env. Pass stats=False, and "
                "keep the env's wrappers when you deploy."
            )
        if "custom" in step and "in_env" not in step:
            raise CannotExport(
                f"Cannot export what the wrapper {step['name']} does. If it changes neither "
                "observations nor actions, use export_policy, and pass env= without it."
            )
    return wrappers


def find_source(
    model: BaseAlgorithm, norm: Normalizer | None, venv: VecEnv | None, wrappers: Recipe
) -> Source:
    """Follow each part of the model's input back to the env, which is `venv` if it is at hand."""
    seen, actions = describe_space(model.observation_space), describe_space(model.action_space)
    if seen is None or actions is None:
        raise CannotExport(
            f"Cannot export the spaces {model.observation_space} and {model.action_space}."
        )
    moments = norm.moments if norm and norm.norm_obs else {}
    if not moments.keys() <= seen.by_key.keys():
        raise ValueError(f"These statistics are not for the model's space: {norm} and {seen}.")
    raw = None if venv is None else describe_space(layers(venv)[-1].observation_space)
    if raw and raw.by_key.keys() != seen.by_key.keys():
        raise ValueError(f"Wrong observation space: the model has {seen}, and the env has {raw}.")
    inputs = {
        key: find_input(key, part, raw.by_key[key] if raw else None, wrappers, moments.get(key))
        for key, part in seen.by_key.items()
    }
    clip, epsilon = (norm.clip_obs, norm.epsilon) if norm else (np.inf, 0)
    return Source(model, inputs, actions, clip, epsilon)
