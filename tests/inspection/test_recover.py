import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer
from helpers.inspection.recover import recover_from_trace, recover_from_zip
from helpers.runtime.model_zip import ModelZip
from helpers.runtime.spaces import describe_space
from helpers.runtime.trace import Trace
from tests.agents import bare, small


def saved(folder, venv, algorithm=SAC, **options):
    small(algorithm, venv, 24, **options).save(folder / "model.zip")
    return folder / "model.zip"


@pytest.fixture(scope="module")
def sac_zip(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("sac"), VecNormalize(bare(n_envs=3)))


@pytest.fixture(scope="module")
def recover(sac_zip):
    """Recover from a model whose last observations were `raw`, under the given statistics."""
    trace = Trace.of(ModelZip.read(sac_zip))

    def run(raw, mean, std, clip=10.0, given=None):
        raw = np.array(raw, dtype=float)
        seen = np.clip((raw - mean) / std, -clip, clip).astype(np.float32)
        fields = {"_last_original_obs": raw, "_last_obs": seen}
        last = replace(
            trace,
            get=lambda name: fields[name] if name in fields else trace.get(name),
            raw={None: raw},
            seen={None: seen.astype(float)},
            observation_space=describe_space(spaces.Box(-np.inf, np.inf, raw.shape[1:])),
        )
        return recover_from_trace(last, given)

    return run


@pytest.mark.parametrize(("algorithm", "n_envs"), [(SAC, 3), (TD3, 3), (DQN, 4)])
def test_an_off_policy_zip_gives_its_statistics(tmp_path, algorithm, n_envs):
    actions = spaces.Discrete(2) if algorithm is DQN else None
    venv = VecNormalize(bare(actions=actions, n_envs=n_envs))
    result = recover_from_zip(saved(tmp_path, venv, algorithm, gamma=0.9))
    assert result.exact and result.exact_features.tolist() == [True] * 3
    np.testing.assert_allclose(result.normalizer.mean, venv.obs_rms.mean, rtol=1e-5)
    np.testing.assert_allclose(result.normalizer.var, venv.obs_rms.var, rtol=1e-4)
    assert (result.score, result.steps, result.normalizer.gamma) == (None, 0, 0.9)
    assert str(result).startswith("Exact: all 3 features.")


def test_it_reports_the_score_that_the_zip_stores(sac_zip):
    stored = np.mean([episode["r"] for episode in SAC.load(sac_zip).ep_info_buffer])
    assert recover_from_zip(sac_zip).training_score == pytest.approx(stored)


def test_only_the_normalized_keys_of_a_dict_come_back(tmp_path):
    parts = {"a": spaces.Box(5, 50, (2, 2)), "b": spaces.Box(5, 50, (2,)), "c": spaces.Discrete(3)}
    venv = VecNormalize(bare(spaces.Dict(parts), n_envs=3), norm_obs_keys=["a"])
    result = recover_from_zip(saved(tmp_path, venv))
    assert result.exact and list(result.exact_features) == ["a"]
    obs = venv.get_original_obs()
    for key, expected in Normalizer.from_vec_env(venv)(obs).items():
        np.testing.assert_allclose(result.normalizer(obs)[key], expected, atol=1e-5)


@pytest.mark.parametrize("clip", [10.0, 5.0, 2.5, 50.0])
def test_clipped_and_constant_features_are_named(recover, clip):
    raw = [[1.3, 900, 900, 7], [2.9, 2.1, 901, 7], [0.2, 0.4, 902, 7]]
    result = recover(raw, mean=np.array([1, 1, 1, 7]), std=np.array([3, 3, 3, 1e-4]), clip=clip)
    assert result.status[None].tolist() == ["exact", "exact", "clipped", "one value"]
    assert not result.exact and result.normalizer.clip_obs == clip
    np.testing.assert_allclose(result.normalizer.var[:2], 9, rtol=1e-5)
    assert result.normalizer(np.array([1, 1, 1, 7]))[3] == 0
    assert "Not exact: 2 of 4" in str(result) and "placeholder" in str(result)


def test_a_scale_below_the_default_epsilon_is_kept(recover):
    result = recover([[3e-7], [11e-7], [-2e-7]], mean=1e-7, std=7e-7)
    assert result.exact and result.normalizer(np.array([8e-7])) == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("given", [None, np.pi])
def test_an_unusual_clip_is_found_or_can_be_given(recover, given):
    result = recover([[0.3], [1.1], [90]], mean=0.7, std=1.3, clip=np.pi, given=given)
    assert result.exact and result.normalizer.mean == pytest.approx(0.7)
    assert result.normalizer.clip_obs == pytest.approx(np.pi)


def test_two_envs_need_clip_obs_to_prove_the_feature_with_the_largest_input(recover):
    last = dict(raw=[[0.3, 5], [1.1, 2]], mean=0.7, std=1.3)
    assert recover(**last).status[None].tolist() == ["exact", "unconfirmed"]
    assert recover(**last, given=10).exact
    with pytest.raises(ValueError, match="cannot have been 2"):
        recover(**last, given=2)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from([10, 5, np.pi, 1.75, np.inf]))
def test_whatever_is_called_exact_is_exact(recover, seed, n_envs, clip):
    rng = np.random.default_rng(seed)
    mean, std = rng.normal(size=8) * 10.0 ** rng.integers(-2, 5, 8), 10 ** rng.uniform(-3, 4, 8)
    spread = 10 ** rng.uniform(-7, 1.5, 8)  # from alike in all envs to clipped
    raw = mean + std * (rng.normal(size=8) + spread * rng.normal(size=(n_envs, 8)))
    raw[:, 0] = mean[0] + std[0] * np.linspace(-0.33, 0.71, n_envs)  # one feature is never clipped
    result = recover(raw, mean, std, clip)
    exact = result.exact_features
    assert (np.abs(result.normalizer.mean - mean) / std)[exact].max(initial=0) < 5e-3
    np.testing.assert_allclose(np.sqrt(result.normalizer.var + 1e-8)[exact], std[exact], rtol=2e-4)


class Decay(gym.Env):
    """Each observation is a rising, straight-line function of the last, as normalizing is."""

    def __init__(self, actions, dtype=np.float32):
        self.observation_space, self.action_space = (
            spaces.Box(-np.inf, np.inf, (2,), dtype),
            actions,
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.normal(0, 9, 2).astype(self.observation_space.dtype)
        return self.state, {}

    def step(self, action):
        self.state = 0.875 * self.state + 0.25
        return self.state, 0.0, False, False, {}


TASKS = [
    (DQN, "MountainCar-v0"),
    (DQN, "CartPole-v1"),
    (SAC, "Pendulum-v1"),
    (TD3, "MountainCarContinuous-v0"),
    (DQN, lambda: Decay(spaces.Discrete(2))),
    (SAC, lambda: Decay(spaces.Box(-1, 1, (1,)), np.float64)),
]
WRAPPERS = [None, {}, {"norm_obs": False}, {"epsilon": 0.01}, {"norm_reward": False}]
WRAPPERS += [{"clip_obs": clip} for clip in (0.5, 0.75, 1.234, 5, np.inf)]


@pytest.mark.parametrize("n_envs", [2, 3, 5])
@pytest.mark.parametrize(("algorithm", "task"), TASKS)
def test_exact_means_proved_with_any_wrapper_or_none(algorithm, task, n_envs):
    exact_features = 0
    for seed, wrapper in enumerate(WRAPPERS):
        venv = make_vec_env(task, n_envs)
        venv = venv if wrapper is None else VecNormalize(venv, **wrapper)
        model = small(algorithm, venv, 8 * n_envs, seed=10 * seed, learning_starts=99)
        try:
            result = recover_from_trace(Trace.of(model), None)
        except ValueError:
            assert wrapper != {}, "the default wrapper's statistics are found"
            continue
        exact, found = result.exact_features, result.normalizer
        if wrapper is None or not venv.norm_obs:
            assert not exact.any()
            continue
        std = np.sqrt(venv.obs_rms.var + venv.epsilon)
        assert (np.abs(found.mean - venv.obs_rms.mean) / std)[exact].max(initial=0) < 1e-3
        np.testing.assert_allclose(np.sqrt(found.var + found.epsilon)[exact], std[exact], rtol=2e-4)
        exact_features += exact.sum()
    shows_no_wrapper = task is TASKS[4][1]  # unbounded, and float32 already
    assert (exact_features == 0) == shows_no_wrapper


def test_statistics_inside_the_zip_are_given_back_frozen(tmp_path):
    venv = VecNormalize(bare(), clip_obs=4)
    model = small(PPO, venv, 16)
    model.statistics = dict(obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, clip_obs=4, epsilon=1e-8)
    model.save(tmp_path / "model.zip")
    result, obs = recover_from_zip(tmp_path / "model.zip"), venv.get_original_obs()
    assert result.exact and not result.normalizer.training
    np.testing.assert_allclose(result.normalizer(9 * obs), venv.normalize_obs(9 * obs), rtol=1e-6)


@pytest.mark.parametrize(
    ("algorithm", "venv", "message"),
    [
        (PPO, lambda: VecNormalize(bare()), "Only an off-policy model.*env="),
        (SAC, lambda: VecNormalize(bare(n_envs=1)), "one env.*env="),
        (SAC, lambda: VecNormalize(bare(), norm_obs=False), "no statistics to recover"),
    ],
)
def test_a_zip_that_does_not_hold_them_says_why(tmp_path, algorithm, venv, message):
    with pytest.raises(ValueError, match=message):
        recover_from_zip(saved(tmp_path, venv(), algorithm))


@pytest.mark.slow
def test_it_needs_numpy_alone(sac_zip):
    code = (
        "import sys; sys.modules.update(torch=None, gymnasium=None, cloudpickle=None)\n"
        "from helpers.inspection.recover import recover_from_zip\n"
        "print(recover_from_zip('upload.zip', open(sys.argv[1], 'rb').read()).exact)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, sac_zip], text=True) == "True\n"
