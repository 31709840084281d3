"""Statistics with names, and data in the forms that people hold it in."""

import json
import pickle
from collections import deque, namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, sync_envs_normalization

from helpers import Normalizer
from tests.envs import RandomEnv, assert_same

pd = pytest.importorskip("pandas")

NAMES = ("price", "volume", "température")
ROWS = np.random.default_rng(0).normal([100, 5e4, 20], [10, 1e3, 1], (40, 3))
TABLE = pd.DataFrame(ROWS, columns=NAMES)
SHUFFLED = TABLE[["volume", "température", "price"]]
PLAIN, NAMED = Normalizer.fit(ROWS), Normalizer.fit(TABLE)
FROZEN = Path(__file__).parents[1] / "samples/normalizer_v2.json"


def assert_alike(norm, names=NAMES):
    assert norm.names == names and norm.count == len(ROWS)
    np.testing.assert_allclose([norm.mean, norm.var], [ROWS.mean(0), ROWS.var(0)], rtol=1e-12)


@pytest.mark.parametrize(
    "data",
    [
        lambda: TABLE,
        lambda: [TABLE[:10], SHUFFLED[10:]],
        lambda: [ROWS[:5], TABLE[5:10], ROWS[10:20], SHUFFLED[20:]],
        lambda: [TABLE.iloc[0], *(row for _, row in SHUFFLED[1:].iterrows())],
        lambda: TABLE.itertuples(index=False),
        lambda: TABLE.to_records(index=False),
        lambda: list(TABLE.to_records(index=False)),
        lambda: TABLE.astype("Float64"),
        lambda: TABLE.astype(object),
    ],
)
def test_tables_keep_their_names_and_are_put_in_one_order(data):
    assert_alike(Normalizer.fit(data()))


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(ROWS),
        np.ma.masked_invalid(ROWS),
        np.asfortranarray(ROWS),
        torch.tensor(ROWS),
        list(torch.tensor(ROWS)),
        deque(ROWS),
        [tuple(row) for row in ROWS],
        np.split(ROWS, 5),
        np.array_split(ROWS, 9),
        iter(np.split(ROWS, 10)),
    ],
)
def test_other_forms_give_the_arrays_result(data):
    assert_alike(Normalizer.fit(data), names=None)


@pytest.mark.parametrize(
    "data, cause",
    [
        ([TABLE, TABLE.rename(columns={"price": "cost"})], r"Missing: \['price'\]. Extra: \['cost"),
        (TABLE.set_axis(["a", "b", "a"], axis=1), "2 features have the name 'a'"),
        (pd.DataFrame(ROWS)[[1, 0, 2]], "numbered, and out of order"),
        (list(TABLE.itertuples()), "index=False"),
        (TABLE.assign(day=pd.Timestamp(2020, 1, 1)), "Row 0, 'day' is Timestamp"),
        (TABLE.assign(day=pd.Timestamp(2020, 1, 1))[["day"]], "datetime.*not numbers"),
        (np.ones((3, 2), "timedelta64[ns]"), "not numbers"),
        (TABLE.assign(ticker="X").to_records(index=False), "'ticker'"),
        (TABLE.assign(volume="1.5"), "Row 0, 'volume' is '1.5', which is text"),
        (TABLE.assign(volume=np.nan), "Row 0, 'volume' is nan"),
        (TABLE.to_dict("list"), "dict of columns"),
        (TABLE.to_dict("records"), "single value"),
        (TABLE["price"], "reshape"),
        (np.ma.masked_greater(ROWS, 1e4), r"masked at index \(0, 1\)"),
        (list(np.ma.masked_greater(ROWS, 1e4)), "masked"),
        (torch.ones(3, 2, requires_grad=True), "detach"),
        (torch.utils.data.DataLoader([(row,) for row in ROWS], 8), "DataLoader"),
    ],
)
def test_what_has_no_one_reading_is_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        Normalizer.fit(data)


def test_a_list_of_matrices_is_refused_until_shape_says_what_they_are():
    frames = list(np.random.default_rng(0).normal([[0, 0], [50, 50], [900, 900]], 1, (30, 3, 2)))
    for data in (frames, np.array(frames).tolist(), [{"a": frame} for frame in frames]):
        with pytest.raises(ValueError, match=r"shape=\(3, 2\).*shape=\(2,\)"):
            Normalizer.fit(data)
    np.testing.assert_allclose(Normalizer.fit(iter(frames), shape=(3, 2)).var, np.var(frames, 0))
    np.testing.assert_allclose(Normalizer.fit(frames, shape=(2,)).var, np.var(frames, (0, 1)))
    keyed = Normalizer.fit([{"a": f, "b": f[0]} for f in frames], shape={"a": (3, 2)})
    assert keyed.shapes == {"a": (3, 2), "b": (2,)}
    with pytest.raises(ValueError, match=r"Expected \(5,\)"):
        Normalizer.fit(frames, shape=(5,))
    assert Normalizer.fit([TABLE] * 20).count == 20 * len(ROWS)


def test_a_call_goes_by_name():
    row = namedtuple("Row", SHUFFLED.columns)(*SHUFFLED.iloc[0])
    assert_same(NAMED(SHUFFLED), PLAIN(ROWS))
    assert_same(NAMED(SHUFFLED.to_records(index=False)), PLAIN(ROWS))
    assert_same(NAMED([SHUFFLED.iloc[0], TABLE.iloc[1]]), PLAIN(ROWS[:2]))
    for one in (SHUFFLED.iloc[0], row, ROWS[0]):
        assert_same(NAMED(one), PLAIN(ROWS[0]))
    for obs, cause in [
        (TABLE.assign(more=1), r"Extra: \['more'\]"),
        (TABLE[["price", "volume"]], "Missing"),
        ([1, np.nan, 1], "'volume'"),
        (np.ma.masked_greater(ROWS[0], 1e4), "masked"),
    ]:
        with pytest.raises(ValueError, match=cause):
            NAMED(obs)


def test_merge_goes_by_name():
    parts = [Normalizer.fit(part) for part in (ROWS[:5], TABLE[5:20], SHUFFLED[20:])]
    assert_alike(Normalizer.merge(parts))
    with pytest.raises(ValueError, match="part 1 .*Missing"):
        Normalizer.merge([NAMED, Normalizer.fit(TABLE.rename(columns={"price": "cost"}))])


def test_from_arrays():
    assert_alike(Normalizer.from_arrays(ROWS.mean(0).tolist(), ROWS.var(0), 40), names=None)
    assert_alike(Normalizer.from_arrays(TABLE.mean(), SHUFFLED.var(ddof=0), 40))
    assert_alike(Normalizer.from_arrays(SHUFFLED.mean(), ROWS.var(0), 40, np.array(NAMES)))
    norm = Normalizer.from_arrays({"a": [1, 2]}, {"a": [4, 4]}, names={"a": "x y".split()})
    assert norm.names == {"a": ("x", "y")}
    clipped = Normalizer.from_arrays([1, 2], [4, 4], clip_obs=3, epsilon=0)
    assert clipped([5, 100]).tolist() == [2, 3]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (([0, 0], [1]), "shape"),
        (([0, np.nan], [1, 1]), "mean of feature 1 is not finite"),
        (([], []), "mean must be"),
        ((["0"], [1]), "mean must be"),
        (([0, 0], [1, -1], 5, ["a", "b"]), "variance of 'b' is negative"),
        (([0], [1], -1), "count"),
        (([0], [1], [1, 2]), "one number"),
        (([0, 0], [1, 1], 5, "ab"), "must be a list"),
        (([0, 0], [1, 1], 5, ["a"]), "one string for each"),
        (([0, 0], [1, 1], 5, [0, 1]), "one string for each"),
        (({"a": [0]}, [1]), "same keys"),
    ],
)
def test_from_arrays_refuses(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Normalizer.from_arrays(*arguments)


def test_names_travel_with_the_statistics(tmp_path):
    venv, other = NAMED.wrap(DummyVecEnv([RandomEnv])), PLAIN.wrap(DummyVecEnv([RandomEnv]))
    sync_envs_normalization(venv, other)
    other.save(tmp_path / "stats.pkl")
    NAMED.save(tmp_path / "stats.json")
    for path in (tmp_path / "stats.pkl", tmp_path / "stats.json", FROZEN):
        assert_alike(Normalizer.load(path))
    assert_alike(pickle.loads(pickle.dumps(NAMED)))
    assert json.loads((tmp_path / "stats.json").read_text())["version"] == 2
