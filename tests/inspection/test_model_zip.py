"""What a zip holds, read as data: its statistics, whether they are stale, and its code."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer
from helpers.runtime import staleness
from helpers.runtime.model_zip import ModelZip
from helpers.runtime.trace import Trace
from tests.agents import bare, small

pytestmark = pytest.mark.usefixtures("lay_out")


def put_inside(model, **more):
    venv = model.get_env()
    model.statistics = dict(obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, **more)
    return model


def is_current(model):
    model.save("now.zip")
    return Trace.of(ModelZip.read("now.zip")).stale is None


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize(
    "algorithm, settings",
    [
        (PPO, {"n_epochs": 2}),
        (A2C, {}),
        (TRPO, {"n_critic_updates": 1, "cg_max_steps": 1}),
        (SAC, {"train_freq": 4, "learning_starts": 8}),
        (SAC, {"train_freq": 4, "gradient_steps": -1, "learning_starts": 16}),
    ],
)
def test_statistics_go_stale_only_when_training_leaves_them_behind(algorithm, settings, reset):
    model = put_inside(small(algorithm, venv := VecNormalize(bare()), 0, **settings))
    model.learn(48).learn(48, CheckpointCallback(5, "steps"), reset_num_timesteps=reset)
    assert is_current(model)
    assert all(Normalizer.load(path) for path in Path("steps").iterdir())
    venv.save("v.pkl")
    model = algorithm.load("now.zip", VecNormalize.load("v.pkl", bare()))
    assert not is_current(model.learn(48, reset_num_timesteps=reset))
    with pytest.raises(ValueError, match="stale"):
        Normalizer.load("now.zip")
    assert is_current(put_inside(model))
    np.testing.assert_array_equal(Normalizer.load("now.zip").var, model.get_env().obs_rms.var)


def test_ars_is_judged_by_its_own_way_of_counting():
    model = put_inside(ARS("LinearPolicy", VecNormalize(bare()), n_delta=2))
    assert is_current(model.learn(40))
    model.set_env(VecNormalize(bare()))
    assert not is_current(model.learn(400, reset_num_timesteps=False))


def test_resuming_on_more_envs_and_freezing_on_purpose_are_not_stale():
    put_inside(small(PPO, VecNormalize(bare()), 0)).learn(32).save("m.zip")
    model = PPO.load("m.zip", venv := VecNormalize(bare(n_envs=4)))
    vars(venv).update(model.statistics)
    assert is_current(model.learn(32))
    venv.training = model.statistics["training"] = False
    assert is_current(model.learn(128))


@pytest.mark.parametrize("stamped_at", [6, 16])
def test_a_stamp_vouches_for_a_new_wrapper_until_training_leaves_it_behind(stamped_at):
    def stamp(*_):
        if model.num_timesteps == 64 + stamped_at:
            moment = staleness.stamp(vars(model).get, model.get_env().ret_rms.count)
            model.vecenv_book = {"format": staleness.FORMAT, "version": 1, "stamp": moment}
        return True

    model = small(PPO, bare(), 64, n_epochs=2)
    model.set_env(VecNormalize(bare()))
    assert is_current(put_inside(model).learn(32, stamp, reset_num_timesteps=False))
    model.set_env(VecNormalize(bare()))
    assert not is_current(model.learn(16))


@pytest.mark.parametrize(
    "algorithm", [PPO, A2C, TRPO, RecurrentPPO, SAC, TD3, DDPG, TQC, DQN, QRDQN]
)
def test_a_zip_tells_its_algorithm_and_holds_no_code(algorithm):
    actions = spaces.Discrete(2) if "DQN" in algorithm.__name__ else None
    small(algorithm, bare(actions=actions), 0).save("m.zip")
    about = ModelZip.read("m.zip")
    assert (about.algorithm, about.code) == (algorithm.__name__, {})


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("marker"),)


def test_the_entries_that_hold_code_are_named_and_not_run():
    model = put_inside(small(PPO, VecNormalize(bare()), 16))
    model.save("plain.zip")
    assert ModelZip.read("plain.zip").code == {}
    model.learning_rate, model.note = lambda _: 0.1, Touch()
    model.save("code.zip")
    assert set(ModelZip.read("code.zip").code) == {"learning_rate", "note"}
    assert not Path("marker").exists()


def test_a_newer_record_is_refused():
    model = small(PPO, bare(), 0)
    model.vecenv_book = {"format": staleness.FORMAT, "version": staleness.VERSION + 1}
    model.save("m.zip")
    with pytest.raises(ValueError, match="Upgrade"):
        ModelZip.read("m.zip")
