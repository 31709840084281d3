import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecCheckNan, VecMonitor, VecNormalize

from helpers.teaching.checks.lesson05 import check_visible_range, check_wrap


def around(reach):
    return lambda v: (v.obs_rms.mean - reach(v), v.obs_rms.mean + reach(v))


def std(venv):
    return np.sqrt(venv.obs_rms.var + venv.epsilon)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda v: [end.tolist() for end in around(lambda v: v.clip_obs * std(v))(v)], "Correct."),
        (lambda v: v.unnormalize_obs(np.array([[-v.clip_obs], [v.clip_obs]])), "Correct."),
        (lambda v: (-10, 10), "two arrays"),
        (around(lambda v: -v.clip_obs * std(v)), "low end first"),
        (lambda v: (-10 * std(v), 10 * std(v)), "to -14.8 and 5.2"),
        (around(lambda v: v.clip_obs * v.obs_rms.var), "not where clipping starts"),
        (around(lambda v: 10 * std(v)), "With clip_obs=5"),
        (around(lambda v: v.clip_obs * np.sqrt(v.obs_rms.var + 1e-8)), "a variance of 0,"),
    ],
)
def test_visible_range(verdict, answer, message):
    assert message in verdict(check_visible_range, answer)


def stack(monitor=VecMonitor, **changes):
    return lambda v, g: VecNormalize(monitor(v), **{"gamma": g, "norm_obs_keys": ["vec"]} | changes)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (stack(norm_obs_keys=("vec",)), "Correct."),
        (lambda v, g: VecCheckNan(stack()(v, np.float32(g))), "Correct."),
        (stack(lambda v: DummyVecEnv([lambda: Monitor(v.envs[0])])), "Correct."),
        (lambda v, g: None, "Return the wrapped env"),
        (lambda v, g: VecMonitor(v), "it has 0"),
        (lambda v, g: VecNormalize(v), "No episode is logged"),
        (lambda v, g: VecMonitor(VecNormalize(v)), "is logged as"),
        (stack(norm_obs_keys=None), "no CNN"),
        (stack(norm_obs=False), "'vec' should still"),
        (stack(norm_reward=False), "scaled rewards"),
        (stack(gamma=0.98), "discounts by 0.98"),
        (stack(gamma=0.9), "the algorithm by 0.995"),
    ],
)
def test_wrap(verdict, answer, message):
    assert message in verdict(check_wrap, answer)
