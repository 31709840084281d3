"""Checks for lesson 04: reading a profile, Amdahl's law, and a fair measure of a VecEnv's speed."""

from collections.abc import Callable, Mapping
from math import isclose
from numbers import Real
from typing import Any

from stable_baselines3.common.vec_env import DummyVecEnv

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.envs.costly import CostlyEnv
from helpers.training.profiling.stopwatch import PARTS

_REMEDIES = {"A": "more envs", "B": "quicker reset", "C": "larger batch_size"}


@exercise
def check_remedies(remedies: Mapping[str, str]) -> str:
    """`remedies` names the change that would speed up each of `mystery.slow_run`'s models most."""
    expect_labels(
        remedies,
        _REMEDIES,
        ("SubprocVecEnv", *_REMEDIES.values()),
        "Which part takes most of each run's time, and which part does your change shorten?",
    )
    return "Each change goes at the largest share, and none of the three needed SubprocVecEnv."


@exercise
def check_speedup(answer: Callable[[dict[str, float], float], float]) -> str:
    """For downloaded copies: `answer(seconds, factor)` must be the gain for the whole run."""
    for spent in ([6, 0, 1, 2, 1], [1, 0, 3, 12, 4], [2, 4, 1, 2, 1], [30, 9, 2, 5, 0.5]):
        seconds = dict(zip(PARTS, spent, strict=True))
        for factor in (1, 3, 10):
            new_total = sum(spent[:2]) / factor + sum(spent[2:])
            got = answer(dict(seconds), factor)
            expect(isinstance(got, Real), f"Return a number, not {type(got).__name__}.")
            expect(
                isclose(got, sum(spent) / new_total, rel_tol=1e-6),
                f"With a factor of {factor}, a run of {sum(spent):g} s would take {new_total:.3g} s, "
                f"which is not a gain of {got:.2f}. Its parts are {seconds}.",
            )
    return "Only the envs' share shrinks."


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
            f"A VecEnv of {n_envs} takes {1000 * step_seconds:g} ms for a step by `clock`, which is "
            f"{wanted:,.0f} env steps a second. You got {got:,.0f}.{slow_start if start_up else ''}",
        )
    return "It counts every env, and only the stepping."
