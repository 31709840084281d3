"""Lesson 03: figures of the recorded races between the two classes, and the exercises."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from helpers.teaching.checks import WrongAnswer, exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.envs.costly import CostlyEnv as CostlyEnv
from helpers.teaching.figures import COLOURS, figure
from helpers.teaching.live.calculators import collection_calculator as collection_calculator

CLASSES = ("DummyVecEnv", "SubprocVecEnv")
Span = tuple[str, float, float]
"""What an env did ("step" or "reset"), and when it began and ended, in seconds."""


def mean_times(race: Mapping[str, Any]) -> tuple[float, float]:
    """Each class's milliseconds for a vector step, in one race of `benchmarks/bottlenecks.py`."""
    return float(np.mean(race["ms"]["Dummy"])), float(np.mean(race["ms"]["Subproc"]))


def speed_ups(
    title: str, xlabel: str, lines: Mapping[str, Mapping[float, float]], xticks: Sequence[float]
) -> Figure:
    """Two lines of `SubprocVecEnv`'s speed as a multiple of `DummyVecEnv`'s, against a cost."""
    fig, ax = figure(title, height=3.9)
    for (name, ratios), style in zip(lines.items(), ("o-", "s--"), strict=True):
        ax.loglog(list(ratios), list(ratios.values()), style, color="#333333", label=name)
    low, high = ax.get_ylim()[0] / 1.4, ax.get_ylim()[1] * 1.4
    for name, edge, corner, side in (
        ("DummyVecEnv", low, (0.98, 0.04), "right"),
        ("SubprocVecEnv", high, (0.02, 0.9), "left"),
    ):
        ax.axhspan(1, edge, color=COLOURS[name], alpha=0.1, lw=0)
        ax.text(*corner, f"{name} wins", color=COLOURS[name], ha=side, transform=ax.transAxes)
    yticks = (0.25, 0.5, 1, 2, 4, 8)
    ax.set_yticks(yticks, [f"×{tick:g}" for tick in yticks])
    ax.set_xticks(xticks, [f"{tick:g}" for tick in xticks])
    ax.minorticks_off()
    ax.set(xlabel=xlabel, ylabel="Subproc's speed ÷ Dummy's", ylim=(low, high))
    fig.legend(loc="outside lower center", ncols=2, handlelength=3)
    return fig


def timeline(records: Sequence[tuple[Sequence[float], Sequence[Sequence[Span]]]]) -> Figure:
    """When each env was busy.

    :param records: for each of `CLASSES`, the clock before the first vector step and after each
        one, and every env's spans.
    """
    totals = [1000 * (ticks[-1] - ticks[0]) for ticks, _ in records]
    finding = f"{CLASSES[np.argmin(totals)]} is {max(totals) / min(totals):.1f} times as fast"
    fig, axes = figure(f"In three vector steps, {finding}", rows=2, height=4.4, sharex=True)
    colours = {"step": COLOURS["env steps"], "reset": "#222222"}
    for ax, name, total, (ticks, envs) in zip(axes, CLASSES, totals, records, strict=True):
        for row, spans in enumerate(envs):
            for kind, began, ended in spans:
                if ticks[0] <= began <= ticks[-1]:
                    left, width = 1000 * (began - ticks[0]), 1000 * (ended - began)
                    ax.barh(row, width, 0.7, left, color=colours[kind], ec=colours[kind], lw=0.5)
        for tick in ticks[1:]:
            ax.axvline(1000 * (tick - ticks[0]), color="#333333", lw=1, ls=":")
        ax.set_title(f"{name}: {total:.1f} ms", loc="left", fontsize=12, weight="normal")
        ax.set_yticks(range(len(envs)), [f"env {row}" for row in range(len(envs))])
        ax.invert_yaxis()
    axes[1].set(xlabel="time (ms); dotted lines end each vector step", xlim=(0, max(totals) * 1.02))
    keys = [Patch(color=colour, label=f"busy in {kind}()") for kind, colour in colours.items()]
    fig.legend(handles=keys, loc="outside lower center", ncols=2)
    return fig


SIMULATORS = {
    "A": partial(CostlyEnv, reset_ms=400, waiting=True, episode_steps=250),
    "B": partial(CostlyEnv, obs_shape=(84, 84, 4), episode_steps=50),
    "C": partial(CostlyEnv, step_ms=2, waiting=True),
}
"""The envs that exercise 1 asks the reader to measure."""


@exercise
def check_faster_class(faster: Mapping[str, Any]) -> str:
    """`faster` gives the faster class, or its name, for each of `SIMULATORS`."""
    expect_labels(
        faster,
        {"A": "SubprocVecEnv", "B": "DummyVecEnv", "C": "SubprocVecEnv"},
        CLASSES,
        "Did you time both classes, and did each timing include everything that a long run does?",
    )
    return "C has slow steps. A has slow resets that coincide, which a short race never meets."


@exercise
def check_factory(make_env: Callable[[], gym.Env[Any, Any]], env_id: str) -> str:
    """`make_env()` makes the env `env_id` in a process where nobody has registered it."""
    spec, envs = gym.spec(env_id), []
    try:
        for _ in range(2):
            gym.registry.pop(env_id, None)
            envs.append(make_env())
    except gym.error.UnregisteredEnv:
        raise WrongAnswer(f"A new worker's registry has no {env_id}.") from None
    finally:
        gym.registry[env_id] = spec
    env, other = envs
    expect(isinstance(env, gym.Env), "The function must return the env.")
    expect(env.unwrapped is not other.unwrapped, "Two calls gave one env. Each needs a new one.")
    registered = gym.make(spec)
    same_start = np.array_equal(env.reset(seed=0)[0], registered.reset(seed=0)[0])
    expect(same_start, f"On the same seed, your env does not start where {env_id} does.")
    for step in range(1, (spec.max_episode_steps or 1) + 1):
        got, wanted = env.step(0)[3], registered.step(0)[3]
        expect(got == wanted, f"On step {step}, truncated is {got}, and {env_id} gives {wanted}.")
    return "The function carries all that a worker needs."
