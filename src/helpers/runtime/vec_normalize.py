"""Turn a `Normalizer` back into SB3's `VecNormalize`. The only file of `runtime` that needs SB3."""

from copy import deepcopy
from typing import Any

from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from helpers.runtime.moments import Moments
from helpers.runtime.spaces import describe_space
from helpers.runtime.statistics import Statistics
from helpers.runtime.wrapper import NORMALIZING_WRAPPERS, refuse_vector_env


def refuse_normalized(venv: VecEnv) -> None:
    """Stop statistics from being applied on top of others."""
    try:
        inner = [
            cls.__name__ for cls in NORMALIZING_WRAPPERS if any(venv.env_is_wrapped(cls) or ())
        ]
    except NotImplementedError:  # a simulator's own VecEnv, which has no Gymnasium envs to wrap
        inner = []
    if unwrap_vec_normalize(venv) or inner:
        raise ValueError(
            f"This env is already normalized by {inner[0] if inner else 'VecNormalize'}, so it "
            "would normalize twice. Pass it without that wrapper."
        )


def wrap(norm: Statistics, venv: VecEnv, training: bool) -> VecNormalize:
    """A `VecNormalize` around `venv`, with copies of the statistics and settings of `norm`."""
    refuse_vector_env(venv)
    if not isinstance(venv, VecEnv):
        raise ValueError(
            f"wrap needs a VecEnv, not {type(venv).__name__}. For a plain env, use FrozenNormalize."
        )
    if norm.norm_obs or unwrap_vec_normalize(venv):  # scaling rewards alone doubles nothing
        refuse_normalized(venv)
    if not norm.fits(describe_space(venv.observation_space)):
        raise ValueError(
            f"These statistics do not fit the observation space: {norm} and {venv.observation_space}."
        )
    keys = None if None in norm.moments or not norm.norm_obs else [str(key) for key in norm.moments]
    space = venv.observation_space
    venv.observation_space = deepcopy(space)  # VecNormalize edits a Dict space's images in place
    try:
        wrapper = VecNormalize(
            venv,
            training=training,
            norm_obs=norm.norm_obs,
            norm_reward=training and norm.norm_reward,
            clip_obs=norm.clip_obs,
            clip_reward=norm.clip_reward,
            gamma=norm.gamma,
            epsilon=norm.epsilon,
            norm_obs_keys=keys,
        )
    finally:
        venv.observation_space = space
    if norm.moments:
        running: dict[Any, RunningMeanStd] = {
            key: _running(moments) for key, moments in norm.moments.items()
        }
        vars(wrapper)["obs_rms"] = running.get(None, running)
    wrapper.ret_rms = _running(norm.returns)
    if not training:
        vars(wrapper)["norm_reward_in_training"] = norm.norm_reward  # so that a later save keeps it
    return wrapper


def _running(moments: Moments) -> RunningMeanStd:
    running = RunningMeanStd()
    running.mean, running.var = moments.mean.copy(), moments.var.copy()
    running.count = moments.count
    if moments.names:  # SB3 ignores them, but copies and saves them with the rest
        vars(running)["names"] = list(moments.names)
    return running
