"""Checks for lesson 09, on inference by hand."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from helpers.teaching.checks import WrongAnswer, exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.envs.positioner import Positioner
from helpers.teaching.envs.sorter import BELT_STEPS, SORTER_PPO, Sorter


def _wrapper(machine: Positioner, rng: np.random.Generator) -> Any:
    venv: Any = VecNormalize(DummyVecEnv([lambda: machine]), training=False)
    venv.obs_rms.mean, venv.obs_rms.var = rng.uniform(20, 80, 4), rng.uniform(400, 900, 4)
    return venv


def _off_limits(obs: np.ndarray) -> None:
    raise WrongAnswer("That calls normalize_obs, which a port to another language would not have.")


@exercise
def check_normalize(normalize: Callable[[np.ndarray, Any], Any]) -> str:
    """`normalize(obs, stats)` must equal `stats.normalize_obs(obs)`, whatever the settings."""
    rng = np.random.default_rng(0)
    usual, far = rng.uniform(0, 150, 4), np.array([9000, -9000, 40, 50])
    for case, reading, settings, constant in (
        ("an ordinary reading", usual, {}, False),
        ("a reading far from the mean", far, {}, False),
        ("a feature that never changed in training", usual, {}, True),
        ("a wrapper whose settings are not the defaults", far, {"clip_obs": 3.0}, False),
        ("a wrapper with another setting changed", usual, {"epsilon": 900.0}, False),
    ):
        stats, obs = _wrapper(Positioner(), rng), reading.astype(np.float32)
        vars(stats).update(settings)
        if constant:
            stats.obs_rms.mean[0], stats.obs_rms.var[0] = obs[0], 0.0
        wanted = stats.normalize_obs(obs)
        stats.normalize_obs = _off_limits
        with np.errstate(divide="ignore", invalid="ignore"):
            got = np.asarray(normalize(obs.copy(), stats))
        expect(got.shape == obs.shape, "Return an array of the same shape as the observation.")
        expect(
            np.allclose(got, wanted, atol=1e-5),
            f"For {case}, the wrapper gives {wanted.round(2)} and you give {got.round(2)}.",
        )
    return "It matches the wrapper on ordinary, extreme and constant features."


@exercise
def check_final_position(final_position: Callable[[Any, np.ndarray, Any], Any]) -> str:
    """`final_position(venv, obs, infos)` must give the last positions of the episode, in mm."""
    rng = np.random.default_rng(0)
    for steps in (3, 5, 8):
        machine = Positioner(max_steps=steps)
        venv = _wrapper(machine, rng)
        venv.seed(steps)
        venv.reset()
        for _ in range(steps):
            obs, _, _, infos = venv.step(rng.uniform(0.2, 1, (1, 2)))
        got = np.asarray(final_position(venv, obs, infos))
        expect(got.shape == (2,), f"Return the two positions, not shape {got.shape}.")
        expect(
            np.allclose(got, machine.history[steps], atol=1e-3),
            f"One job ended at {machine.history[steps].round(1)} mm, and you log {got.round(1)}. "
            "Which episode does your value belong to, and in which units is it?",
        )
    return "It logs where each job ended, although the machine is back at 0."


class _RecordedBelt(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the observation before each step, and the action of that step."""

    def __init__(self) -> None:
        super().__init__(Sorter())
        self.steps: list[tuple[np.ndarray, int]] = []
        self.reset(seed=0)

    def reset(self, **kwargs: Any) -> Any:
        self.obs, info = super().reset(**kwargs)
        return self.obs, info

    def step(self, action: Any) -> Any:
        self.steps.append((self.obs, int(np.asarray(action).item())))
        self.obs, *rest = super().step(action)
        return self.obs, *rest


class _RecordedModel:
    """An untrained recurrent model that keeps what each call of `predict` was given and gave."""

    def __init__(self) -> None:
        self.model = RecurrentPPO("MlpLstmPolicy", Sorter(), seed=0, **SORTER_PPO)
        self.calls: list[tuple[np.ndarray, int, Any]] = []

    def predict(self, observation: np.ndarray, *args: Any, **kwargs: Any) -> Any:
        expect(len(self.calls) < 20 * BELT_STEPS, "Your loop goes on long after the last parcel.")
        action, state = self.model.predict(observation, *args, **kwargs)
        self.calls.append((np.ravel(observation), int(action.item()), state))
        return action, state


@exercise
def check_sort_parcels(sort_parcels: Callable[[Any, Any, int], Any]) -> str:
    """`sort_parcels(model, env, parcels)` must keep the state in an episode and clear it after."""
    for parcels in (3, 6):
        spy, belt = _RecordedModel(), _RecordedBelt()
        sort_parcels(spy, belt, parcels)
        steps = parcels * BELT_STEPS
        expect(
            len(belt.steps) == len(spy.calls) == steps,
            f"{parcels} parcels take {steps} steps, each with one call of predict. You made "
            f"{len(belt.steps)} steps and {len(spy.calls)} calls.",
        )
        wanted: Any = None
        for index, (obs, action) in enumerate(belt.steps):
            given, chosen, state = spy.calls[index]
            parcel, step = divmod(index, BELT_STEPS)
            where = f"At step {step + 1} of parcel {parcel + 1}"
            expect(np.array_equal(given, obs), f"{where}, the policy gets an old observation.")
            expect(chosen == action, f"{where}, the env does not get the policy's action.")
            wanted = spy.model.predict(obs, wanted if step else None)[1]
            fault = "has lost this parcel's past" if step else "still holds the last parcel"
            expect(np.allclose(state, wanted, atol=1e-6), f"{where}, the memory {fault}.")
    return "The memory lasts for one parcel, and no longer."


class _NeverHomes(Positioner):
    def drive_home(self) -> None:
        """Stay."""


def three_rigs() -> dict[str, gym.Env[Any, Any]]:
    """Positioners that are set up in three ways, for `check_rigs`."""
    return {
        "A": gym.wrappers.TimeLimit(Positioner(terminate=False, max_steps=None), 250),
        "B": _NeverHomes(terminate=False, max_steps=25),
        "C": Positioner(max_steps=None),
    }


@exercise
def check_rigs(causes: Mapping[str, str]) -> str:
    """`causes` must say what sends each of `three_rigs` home within 300 steps."""
    expect_labels(
        causes,
        {"A": "time limit", "B": "nothing", "C": "arrival"},
        ("arrival", "time limit", "nothing"),
        "Did you run a whole job, and did you look at the machine as well as at dones?",
    )
    return "A short test misses a long time limit, and an episode can end without any movement."
