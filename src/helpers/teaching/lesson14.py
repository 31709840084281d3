"""Lesson 14's figures, its rig with one more sensor, and its checks."""

from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from helpers.teaching.checks import exercise, expect
from helpers.teaching.envs.cartpole import CARTPOLE_PPO as CARTPOLE_PPO
from helpers.teaching.envs.cartpole import millimetre_cartpole as millimetre_cartpole
from helpers.teaching.figures import COLOURS, figure

OLD_FILE = resources.files("helpers.teaching") / "samples" / "sb3_1_1_vec_normalize.pkl"

# Each case is a mean, a standard deviation, clip_obs, and each env's input before clipping.
_UNCLIPPED = [(2400.0, 600.0, 10.0, [0.3, -1.2]), (-0.02, 0.05, 10.0, [1.5, -0.4, 0.9, 2.2])]
_CLIPPED = [
    (50.0, 4.0, 10.0, [25, 0.5, -1.0, 0.2]),
    (50.0, 4.0, 10.0, [0.7, -0.6, 1.1, -40]),
    (-3.0, 0.2, 5.0, [8, -7, 0.4, 1.9]),
]


def with_voltage() -> gym.Env[Any, Any]:
    """CartPole in millimetres, with a fifth sensor that reads 24,000 ± 200."""
    env = millimetre_cartpole()

    def read(obs: np.ndarray) -> np.ndarray:
        return np.append(obs, env.np_random.normal(24_000, 200)).astype(np.float32)

    return gym.wrappers.TransformObservation(env, read, gym.spaces.Box(-np.inf, np.inf, (5,)))


def line(raw: np.ndarray, seen: np.ndarray) -> Figure:
    """One feature's raw value in each env, against what the policy saw of it."""
    slope, height = np.polyfit(seen, raw, 1)
    ends = np.array([min(seen.min(), 0) - 0.3, max(seen.max(), 0) + 0.3])
    fig, ax = figure("The envs' last observations lie on a line, which gives the statistics")
    ax.plot(ends, height + slope * ends, color=COLOURS["grey"], lw=1, label=f"slope: {slope:.3f}")
    ax.plot(seen, raw, "o", color=COLOURS["right"], label="one env")
    ax.plot(0, height, "D", color=COLOURS["orange"], label=f"height at 0: {height:.3f}")
    ax.set(xlabel="position as the policy saw it (standard deviations)", ylabel="raw position")
    ax.legend()
    return fig


def skills(study: Mapping[str, Any]) -> Figure:
    """Each agent of `benchmarks/recovery.py`, re-estimated and after the search."""
    agents = sorted(study["agents"], key=lambda agent: agent["skill"]["re-estimated"])
    kept = {way: summary["kept"] for way, summary in study["summary"].items()}
    before, after = ([100 * agent["skill"][way] for agent in agents] for way in kept)
    fig, ax = figure(
        f"The search restores {kept['recovered']} of {len(agents)} agents, "
        f"and re-estimating {kept['re-estimated']}",
        height=6.4,
    )
    rows = np.arange(len(agents))
    ax.axvline(80, color=COLOURS["reference"], lw=1, ls="--")
    ax.hlines(rows, before, after, color="#cccccc")
    ax.plot(before, rows, "s", ms=8, color=COLOURS["updating"], label="re-estimated")
    ax.plot(after, rows, "o", color=COLOURS["right"], label="search")
    names = [agent["name"].replace("Continuous", "Cont.") for agent in agents]
    ax.set_yticks(rows, names, fontsize=11)
    ax.set_xlabel("skill (%); the dashes mark 80")
    fig.legend(loc="outside lower center", ncols=2)
    return fig


@exercise
def check_line(answer: Callable[[np.ndarray, np.ndarray, float], Any]) -> str:
    """`answer(raw, seen, clip_obs)` must give one feature's mean and standard deviation."""
    for mean, std, clip, scores in _UNCLIPPED + _CLIPPED:
        seen = np.clip(scores, -clip, clip).astype(np.float32)
        got = answer(mean + std * np.array(scores), seen.copy(), clip)
        expect(np.shape(got) == (2,), "Return two numbers: the mean and the standard deviation.")
        expect(
            np.allclose(got, (mean, std), rtol=1e-3),
            f"With clip_obs={clip:g} and the inputs {seen}, you get a mean of {got[0]:.4g} and a "
            f"standard deviation of {got[1]:.4g}. They were {mean:g} and {std:g}.",
        )
    return "Clipped points no longer bend the line."


@exercise
def check_drop_sensor(answer: Callable[[np.ndarray, np.ndarray, np.ndarray, int], Any]) -> str:
    """`answer(weight, mean, var, index)` must act as if that sensor always read its mean."""
    rng = np.random.default_rng(0)
    for units, features, index in ((6, 4, 3), (6, 4, 0), (5, 5, 2)):
        weight = rng.normal(size=(units, features))
        mean, var = rng.uniform(10, 100, (2, features))
        obs, kept = rng.uniform(10, 100, features), np.arange(features) != index
        wanted = weight @ ((np.where(kept, obs, mean) - mean) / np.sqrt(var))
        got = answer(weight.copy(), mean.copy(), var.copy(), index)
        expect(
            isinstance(got, tuple | list) and len(got) == 3, "Return the weight, mean and variance."
        )
        new_weight, new_mean, new_var = map(np.asarray, got)
        shapes = new_weight.shape, new_mean.shape, new_var.shape
        expect(
            shapes == ((units, features - 1), (features - 1,), (features - 1,)),
            f"A layer of {units} units now gets {features - 1} inputs, and your three arrays have "
            f"the shapes {shapes}.",
        )
        expect(
            np.allclose(new_weight @ ((obs[kept] - new_mean) / np.sqrt(new_var)), wanted),
            f"Without sensor {index} of {features}, the other sensors no longer act as they did.",
        )
    return "The other sensors act as before, and the lost one as if it always read its mean."
