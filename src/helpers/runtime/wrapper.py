"""`FrozenNormalize`: saved statistics on a plain Gymnasium env."""

from typing import Any

import gymnasium as gym
import numpy as np

from helpers.runtime.spaces import describe_space
from helpers.runtime.statistics import Statistics


class FrozenNormalize(gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Normalize a plain env's observations with fixed statistics.

    There is no VecEnv, so nothing resets until you call `reset`. Rewards stay raw.

    :param norm: a `Normalizer`.
    """

    def __init__(self, env: gym.Env[Any, Any], norm: Statistics) -> None:
        refuse_vector_env(env)
        if not isinstance(env, gym.Env):
            raise ValueError(
                f"FrozenNormalize wraps a Gymnasium env, not {type(env).__name__}. For a VecEnv, use norm.wrap."
            )
        if not isinstance(norm, Statistics):
            raise ValueError(
                f"Expected a Normalizer, not {type(norm).__name__}. For a file, use Normalizer.load."
            )
        inner = env
        while isinstance(inner, gym.Wrapper):
            if isinstance(inner, NORMALIZING_WRAPPERS):
                name = type(inner).__name__
                raise ValueError(f"This env is already normalized by {name}. Take that off.")
            inner = inner.env
        if not norm.fits(describe_space(env.observation_space)):
            raise ValueError(
                f"These statistics do not fit the observation space: {norm} and {env.observation_space}."
            )
        gym.utils.RecordConstructorArgs.__init__(self, norm=norm)
        gym.ObservationWrapper.__init__(self, env)
        self.norm = norm
        if norm.norm_obs:
            clip = np.float32(norm.clip_obs)
            boxes = {
                key: gym.spaces.Box(-clip, clip, norm.shapes[key], np.float32)
                for key in norm.moments
            }
            space = env.observation_space
            if isinstance(space, gym.spaces.Dict):
                self.observation_space = gym.spaces.Dict(
                    [(key, boxes.get(key, space[key])) for key in space.spaces]
                )
            else:
                self.observation_space = boxes[None]

    def observation(self, observation: Any) -> Any:
        """The normalized observation."""
        return self.norm(observation)


def refuse_vector_env(env: Any) -> None:
    """Name the adapter. Call this before testing for `gym.Env`, since an EnvPool is one too."""
    if isinstance(env, gym.vector.VectorEnv):
        raise ValueError(
            f"{type(env).__name__} is a Gymnasium vector env, which holds many envs and is no SB3 "
            "VecEnv. VectorEnvAdapter(env) makes it one."
        )


NORMALIZING_WRAPPERS = (FrozenNormalize, gym.wrappers.NormalizeObservation)
