import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from helpers import Normalizer
from tests.envs import RandomEnv

NARROW = np.random.default_rng(0).normal(10_000, 0.01, (10_000, 3))


def assert_fits(norm, rows):
    rows = rows.astype(np.longdouble)
    assert norm.count == len(rows)
    np.testing.assert_allclose(norm.mean, rows.mean(0).astype(float), rtol=1e-13)
    np.testing.assert_allclose(norm.var, rows.var(0).astype(float), rtol=1e-7)


@given(st.lists(st.integers(1, 9_999), unique=True, max_size=6), st.sampled_from(["f4", "f8"]))
def test_any_split_equals_the_pooled_data(cuts, dtype):
    rows = NARROW.astype(dtype)
    batches = np.split(rows, sorted(cuts))
    assert_fits(Normalizer.fit(iter(batches)), rows)
    assert_fits(Normalizer.merge(map(Normalizer.fit, batches)), rows)


def test_merge_takes_out_the_prior_that_ruins_sb3s_variance():
    parts = []
    for rows in np.split(NARROW, 2):
        venv = VecNormalize(DummyVecEnv([RandomEnv]))
        venv.obs_rms = RunningMeanStd(shape=(3,))
        venv.obs_rms.update(rows)
        parts.append(Normalizer.from_vec_env(venv))
    assert parts[0].var.min() > 1
    np.testing.assert_allclose(Normalizer.merge(parts).var, NARROW.var(0), rtol=1e-4)


def test_dicts_lists_and_streams_of_rows(tmp_path):
    assert_fits(Normalizer.fit(NARROW[:50].tolist()), NARROW[:50])
    norm = Normalizer.fit({"a": part, "b": part[:, :1]} for part in np.split(NARROW, 4))
    norm.save(tmp_path / "s.json")
    assert Normalizer.load(tmp_path / "s.json").count == {"a": 10_000, "b": 10_000}
    assert abs(norm({"a": NARROW, "b": NARROW[:, :1]})["b"].std() - 1) < 1e-3


def test_memory_does_not_grow_with_the_data():
    rows = np.broadcast_to(np.float32(1), (2_000_000, 4))  # 64 MB as float64
    tracemalloc.start()
    Normalizer.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "empty"),
        (np.zeros((0, 3)), "empty"),
        (np.zeros((4, 0)), "empty"),
        ([[1, 2], [3]], "Row 1 "),
        ([[[1, 2], [3, 4], [5]]], "ragged"),
        ([np.ones((5, 2)), np.array([[1, 1], [1, np.nan]])], "Row 6, feature 1 is nan"),
        ([{"a": [[np.inf]]}], "Row 0, feature 0 under the key 'a' is inf"),
        ([[1, None]], "Row 0, feature 1 is None"),
        ([[1, "2"]], "not numbers"),
        ([{"a": [[1]]}, {"b": [[1]]}], "Row 1 has the keys"),
        ({"a": np.ones((2, 1)), "b": np.ones((3, 1))}, "different numbers of rows"),
        (np.ones(5), "reshape"),
        ("data.csv", "not str"),
    ],
)
def test_bad_data_is_named(rows, message):
    with pytest.raises(ValueError, match=message):
        Normalizer.fit(rows)


def test_merge_refuses_unlike_parts():
    norm = Normalizer.fit(NARROW)
    for parts, message in [
        ([], "one or more"),
        ([norm, Normalizer.fit(NARROW[:, :1])], "shapes"),
        ([norm, Normalizer.fit(NARROW, clip_obs=5)], "clip_obs"),
        ([norm, Normalizer.fit(NARROW, epsilon=1)], "epsilon"),
    ]:
        with pytest.raises(ValueError, match=message):
            Normalizer.merge(parts)
