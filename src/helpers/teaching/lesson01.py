"""Lesson 01: what a vector step returns, the order of wrappers, and the exercises."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit, TransformReward
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from helpers.teaching.checks import exercise, expect
from helpers.teaching.envs.corridor import WAIT as WAIT
from helpers.teaching.envs.corridor import WALK as WALK
from helpers.teaching.envs.corridor import Corridor as Corridor
from helpers.teaching.figures import COLOURS, figure


def corridors(
    step: int, obs: np.ndarray, dones: np.ndarray, infos: Sequence[dict[str, Any]], goal: int
) -> Figure:
    """What one vector step of some Corridors returned."""
    ended = np.flatnonzero(dones)
    names = f"env{'s' * (len(ended) > 1)} {' and '.join(map(str, ended))}"
    finding = f"{names} finished, and obs is back at 0" if len(ended) else "no episode ends"
    fig, ax = figure(f"Step {step}: {finding}", height=3.4)
    blue, orange = COLOURS["blue"], COLOURS["orange"]
    for row, info in enumerate(infos):
        for cell in range(goal + 1):
            shade = to_rgba(COLOURS["green"], 0.25) if cell == goal else "#eeeeee"
            ax.add_patch(Rectangle((cell - 0.46, row - 0.36), 0.92, 0.72, color=shade, lw=0))
        note = f"done: {dones[row]}"
        if dones[row]:
            note += f"\nTimeLimit.truncated:\n{info['TimeLimit.truncated']}"
            ax.plot(info["terminal_observation"], row, "D", color=orange, ms=15)
        ax.text(goal + 0.6, row, note, va="center", fontsize=11)
    ax.plot(obs[:, 0], range(len(obs)), "o", color=blue, ms=17, label="obs")
    ax.plot([], [], "D", color=orange, ms=15, label='info["terminal_observation"]')
    ax.set(xlim=(-0.5, goal + 3.2), ylim=(len(obs) - 0.5, -0.5))
    ax.set_xticks(range(goal + 1), [*map(str, range(goal)), f"{goal}: goal"])
    ax.set_yticks(range(len(obs)), [f"env {row}" for row in range(len(obs))])
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    fig.legend(loc="outside lower center", ncols=2, markerscale=0.7)
    return fig


def wrapper_stack() -> Figure:
    """Gymnasium wrappers around each env, a VecEnv around those, and a VecEnv wrapper outside."""
    fig, ax = figure("Each wrapper sees only what comes from inside it", height=3.4)
    boxes = [
        ((0, 0), 12, 7.7, "VecNormalize: one wrapper for the batch", "purple"),
        ((0.3, 0.3), 11.4, 6.3, "DummyVecEnv: batches and auto-resets", "DummyVecEnv"),
    ]
    for left in (0.6, 6.15):
        boxes += [
            ((left, 0.6), 5.25, 4.9, "wrapper_class", "orange"),
            ((left + 0.3, 0.9), 4.65, 3.6, "Monitor", "green"),
            ((left + 0.6, 1.2), 4.05, 2.3, "TimeLimit", "grey"),
            ((left + 0.9, 1.5), 3.45, 1.0, "your env", "grey"),
        ]
    for corner, width, height, label, colour in boxes:
        for face in ("white", to_rgba(COLOURS[colour], 0.12)):
            ax.add_patch(Rectangle(corner, width, height, fc=face, ec=COLOURS[colour], lw=1.5))
        ax.text(corner[0] + 0.25, corner[1] + height - 0.52, label, va="center")
    ax.set(xlim=(-0.1, 12.1), ylim=(-0.1, 7.8))
    ax.set_axis_off()
    return fig


def _corridor(goal: int, limit: int) -> TimeLimit[Any, Any]:
    return TimeLimit(Corridor(goal), limit)


@exercise
def check_arrivals(arrivals: Callable[[np.ndarray, np.ndarray, Any], Any]) -> str:
    """`arrivals(obs, dones, infos)` gives the observation that each env's action led to."""
    venv = DummyVecEnv([partial(_corridor, *shape) for shape in [(2, 9), (9, 3), (3, 3), (5, 7)]])
    venv.reset()
    for actions in np.random.default_rng(0).choice([WAIT, WALK], (40, 4), p=[0.3, 0.7]):
        obs: Any
        obs, _, dones, infos = venv.step(actions)
        given = obs.copy()
        result = np.asarray(arrivals(given, dones.copy(), deepcopy(infos)))
        expect(result.shape == obs.shape, f"Return the shape {obs.shape}, not {result.shape}.")
        expect(np.array_equal(given, obs), "You wrote into obs, which the policy still needs.")
        for index, info in enumerate(infos):
            wanted, got = info.get("terminal_observation", obs[index])[0], result[index, 0]
            expect(
                got == wanted,
                f"Env {index}'s action led to cell {wanted:g}, and you report {got:g}. "
                f"Its episode {'ended on this step' if dones[index] else 'goes on'}.",
            )
    return "Each transition now ends where the action really led."


@exercise
def check_move_goal(move_goal: Callable[[VecEnv, int, int], object]) -> str:
    """`move_goal(venv, index, goal)` changes the goal that one wrapped Corridor uses."""
    for wrapper in (None, partial(TransformReward, func=float)):
        yours, solution = (
            make_vec_env(partial(_corridor, 4, 9), 3, wrapper_class=wrapper) for _ in range(2)
        )
        for venv in (yours, solution):
            venv.reset()
            venv.step(np.full(3, WALK))
        for index, goal in ((1, 7), (0, 2), (2, 5), (1, 3)):
            move_goal(yours, index, goal)
            solution.env_method("set_wrapper_attr", "goal", goal, indices=index)
            got, wanted = yours.env_method("steps_left"), solution.env_method("steps_left")
            expect(
                got == wanted,
                f"After moving env {index}'s goal to cell {goal}, the corridors have {got} steps "
                f"left, and with the solution {wanted}.",
            )
    return "The corridor itself has the new goal, and its neighbours keep theirs."
