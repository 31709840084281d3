"""Lesson 06's laboratory: the trained agent balances its pole in the page."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from helpers.runtime.files import StrPath
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.policy import Policy
from helpers.teaching.envs.cartpole import FEATURES, GAIN, OFFSET, millimetre_cartpole
from helpers.teaching.figures import COLOURS, figure, image_tag
from helpers.teaching.lesson import seeds
from helpers.teaching.live.agent import agent_settings, exported
from helpers.teaching.live.output import show_widget


def cartpole_lab(model: Any, stats: Any, *, foreign: StrPath) -> None:
    """Display an agent of `millimetre_cartpole` playing live, with statistics that you can break.

    :param model: the model, or its zip.
    :param stats: its statistics, in any form that `export_policy` takes.
    :param foreign: the statistics file of another env that has four features.
    """
    network, other = exported(model, stats), Normalizer.load(foreign)
    if network.mean.shape != GAIN.shape or other.shapes != {None: GAIN.shape}:
        raise ValueError("The agent and the foreign statistics must have CartPole's four features.")
    settings = {
        **agent_settings(network),
        "foreign": {
            "mean": other.mean.tolist(),
            "std": np.sqrt(other.var + other.epsilon).tolist(),
            "clip": [other.clip_obs] * len(FEATURES),
        },
        "features": FEATURES,
        "gain": GAIN.tolist(),
        "offset": OFFSET.tolist(),
    }
    bare = replace(
        network,
        mean=np.zeros_like(network.mean),
        std=np.ones_like(network.std),
        clip=np.full_like(network.clip, np.inf),
    )
    tapes = {"right": _episode(Policy(network)), "missing": _episode(Policy(bare))}
    right, missing = (len(tape) - 1 for tape in tapes.values())
    result = f"The same weights last {right} steps with their statistics, and {missing} without"
    fig = _carts(result, {name: tape[min(missing, right)] for name, tape in tapes.items()})
    show_widget("cartpole", settings, image_tag(fig, f"Two carts with poles. {result}."), result)


def _episode(policy: Policy) -> np.ndarray:
    """The raw readings of one episode."""
    env = millimetre_cartpole()
    tape, over = [env.reset(seed=seeds(1)[0])[0]], False
    while not over:
        reading, _, terminated, truncated, _ = env.step(policy(tape[-1]))
        tape.append(reading)
        over = terminated or truncated
    return np.array(tape)


def _carts(title: str, readings: dict[str, np.ndarray]) -> Figure:
    """A cart and its pole for each raw reading, by a key of `COLOURS`."""
    fig, axes = figure(title, columns=len(readings), height=3.4)
    for ax, (name, (position, _, angle, _)) in zip(axes, readings.items(), strict=True):
        ax.add_patch(Rectangle((position - 200, 0), 400, 160, color=COLOURS[name]))
        pole = np.array([0, 1000])
        ax.plot(position + pole * np.sin(angle), 160 + pole * np.cos(angle), color="black", lw=5)
        ax.set(xlim=(1400, 3400), ylim=(0, 1300), yticks=[], aspect="equal", xlabel="position (mm)")
        ax.spines["left"].set_visible(False)
        ax.set_title(f"{name} statistics", fontsize=12, color=COLOURS[name])
    return fig
