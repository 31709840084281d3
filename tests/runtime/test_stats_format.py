"""Statistics files of every age and kind open, and anything else is refused by name."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from helpers import Normalizer
from helpers.runtime import files
from tests.envs import RandomEnv, assert_same

SAMPLES = Path(__file__).parents[1] / "samples"
OLD = sorted(SAMPLES.glob("old_sb3/*/*.pkl"))
FROZEN = SAMPLES / "normalizer_v1.json"
PICKLE = (SAMPLES / "old_sb3/1.8.0/settings.pkl").read_bytes()


def test_every_zoo_file_equals_its_expected_values(zoo):
    expected = json.loads((zoo / "expected.json").read_text())
    assert len(expected) == len(list(zoo.rglob("*.pkl"))) >= 35
    for name, values in expected.items():
        norm = Normalizer.load(zoo / name)
        for setting in "clip_obs clip_reward epsilon gamma norm_obs norm_reward training".split():
            assert getattr(norm, setting) == values[setting], (name, setting)
        rms = values["obs_rms"]
        wanted = {None: rms} if "mean" in rms else rms
        assert set(norm.moments) == set(wanted)
        pairs = [(norm.moments[key], wanted[key]) for key in wanted]
        for got, part in [*pairs, (norm.returns, values["ret_rms"])]:
            assert {"mean": got.mean.tolist(), "var": got.var.tolist(), "count": got.count} == part


@pytest.mark.parametrize("path", OLD, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_old_releases_normalize_as_they_did(path):
    case = json.loads((path.parent / "expected.json").read_text())[path.stem]
    norm = Normalizer.load(path)
    got, seen = norm(case["raw"]), case["seen"]
    for key in seen if isinstance(seen, dict) else [...]:
        wanted = np.float32(seen if key is ... else seen[key])
        np.testing.assert_array_equal(np.float32(got[key]), wanted)
    for name, value in case["settings"].items():
        assert (list(norm.moments) if name == "norm_obs_keys" else getattr(norm, name)) == value


def test_frozen_version_1_sample(tmp_path):
    norm = Normalizer.load(FROZEN)
    case = json.loads((SAMPLES / "old_sb3/1.8.0/expected.json").read_text())["some_keys"]
    np.testing.assert_array_equal(norm(case["raw"])["goal"], np.float32(case["seen"]["goal"]))
    norm.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again == json.loads(FROZEN.read_text()) | {"version": 2}


@pytest.mark.parametrize("protocol", range(6))
def test_every_pickle_protocol(protocol):
    space = spaces.Dict(a=spaces.Box(0, 9, (2, 2)), b=spaces.Box(-1, 1, (3,)))
    venv = VecNormalize(DummyVecEnv([lambda: RandomEnv(space)]))
    venv.reset()
    wanted = {key: rms.var for key, rms in venv.obs_rms.items()}
    assert_same(Normalizer.from_bytes(pickle.dumps(venv, protocol)).var, wanted)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_content_counts_not_name_or_spacing(tmp_path, encoding):
    text = "\n " + json.dumps(json.loads(FROZEN.read_text()), indent="\t", sort_keys=True)
    (tmp_path / "stats.pkl").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert Normalizer.load(tmp_path / "stats.pkl").count == Normalizer.load(FROZEN).count
    (tmp_path / "stats.json").write_bytes(PICKLE)
    assert Normalizer.load(tmp_path / "stats.json").clip_obs == 1.5


def edited(**changes):
    return json.dumps(json.loads(FROZEN.read_text()) | changes).encode()


def with_variance(value):
    entry = {"key": "goal", "count": 1, "mean": [0, 0, 0], "var": [1, value, 1]}
    return edited(observations=[entry])


BAD = {
    "model zip": (SAMPLES / "old_sb3/1.8.0/agent/ppo-CartPole-v1.zip").read_bytes(),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "HTML page": b"\n<!DOCTYPE html><html></html>",
    "empty": b"",
    "pickle is cut short": PICKLE[:-200],
    "JSON, or is cut short": FROZEN.read_bytes()[:-20],
    "version is 3, newer": edited(version=3),
    "feature 1 .* is negative": with_variance(-1),
    "feature 1 .* is not finite": with_variance(float("nan")),
    "numbers only": with_variance("1"),
    "clip_obs": edited(clip_obs=-1),
    "not of a VecNormalize": pickle.dumps({"a": 1}),
    "nests deeper": b"[" * 100_000,
    "it nests deeper": b"\x80\x04N" + b"\x85" * 100 + b".",
    "damaged": b"\x80\x04\x8e" + (2**60).to_bytes(8, "little") + b"ab.",
    "not JSON": b"mean,var\n1,2\n",
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files_are_named(tmp_path, message):
    (tmp_path / "stats").write_bytes(BAD[message])
    with pytest.raises(ValueError, match=f"stats: .*{message}"):
        Normalizer.load(tmp_path / "stats")


def test_missing_huge_and_odd_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        Normalizer.load(tmp_path / "none")
    with pytest.raises(ValueError, match="folder"):
        Normalizer.load(tmp_path)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(ValueError, match="256 MiB"):
        Normalizer.load(tmp_path / "huge")


def test_a_value_may_be_shared_or_hold_itself_but_not_multiply_without_bound():
    camera = spaces.Box(0, 255, (160, 160, 3), np.uint8)
    space = spaces.Dict({f"camera{n}": camera for n in range(12)} | {"a": spaces.Box(0, 9, (2,))})
    venv = VecNormalize(DummyVecEnv([lambda: RandomEnv(space)]), norm_obs_keys=["a"])
    venv.notes = [np.array([None]), np.datetime64("2020")]
    venv.notes.append(venv.notes)
    assert len(Normalizer.from_bytes(pickle.dumps(venv)).shapes) == 13
    for _ in range(40):
        venv.ret_rms.mean = [venv.ret_rms.mean] * 2
    with pytest.raises(ValueError, match="more data than a file of its size"):
        Normalizer.from_bytes(pickle.dumps(venv))


def test_nothing_in_a_pickle_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match="mkdir"):
        Normalizer.from_bytes(pickle.dumps(MakesAFolder()))
    assert not (tmp_path / "ran").exists()
    pickle.loads(pickle.dumps(MakesAFolder()))
    assert (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as only Linux can")
def test_seeded_fuzzing_under_caps_and_with_numpy_alone():
    fuzz = Path(__file__).parents[1] / "fuzz.py"
    done = subprocess.run([sys.executable, fuzz, "4000"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_discrete_space_without_a_bound_is_refused():
    document = json.loads((SAMPLES / "normalizer_v1.json").read_text())
    document["action_space"] = dict(kind="Discrete", shape=[], dtype="int64", low=0, high="inf")
    with pytest.raises(ValueError, match="impossible size"):
        Normalizer.from_bytes(json.dumps(document).encode())


@pytest.mark.parametrize("compress", [0, 3])
def test_a_joblib_file_is_named_with_a_way_to_convert_it(compress, tmp_path):
    venv = Normalizer.from_arrays([1, 2, 3], [4, 4, 4]).wrap(DummyVecEnv([RandomEnv]))
    joblib.dump(venv, tmp_path / "v.pkl", compress=compress)
    with pytest.raises(ValueError, match=r"Normalizer.from_vec_env\(joblib.load"):
        Normalizer.load(tmp_path / "v.pkl")
    assert Normalizer.from_vec_env(joblib.load(tmp_path / "v.pkl")).mean.tolist() == [1, 2, 3]


def test_save_never_writes_what_load_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_CONTAINERS", 100)
    with pytest.raises(ValueError, match="too large for JSON.*vecnormalize.pkl"):
        Normalizer.fit(np.zeros((2, 12, 12, 1))).save(tmp_path / "s.json")
    assert not list(tmp_path.iterdir())
