import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

from helpers import FrozenNormalize, Normalizer
from tests.envs import RandomEnv, assert_same

boxes = st.builds(
    lambda shape, dtype, high: spaces.Box(0, high, shape, dtype),
    st.sampled_from([(1,), (3,), (2, 2), (3, 3, 1), ()]),
    st.sampled_from([np.float16, np.float32, np.float64, np.uint8, np.int32, np.int64]),
    st.sampled_from([1, 100, 255]),
)


@st.composite
def setups(draw):
    options = {
        "clip_obs": draw(st.sampled_from([0.1, 1, 10.0, np.inf])),
        "epsilon": draw(st.sampled_from([1e-8, 1e-3, 2.0])),
        "norm_obs": draw(st.sampled_from([True, True, True, False])),
    }
    if draw(st.booleans()):
        return draw(boxes), options
    parts = draw(st.dictionaries(st.sampled_from(["a", "b", "é <c>"]), boxes, min_size=1))
    if draw(st.booleans()):
        options["norm_obs_keys"] = draw(st.lists(st.sampled_from(sorted(parts)), unique=True))
        parts["gear"] = spaces.Discrete(3)
    return spaces.Dict(parts), options


def trained(space=None, steps=6, **options):
    venv = VecNormalize(DummyVecEnv([lambda: RandomEnv(space)] * 2), **options)
    venv.seed(0)
    venv.reset()
    for _ in range(steps):
        venv.step(np.zeros((2, 2)))
    return venv


@pytest.mark.filterwarnings("ignore:.*(precision|overflow|invalid)")
@settings(max_examples=60)
@given(setups())
def test_bit_equal_to_vecnormalize_through_every_format(tmp_path, setup):
    venv = trained(setup[0], **setup[1])
    norm = Normalizer.from_vec_env(venv)
    norm.save(tmp_path / "stats.json")
    venv.save(tmp_path / "stats.pkl")
    batch = venv.get_original_obs()
    one = {key: rows[0] for key, rows in batch.items()} if isinstance(batch, dict) else batch[0]
    rewrapped = norm.wrap(DummyVecEnv([lambda: RandomEnv(setup[0])]))
    loaded = [Normalizer.load(tmp_path / name) for name in ("stats.json", "stats.pkl")]
    for normalize in (norm, *loaded, rewrapped.normalize_obs):
        assert_same(normalize(batch), venv.normalize_obs(batch))
        assert_same(normalize(one), venv.normalize_obs(one))


def test_float64_input_is_not_cast_first():
    venv = trained()
    obs = np.random.default_rng(0).uniform(5, 50, (200, 3))
    assert_same(Normalizer.from_vec_env(venv)(obs), venv.normalize_obs(obs))


def test_is_a_frozen_copy_found_anywhere_in_the_stack():
    venv = trained()
    outer = VecMonitor(VecFrameStack(venv, 2))
    norm = Normalizer.from_vec_env(outer)
    mean = norm.mean.copy()
    outer.reset()
    assert_same(norm.mean, mean)
    assert not np.array_equal(venv.obs_rms.mean, mean)
    with pytest.raises(ValueError, match="read-only"):
        norm.mean[0] = 0
    with pytest.raises(ValueError, match="no VecNormalize"):
        Normalizer.from_vec_env(venv.venv)
    with pytest.raises(ValueError, match="twice"):
        Normalizer.from_vec_env(VecNormalize(outer))


@pytest.mark.parametrize("norm_obs", [True, False])
@pytest.mark.parametrize(
    ("obs", "message"),
    [
        (np.zeros((4, 1)), "shape"),
        (np.zeros(1), "shape"),
        (1.0, "shape"),
        (np.zeros((2, 2, 3)), "shape"),
        ([0, np.nan, 0], "not finite: nan at index 1"),
        ([[0, 0, 0], [0, 0, -np.inf]], r"index \(1, 2\)"),
        ({"a": np.zeros(3)}, "not a dict"),
        (["1", "2", "3"], "real numbers"),
        (None, "real numbers"),
    ],
)
def test_bad_observations(obs, message, norm_obs):
    with pytest.raises(ValueError, match=message):
        Normalizer.from_vec_env(trained(norm_obs=norm_obs))(obs)


def test_bad_dict_observations():
    box = spaces.Box(0, 1, (2,))
    norm = Normalizer.from_vec_env(trained(spaces.Dict(a=box, b=box), norm_obs_keys=["a"]))
    for obs, message in [
        ({"a": np.zeros(2)}, r"missing the keys \['b'\]"),
        (np.zeros(2), "Expected a dict"),
        ({"a": np.zeros(2), "b": np.zeros(3)}, "key 'b'"),
        ({"a": np.zeros((5, 2)), "b": np.zeros(2)}, "batch shapes"),
    ]:
        with pytest.raises(ValueError, match=message):
            norm(obs)


def test_wrap_freezes_or_resumes():
    source = trained(gamma=0.9, clip_reward=3)
    norm = Normalizer.from_vec_env(source)
    frozen, live = (norm.wrap(DummyVecEnv([RandomEnv]), training) for training in (False, True))
    for venv in (frozen, live):
        venv.reset()
        reward = venv.step(np.zeros((1, 2)))[1]
        assert (reward == venv.get_original_reward()) == (venv is frozen)
        assert (venv.obs_rms.count == norm.count) == (venv is frozen)
        assert (venv.gamma, venv.clip_reward) == (0.9, 3)
    assert frozen.ret_rms.var == source.ret_rms.var
    for env, message in [
        (frozen, "already normalized"),
        (DummyVecEnv([lambda: FrozenNormalize(RandomEnv(), norm)]), "already normalized"),
        (DummyVecEnv([lambda: gym.make("CartPole-v1")]), "do not fit"),
        (RandomEnv(), "FrozenNormalize"),
    ]:
        with pytest.raises(ValueError, match=message):
            norm.wrap(env)


@pytest.mark.parametrize(
    "space", [None, spaces.Dict(a=spaces.Box(0, 9, (2,)), b=spaces.Discrete(2))]
)
def test_frozen_normalize_equals_the_vecenv_and_never_resets(space):
    norm = Normalizer.from_vec_env(trained(space, norm_obs_keys=space and ["a"]))
    env, bare = FrozenNormalize(RandomEnv(space), norm), RandomEnv(space)
    assert_same(env.reset(seed=1)[0], norm(bare.reset(seed=1)[0]))
    for _ in range(12):
        got, raw = env.step(0), bare.step(0)
        assert_same(got, (norm(raw[0]), *raw[1:]))
        assert got[0] in env.observation_space
    assert env.unwrapped.steps == 12


def test_frozen_normalize_refuses():
    norm = Normalizer.from_vec_env(trained())
    for arguments, message in [
        ((DummyVecEnv([RandomEnv]), norm), "norm.wrap"),
        ((RandomEnv(), "stats.json"), "Normalizer.load"),
        ((gym.wrappers.NormalizeObservation(RandomEnv()), norm), "already normalized"),
        ((gym.make("CartPole-v1"), norm), "do not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            FrozenNormalize(*arguments)
