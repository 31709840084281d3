"""Lesson 02: what more envs gain and cost, in figures and exercises."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from helpers.teaching.checks import exercise, expect
from helpers.teaching.drawings.spread import spread, spread_legend
from helpers.teaching.envs.thermostat import Thermostat as Thermostat
from helpers.teaching.evidence import iqm
from helpers.teaching.figures import COLOURS, figure
from helpers.teaching.live.calculators import schedule_calculator as schedule_calculator

THERMOSTAT_PPO: dict[str, Any] = dict(
    gamma=0.8,  # an action's effect on the room fades within a few steps
    gae_lambda=0.8,
    batch_size=80,
    n_epochs=4,
    learning_rate=3e-3,
    policy_kwargs=dict(net_arch=[32], log_std_init=-1),
    device="cpu",
)
_LINES = (("red", "o-"), ("blue", "s--"), ("purple", "^-."), ("green", "D-"))


def room_error(model: PPO) -> float:
    """The room's mean distance from 20 °C under `model`, in seven kinds of weather."""
    venv = DummyVecEnv([partial(Thermostat, outside=each) for each in np.linspace(5, 35, 7)])
    obs: Any = venv.reset()
    distances = []
    for _ in range(12):
        obs, _, _, infos = venv.step(model.predict(obs, deterministic=True)[0])
        distances += [abs(info["room"] - 20) for info in infos]
    return float(np.mean(distances))


def batching(title: str, rows: Sequence[Mapping[str, float]]) -> Figure:
    """What an env step costs in the policy and in the env, from `benchmarks/bottlenecks.py`."""
    fig, ax = figure(title, height=3.2)
    labels = [f"{row['n_envs']} env{'s' * (row['n_envs'] > 1)}" for row in rows]
    policy = np.array([1000 * row["policy_ms"] / row["n_envs"] for row in rows])
    envs = np.array([1000 * row["envs_ms"] / row["n_envs"] for row in rows])
    ax.barh(labels, envs, color=COLOURS["env steps"], label="stepping the env")
    bars = ax.barh(
        labels, policy, left=envs, color=COLOURS["policy inference"], label="choosing the action"
    )
    ax.bar_label(bars, [f"{total:.0f}" for total in policy + envs], padding=4)
    ax.set(xlabel="time for one env step (µs)", xlim=(0, 1.12 * max(policy + envs)))
    ax.invert_yaxis()
    ax.legend(loc="lower right")
    return fig


def curves(
    title: str, runs: Mapping[tuple[int, int], Sequence[Any]], xlabels: Sequence[str], ylabel: str
) -> Figure:
    """A panel for each of `xlabels`, with every seed thin and their interquartile mean bold.

    :param runs: for each (n_envs, n_steps), a curve for each seed. Each point of a curve has a
        value for each of `xlabels`, and then the score.
    """
    fig, axes = figure(title, columns=len(xlabels), height=4.2, sharey=True, squeeze=False)
    for ((n_envs, n_steps), seeds), (colour, line) in zip(runs.items(), _LINES, strict=False):
        points, tint = np.array(seeds), COLOURS[colour]
        middle = np.apply_along_axis(iqm, 0, points)
        label = f"{n_envs} env{'s' * (n_envs > 1)} × {n_steps} steps"
        for column, ax in enumerate(axes[0]):
            ax.plot(points[..., column].T, points[..., -1].T, color=tint, lw=0.7, alpha=0.3)
            ax.plot(middle[:, column], middle[:, -1], line, color=tint, ms=4, label=label)
            ax.set_xlabel(xlabels[column])
    axes[0, 0].set(ylabel=ylabel, ylim=(0, None))
    fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return fig


def rollout_shapes(title: str, returns: Mapping[tuple[int, int], Sequence[float]]) -> Figure:
    """A row of final returns for each (n_envs, n_steps)."""
    fig, ax = figure(title, height=3.4)
    for row, values in enumerate(returns.values()):
        spread(ax, row, values, "blue")
    ax.set_yticks(range(len(returns)), [f"{envs} envs × {steps} steps" for envs, steps in returns])
    ax.invert_yaxis()
    ax.set_xlabel("final return")
    ax.locator_params(axis="x", nbins=4)
    spread_legend(fig, "one seed")
    return fig


@exercise
def check_one_env(model: PPO, because: str | None) -> str:
    """`model` learned `Thermostat` from 960 steps of one env, and `because` says what helped."""
    expect(model.n_envs == 1, f"You have only one env, and this agent trained on {model.n_envs}.")
    expect(model.num_timesteps <= 960, f"It took {model.num_timesteps:,} steps, and you have 960.")
    solution = PPO("MlpPolicy", Thermostat(16), n_steps=160, seed=model.seed, **THERMOSTAT_PPO)
    got, wanted = room_error(model), room_error(solution.learn(960))
    expect(
        got < wanted + 1,
        f"Your room is {got:.1f} °C off, and the solution's {wanted:.1f} °C on the same seed.",
    )
    objections = {
        "a": "The solution makes as many gradient steps as the agent that you started with.",
        "c": "The score is measured in the same seven kinds of weather, however you train.",
    }
    choice = str(because).strip().lower()
    expect(choice == "b", objections.get(choice, 'It has learned. Now choose "a", "b" or "c".'))
    return "What helps is the number of situations in a rollout. More envs are one way to get them."


def _in_env_steps(settings: Mapping[str, int], n_envs: int) -> dict[str, float]:
    """The schedule that `settings` give."""
    between_updates = n_envs * settings["train_freq"] / settings["gradient_steps"]
    return {
        "env steps between evaluations": n_envs * settings["eval_freq"],
        "samples in a rollout": n_envs * settings["n_steps"],
        "env steps for each gradient step": between_updates,
        "samples in a batch": settings["batch_size"],
    }


@exercise
def check_rescale(rescale: Callable[[dict[str, int], int], Mapping[str, int]]) -> str:
    """`rescale(settings, n_envs)` keeps the schedule that `settings` gave with one env."""
    keys = ("n_steps", "batch_size", "gradient_steps", "train_freq", "eval_freq")
    tuned = ((1024, 64, 2, 4, 6400), (2048, 128, 1, 1, 32))
    for values, n_envs in itertools.product(tuned, (4, 1, 32, 256)):
        old = dict(zip(keys, values, strict=True))
        new = rescale(dict(old), n_envs)
        expect(isinstance(new, Mapping) and set(new) == set(old), "Return a dict with those keys.")
        for name, value in new.items():
            expect(
                isinstance(value, Integral) and value >= 1,
                f"With {n_envs} envs, {name} is {value}. It must be an int from 1 up.",
            )
        solution = old | {
            "n_steps": max(old["n_steps"] // n_envs, 16),
            "gradient_steps": old["gradient_steps"] * n_envs,
            "eval_freq": max(old["eval_freq"] // n_envs, 1),
        }
        got = _in_env_steps(new, n_envs)
        for name, wanted in _in_env_steps(solution, n_envs).items():
            expect(
                got[name] == wanted,
                f"With {n_envs} envs you have {got[name]:g} {name}, and the solution {wanted:g}.",
            )
    return "The rollout, the updates for each env step and the evaluations keep their schedule."
