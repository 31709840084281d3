"""Lesson 16: the autoreset modes, what a false transition teaches, and the exercises."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit, TransformObservation
from matplotlib.figure import Figure
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from helpers.teaching.checks import exercise, expect
from helpers.teaching.envs.corridor import WALK as WALK
from helpers.teaching.envs.corridor import Corridor as Corridor
from helpers.teaching.figures import COLOURS, figure

Call = tuple[str, int, str]  # the method, the cell that it returned, and a remark


def timeline(calls: Mapping[str, Sequence[Call]]) -> Figure:
    """A row of calls for each autoreset mode. A remark of "false" marks the false transition."""
    fig, ax = figure("In next-step mode, one step is really a reset", height=4)
    for row, (mode, own) in enumerate(calls.items()):
        ax.text(-0.4, row - 0.4, mode, fontweight="bold", va="center")
        for column, (method, cell, remark) in enumerate(own):
            colour = COLOURS["wrong" if remark == "false" else "right" if remark else "reference"]
            box = {"boxstyle": "round,pad=0.3", "fc": "white", "ec": colour, "lw": 2}
            ax.text(column, row, f"{method}\ncell {cell}", ha="center", va="center", bbox=box)
            note = "action ignored" if remark == "false" else remark
            ax.text(column, row + 0.33, note, ha="center", va="center", size=10, color=colour)
    ax.set(xlim=(-0.5, max(map(len, calls.values())) - 0.5), ylim=(len(calls) - 0.5, -0.55))
    ax.set_axis_off()
    return fig


def values(estimates: Mapping[str, Sequence[np.ndarray]]) -> Figure:
    """Each seed's estimate of the steps left from each cell, for the two kinds of data."""
    fig, ax = figure("False transitions make the goal look further away")
    for (name, runs), colour in zip(estimates.items(), ("right", "wrong"), strict=True):
        for run in runs:
            ax.plot(run, "o-", color=COLOURS[colour], ms=4, lw=1.2, alpha=0.7)
        ax.text(
            0.1, max(run[0] for run in runs) + 0.5, name, color=COLOURS[colour], fontweight="bold"
        )
    ax.set(xlabel="cell of the corridor", ylabel="learned steps to the goal")
    ax.set_ylim(0, 1.15 * max(run.max() for runs in estimates.values() for run in runs))
    return fig


@exercise
def check_real_steps(real_steps: Callable[[np.ndarray], Any]) -> str:
    """The answer marks the steps of a next-step vector env that are real transitions."""
    rng = np.random.default_rng(0)
    for shape in ((6, 1), (9, 3), (4, 4), (30, 2)):
        dones, real = np.zeros(shape, bool), np.ones(shape, bool)
        for step in range(shape[0]):
            real[step] = ~dones[step - 1] if step else True
            dones[step] = real[step] & (rng.random(shape[1]) < 0.4)
        dones[-1] = real[-1]
        given = dones.copy()
        answer = np.asarray(real_steps(given))
        expect(answer.shape == shape, f"Return one flag for each entry of dones: shape {shape}.")
        expect(np.array_equal(given, dones), "Your function changed dones.")
        if len(wrong := np.argwhere(answer.astype(bool) != real)):
            step, env = wrong[0]
            expect(False, f"Step {step} is marked wrongly for dones {dones[:, env].astype(int)}.")
    return "Code that learns from a next-step env must leave the other steps out."


def _corridors() -> Any:
    """Two corridors that number their cells from 1, since no factor would change a 0."""

    def corridor(goal: int, limit: int) -> Any:
        return TransformObservation(TimeLimit(Corridor(goal), limit), lambda obs: obs + 1, None)

    return DummyVecEnv([lambda: corridor(3, 5), lambda: corridor(9, 4)])


def _compare_endings(got: dict[str, Any], info: dict[str, Any], factor: float) -> None:
    expect(got.keys() >= info.keys(), "When an episode ends, a part of its info is lost.")
    last, unscaled = got["terminal_observation"], info["terminal_observation"]
    expect(
        not np.allclose(last, unscaled),
        "When an episode ends, SB3 reads an observation that is on another scale.",
    )
    expect(
        np.allclose(last, factor * unscaled),
        f"With a factor of {factor:g}, an episode ended on {unscaled}, and SB3 reads {last}.",
    )


@exercise
def check_rescaled(wrap: Callable[[VecEnv, float], Any]) -> str:
    """The answer multiplies every observation that a VecEnv hands out by a factor."""
    for factor in (0.1, 3.0):
        plain, wrapped = _corridors(), wrap(_corridors(), factor)
        expect(
            np.allclose(wrapped.reset(), factor * plain.reset()),
            "The observations from reset are wrong.",
        )
        for actions in np.random.default_rng(1).integers(2, size=(20, 2)):
            obs, rewards, dones, infos = plain.step(actions)
            got = wrapped.step(actions)
            expect(np.allclose(got[0], factor * obs), "The observations from step are wrong.")
            same = np.array_equal(got[1], rewards) and np.array_equal(got[2], dones)
            expect(same, "The rewards and the dones should pass through as they are.")
            for index in np.flatnonzero(dones):
                _compare_endings(got[3][index], infos[index], factor)
    return "The critic now sees a truncated episode's last observation on the right scale."
