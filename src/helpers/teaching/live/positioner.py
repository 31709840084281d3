"""The positioner's actuators over time: live in the page, and as a still figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from helpers.runtime.policy import Policy
from helpers.teaching.envs.positioner import HOMING_SPEED, SPEED, TOLERANCE, TRAVEL, Positioner
from helpers.teaching.figures import COLOURS, figure, image_tag
from helpers.teaching.lesson import seeds
from helpers.teaching.live.agent import agent_settings, exported
from helpers.teaching.live.output import show_widget

_JOB_TICKS = 60  # long enough to pass the time limit and drive home


def positioner_lab(model: Any, stats: Any) -> None:
    """Display an agent of `Positioner` at work, in loops with and without auto-reset.

    :param model: the model, or its zip.
    :param stats: its statistics, in any form that `export_policy` takes.
    """
    network, machine = exported(model, stats), Positioner()
    if (network.mean.shape, network.action_space.shape) != ((4,), (2,)):
        raise ValueError("The agent must have the positioner's four readings and two actions.")
    settings = {
        **agent_settings(network),
        "travel": TRAVEL,
        "speed": SPEED,
        "homingSpeed": HOMING_SPEED,
        "tolerance": TOLERANCE,
        "maxSteps": machine.max_steps,
        "jobTicks": _JOB_TICKS,
    }
    policy, (obs, _), over = Policy(network), machine.reset(seed=seeds(1)[0]), False
    while not over:
        obs, _, terminated, truncated, _ = machine.step(policy(obs))
        over = terminated or truncated
    target = machine.target
    machine.reset()  # as a VecEnv would
    machine.wait_until(_JOB_TICKS)
    result = "When the episode ends, auto-reset drives the machine home"
    fig = actuators(result, {"VecEnv with auto-reset": machine}, target)
    alt = f"Two actuators' positions over time. {result}."
    show_widget("positioner", settings, image_tag(fig, alt), result)


def actuators(title: str, machines: Mapping[str, Positioner], target: np.ndarray) -> Figure:
    """One panel for each machine: both positions at every tick, with homing moves picked out."""
    rows = len(machines)
    fig, axes = figure(title, rows, height=1.35 * rows + 1.9, sharex=True, squeeze=False)
    for ax, (name, machine) in zip(axes[:, 0], machines.items(), strict=True):
        _panel(ax, machine, target)
        ax.set_title(name, loc="left", fontsize=12, fontweight="normal")
    axes[-1, 0].set_xlabel("time (steps)")
    labelled = {
        label: handle
        for ax in axes[:, 0]
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    fig.legend(labelled.values(), labelled.keys(), loc="outside lower center", ncols=2)
    return fig


def _panel(ax: Axes, machine: Positioner, target: np.ndarray) -> None:
    history = np.array(machine.history)
    for letter, path, style in zip("AB", history.T, ("-", "--"), strict=True):
        ax.plot(path, style, color=COLOURS["right"], label=f"actuator {letter}")
    for goal in target:
        band = goal - TOLERANCE, goal + TOLERANCE
        ax.axhspan(*band, color=COLOURS["grey"], alpha=0.25, lw=0, label="target")
    if machine.homing_ticks:
        first, last = machine.homing_ticks[0] - 1, machine.homing_ticks[-1]
        ticks = np.arange(first, last + 1)
        ax.plot(ticks, history[ticks], color=COLOURS["wrong"], lw=3, label="moved by reset()")
        ax.axvspan(first, last, color=COLOURS["wrong"], alpha=0.12, lw=0)
    ax.set(xlim=(0, len(history) - 1), ylim=(-8, TRAVEL + 8), yticks=[0, 100, 200], ylabel="mm")
