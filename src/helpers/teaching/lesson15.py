"""Lesson 15: where gradient updates happen, and the exercises."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from helpers.teaching.checks import exercise, expect
from helpers.teaching.drawings.blocks import arrow, block
from helpers.teaching.envs.fan import make_logs as make_logs
from helpers.teaching.figures import figure


def who_learns() -> Figure:
    """Three ways to use several processes. Orange boxes take gradient steps."""
    fig, axes = figure("Only the orange processes update weights", 3, height=5.2)
    layouts = [
        ("Separate scripts send whole models", "env + policy", "one file"),
        ("SubprocVecEnv's workers send observations", "env", "one policy, in the main process"),
        ("MPI-style ranks send gradients", "env + policy", "their average, sent back to all"),
    ]
    for ax, (name, worker, centre) in zip(axes, layouts, strict=True):
        learns = "policy" in worker
        for x in (0.2, 0.5, 0.8):
            block(ax, (x, 0.8), worker, "gradient updates" if learns else "env steps")
            arrow(ax, (x, 0.64), (0.5 + (x - 0.5) / 5, 0.38))
        block(ax, (0.5, 0.2), centre, "reference" if learns else "gradient updates")
        ax.set_title(name, loc="left", fontsize=12, fontweight="normal")
        ax.set_axis_off()
    return fig


@exercise
def check_seed_for(seed_for: Callable[[int, int], int]) -> str:
    """`seed_for(process, n_envs)` must give seeds under which no two processes share an env."""
    for n_envs in (1, 4, 16, 4096):
        owners: dict[int, int] = {}
        for process in range(6):
            seed = seed_for(process, n_envs)
            expect(
                isinstance(seed, Integral) and 0 <= seed < 2**32,
                f"A seed is a whole number from 0 to 2**32 - 1, not {seed!r}.",
            )
            expect(
                seed == seed_for(process, n_envs),
                "The same process gets another seed each time, so its run cannot be repeated.",
            )
            for env_seed in range(seed, seed + n_envs):
                owner = owners.setdefault(env_seed, process)
                expect(
                    owner == process,
                    f"With n_envs={n_envs}, processes {owner} and {process} both have an env "
                    f"with the seed {env_seed}.",
                )
    return "No two envs start alike, in any of the processes."


@exercise
def check_all_reduce(all_reduce: Callable[[np.ndarray, np.ndarray], Any]) -> str:
    """`all_reduce(gradients, batch_sizes)` must give the mean gradient over every rank's samples."""
    rng = np.random.default_rng(0)
    for sizes, weights in (([64, 64, 64], 2), ([8, 64, 200], 3), ([500, 20], 5)):
        samples = [rng.normal(rank, 1, (size, weights)) for rank, size in enumerate(sizes)]
        given = all_reduce(np.array([own.mean(axis=0) for own in samples]), np.array(sizes))
        expect(
            np.shape(given) == (weights,),
            f"Return one number for each of the {weights} weights, not the shape {np.shape(given)}.",
        )
        expect(
            np.allclose(given, np.concatenate(samples).mean(axis=0)),
            f"With batches of {sizes}, one process that held all the samples would get another gradient.",
        )
    return "Every sample counts once, whichever rank collected it."
