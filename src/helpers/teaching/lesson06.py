"""Lesson 06: what wrong statistics cost, and the checks of its exercises."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator, PercentFormatter
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.drawings.blocks import arrow, block, canvas
from helpers.teaching.drawings.spread import spread, spread_legend
from helpers.teaching.envs.cartpole import CARTPOLE_PPO as CARTPOLE_PPO
from helpers.teaching.envs.cartpole import GAIN, OFFSET, millimetre_cartpole
from helpers.teaching.envs.playback import playback, watch
from helpers.teaching.figures import COLOURS, figure
from helpers.teaching.live.cartpole import cartpole_lab as cartpole_lab

# For each set-up of the recorded study: a label that needs no lesson around it, and a colour.
_SETUPS = {
    "missing": ("no\nVecNormalize", "missing"),
    "doubled": ("normalized\ntwice", "doubled"),
    "new": ("a new wrapper,\nleft updating", "new"),
    "re-estimated": ("re-estimated,\nthen frozen", "green"),
}
_MISTAKES = {"A": "foreign", "B": "doubled", "C": "missing", "D": "new, frozen", "E": "right"}
_TINY_PPO: dict[str, Any] = dict(n_steps=8, batch_size=16, n_epochs=1, seed=0, device="cpu")


def shared_or_stale() -> Figure:
    """Which objects the wrapper and the model point to, when they share them and when not."""
    fig, ax = canvas("A zip is current only while the model and the wrapper share", height=3.4)
    for y, heading in ((0.74, "Shared"), (0.16, "Not shared")):
        ax.text(0, y + 0.19, heading, fontweight="bold")
        block(ax, (0.1, y), "wrapper")
        block(ax, (0.915, y), "model", "green")
    block(ax, (0.5, 0.74), "statistics,\nupdating", "right")
    arrow(ax, (0.19, 0.74), (0.4, 0.74))
    arrow(ax, (0.84, 0.74), (0.6, 0.74))
    block(ax, (0.38, 0.16), "statistics,\nupdating", "right")
    block(ax, (0.64, 0.16), "a copy,\nstale", "wrong")
    arrow(ax, (0.19, 0.16), (0.28, 0.16))
    arrow(ax, (0.84, 0.16), (0.72, 0.16))
    return fig


def skill_kept(title: str, skills: Mapping[str, Sequence[float]]) -> Figure:
    """A row for each wrong set-up, with a dot for each agent's skill under it."""
    fig, ax = figure(title, height=4.3)
    for row, (name, (_, colour)) in enumerate(_SETUPS.items()):
        spread(ax, row, skills[name], colour)
    ax.axvline(0, color=COLOURS["reference"], ls=":", lw=1.5)
    ax.axvline(1, color=COLOURS["right"], lw=1.5)
    for x, text, colour in ((0, "random actions", "reference"), (1, "own statistics", "right")):
        ax.text(x, -0.55, text, color=COLOURS[colour], ha="center", va="bottom", fontsize=11)
    ax.set_yticks(range(len(_SETUPS)), [label for label, _ in _SETUPS.values()])
    ax.set(ylim=(len(_SETUPS) - 0.5, -0.5), xlabel="skill that the same weights keep")
    ax.set_xlim(right=max(1.3, ax.get_xlim()[1]))
    ax.xaxis.set_major_locator(MultipleLocator(0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    spread_legend(fig, "one agent")
    return fig


def unlabelled_inputs() -> dict[str, np.ndarray]:
    """What a policy receives under five set-ups, for the same readings of shape (200, 4)."""
    metres = np.random.default_rng(0).normal(0, [0.2, 0.4, 0.06, 0.5], (200, 4))
    readings = metres * GAIN + OFFSET

    def frozen(fitted_on: np.ndarray, venv: VecEnv) -> VecNormalize:
        wrapper: Any = VecNormalize(venv, training=False)
        wrapper.obs_rms.mean, wrapper.obs_rms.var = fitted_on.mean(axis=0), fitted_on.var(axis=0)
        return wrapper

    setups = {
        "right": frozen(readings, playback(readings)),
        "missing": playback(readings),
        "new, frozen": VecNormalize(playback(readings), training=False),
        "foreign": frozen(metres, playback(readings)),
        "doubled": frozen(readings, VecNormalize(playback(readings))),
    }
    return {letter: watch(setups[name]) for letter, name in _MISTAKES.items()}


@exercise
def check_mistakes(names: Mapping[str, str | None]) -> str:
    """`names` must give the set-up behind each letter of `unlabelled_inputs()`."""
    expect_labels(
        names,
        _MISTAKES,
        _MISTAKES.values(),
        "Each label is used once, and one feature cannot tell all five apart. For each set-up, work "
        "out what becomes of a position of 2,400 and of an angle of 0.06.",
    )
    return "You can tell these mistakes from the policy's inputs alone, without playing an episode."


def _resume(folder: Path, venv: VecEnv, steps: int) -> PPO:
    wrapper = VecNormalize.load(str(folder / "vecnormalize.pkl"), venv)
    wrapper.training = wrapper.norm_reward = True
    model = PPO.load(folder / "model.zip", wrapper, device="cpu")
    return model.learn(steps, reset_num_timesteps=False)


def _what_happened(model: Any, bare: VecEnv) -> dict[str, float]:
    """What a model did since it was loaded onto `bare`."""
    wrapper = model.get_vec_normalize_env()
    expect(wrapper is not None, "The model's env has no VecNormalize.")
    expect(wrapper.venv is bare, "Put one VecNormalize around the env that you are given.")
    return {
        "The number of env steps taken": sum(bare.env_method("get_total_steps")),
        "The count of the observation statistics": wrapper.obs_rms.count,
        "The count of the reward statistics": wrapper.ret_rms.count,
        "The mean reward that the agent learned from": model.rollout_buffer.rewards.mean(),
        "The step counter when training resumed": model._num_timesteps_at_start,
        "The step counter at the end": model.num_timesteps,
    }


@exercise
def check_resume(answer: Callable[[Path, VecEnv, int], PPO]) -> str:
    """`answer(folder, venv, steps)` must train on as the solution does, from files saved frozen."""
    for before, more in ((64, 16), (96, 32)):
        first, ours, theirs = (make_vec_env(millimetre_cartpole, 2, seed=0) for _ in range(3))
        with TemporaryDirectory() as name:
            folder, wrapper = Path(name), VecNormalize(first)
            PPO("MlpPolicy", wrapper, **_TINY_PPO).learn(before).save(folder / "model.zip")
            wrapper.training = wrapper.norm_reward = False
            wrapper.save(str(folder / "vecnormalize.pkl"))
            solution = _resume(folder, ours, more)
            model: Any = answer(folder, theirs, more)
        expect(isinstance(model, PPO), f"Return the model, not {type(model).__name__}.")
        got = _what_happened(model, theirs)
        for what, wanted in _what_happened(solution, ours).items():
            expect(
                np.isclose(got[what], wanted, rtol=0.15),  # an answer may play other episodes
                f"{what} is {got[what]:.3g}. Resuming from step {before} for {more} more "
                f"should give {wanted:.3g}.",
            )
        apart = model.policy.parameters_to_vector() - solution.policy.parameters_to_vector()
        expect(np.abs(apart).max() < 0.05, "The weights do not continue from the saved ones.")
        inside, live = getattr(model, "statistics", {}), model.get_vec_normalize_env()
        for key in ("obs_rms", "ret_rms", "clip_obs", "epsilon"):
            expect(
                key in inside and inside[key] == getattr(live, key),
                f"It trains on as it should, but model.statistics lacks the wrapper's own {key}.",
            )
    return "The weights, the statistics and the step counter all carry on, in one file."
