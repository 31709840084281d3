import numpy as np
import pytest
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecCheckNan, VecMonitor, VecNormalize

from helpers.teaching.lesson05 import Dropouts, check_dropouts, check_wrap

LIMITS = np.array([4.8, 5, 0.42, 5])


def zeroed(obs):
    return np.where(obs > 1000, 0, obs)


class LastGood:
    last = np.zeros(4)

    def __call__(self, obs):
        self.last = self.last if obs[2] == 9999 else obs
        return self.last


def test_the_faulty_cartpole_follows_the_api():
    check_env(Dropouts(), warn=False)


@pytest.mark.parametrize(
    ("clean", "because", "message"),
    [
        (zeroed, "b", "Correct."),
        (LastGood(), " B", "Correct."),
        (lambda obs: np.clip(obs, -LIMITS, LIMITS), "b", "Correct."),
        (lambda obs: obs, "b", "feature 2 has a standard deviation"),
        (lambda obs: np.clip(obs, -10, 10), "b", "feature 2 has a standard deviation"),
        (lambda obs: np.where(obs > 1000, np.nan, obs), "b", "of nan"),
        (lambda obs: obs * [1, 1, 0, 0], "b", "that were good"),
        (lambda obs: obs[:2], "b", "all four"),
        (zeroed, None, "Now choose"),
        (zeroed, "a", "still gives the policy a wrong reading"),
        (zeroed, "c", "rewards are the same"),
    ],
)
def test_dropouts(verdict, clean, because, message):
    assert message in verdict(lambda answer: check_dropouts(answer, because), clean)


def stack(monitor=VecMonitor, **changes):
    return lambda v, g: VecNormalize(monitor(v), **{"gamma": g, "norm_obs_keys": ["vec"]} | changes)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (stack(norm_obs_keys=("vec",)), "Correct."),
        (lambda v, g: VecCheckNan(stack()(v, np.float32(g))), "Correct."),
        (stack(lambda v: DummyVecEnv([lambda: Monitor(v.envs[0])])), "Correct."),
        (lambda v, g: None, "Return the wrapped env"),
        (lambda v, g: VecMonitor(v), "Normalize the key"),
        (stack(lambda v: v), "No episode is logged"),
        (lambda v, g: VecMonitor(stack(lambda v: v)(v, g)), "is logged as"),
        (stack(norm_obs_keys=None), "no CNN"),
        (stack(norm_obs=False), "Normalize the key"),
        (stack(norm_reward=False), "Are rewards scaled"),
        (stack(gamma=0.99), "With gamma=0.9,"),
        (stack(gamma=0.9), "With gamma=0.995"),
    ],
)
def test_wrap(verdict, answer, message):
    assert message in verdict(check_wrap, answer)
