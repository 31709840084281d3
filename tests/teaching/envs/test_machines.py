import numpy as np
import pytest
from stable_baselines3.common.env_checker import check_env

from helpers.teaching.envs.positioner import Positioner
from helpers.teaching.lesson09 import Sorter
from helpers.teaching.lesson12 import PULL, PUSH, Feeder


@pytest.mark.parametrize("env", [Positioner, Sorter, Feeder])
def test_it_follows_gymnasiums_interface(env):
    check_env(env(), warn=False)
    assert np.array_equal(env().reset(seed=3)[0], env().reset(seed=3)[0])


def test_the_positioner_arrives_and_only_reset_sends_it_home():
    env = Positioner()
    obs, arrived = env.reset(seed=0)[0], False
    while not arrived:
        obs, _, arrived, late, _ = env.step(obs[2:] / 10)
        assert not late
    env.wait_until(60)
    assert np.abs(env.position - env.target).max() <= 6 and not env.homing_ticks
    env.reset()
    assert env.homing_ticks and not env.position.any()


def test_a_jammed_feeder_looks_the_same_and_feeds_nothing_until_a_pull():
    env = Feeder()
    env.reset(seed=0)
    while not env.jammed:
        obs = env.step(PUSH)[0]
    for action in (PUSH, PUSH, PULL):
        assert env.step(action)[:2] == (obs, 0)
    assert env.step(PUSH)[:2] == (obs + 1, 1)
