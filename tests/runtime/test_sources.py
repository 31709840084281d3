"""`Normalizer` from a model zip, an export and a subclass; and how it replaces a file."""

import errno
import os
import pickle
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from helpers import Normalizer, export_policy
from tests.agents import bare, small
from tests.envs import assert_same

SAMPLES = Path(__file__).parents[1] / "samples"
DICT = spaces.Dict(z=spaces.Box(5, 50, (2, 2)), a=spaces.Box(-9, 0, (3,)), n=spaces.Discrete(3))


def with_statistics_inside(algorithm, venv):
    model = small(algorithm, venv, steps=0)
    model.statistics = dict(
        obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, clip_obs=venv.clip_obs, epsilon=venv.epsilon
    )
    return model.learn(32)


@pytest.mark.parametrize(
    "algorithm, space, options", [(PPO, None, {}), (SAC, DICT, {"norm_obs_keys": ["z"]})]
)
def test_a_zip_and_an_export_normalize_as_the_wrapper_did(algorithm, space, options, tmp_path):
    venv = VecNormalize(bare(space), clip_obs=1.5, epsilon=0.01, **options)
    model = with_statistics_inside(algorithm, venv)
    model.save(tmp_path / "model.zip")
    raw = venv.get_original_obs()
    for path in (tmp_path / "model.zip", export_policy(model, tmp_path / "policy.npz")):
        norm = Normalizer.load(path)
        assert norm.clip_obs == 1.5
        assert_same(norm(raw), venv.normalize_obs(raw))


def test_every_kind_of_file_is_read_with_numpy_alone(tmp_path):
    with_statistics_inside(PPO, VecNormalize(bare())).save(tmp_path / "model.zip")
    names = ["policy_v2.npz", "normalizer_v2.json", "agent_v2/vecnormalize.pkl"]
    code = (
        "import sys; sys.modules.update(torch=None, gymnasium=None, stable_baselines3=None)\n"
        "from helpers import Normalizer\n"
        "assert all(Normalizer.load(path).mean.any() for path in sys.argv[1:])"
    )
    paths = [tmp_path / "model.zip", *(SAMPLES / name for name in names)]
    subprocess.run([sys.executable, "-c", code, *paths], check=True)


def test_stale_statistics_in_a_zip_are_refused(tmp_path):
    model = with_statistics_inside(PPO, VecNormalize(bare()))
    model.set_env(VecNormalize(bare()))
    model.learn(32, reset_num_timesteps=False).save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="stale"):
        Normalizer.load(tmp_path / "model.zip")


def test_an_export_of_a_stack_gives_the_statistics_of_its_newest_frame(tmp_path):
    venv = VecNormalize(VecFrameStack(bare(), 3))
    norm = Normalizer.load(export_policy(small(PPO, venv), tmp_path / "policy.npz"))
    stacked = venv.get_original_obs()
    assert_same(norm(stacked[:, -3:]), venv.normalize_obs(stacked)[:, -3:])


def test_an_export_without_statistics_still_checks_an_observation(tmp_path):
    norm = Normalizer.load(export_policy(small(PPO, bare()), tmp_path / "policy.npz"))
    assert norm.mean is None and norm([7, 8, 90]).tolist() == [7, 8, 90]
    with pytest.raises(ValueError, match="not finite"):
        norm([7, np.nan, 9])


@pytest.mark.parametrize("name", ["policy_v1.npz", "policy_v2.npz"])
def test_released_exports_give_their_statistics(name):
    assert_same(Normalizer.load(SAMPLES / name).mean, np.load(SAMPLES / name)["mean"][-3:])


@pytest.mark.skipif(np.__version__ == "1.26.0", reason="it opens no array that NumPy 2 pickled")
def test_pickles_from_release_0_2_open_whole():
    stored = pickle.loads((SAMPLES / "pickles_v2.pkl").read_bytes())
    norm, policy = stored["normalizer"], stored["policy"]
    assert norm.names == ("price", "volume", "température")
    assert_same(Normalizer.merge([norm])([90, 5e4, 21]), stored["normalized"])
    actions = [policy(obs, action_masks=[1] * 5) for obs in stored["observations"]]
    assert actions == stored["actions"]  # it was pickled in mid-episode, with its frames


class Squashed(VecNormalize):
    def _normalize_obs(self, obs, rms):
        return np.tanh(super()._normalize_obs(obs, rms))


class Labelled(VecNormalize):
    label = "the formula is SB3's"


def test_a_subclass_is_refused_unless_it_is_known_to_have_sb3s_formula():
    with pytest.raises(ValueError, match="Squashed.*own formula"):
        Normalizer.from_vec_env(Squashed(bare()))
    with pytest.raises(ValueError, match="Squashed.*own formula"):
        Normalizer.from_bytes(pickle.dumps(Squashed(bare())))
    venv = Labelled(bare())
    venv.reset()
    for norm in (Normalizer.from_vec_env(venv), Normalizer.from_bytes(pickle.dumps(venv))):
        assert_same(norm.mean, venv.obs_rms.mean)
    with pytest.raises(ValueError, match="Stranger.*own formula"):
        Normalizer.from_bytes(pickle.dumps(venv).replace(b"Labelled", b"Stranger"))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions(mode, tmp_path):
    (path := tmp_path / "stats.json").touch()
    path.chmod(mode)
    Normalizer.from_arrays([3], [1]).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode and Normalizer.load(path).mean == [3]


def test_saving_needs_the_file_to_be_synced_but_not_its_folder(tmp_path, monkeypatch):
    def failing_for(is_kind):
        def fsync(descriptor):
            if is_kind(os.fstat(descriptor).st_mode):
                raise OSError(errno.EINVAL, "Invalid argument")

        return fsync

    monkeypatch.setattr(os, "fsync", failing_for(stat.S_ISDIR))
    Normalizer.from_arrays([3], [1]).save(path := tmp_path / "stats.json")
    monkeypatch.setattr(os, "fsync", failing_for(stat.S_ISREG))
    with pytest.raises(OSError):
        Normalizer.from_arrays([4], [1]).save(path)
    assert Normalizer.load(path).mean == [3] and list(tmp_path.iterdir()) == [path]


def test_the_limit_on_a_statistics_file_does_not_hold_for_a_models_weights(tmp_path, monkeypatch):
    with_statistics_inside(PPO, venv := VecNormalize(bare())).save(path := tmp_path / "model.zip")
    monkeypatch.setattr("helpers.runtime.files.MAX_BYTES", path.stat().st_size - 1)
    assert_same(Normalizer.load(path).var, venv.obs_rms.var)
