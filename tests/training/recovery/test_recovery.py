import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from helpers import Policy, export_policy, load_agent, recover_statistics
from helpers.cli import main
from helpers.inspection.check import check_files
from tests.agents import bare, small
from tests.envs import RandomEnv

MEAN, STD = np.array([300.0, -2.0]), np.array([40.0, 0.1])


class Echo(gym.Env):
    """Pays for repeating its reading under MEAN and STD, which no play reveals."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-9, 9, (2,))

    def __init__(self, interrupt_at=None):
        self.steps, self.interrupt_at = 0, interrupt_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.read(), {}

    def read(self):
        self.wanted = self.np_random.normal(1, 0.5, 2)
        return (MEAN + STD * self.wanted).astype(np.float32)

    def step(self, action):
        self.steps += 1
        if self.steps == self.interrupt_at:
            raise KeyboardInterrupt
        reward = -float(np.square(action - self.wanted).sum())
        return self.read(), reward, False, self.steps % 5 == 0, {}


@pytest.fixture(scope="module")
def echo_zip(tmp_path_factory):
    """A model that repeats its input, and so is perfect under MEAN and STD alone."""
    model = small(A2C, VecNormalize(make_vec_env(Echo, 2)), 16, policy={"net_arch": []})
    model.policy.action_net.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    model.ep_info_buffer.clear()
    model.ep_info_buffer.append({"r": -0.5, "l": 5})
    path = tmp_path_factory.mktemp("echo") / "model.zip"
    model.save(path)
    return path


@pytest.fixture(scope="module")
def found(echo_zip):
    return recover_statistics(echo_zip, make_vec_env(Echo, 8, seed=0), 20_000, progress=False)


def quickly(model, env, **options):
    return recover_statistics(model, env, 1000, progress=False, **options)


def test_the_search_finds_what_an_updating_wrapper_cannot(echo_zip, found):
    model = A2C.load(echo_zip)
    updating, _ = evaluate_policy(model, VecNormalize(make_vec_env(Echo, 8, seed=50)), 40)
    fresh, _ = evaluate_policy(model, found.normalizer.wrap(make_vec_env(Echo, 8, seed=50)), 40)
    assert updating < -8 and fresh > -1
    assert found.score == pytest.approx(fresh, abs=0.3) and found.training_score == -0.5
    assert np.abs((found.normalizer.mean - MEAN) / STD).max() < 0.5
    assert not found.exact and not found.exact_features.any()
    assert found.steps < 15_000, "it stops once it has reached the training score"
    assert "Not exact" in str(found) and "-0.5 at the end of training" in str(found)


@pytest.mark.parametrize(("training_score", "said"), [(100, True), (-100, False)])
def test_it_says_when_the_agent_is_still_far_below_its_training_score(
    echo_zip, training_score, said
):
    model = A2C.load(echo_zip)
    model.ep_info_buffer[0]["r"] = training_score
    assert ("far below" in str(quickly(model, make_vec_env(Echo, 8, seed=0)))) == said


class PaidAtTheEnd(Echo):
    """As with a penalty for falling, the start of an episode says nothing of its return."""

    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.rewards, self.length = [], self.np_random.integers(101, 105)
        return start

    def step(self, action):
        obs, reward, *_ = super().step(action)
        self.rewards.append(reward)
        over = len(self.rewards) == self.length
        return obs, np.mean(self.rewards) if over else 0.0, over, False, {}


def test_the_search_waits_for_a_return_that_comes_at_an_episodes_end(echo_zip):
    model = A2C.load(echo_zip)
    model.ep_info_buffer[0]["r"] = -0.1
    result = recover_statistics(model, make_vec_env(PaidAtTheEnd, 8, 0), 40_000, progress=False)
    assert result.score > -1.5  # re-estimating scores about -2.5


def test_starting_again_loses_nothing(echo_zip):
    model = A2C.load(echo_zip)
    model.ep_info_buffer[0]["r"] = 1000  # so every round seems stuck
    result = recover_statistics(model, make_vec_env(PaidAtTheEnd, 8, 0), 40_000, progress=False)
    assert result.score > -2 and "far below" in str(result)


class Centred(Echo):
    """Its readings have just MEAN and STD, so re-estimating is right."""

    def read(self):
        self.wanted = self.np_random.normal(0, 1, 2)
        return (MEAN + STD * self.wanted).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_never_returns_less_than_re_estimating(echo_zip, seed):
    model = A2C.load(echo_zip)
    result = recover_statistics(model, make_vec_env(Centred, 8, seed), 4000, progress=False)
    fresh, _ = evaluate_policy(model, result.normalizer.wrap(make_vec_env(Centred, 8, 50)), 40)
    assert fresh > -0.3  # one guess of the search, 0.4 standard deviations off, scores about -3


def test_no_code_in_the_zip_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    model = small(A2C, VecNormalize(make_vec_env(Echo, 2)), 16)
    model.extra = Trap()
    model.save(tmp_path / "model.zip")
    assert quickly(tmp_path / "model.zip", make_vec_env(Echo, 8)).steps
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("error")
def test_every_tool_accepts_the_result(echo_zip, found, tmp_path):
    norm, stats = found.normalizer, tmp_path / "recovered.pkl"
    norm.wrap(make_vec_env(Echo)).save(stats)
    obs = Echo().reset(seed=0)[0]
    assert not norm.training
    assert np.array_equal(
        VecNormalize.load(stats, make_vec_env(Echo)).normalize_obs(obs), norm(obs)
    )
    assert {each.severity for each in check_files(echo_zip, stats).findings} <= {"note"}
    model, _ = load_agent(echo_zip, make_vec_env(Echo), stats=norm)
    export_policy(echo_zip, tmp_path / "policy.npz", stats=stats)
    action = model.predict(norm(obs), deterministic=True)[0]
    np.testing.assert_allclose(Policy.load(tmp_path / "policy.npz")(obs), action, atol=1e-5)


def test_one_plain_env_will_do_and_the_budget_holds(echo_zip, capsys):
    env = Echo()
    result = recover_statistics(echo_zip, env, 1000)
    assert env.steps == result.steps <= 1000 and result.score is not None
    assert "best=" in capsys.readouterr().err


def test_ctrl_c_returns_the_best_so_far(echo_zip):
    result = quickly(echo_zip, Echo(interrupt_at=500))
    assert result.interrupted and result.score is not None
    assert "Stopped after 500 env steps" in str(result)


def test_a_live_model_and_its_env_are_left_alone():
    venv = VecNormalize(bare(n_envs=3))
    model = small(SAC, venv, 24)
    before = venv.obs_rms.count, torch.get_rng_state()
    alone, played = recover_statistics(model), quickly(model, bare())
    assert alone.exact and (alone.score, alone.steps) == (None, 0)
    assert played.exact and played.score > 10 and played.training_score == alone.training_score
    assert np.array_equal(played.normalizer.mean, alone.normalizer.mean)
    assert venv.obs_rms.count == before[0] and torch.equal(torch.get_rng_state(), before[1])


def test_the_search_keeps_exact_features_and_estimates_the_rest():
    space, actions = spaces.Box(np.float32([5, 7]), np.float32([50, 7])), spaces.Discrete(2)
    venv = VecNormalize(bare(space, actions, 3))
    result = quickly(small(DQN, venv, 24), bare(space, actions, 8))
    assert result.status[None].tolist() == ["exact", "estimated"] and not result.exact
    obs = venv.get_original_obs()
    np.testing.assert_allclose(result.normalizer(obs), venv.normalize_obs(obs), atol=1e-4)


class Masked(RandomEnv):
    def __init__(self):
        super().__init__(action_space=spaces.Discrete(3))

    def action_masks(self):
        return np.array([False, True, True])

    def step(self, action):
        assert action != 0
        return super().step(action)


DICT = spaces.Dict(a=spaces.Box(5, 50, (2, 2)), b=spaces.Box(5, 50, (1,)), c=spaces.Discrete(3))


@pytest.mark.parametrize(
    ("algorithm", "envs", "keys", "shapes"),
    [
        (MaskablePPO, lambda: make_vec_env(Masked, 8), None, {None: (3,)}),
        (RecurrentPPO, lambda: bare(n_envs=8), None, {None: (3,)}),
        (A2C, lambda: VecFrameStack(bare(n_envs=8), 2), None, {None: (6,)}),
        (A2C, lambda: bare(DICT, n_envs=8), ["a"], {"a": (2, 2)}),
    ],
)
def test_other_kinds_of_model(algorithm, envs, keys, shapes):
    policy = {"lstm_hidden_size": 4} if algorithm is RecurrentPPO else None
    model = small(algorithm, VecNormalize(envs(), norm_obs_keys=keys), 8, policy=policy)
    result = quickly(model, envs(), norm_obs_keys=keys)
    assert {key: words.shape for key, words in result.status.items()} == shapes
    assert result.score > 10 and not result.exact


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda path: (path,), "off-policy.*env="),
        (lambda path: (path, VecNormalize(make_vec_env(Echo))), "already normalized"),
        (lambda path: (path, bare()), "observation space"),
        (lambda path: (A2C.load(path), bare()), "observation space"),
        (lambda path: (path, "CartPole-v1"), "Expected a VecEnv"),
        (lambda path: (path, Echo(), 0), "max_steps"),
        (lambda path: (Echo(), path), "model or its zip"),
        (lambda path: (small(PPO, bare(), 0), bare()), "not been trained"),
        (lambda path: (small(A2C, bare(), 8), bare()), "without VecNormalize"),
    ],
)
def test_bad_input_is_refused(echo_zip, arguments, message):
    with pytest.raises(ValueError, match=message):
        recover_statistics(*arguments(echo_zip))


@pytest.mark.parametrize("normalized", [False, True])
def test_a_search_says_when_an_off_policy_model_may_need_no_statistics(normalized):
    venv = make_vec_env(Echo, 8)
    model = small(SAC, VecNormalize(venv) if normalized else venv)
    result = recover_statistics(model, make_vec_env(Echo, 8), 1000, progress=False)
    assert ("without VecNormalize" in str(result)) != normalized


def test_the_command_searches_and_writes_what_sb3_loads(tmp_path, capsys):
    small(A2C, VecNormalize(make_vec_env("CartPole-v1")), 8).save(tmp_path / "model.zip")
    command = ["recover", str(tmp_path / "model.zip"), str(tmp_path / "out.pkl")]
    assert main(command) == 1 and "--env" in capsys.readouterr().err
    assert main([*command, "--env", "CartPole-v1", "--max-steps", "1000"]) == 0
    assert "Not exact: 4 of 4" in capsys.readouterr().out
    assert not VecNormalize.load(tmp_path / "out.pkl", make_vec_env("CartPole-v1")).training
    assert main(command) == 1 and "--force" in capsys.readouterr().err
