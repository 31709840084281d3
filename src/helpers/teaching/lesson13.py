"""Lesson 13: a game that one frame cannot describe, its frame stacks, and the exercises' checks."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from helpers.teaching.checks import exercise, expect
from helpers.teaching.figures import COLOURS, figure

WIDTH, FALL_STEPS = 100.0, 5
BALL_SPEED, PADDLE_SPEED, REACH = 8.0, 12.0, 6.0
SCREEN = 36  # pixels each way, the least that SB3's default CNN takes


class Catch(gym.Env[np.ndarray, np.ndarray]):
    """A ball falls for five steps while it drifts sideways. Move the paddle under it.

    The observation is the ball's position and height and the paddle's position, in centimetres,
    or with `pixels` a grey picture of the same. The action, from -1 to 1, moves the paddle. The
    last step costs the distance to the ball in metres, and its `info["is_success"]` tells of a catch.
    """

    def __init__(self, pixels: bool = False) -> None:
        self.pixels = pixels
        self.observation_space = (
            gym.spaces.Box(0, 255, (SCREEN, SCREEN, 1), np.uint8)
            if pixels
            else gym.spaces.Box(0, WIDTH, (3,), np.float32)
        )
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.ball, self.drift, self.paddle, self.steps_left = 0.0, 0.0, 0.0, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Drop a new ball from near the middle."""
        super().reset(seed=seed)
        margin = FALL_STEPS * BALL_SPEED
        self.ball = self.np_random.uniform(margin, WIDTH - margin)
        self.drift = self.np_random.uniform(-BALL_SPEED, BALL_SPEED)
        self.paddle, self.steps_left = WIDTH / 2, FALL_STEPS
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move the paddle, and let the ball fall."""
        self.paddle += PADDLE_SPEED * min(max(float(action[0]), -1), 1)
        self.paddle = min(max(self.paddle, 0), WIDTH)
        self.ball += self.drift
        self.steps_left -= 1
        if self.steps_left > 0:
            return self._observe(), 0.0, False, False, {}
        miss = abs(self.ball - self.paddle)
        return self._observe(), -miss / 100, True, False, {"is_success": miss < REACH}

    def _observe(self) -> np.ndarray:
        height = WIDTH * self.steps_left / FALL_STEPS
        if not self.pixels:
            return np.array([self.ball, height, self.paddle], np.float32)
        screen = np.zeros((SCREEN, SCREEN, 1), np.uint8)
        places = np.array([self.ball, WIDTH - height, self.paddle]) / WIDTH * (SCREEN - 2)
        column, row, paddle = places.astype(int)
        screen[-1, max(paddle - 1, 0) : paddle + 3] = 128
        screen[row : row + 2, column : column + 2] = 255
        return screen


def stack_at(stacks: Sequence[np.ndarray], step: int) -> Figure:
    """The frames of `stacks[step - 1]`, which has shape (frames, height, width), side by side."""
    stack = stacks[step - 1]
    blank = [not frame.any() for frame in stack]
    title = f"At step {step}, padding fills {sum(blank)} of the {len(stack)} places"
    fig, axes = figure(title, columns=len(stack), height=2.3)
    for index, (ax, frame) in enumerate(zip(axes, stack, strict=True)):
        ax.imshow(frame, cmap="gray", vmin=0, vmax=255)
        age = len(stack) - 1 - index
        ax.set(xticks=[], yticks=[], xlabel=f"{age} back" if age else "newest")
        if blank[index]:
            middle = {"ha": "center", "va": "center", "transform": ax.transAxes}
            ax.text(0.5, 0.5, "padding", color=COLOURS["orange"], **middle)
    return fig


@exercise
def check_push(answer: Callable[[np.ndarray, np.ndarray, bool], Any]) -> str:
    """`answer(stack, frame, is_first)` must give the next observation of a `VecFrameStack`."""
    for pixels, n_stack in ((False, 4), (False, 2), (True, 4)):
        frames: Any = make_vec_env(Catch, seed=0, env_kwargs={"pixels": pixels})
        sb3: Any = VecFrameStack(frames, n_stack)
        wanted = sb3.reset()[0].copy()
        stack, width = np.zeros_like(wanted), frames.observation_space.shape[-1]
        for count in range(2 * FALL_STEPS):
            episode, step = divmod(count, FALL_STEPS)
            frame = wanted[..., -width:]
            given = np.asarray(answer(stack, frame.copy(), step == 0))
            where = (
                f"For frames of shape {frame.shape}, at step {step + 1} of episode {episode + 1}"
            )
            expect(given.shape == wanted.shape, f"{where}, the result has shape {given.shape}.")
            expect(
                np.array_equal(given[..., -width:], frame), f"{where}, the new frame is not last."
            )
            expect(np.array_equal(given, wanted), f"{where}, the older frames differ from SB3's.")
            expect(not pixels or given.dtype == np.uint8, f"The pixels have become {given.dtype}.")
            stack, wanted = wanted, sb3.step(np.ones((1, 1)))[0][0].copy()
    return "It matches VecFrameStack, for vectors and for images."


def _screen_and_sensor() -> gym.Env[Any, Any]:
    game = Catch(pixels=True)
    space = gym.spaces.Dict(screen=game.observation_space, paddle=gym.spaces.Box(0, WIDTH, (1,)))
    return gym.wrappers.TransformObservation(
        game, lambda screen: {"screen": screen, "paddle": np.array([game.paddle])}, space
    )


@exercise
def check_wrap(answer: Callable[[VecEnv], Any]) -> str:
    """`answer(venv)` must stack, transpose, and then normalize the sensor alone."""
    yours, bare = (make_vec_env(_screen_and_sensor, 2, seed=0) for _ in range(2))
    given = answer(yours)
    wanted: Any = VecNormalize(VecTransposeImage(VecFrameStack(bare, 4)), norm_obs_keys=["paddle"])
    expect(isinstance(given, VecNormalize), "SAC needs VecNormalize as the outermost wrapper.")
    for venv in (given, wanted):
        venv.reset()
    got, right = (venv.step(np.ones((2, 1)))[0] for venv in (given, wanted))
    expect(got["screen"].dtype == np.uint8, f"The pixels have become {got['screen'].dtype}.")
    for key in right:
        shape, should = got[key].shape[1:], right[key].shape[1:]
        expect(shape == should, f"{key!r} has shape {shape}, and should have {should}.")
        expect(np.allclose(got[key], right[key]), f"{key!r} is not scaled as it should be.")
    return "The pixels stay uint8, and only the sensor is normalized."
