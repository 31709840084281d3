"""Make the `VecNormalize` that SB3 pickles, with no env at hand."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import SPACES
from helpers.training.sb3.spaces import to_gymnasium


def as_wrapper(norm: Normalizer) -> VecNormalize:
    """`norm` around a stand-in env, with its flags as they are."""
    stand_in: gym.Env[Any, Any] = gym.Env()
    boxes: dict[Any, Any] = {k: gym.spaces.Box(-np.inf, np.inf, s) for k, s in norm.shapes.items()}
    stand_in.observation_space = (
        to_gymnasium(norm.observation_space)
        if norm.observation_space
        else boxes.get(None) or (gym.spaces.Dict(boxes) if boxes else gym.spaces.Discrete(1))
    )
    stand_in.action_space = (
        to_gymnasium(norm.action_space) if norm.action_space else gym.spaces.Discrete(1)
    )
    wrapper: VecNormalize = norm.wrap(DummyVecEnv([lambda: stand_in]), training=True)
    wrapper.training = norm.training
    # A wrapper that lacks a space takes it from the env that it is loaded onto.
    for name in SPACES:
        if getattr(norm, name) is None:
            delattr(wrapper, name)
    return wrapper
