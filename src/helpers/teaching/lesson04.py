"""Lesson 04's figures, slow runs and checks. Reading this file spoils the first exercise."""

from collections.abc import Callable, Mapping
from functools import partial
from math import isclose
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.envs.costly import CostlyEnv
from helpers.teaching.figures import COLOURS, figure
from helpers.teaching.live.calculators import amdahl_calculator as amdahl_calculator
from helpers.training.profiling import Profile as Profile

ZOO_MEAN, ZOO_STD = 5819, 664  # PPO on HalfCheetah-v3, from RL Zoo's benchmark.md
_REMEDIES = {"A": "more envs", "B": "quicker reset", "C": "larger batch_size"}


def time_split(title: str, profiles: Mapping[str, Profile]) -> Figure:
    """One stacked bar of shares for each profile, with its speed beside it."""
    fig, ax = figure(title, height=1.8 + 0.4 * len(profiles))
    left = np.zeros(len(profiles))
    for part in next(iter(profiles.values())).shares:
        shares = [profile.shares[part] for profile in profiles.values()]
        bars = ax.barh(list(profiles), shares, left=left, color=COLOURS[part], label=part)
        left += shares
    speeds = (profile.steps / sum(profile.seconds.values()) for profile in profiles.values())
    ax.bar_label(bars, [f"{speed:,.0f}/s" for speed in speeds], padding=4)
    ax.set(xlim=(0, 1.28), xticks=[0, 0.5, 1], xlabel="share of wall time")
    ax.spines["bottom"].set_bounds(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.invert_yaxis()
    fig.legend(loc="outside lower center", ncols=3)
    return fig


def cheetah_curve(run: Mapping[str, Any]) -> Figure:
    """The learning curve from `benchmarks/halfcheetah.py`, against wall time."""
    minutes = [point["seconds"] / 60 for point in run["curve"]]
    fig, ax = figure(f"A million steps took {minutes[-1]:.0f} minutes (one seed, recorded)")
    ax.axhspan(ZOO_MEAN - ZOO_STD, ZOO_MEAN + ZOO_STD, color=COLOURS["reference"], alpha=0.2, lw=0)
    ax.text(0.5, ZOO_MEAN, "RL Zoo's final return", va="center")
    ax.plot(minutes, [point["training_return"] for point in run["curve"]], marker=".")
    ax.set(
        xlim=(0, None),
        xlabel="wall time (minutes)",
        ylabel="mean return of the last\n20 training episodes",
    )
    return fig


def slow_run(name: str) -> PPO:
    """The model of run "A", "B" or "C", ready to train."""
    # The env, n_envs, n_steps, n_epochs and batch_size.
    runs: dict[str, tuple[Callable[[], CostlyEnv], int, int, int, int]] = {
        "A": (CostlyEnv, 1, 128, 1, 128),
        "B": (partial(CostlyEnv, reset_ms=700, waiting=True, episode_steps=32), 1, 32, 2, 32),
        "C": (partial(CostlyEnv, step_ms=0.2, waiting=True), 8, 16, 10, 16),
    }
    if name not in runs:
        raise ValueError(f"name must be one of {list(runs)}, not {name!r}.")
    make_env, n_envs, n_steps, n_epochs, batch_size = runs[name]
    return PPO(
        "MlpPolicy",
        make_vec_env(make_env, n_envs),
        n_steps=n_steps,
        n_epochs=n_epochs,
        batch_size=batch_size,
        device="cpu",
    )


@exercise
def check_remedies(remedies: Mapping[str, str]) -> str:
    """`remedies` names the change that would speed up each of `slow_run`'s models most."""
    expect_labels(
        remedies,
        _REMEDIES,
        ("SubprocVecEnv", *_REMEDIES.values()),
        "Which part takes most of each run's time, and which part does your change shorten?",
    )
    return "Each change goes at the largest share, and none of the three needed SubprocVecEnv."


class _TimedVecEnv(DummyVecEnv):
    """Moves its own clock on: by `step_seconds` for a step, and by `start_up` for a reset."""

    def __init__(self, n_envs: int, step_seconds: float, start_up: float) -> None:
        super().__init__([CostlyEnv] * n_envs)
        self.step_seconds, self.start_up, self.now = step_seconds, start_up, 0.0

    def started(self) -> "_TimedVecEnv":
        self.now += self.start_up
        return self

    def clock(self) -> float:
        return self.now

    def reset(self) -> Any:
        self.now += self.start_up  # workers that are still importing reply late
        return super().reset()

    def step_wait(self) -> Any:
        self.now += self.step_seconds
        return super().step_wait()


@exercise
def check_steps_per_second(answer: Callable[..., float]) -> str:
    """`answer(make_venv, steps, clock)` must count every env's steps, and leave start-up out."""
    cases = [
        (4, 0.01, 0, 50),
        (1, 0.002, 0, 20),
        (7, 0.05, 0, 33),
        (2, 0.01, 3, 50),
        (5, 0.1, 1, 9),
    ]
    for n_envs, step_seconds, start_up, steps in cases:
        venv = _TimedVecEnv(n_envs, step_seconds, start_up)
        got, wanted = answer(venv.started, steps, venv.clock), n_envs / step_seconds
        expect(isinstance(got, Real), f"Return a number, not {type(got).__name__}.")
        slow_start = f" Its workers were slow to start, and the run was {steps} steps long."
        expect(
            isclose(got, wanted, rel_tol=1e-3),
            f"By the given clock, a VecEnv of {n_envs} takes {1000 * step_seconds:g} ms a step, or "
            f"{wanted:,.0f} env steps a second. You got {got:,.0f}.{slow_start if start_up else ''}",
        )
    return "It counts every env, and only the stepping."
