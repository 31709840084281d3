"""Which statistics an export takes, and what it does with a zip's code."""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer, Policy, export_policy, save_agent
from tests.agents import bare, small


def trained(algorithm, inside=True, actions=None, wrapper=VecNormalize, **settings):
    venv = wrapper(bare(None, actions), clip_obs=1.5)
    model = small(algorithm, venv, steps=0, **settings)
    if inside:
        model.statistics = dict(
            obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, clip_obs=venv.clip_obs, epsilon=venv.epsilon
        )
    return model.learn(32), venv


def assert_acts_as(model, venv, path):
    raw = np.random.default_rng(0).uniform(5, 50, (50, 3)).astype(np.float32)
    wanted = model.predict(venv.normalize_obs(raw), deterministic=True)[0]
    np.testing.assert_allclose(Policy.load(path)(raw), wanted, atol=1e-6)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_zip_that_holds_its_statistics_exports_alone(algorithm, tmp_path):
    model, venv = trained(algorithm)
    model.save(path := tmp_path / "model.zip")
    for source in (path, algorithm.load(path, device="cpu")):
        assert_acts_as(model, venv, export_policy(source, tmp_path / "p.npz"))


def test_stale_statistics_are_refused(tmp_path):
    model, _ = trained(PPO)
    model.set_env(VecNormalize(bare()))
    model.learn(32, reset_num_timesteps=False).save(path := tmp_path / "model.zip")
    for source in (path, PPO.load(path, device="cpu")):
        with pytest.raises(ValueError, match="stats="):
            export_policy(source, tmp_path / "p.npz")
    assert_acts_as(model, model.env, export_policy(model, tmp_path / "p.npz"))


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_model_that_lost_its_statistics_is_refused_until_it_is_given_them(algorithm, tmp_path):
    model, venv = trained(algorithm, inside=False)
    model.save(path := tmp_path / "model.zip")
    for source in (path, algorithm.load(path, device="cpu")):
        for env in (None, VecNormalize(bare())):
            with pytest.raises(ValueError, match="stats="):
                export_policy(source, tmp_path / "p.npz", env=env)
        stats = Normalizer.from_vec_env(venv)
        assert_acts_as(model, venv, export_policy(source, tmp_path / "p.npz", stats))


def test_copied_weights_are_not_exported_with_a_new_wrappers_statistics(tmp_path):
    old, venv = trained(PPO, inside=False)
    model = small(PPO, VecNormalize(bare()), steps=0)
    model.set_parameters(old.get_parameters())
    with pytest.raises(ValueError, match="stats="):
        export_policy(model, tmp_path / "p.npz")
    assert_acts_as(old, venv, export_policy(model, tmp_path / "p.npz", venv))


def test_a_model_with_optimize_memory_usage_exports_from_its_files(tmp_path):
    buffer = {"handle_timeout_termination": False}
    model, venv = trained(
        DQN, actions=spaces.Discrete(3), optimize_memory_usage=True, replay_buffer_kwargs=buffer
    )
    folder = save_agent(model, tmp_path / "agent")
    assert_acts_as(model, venv, export_policy(folder, tmp_path / "p.npz"))


class Squashed(VecNormalize):
    def _normalize_obs(self, obs, rms):
        return np.tanh(super()._normalize_obs(obs, rms))


def test_a_subclass_with_its_own_formula_is_refused_from_any_source(tmp_path):
    model, venv = trained(PPO, inside=False, wrapper=Squashed)
    model.save(tmp_path / "model.zip")
    venv.save(tmp_path / "vecnormalize.pkl")
    for source in (model, tmp_path / "model.zip", save_agent(model, tmp_path / "agent")):
        with pytest.raises(ValueError, match="Squashed"):
            export_policy(source, tmp_path / "p.npz")


def test_a_zips_code_runs_only_where_it_is_needed_and_trusted(tmp_path):
    class Marks:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    model, venv = trained(PPO)
    model.note = Marks()
    model.save(path := tmp_path / "model.zip")
    assert_acts_as(model, venv, export_policy(path, tmp_path / "p.npz"))
    assert not (tmp_path / "ran").exists()

    model, venv = trained(PPO, policy={"activation_fn": lambda: torch.nn.LeakyReLU(0.3)})
    model.save(path)
    with pytest.raises(ValueError, match="policy_kwargs.*trust=True"):
        export_policy(path, tmp_path / "p.npz")
    for way in ({"trust": True}, {"custom_objects": {"policy_kwargs": model.policy_kwargs}}):
        assert_acts_as(model, venv, export_policy(path, tmp_path / "p.npz", **way))
