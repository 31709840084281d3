"""Figures for lesson 04: shares of time, and the recorded benchmarks.

`amdahl` serves downloaded copies of the lesson that have no calculator.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from helpers.teaching.figures import COLOURS, figure
from helpers.training.profiling import Profile

ZOO_MEAN, ZOO_STD = 5819, 664  # PPO on HalfCheetah-v3, from RL Zoo's benchmark.md
_TIE = 1.1  # speeds this close are within the noise between turns


def time_split(title: str, profiles: Mapping[str, Profile]) -> Figure:
    """One stacked bar of shares for each profile, with its speed beside it."""
    fig, ax = figure(title, height=1.8 + 0.4 * len(profiles))
    left = np.zeros(len(profiles))
    for part in next(iter(profiles.values())).shares:
        shares = [profile.shares[part] for profile in profiles.values()]
        bars = ax.barh(list(profiles), shares, left=left, color=COLOURS[part], label=part)
        left += shares
    ax.bar_label(bars, [f"{p.steps / p.total:,.0f}/s" for p in profiles.values()], padding=4)
    ax.set(xlim=(0, 1.28), xticks=[0, 0.5, 1], xlabel="share of wall time")
    ax.spines["bottom"].set_bounds(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.invert_yaxis()
    fig.legend(loc="outside lower center", ncols=3)
    return fig


def training_speeds(title: str, rates: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """For each algorithm and change, a bar for the median speed and a dot for each turn."""
    fig, axes = figure(title, rows=len(rates), height=7.4)
    same, less = COLOURS["reference"], COLOURS["gradient updates"]
    for ax, (algorithm, changes) in zip(axes, rates.items(), strict=True):
        for row, (change, turns) in enumerate(changes.items()):
            is_setting = "=" in change  # such as "n_epochs=5"
            ax.barh(row, np.median(turns), color=less if is_setting else same, alpha=0.6)
            ax.plot(turns, [row] * len(turns), ".", color="#222222", ms=5)
            beside = ax.get_yaxis_transform()
            ax.text(
                1.13, row, f"{np.median(turns):,.0f}", ha="right", va="center", transform=beside
            )
        ax.set_yticks(range(len(changes)), list(changes))
        ax.set_title(algorithm, loc="left", fontsize=12)
        ax.invert_yaxis()
    axes[-1].set_xlabel("env steps a second while training")
    keys = {"same updates": same, "changes what is learned": less}
    handles = [Patch(color=colour, alpha=0.6, label=label) for label, colour in keys.items()]
    fig.legend(handles=handles, loc="outside lower center", ncols=2)
    return fig


def times_to_target(title: str, result: Mapping[str, Any]) -> Figure:
    """A panel for each task of `benchmarks/time_to_return.py`, with a mark for each seed."""
    colours = {"defaults": "reference", "RL Zoo": "orange", "SBX": "purple", "recipe": "blue"}
    fig, axes = figure(title, 2, 2, height=5.8, sharex=True, sharey=True)
    for ax, (task, by) in zip(axes.flat, result["tasks"].items(), strict=True):
        for row, (name, colour) in enumerate(colours.items()):
            runs = by[name]
            heights = row + np.linspace(-0.25, 0.25, len(runs["seconds"]))
            for seconds, height, reached in zip(
                runs["seconds"], heights, runs["reached"], strict=True
            ):
                mark = "o" if reached else ">"
                fill = "full" if reached else "none"
                ax.plot(seconds, height, mark, ms=5.5, color=COLOURS[colour], fillstyle=fill)
        ax.set_title(f"{task}\nto {result['targets'][task]}", loc="left", fontsize=11)
        ax.set(xscale="log", xlim=(0.8, 130), ylim=(len(colours) - 0.5, -0.5))
        ax.set_xticks([1, 10, 100], ["1", "10", "100"])
        ax.set_yticks(range(len(colours)), list(colours))
    for ax in axes[-1]:
        ax.set_xlabel("seconds (log scale)")
    grey = COLOURS["grey"]
    keys = [
        Line2D([], [], marker="o", ls="", color=grey, label="a seed got there"),
        Line2D(
            [], [], marker=">", ls="", color=grey, fillstyle="none", label="it ran out of steps"
        ),
    ]
    fig.legend(handles=keys, loc="outside lower center", ncols=2)
    return fig


def amdahl(percent: float, factor: float) -> Figure:
    """A run of 100 minutes, before and after its envs get `factor` times as fast."""
    envs, rest = np.array([percent, percent / factor]), 100 - percent
    gain = 100 / (rest + envs[1])
    fig, ax = figure(
        f"Envs {factor} times as fast make the run {gain:.2f} times as fast", height=2.6
    )
    ax.barh(["before", "after"], rest, color=COLOURS["the rest"], label="all the rest")
    bars = ax.barh(["before", "after"], envs, left=rest, color=COLOURS["env steps"], label="envs")
    ax.bar_label(bars, [f"{rest + each:.0f}" for each in envs], padding=4)
    ax.set(xlim=(0, 110), xlabel="minutes")
    ax.invert_yaxis()
    fig.legend(loc="outside lower center", ncols=2)
    return fig


def leads(result: Mapping[str, Any]) -> Figure:
    """`GroupedVecEnv` against the faster of SB3's classes, from `benchmarks/vec_envs.py`."""
    rows = [row for row in result["stepping"] if row["n_envs"] == 16]
    cores = result["machine"]["cores"]
    fig, ax = figure(
        f"GroupedVecEnv wins on steps of middling cost, and loses on those that wait (16 envs, {cores} cores)"
    )
    names, values = [row["env"] for row in rows], [row["lead"] for row in rows]
    colours = []
    for row in rows:
        rival = max(("Dummy", "Subproc"), key=row["rates"].get)
        if 1 / _TIE < row["lead"] < _TIE:
            colours.append("reference")
        else:
            colours.append("GroupedVecEnv" if row["lead"] > 1 else f"{rival}VecEnv")
    bars = ax.barh(names, values, color=[COLOURS[name] for name in colours])
    keys = [
        Patch(color=COLOURS[name], label="a tie" if name == "reference" else f"{name} wins")
        for name in dict.fromkeys(colours)
    ]
    fig.legend(handles=keys, loc="outside lower center", ncols=3, columnspacing=1, handlelength=1)
    box = {"fc": "white", "ec": "none", "pad": 1}
    ax.bar_label(bars, fmt="%.2f ×", padding=4, bbox=box)
    ax.axvline(1, color=COLOURS["reference"], linestyle="--", linewidth=1.5)
    ax.set(xlim=(0, 1.2 * max(values)), xlabel="speed-up over the faster SB3 class")
    ax.invert_yaxis()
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
