"""Lesson 08: three datasets, the scores that their statistics lead to, and the exercises."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.envs.fan import Fan as Fan
from helpers.teaching.envs.fan import Log
from helpers.teaching.envs.fan import make_logs as make_logs
from helpers.teaching.figures import COLOURS, figure

FAN_PPO: dict[str, Any] = dict(
    n_steps=8,
    batch_size=384,
    n_epochs=4,
    gamma=0.0,  # an action changes only its own reward
    ent_coef=0.01,
    learning_rate=2e-2,
    policy_kwargs=dict(net_arch=[16]),
    device="cpu",
)
"""PPO settings for 48 `Fan` envs."""
_SENSORS = ("stuck", "healthy", "new unit", "drifting")


def datasets(title: str, logs: Mapping[str, Sequence[Log]]) -> Figure:
    """For each task, the three machines' readings, coloured by the right action."""
    fig, axes = figure(title, len(logs), height=4.0, sharex=True)
    for ax, (task, parts) in zip(axes, logs.items(), strict=True):
        readings = np.concatenate([log.readings[:, 0] for log in parts])
        answers = np.concatenate([log.answers for log in parts])
        for chosen, label, colour in ((~answers, "fan off", "sky"), (answers, "fan on", "red")):
            ax.hist(readings[chosen], range(20, 106), color=COLOURS[colour], label=label)
        top = ax.get_ylim()[1]
        for log in parts:
            ax.text(log.readings.mean(), top, log.name, ha="center")
        ax.set(ylim=(0, top * 1.2), ylabel=f"{task}\ntask", yticks=[])
    fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    axes[-1].set_xlabel("temperature (°C)")
    return fig


def scores(
    title: str, steps: Sequence[int], runs: Mapping[tuple[str, str], Sequence[Sequence[float]]]
) -> Figure:
    """A panel for each task, and in it a line for each seed of each kind of statistics."""
    tasks, kinds = (list(dict.fromkeys(names)) for names in zip(*runs, strict=True))
    fig, axes = figure(title, columns=len(tasks), height=4.2, sharey=True)
    styles = (("shared", ":"), ("precomputed", "--"), ("normalized", "-"))
    for ax, task in zip(axes, tasks, strict=True):
        for kind, (colour, line) in zip(kinds, styles, strict=True):
            first, *_ = ax.plot(steps, np.transpose(runs[task, kind]), line, color=COLOURS[colour])
            first.set_label(kind)
        ax.set_title(f"{task} task", loc="left", fontsize=12, fontweight="normal")
        ax.set_xlabel("env steps")
    axes[0].set(ylabel="right actions (a coin gets 50%)", ylim=(0.4, 1.02))
    axes[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return fig


@exercise
def check_pool(pool: Callable[[np.ndarray, np.ndarray, np.ndarray], Any]) -> str:
    """`pool(means, variances, counts)` gives the mean and variance of all the rows together."""
    rng = np.random.default_rng(0)
    for sizes in ([100, 300, 1600], [700, 20], [50, 400, 90, 10]):
        parts = [rng.normal(rng.uniform(-30, 90), rng.uniform(1, 9), size) for size in sizes]
        means, variances = np.array([(part.mean(), part.var()) for part in parts]).T
        given, rows = pool(means, variances, np.array(sizes)), np.concatenate(parts)
        expect(np.shape(given) == (2,), "Return two numbers: the mean and the variance.")
        for name, got, wanted in zip(
            ("mean", "variance"), given, (rows.mean(), rows.var()), strict=True
        ):
            expect(
                np.isclose(got, wanted),
                f"For sites with {sizes} rows your {name} is {got:.1f}, and that of all the rows "
                f"together is {wanted:.1f}.",
            )
    return "Most of that variance lies between the sites, which an average of variances misses."


def sensor_month() -> np.ndarray:
    """A month of normalized inputs from four sensors, with shape (30 days, 200 readings, 4)."""
    month = np.random.default_rng(0).normal(size=(30, 200, len(_SENSORS)))
    month[12:, :, _SENSORS.index("stuck")] = 0.02
    month[21:, :, _SENSORS.index("new unit")] += 26
    month[:, :, _SENSORS.index("drifting")] -= np.linspace(0, 1.5, 30)[:, None]
    return np.clip(month, -10, 10)


@exercise
def check_sensors(columns: Mapping[str, int | None]) -> str:
    """`columns` gives the column of `sensor_month()` that fits each description."""
    truth = {name: str(column) for column, name in enumerate(_SENSORS)}
    expect_labels(
        columns,
        truth,
        truth.values(),
        "Each column is used once. Follow it from day to day, with more than one summary.",
    )
    return "Each fault needed its own alarm: the clip rate, the mean input or the spread."
