import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecEnvWrapper

from helpers.teaching.lesson16 import check_real_steps, check_rescaled


@pytest.mark.parametrize(
    "answer, expected",
    [
        (lambda dones: ~dones, "Not yet."),
        (lambda dones: ~np.roll(dones, 1, axis=0), "Not yet."),
        (lambda dones: ~dones[:-1], "Not yet."),
        (lambda dones: np.ones_like(dones), "Not yet."),
        (lambda dones: ~dones & ~np.pad(dones, ((1, 0), (0, 0)))[:-1], "Not yet."),
        (lambda dones: 1 - np.pad(dones, ((1, 0), (0, 0)))[:-1], "Correct."),
        (lambda dones: [[1] * dones.shape[1], *(1 - dones[:-1]).tolist()], "Correct."),
    ],
)
def test_real_steps(verdict, answer, expected):
    assert verdict(check_real_steps, answer).startswith(expected)


LAST = "terminal_observation"


def in_place(info, factor, index):
    info[LAST] *= factor
    return info


def rescaler(ending=in_place, scales_reset=True, scales_rewards=False, fixed=None):
    class Rescaled(VecEnvWrapper):
        def __init__(self, venv, factor):
            super().__init__(venv)
            self.factor = fixed or factor

        def reset(self):
            return self.venv.reset() * (self.factor if scales_reset else 1)

        def step_wait(self):
            obs, rewards, dones, infos = self.venv.step_wait()
            for index in np.flatnonzero(dones):
                infos[index] = ending(infos[index], self.factor, index)
            return obs * self.factor, rewards * (self.factor if scales_rewards else 1), dones, infos

    return Rescaled


def first_env_only(info, factor, index):
    return info if index else in_place(info, factor, index)


def time_limits_only(info, factor, index):
    return in_place(info, factor, index) if info["TimeLimit.truncated"] else info


@pytest.mark.parametrize(
    "answer, expected",
    [
        (rescaler(), "Correct."),
        (rescaler(lambda info, factor, _: info | {LAST: [factor * info[LAST].item()]}), "Correct."),
        (rescaler(lambda info, *_: info), "another scale"),
        (rescaler(first_env_only), "another scale"),
        (rescaler(time_limits_only), "another scale"),
        (rescaler(lambda info, factor, _: info | {LAST: [factor]}), "SB3 reads [0.1]"),
        (rescaler(lambda *_: {}), "info is lost"),
        (rescaler(scales_reset=False), "from reset"),
        (rescaler(scales_rewards=True), "pass through"),
        (rescaler(fixed=0.1), "from reset"),
    ],
)
def test_rescaled(verdict, answer, expected):
    assert expected in verdict(check_rescaled, answer)
