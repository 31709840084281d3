import numpy as np
import pytest
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage

from helpers.teaching.lesson13 import Catch, check_push, check_wrap


def joined(stack, frame, is_first):
    older = np.zeros_like(stack) if is_first else stack
    return np.concatenate([older[..., frame.shape[-1] :], frame], axis=-1)


def rolled(stack, frame, is_first):
    stack[:] = np.roll(stack, -frame.shape[-1], -1) * (not is_first)
    stack[..., -frame.shape[-1] :] = frame
    return stack


def shifted_in_place(stack, frame, is_first):
    width = frame.shape[-1]
    stack[..., :-width] = 0 if is_first else stack[..., width:]
    stack[..., -width:] = frame
    return stack


def repeats_the_first_frame(stack, frame, is_first):
    copies = stack.shape[-1] // frame.shape[-1]
    return np.tile(frame, copies) if is_first else joined(stack, frame, False)


@pytest.mark.parametrize(
    "answer, says",
    [
        (joined, "Correct."),
        (rolled, "Correct."),
        (shifted_in_place, "Correct."),
        (repeats_the_first_frame, "step 1 of episode 1, the older frames differ"),
        (lambda stack, frame, _: joined(stack, frame, False), "step 1 of episode 2"),
        (lambda s, f, _: np.concatenate([f, s[..., : -f.shape[-1]]], -1), "frame is not last"),
        (lambda s, f, first: np.concatenate([s * (not first), f], -1), "has shape"),
        (lambda s, f, first: np.concatenate([s[3:] * (not first), f]), "raised ValueError"),
        (lambda *args: joined(*args).astype(float), "become float64"),
    ],
)
def test_check_push(verdict, answer, says):
    assert says in verdict(check_push, answer)


def stacked(venv):
    return VecTransposeImage(VecFrameStack(venv, 4))


def sensor_only(venv):
    return VecNormalize(venv, norm_obs_keys=["paddle"])


@pytest.mark.parametrize(
    "answer, says",
    [
        (lambda venv: sensor_only(stacked(venv)), "Correct."),
        (lambda venv: sensor_only(VecFrameStack(VecTransposeImage(venv), 4)), "Correct."),
        (lambda venv: stacked(sensor_only(venv)), "outermost"),
        (lambda venv: VecNormalize(stacked(venv)), "become float32"),
        (lambda venv: VecNormalize(stacked(venv), norm_obs=False), "'paddle' is not scaled"),
        (lambda venv: sensor_only(VecFrameStack(venv, 4)), "should have (4, 36, 36)"),
        (lambda venv: sensor_only(VecTransposeImage(venv)), "has shape"),
    ],
)
def test_check_wrap(verdict, answer, says):
    assert says in verdict(check_wrap, answer)


@pytest.mark.parametrize("pixels", [False, True])
def test_sb3_accepts_the_game(pixels):
    check_env(Catch(pixels))


def test_two_frames_are_enough_to_catch_every_ball():
    env = Catch()
    for seed in range(50):
        before = now = env.reset(seed=seed)[0]
        for _ in range(5):
            next_ball = 2 * now[0] - before[0]
            before, (now, _, done, _, info) = now, env.step([(next_ball - now[2]) / 12])
        assert done and info["is_success"]
