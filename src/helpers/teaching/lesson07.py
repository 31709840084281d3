"""Lesson 07: where statistics go during an evaluation, and the checks of its exercises."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from stable_baselines3.common.vec_env import VecCheckNan, VecEnv, VecFrameStack, VecNormalize

from helpers.teaching.checks import exercise, expect
from helpers.teaching.drawings.blocks import arrow, block, canvas, note
from helpers.teaching.drawings.spread import spread, spread_legend
from helpers.teaching.envs.playback import playback, watch
from helpers.teaching.envs.thermostat import Thermostat as Thermostat
from helpers.teaching.evidence import iqm
from helpers.teaching.figures import COLOURS, figure

_TAPE = np.arange(12.0, dtype=np.float32).reshape(6, 2)
_SETTINGS: list[dict[str, Any]] = [{}, {"clip_obs": 3.0}, {"clip_obs": 50.0}, {"epsilon": 0.5}]


def what_travels() -> Figure:
    """What `EvalCallback` copies and saves, and what it leaves behind."""
    fig, ax = canvas("EvalCallback copies the statistics, and saves only the model", height=3.2)
    block(ax, (0.16, 0.82), "training\nVecNormalize", "updating")
    block(ax, (0.84, 0.82), "evaluation\nVecNormalize", "frozen")
    arrow(ax, (0.29, 0.82), (0.71, 0.82), "right")
    note(ax, (0.5, 0.91), "obs_rms, ret_rms")
    note(ax, (0.5, 0.72), "no settings, no freezing")
    arrow(ax, (0.16, 0.65), (0.16, 0.23), dashed=True)
    note(ax, (0.31, 0.44), "model.statistics")
    block(ax, (0.16, 0.12), "model", "green")
    arrow(ax, (0.24, 0.12), (0.69, 0.12), "green")
    note(ax, (0.47, 0.21), "on a new best")
    block(ax, (0.84, 0.12), "best_model.zip", "green")
    return fig


def changes(title: str, tasks: Sequence[Mapping[str, Any]]) -> Figure:
    """For each task of the recorded study, what the final statistics do to every seed's best model."""
    fig, axes = figure(title, len(tasks), height=2.0 + 1.5 * len(tasks), squeeze=False)
    rows = {"same": "the episodes\nthat chose it", "fresh": "fresh\nepisodes"}
    for ax, task in zip(axes[:, 0], tasks, strict=True):
        for row, starts in enumerate(rows):
            scores = [run[starts] for run in task["runs"]]
            spread(ax, row, [score["final"] - score["own"] for score in scores], "foreign")
        usual = iqm([run["logged"] for run in task["runs"]])
        heading = f"{task['task']}: logged return about {usual:.3g}"
        ax.set_title(heading, loc="left", fontsize=12, fontweight="normal")
        ax.axvline(0, color=COLOURS["right"], lw=1.5, zorder=0)
        ax.set_yticks(range(len(rows)), list(rows.values()))
        ax.set_ylim(len(rows) - 0.5, -0.5)
    axes[-1, 0].set_xlabel("return with the final statistics, minus its own")
    spread_legend(fig, "one seed")
    return fig


def _reward(venv: VecEnv) -> float:
    """What one step of a wrapped `playback` pays."""
    venv.reset()
    return float(venv.step(np.zeros(1, int))[1][0])


@exercise
def check_freeze(answer: Callable[[VecEnv], object]) -> str:
    """`answer(venv)` must freeze the `VecNormalize` at any depth, and allow for there being none."""
    for depth in range(4):
        inner: Any = VecNormalize(VecCheckNan(playback(_TAPE)))
        watch(inner)
        venv, count, wanted = inner, inner.obs_rms.count, inner.normalize_obs(_TAPE)
        for _ in range(depth):
            venv = VecFrameStack(venv, 2)
        answer(venv)
        reward, where = _reward(venv), f"With {depth} wrapper{'s' * (depth != 1)} outside it"
        expect(inner.obs_rms.count == count, f"{where}, VecNormalize still updates its statistics.")
        expect(reward == 1, f"{where}, rewards are still scaled.")
        expect(
            np.array_equal(inner.normalize_obs(_TAPE), wanted),
            "The policy's inputs have changed. It still needs them normalized as before.",
        )
    for plain in (playback(_TAPE), VecFrameStack(playback(_TAPE), 2)):
        try:
            answer(plain)
        except AttributeError:
            expect(False, "An env without VecNormalize made it fail. Do nothing in that case.")
    return "It freezes the wrapper wherever it sits."


@exercise
def check_sync(answer: Callable[[VecNormalize, VecNormalize], object]) -> str:
    """`answer(train, evaluation)` must make `evaluation` a frozen copy of `train`."""
    readings = np.concatenate([_TAPE, _TAPE * 100])
    for settings in _SETTINGS:
        train: Any = VecNormalize(playback(_TAPE), **settings)
        evaluation = VecNormalize(playback(_TAPE))
        watch(train)
        wanted = train.normalize_obs(readings)

        def gives_wanted(venv: VecNormalize, wanted: np.ndarray = wanted) -> bool:
            return np.allclose(np.asarray(venv.normalize_obs(readings)), wanted)

        answer(train, evaluation)
        expect(
            train.training and train.norm_reward and gives_wanted(train),
            "The training env changed. Change only the eval env.",
        )
        expect(
            gives_wanted(evaluation),
            "The eval env turns a reading into another input than the training env does"
            + (", when that was not built with the defaults." if settings else "."),
        )
        watch(train)
        expect(gives_wanted(evaluation), "The eval env's inputs move whenever training steps.")
        reward = _reward(evaluation)
        expect(gives_wanted(evaluation), "The eval env's statistics drift while it evaluates.")
        expect(reward == 1, "The eval env's rewards are still scaled.")
    return "The eval env is a frozen copy, with raw rewards."
