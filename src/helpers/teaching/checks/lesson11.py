"""Checks for lesson 11: finding the statistics, and refusing those that are not ready."""

from collections.abc import Callable
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecCheckNan, VecEnv, VecFrameStack, VecNormalize

from helpers.teaching.checks import WrongAnswer, exercise, expect


def _bare() -> VecEnv:
    return make_vec_env("CartPole-v1")


def _buried(venv: VecEnv) -> VecEnv:
    return VecCheckNan(VecFrameStack(venv, 1))


@exercise
def check_find_statistics(answer: Callable[[PPO, VecEnv], Any]) -> str:
    """`answer(model, eval_env)` must prefer the eval env's wrapper to the model's."""
    own, theirs = VecNormalize(_bare()), VecNormalize(_bare())
    trained, loaded = (PPO("MlpPolicy", env, device="cpu") for env in (_buried(own), _bare()))
    loaded.env = None
    for model, env, wanted, case in (
        (loaded, theirs, theirs, "a loaded model, and an eval env that is a VecNormalize"),
        (loaded, VecCheckNan(theirs), theirs, "an eval env with a wrapper around its VecNormalize"),
        (loaded, _buried(theirs), theirs, "an eval env with two wrappers around its VecNormalize"),
        (trained, theirs, theirs, "a model and an eval env that each have a VecNormalize"),
        (trained, _bare(), own, "a model that has just trained, and a bare eval env"),
        (loaded, _buried(_bare()), None, "a loaded model, and an eval env with no VecNormalize"),
    ):
        expect(answer(model, env) is wanted, f"It returns the wrong thing for {case}.")
    return "It finds the wrapper for trained and loaded models alike."


def _wrapper(count: int, training: bool = False, norm_reward: bool = False) -> Any:
    norm: Any = VecNormalize(_bare(), training=training, norm_reward=norm_reward)
    norm.obs_rms.count = count
    return norm


@exercise
def check_ready_to_share(answer: Callable[[PPO, VecNormalize | None], Any]) -> str:
    """`answer(model, norm)` must accept only frozen, trained statistics with raw rewards."""
    model = PPO("MlpPolicy", _bare(), device="cpu")
    for steps in (1000, 200, 30_000):
        model.num_timesteps = steps
        for count in (steps + 1, steps * 55 // 100, steps // 2, steps * 45 // 100, 1):
            ready = count >= steps / 2
            expect(
                bool(answer(model, _wrapper(count))) == ready,
                f"It {'refuses' if ready else 'lets through'} frozen statistics with a count of "
                f"{count:,}, for a model of {steps:,} steps.",
            )
        for norm, what in (
            (_wrapper(steps, training=True), "a wrapper that is still updating"),
            (_wrapper(steps, norm_reward=True), "a wrapper that still scales rewards"),
        ):
            expect(not answer(model, norm), f"It lets through {what}.")
    try:
        expect(not answer(model, None), "It lets through missing statistics.")
    except AttributeError:
        raise WrongAnswer("It fails for an env with no VecNormalize, where norm is None.") from None
    return "Only frozen, trained statistics get through."
