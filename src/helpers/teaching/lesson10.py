"""Lesson 10: the three steps from a reading to an action, and the checks of its exercises."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.drawings.blocks import arrow, block, canvas, note
from helpers.teaching.envs.positioner import HOLDING_PPO as HOLDING_PPO
from helpers.teaching.envs.positioner import TOLERANCE as TOLERANCE
from helpers.teaching.envs.positioner import Positioner as Positioner
from helpers.teaching.figures import COLOURS, figure

Controller = Callable[[np.ndarray], np.ndarray]
_LEFT_OUT = {"A": "observation clip", "B": "normalization", "C": "nothing", "D": "action clip"}
_WEIGHT = np.array([[0.06, -0.05, 0.2, 0.0], [-0.04, 0.07, 0.0, 0.2]])


def three_steps() -> Figure:
    """What the agent does, and the part of it that a naive export keeps."""
    fig, ax = canvas("The network is one step of three", height=2.7)
    steps = {0.15: "1. normalize\nand clip", 0.5: "2. the\nnetwork", 0.85: "3. clip or\nrescale"}
    for (x, text), owner in zip(steps.items(), ("VecNormalize", "policy", "predict"), strict=True):
        block(ax, (x, 0.68), text, "right")
        note(ax, (x, 0.95), owner)
    arrow(ax, (0.27, 0.68), (0.41, 0.68))
    arrow(ax, (0.59, 0.68), (0.75, 0.68))
    for left, right, y, text, colour in (
        (0.41, 0.59, 0.44, "a naive export", "wrong"),
        (0.03, 0.95, 0.2, "the agent: raw reading in, the env's action out", "right"),
    ):
        ax.plot([left, left, right, right], [y + 0.04, y, y, y + 0.04], color=COLOURS[colour])
        note(ax, (0.5, y - 0.08), text)
    return fig


def export_at_work(title: str, agent: np.ndarray, export: np.ndarray) -> Figure:
    """The same job done by the agent and by an export.

    :param agent: (steps, 2): the larger distance to go in mm, and the larger speed command.
    :param export: the same for the export.
    """
    fig, (top, bottom) = figure(title, 2, height=5, sharex=True)
    top.axhspan(0, TOLERANCE, color=COLOURS["grey"], alpha=0.25, lw=0, label="allowed")
    bottom.axhspan(0, 1, color=COLOURS["grey"], alpha=0.25, lw=0)
    for column, ax in enumerate((top, bottom)):
        ax.plot(agent[:, column], color=COLOURS["right"], lw=4, label="the agent")
        ax.plot(export[:, column], "--", color=COLOURS["wrong"], label="the export")
    top.set(ylim=(0, max(30, 1.2 * export[len(export) // 2 :, 0].max())))
    top.set(ylabel="distance from\ntarget (mm)")
    bottom.set(ylim=(0, None), xlabel="time (steps)", ylabel="size of the\nspeed command")
    fig.legend(*top.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return fig


@exercise
def check_to_env_action(answer: Callable[[np.ndarray, np.ndarray, np.ndarray], Any]) -> str:
    """`answer(squashed, low, high)` must map -1 to `low` and 1 to `high`, in a straight line."""
    rng = np.random.default_rng(0)
    valve = np.array([0.0]), np.array([100.0])
    cases = [(np.array([value]), *valve) for value in (-1.0, 1.0, 0.0, 0.5)]
    for size in (2, 3, 5):
        bottom = rng.uniform(-20, 20, size).round()
        cases.append((rng.uniform(-1, 1, size).round(2), bottom, bottom + rng.integers(1, 9, size)))
    for squashed, low, high in cases:
        got = np.asarray(answer(squashed.copy(), low.copy(), high.copy()))
        wanted = low + (squashed + 1) / 2 * (high - low)
        expect(
            got.shape == wanted.shape and np.allclose(got, wanted, atol=1e-5),
            f"For actions from {low} to {high}, predict turns {squashed} into {wanted}. "
            f"You give {got}.",
        )
    return "Every value lands where predict puts it."


def _controller(raw: np.ndarray, left_out: str) -> np.ndarray:
    x = np.asarray(raw, float)
    if left_out != "normalization":
        x = (x - 100) / 20
        if left_out != "observation clip":
            x = x.clip(-10, 10)
    action: np.ndarray = x @ _WEIGHT.T
    return action if left_out == "action clip" else action.clip(-1, 1)


def four_exports() -> tuple[Controller, dict[str, Controller]]:
    """An agent whose four readings trained at 100 ± 20, and four exports of it."""
    exports: dict[str, Controller] = {
        name: partial(_controller, left_out=step) for name, step in _LEFT_OUT.items()
    }
    return partial(_controller, left_out="nothing"), exports


@exercise
def check_exports(left_out: Mapping[str, str]) -> str:
    """`left_out` must say what each of `four_exports` lacks."""
    expect_labels(
        left_out,
        _LEFT_OUT,
        _LEFT_OUT.values(),
        "On which readings would each step change anything? Does your test have those?",
    )
    return "Two of the faults show only on readings that a test of ordinary ones never has."
