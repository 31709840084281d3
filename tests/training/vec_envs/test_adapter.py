"""VectorEnvAdapter gives what DummyVecEnv gives, or refuses."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from helpers.training.vec_envs.adapter import RECORDS_SAME_STEP, VectorEnvAdapter
from tests.envs import RandomEnv, assert_same
from tests.training.vec_envs.starting import START

SPACES = {
    "box": spaces.Box(-1, 1, (3,)),
    "discrete": spaces.Discrete(5),
    "dict": spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=spaces.Box(0, 255, (4, 4, 3), np.uint8)),
    "tuple": spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)]),
}


class Talkative(RandomEnv):
    """Its infos nest, differ between envs, and have a key that the reset's info has too."""

    def reset(self, *, seed=None, options=None):
        obs, _ = super().reset(seed=seed)
        return obs, {"steps": 0, "level": (options or {}).get("level", 0)}

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        info["steps"] = self.steps
        if reward > 10:
            info["lucky"] = {"reward": reward, "word": "yes"}
        return obs, reward, terminated, truncated, info


def run(venv, steps=40):
    venv.seed(3)
    venv.set_options({"level": 2})
    actions = np.random.default_rng(0).normal(size=(steps, venv.num_envs, 2)).astype(np.float32)
    seen = [venv.reset(), list(venv.reset_infos)]
    for action in actions:
        seen += [venv.step(action), list(venv.reset_infos)]
    venv.close()
    return seen


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "cls, options, space",
    [(SyncVectorEnv, {"copy": False}, space) for space in SPACES]
    + [(AsyncVectorEnv, {"context": START}, "dict")],
)
def test_the_same_transitions_and_infos_as_dummy(cls, options, mode, space):
    fns = [lambda: Talkative(SPACES[space])] * 3
    got = run(VectorEnvAdapter(cls(fns, autoreset_mode=mode, **options)))
    expected = run(DummyVecEnv(fns))
    np.testing.assert_equal(got, expected)
    assert_same([step[:3] for step in got[2::2]], [step[:3] for step in expected[2::2]])
    ends = [info for step in got[2::2] for info in step[3] if "terminal_observation" in info]
    assert {info["TimeLimit.truncated"] for info in ends} == {False, True}


def test_ppo_trains_to_the_same_weights():
    def weights(venv):
        model = PPO("MlpPolicy", venv, n_steps=32, n_epochs=1, seed=1).learn(192)
        assert model.ep_info_buffer
        return torch.nn.utils.parameters_to_vector(model.policy.parameters())

    fns = [lambda: Monitor(gym.make("CartPole-v1", max_episode_steps=15))] * 2
    assert torch.equal(weights(VectorEnvAdapter(SyncVectorEnv(fns))), weights(DummyVecEnv(fns)))


def test_attributes_and_methods_reach_the_envs():
    fns = [lambda: Monitor(gym.make("CartPole-v1"))] * 2
    venv = VectorEnvAdapter(AsyncVectorEnv(fns, context=START))
    assert not venv.has_attr("nothing") and venv.get_attr("gravity", 1) == [9.8]
    venv.set_attr("level", 3)
    assert venv.get_attr("level") == [3, 3] and venv.env_method("get_total_steps") == [0, 0]
    assert venv.env_is_wrapped(Monitor) == [True, True]
    assert venv.env_is_wrapped(gym.wrappers.ClipAction, 0) == [False]
    with pytest.raises(ValueError, match="all of its envs"):
        venv.set_attr("level", 4, indices=0)
    venv.set_options([{"low": -0.1}, {}])
    with pytest.raises(ValueError, match="same options"):
        venv.reset()
    venv.close()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episodes_that_end_at_different_steps_are_recorded_truly(mode):
    recorder = RecordEpisodeStatistics(SyncVectorEnv([RandomEnv] * 4, autoreset_mode=mode))
    recorded = run(VectorEnvAdapter(recorder))[2::2]
    monitored = run(DummyVecEnv([lambda: Monitor(RandomEnv())] * 4))[2::2]
    got, expected = (
        [
            (info["episode"]["r"], info["episode"]["l"])
            for step in steps
            for info in step[3]
            if "episode" in info
        ]
        for steps in (recorded, monitored)
    )
    assert len({length for _, length in expected}) > 3
    if mode == AutoresetMode.SAME_STEP and not RECORDS_SAME_STEP:
        assert not got  # Gymnasium's own record is wrong, so none is passed on
        return
    np.testing.assert_allclose(got, expected, atol=1e-5)
    np.testing.assert_allclose(recorder.return_queue, [each for each, _ in expected], atol=1e-5)


def test_a_reward_normalizer_keeps_the_returns_of_the_episodes_that_go_on():
    def variance(mode):
        envs = NormalizeReward(SyncVectorEnv([RandomEnv] * 4, autoreset_mode=mode))
        run(VectorEnvAdapter(envs))
        return envs.return_rms.var

    assert variance(AutoresetMode.NEXT_STEP) == pytest.approx(variance(AutoresetMode.SAME_STEP))


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: gym.make("CartPole-v1"), "Expected a Gymnasium vector env"),
        (lambda: gym.make_vec("CartPole-v1", 3), "CartPoleVectorEnv cannot reset one env alone"),
        (lambda: NormalizeObservation(SyncVectorEnv([Talkative] * 2)), "cannot reset one env"),
        (lambda: AsyncVectorEnv([Talkative] * 2, False, context=START), "shared_memory=False"),
    ],
)
def test_what_cannot_be_exact_is_refused_at_once(make, cause):
    env = make()
    with pytest.raises(ValueError, match=cause):
        VectorEnvAdapter(env)
    env.close()


def test_envpool_gives_no_false_transition():
    envpool = pytest.importorskip("envpool")
    with pytest.raises(ValueError, match="batch_size"):
        VectorEnvAdapter(envpool.make_gymnasium("CartPole-v1", num_envs=4, batch_size=2))
    venv = VectorEnvAdapter(envpool.make_gymnasium("CartPole-v1", num_envs=5, seed=0))
    obs, rng, ends, real = venv.reset(), np.random.default_rng(0), 0, gym.make("CartPole-v1")
    for actions in rng.integers(2, size=(100, 5)):
        before, (obs, rewards, dones, infos) = obs, venv.step(actions)
        for index, info in enumerate(infos):  # Gymnasium's CartPole takes the same step
            real.reset()
            real.unwrapped.state = before[index].astype(float)
            after, reward, terminated, _, _ = real.step(actions[index])
            assert np.allclose(info.get("terminal_observation", obs[index]), after, atol=1e-5)
            assert (rewards[index], dones[index]) == (reward, terminated)
        ends += dones.sum()
    assert ends > 10


def test_both_of_ale_s_modes_give_the_same_transitions():
    ale = pytest.importorskip("ale_py.vector_env")

    def play(mode):
        env = ale.AtariVectorEnv("breakout", 2, autoreset_mode=mode, max_num_frames_per_episode=120)
        venv, seen = VectorEnvAdapter(env), []
        venv.seed(0)
        venv.reset()
        for actions in np.random.default_rng(0).integers(4, size=(70, 2)):
            obs, rewards, dones, infos = venv.step(actions)
            seen.append([obs, rewards, dones, [each.get("terminal_observation") for each in infos]])
        assert sum(step[2].sum() for step in seen) >= 4
        return seen

    np.testing.assert_equal(play(AutoresetMode.NEXT_STEP), play(AutoresetMode.SAME_STEP))
