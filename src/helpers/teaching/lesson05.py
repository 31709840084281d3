"""Lesson 05: what to normalize, a sensor that drops out, and a sound wrapper stack."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from stable_baselines3.common.envs import SimpleMultiObsEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor, VecNormalize

from helpers.teaching.checks import exercise, expect
from helpers.teaching.drawings.spread import spread, spread_legend
from helpers.teaching.envs.cartpole import CARTPOLE_PPO as CARTPOLE_PPO
from helpers.teaching.envs.cartpole import FEATURES as FEATURES
from helpers.teaching.envs.cartpole import millimetre_cartpole as millimetre_cartpole
from helpers.teaching.envs.playback import playback as playback
from helpers.teaching.envs.playback import watch as watch
from helpers.teaching.figures import COLOURS, figure

# What is normalized: its label, colour and line.
_MODES = {
    "none": ("neither", "raw", "--"),
    "observations": ("observations", "green", "-"),
    "rewards": ("rewards", "purple", ":"),
    "both": ("both", "normalized", "-."),
}


def learning_curves(
    title: str, steps: Sequence[int], curves: Mapping[str, Sequence[Sequence[float]]]
) -> Figure:
    """Each mode's returns, shape (seeds, steps): every seed thin, and the median thick."""
    fig, ax = figure(title)
    for name, runs in curves.items():
        label, colour, line = _MODES[name]
        style = {"color": COLOURS[colour], "ls": line}
        ax.plot(steps, np.transpose(runs), lw=1, alpha=0.5, **style)
        ax.plot(steps, np.median(runs, axis=0), lw=3, label=label, **style)
    ax.set(xlabel="env steps (thin: each seed, thick: median)", ylabel="return, last 20 episodes")
    ax.set_ylim(bottom=0)
    ax.legend(loc="upper left")
    return fig


def final_returns(title: str, tasks: Sequence[Mapping[str, Any]]) -> Figure:
    """A panel for each of the recorded study's six tasks, and in it a row for each mode."""
    fig, axes = figure(title, 3, 2, height=7, sharey=True, gridspec_kw={"wspace": 0.15})
    for ax, task in zip(axes.flat, tasks, strict=True):
        for row, (mode, returns) in enumerate(task["returns"].items()):
            spread(ax, row, returns, _MODES[mode][1])
        ax.set_yticks(range(len(_MODES)), [_MODES[mode][0] for mode in task["returns"]])
        ax.set_ylim(len(_MODES) - 0.5, -0.5)
        name = f"{task['algorithm']}, {task['task'].split('-')[0]}\n"
        name += f"{task['steps']:,} steps, {len(task['returns']['none'])} seeds"
        ax.set_title(name, loc="left", fontsize=11)
        ax.locator_params(axis="x", nbins=3)
    for ax in axes[-1]:
        ax.set_xlabel("final return")
    spread_legend(fig, "one seed")
    return fig


class Dropouts(gym.ObservationWrapper[Any, Any, Any]):
    """CartPole, whose pole sensor fails on one step in 100 and reports 9999 for both features."""

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1"))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        """What the sensors read."""
        failed = self.np_random.random() < 0.01
        return np.array([*observation[:2], 9999, 9999], np.float32) if failed else observation


@exercise
def check_dropouts(clean: Callable[[np.ndarray], Any], because: str | None) -> str:
    """`clean(obs)` keeps dropouts out of the statistics, and `because` says why that matters."""
    venv = DummyVecEnv([Dropouts])
    venv.seed(0)
    venv.reset()
    actions = np.random.default_rng(0).integers(2, size=(2000, 1))
    raw = np.array([np.asarray(venv.step(action)[0])[0] for action in actions])
    cleaned = np.array([clean(obs.copy()) for obs in raw], float)
    expect(cleaned.shape == raw.shape, "Return one observation, with all four features.")
    good = raw[:, 2] != 9999
    expect(np.allclose(cleaned[good], raw[good]), "You changed readings that were good.")
    solution = np.where(raw == 9999, 0, raw)
    for feature, (got, wanted) in enumerate(zip(cleaned.std(0), solution.std(0), strict=True)):
        expect(
            got < 2 * wanted,
            f"In random play, feature {feature} has a standard deviation of {got:,.2f} with your "
            f"function, and {wanted:.2f} with the solution.",
        )
    objections = {
        "a": "Your repair still gives the policy a wrong reading on those steps, and it learns.",
        "c": "The rewards are the same with and without your repair.",
    }
    choice = str(because).strip().lower()
    expect(choice == "b", objections.get(choice, 'The repair works. Now choose "a", "b" or "c".'))
    return "The statistics count a reading before it is clipped, so a few outliers hide the rest."


@exercise
def check_wrap(wrap: Callable[[VecEnv, float], VecEnv]) -> str:
    """`wrap(venv, gamma)` monitors raw rewards, and normalizes all but the image."""
    for gamma in (0.9, 0.995):
        env = SimpleMultiObsEnv(random_start=False)
        bare, twin = (DummyVecEnv([partial(deepcopy, env)]) for _ in range(2))
        yours: Any = wrap(bare, gamma)
        solution: Any = VecNormalize(VecMonitor(twin), gamma=gamma, norm_obs_keys=["vec"])
        expect(isinstance(yours, VecEnv), f"Return the wrapped env, not {type(yours).__name__}.")
        dtype = yours.reset()["img"].dtype
        expect(dtype == np.uint8, f"The image reaches the policy as {dtype}, so it gets no CNN.")
        solution.reset()
        done = False
        while not done:
            obs, reward, _, (info,) = yours.step(np.zeros(1, int))
            wanted_obs, wanted_reward, done, (wanted_info,) = solution.step(np.zeros(1, int))
            expect(np.allclose(obs["vec"], wanted_obs["vec"]), "Normalize the key 'vec', once.")
            expect(
                np.allclose(reward, wanted_reward),
                f"With gamma={gamma}, the agent gets a reward of {reward[0]:.4g}, and with the "
                f"solution {wanted_reward[0]:.4g}. Are rewards scaled, and with that discount?",
            )
        expect("episode" in info, "No episode is logged any more.")
        logged, true = info["episode"]["r"], wanted_info["episode"]["r"]
        expect(np.isclose(logged, true), f"A return of {true:.1f} is logged as {logged:.1f}.")
    return "The log has raw returns, the CNN gets an image, and there is one discount."
