"""Pins the private fields of SB3 that the package reads."""

import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from helpers.training.sb3 import private
from tests.agents import bare, small


def test_what_training_leaves_in_a_model(tmp_path):
    model = small(PPO, venv := VecNormalize(bare()), 16, n_epochs=1).learn(16)
    assert private.trained_on_its_env(model) and private.updates_of(model) == 2
    model.save(tmp_path / "model")
    assert not private.trained_on_its_env(PPO.load(tmp_path / "model", venv, force_reset=False))


def test_envs_that_were_borrowed_start_anew_and_nothing_is_counted():
    model = small(PPO, venv := VecNormalize(bare()), 16, n_epochs=1)
    before = venv.obs_rms.count, model._last_obs
    with private.borrowing(model, bare()):
        pass
    assert model._last_obs is before[1]
    with private.borrowing(model, venv.venv):
        venv.venv.reset()
    assert venv.training and venv.obs_rms.count == before[0] and model._last_obs is not before[1]
    assert np.array_equal(model._last_obs, venv.normalize_obs(venv.old_obs))


def test_pending_seeds_and_the_image_transpose():
    venv = bare(spaces.Box(0, 255, (8, 9, 3), np.uint8))
    venv.seed(7)
    assert private.pending_seeds(venv) == [7, 8]
    assert private.as_model_sees(venv).reset().shape == (2, 3, 8, 9)
    assert private.pending_seeds(venv) == [None, None]
