import pickle
import re
import time
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import PendulumEnv
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from helpers import GroupedVecEnv, load_agent, profile_training, save_agent
from helpers.training.profiling import Profile
from helpers.training.profiling.remedies import remedies_for
from tests.agents import bare, small
from tests.envs import RandomEnv
from tests.training.vec_envs.starting import START

CLOCK = "helpers.training.profiling.stopwatch.perf_counter"
PARTS = "env steps", "resets", "policy inference", "gradient updates", "the rest"


@pytest.mark.parametrize("algorithm", [PPO, SAC, DQN, RecurrentPPO])
def test_training_goes_on_exactly_as_if_never_profiled(algorithm):
    def outcome(profiled):
        model = small(
            algorithm,
            VecNormalize(make_vec_env("Pendulum-v1" if algorithm is SAC else "CartPole-v1", 2)),
        )
        if profiled:
            profile = profile_training(model, seconds=0.05)
            assert profile.steps > 0 and sum(profile.shares.values()) == pytest.approx(1)
        model.learn(16, reset_num_timesteps=False)
        weights = torch.nn.utils.parameters_to_vector(model.policy.parameters())
        return weights.tolist(), pickle.dumps(model.env.obs_rms)

    assert outcome(True) == outcome(False)


@pytest.mark.parametrize("vec_env", [DummyVecEnv, lambda fns: GroupedVecEnv(fns, 0)])
def test_each_part_gets_its_own_time_on_a_scripted_clock(monkeypatch, vec_env):
    clock = [0.0]
    monkeypatch.setattr(CLOCK, lambda: clock[0])

    def costs(seconds, owner, name):
        call = getattr(owner, name)

        def slow(*args, **kwargs):
            clock[0] += seconds
            return call(*args, **kwargs)

        monkeypatch.setattr(owner, name, slow)

    model = small(PPO, vec_env([lambda: gym.wrappers.TimeLimit(PendulumEnv(), 4)] * 2), steps=0)
    costs(1, PendulumEnv, "step")
    costs(100, PendulumEnv, "reset")
    costs(3, type(model.policy), "forward")
    costs(7, PPO, "train")
    profile = profile_training(model, seconds=1e-9)
    assert profile.steps == 16
    assert profile.seconds == dict(zip(PARTS, [16, 400, 24, 7, 0], strict=True))


def test_envs_in_workers_are_usable_afterwards():
    venv = VecNormalize(GroupedVecEnv([RandomEnv] * 2, 1, START))
    model = small(PPO, venv)
    mean = venv.obs_rms.mean.copy()
    assert profile_training(model, seconds=0.05).steps > 0
    assert np.array_equal(venv.obs_rms.mean, mean)
    assert model.learn(16, reset_num_timesteps=False).num_timesteps == 48
    venv.close()


def test_dqn_is_timed_with_its_network_and_not_with_its_first_random_actions():
    model = small(DQN, make_vec_env("CartPole-v1"), steps=0)
    with mock.patch.object(type(model.policy), "_predict", autospec=True) as network:
        network.return_value = torch.zeros(1, dtype=torch.int64)
        steps = profile_training(model, seconds=0.3).steps
    assert network.call_count > steps / 2


def test_a_model_whose_envs_were_stepped_for_real_can_still_be_saved(tmp_path):
    model = small(SAC, venv := GroupedVecEnv([RandomEnv] * 2, 1, START), 26)
    profile_training(model, seconds=0.01)
    assert load_agent(save_agent(model, tmp_path), bare())[0].num_timesteps == 26
    venv.close()


def test_amdahl_projection_and_display():
    profile = Profile("<PPO>", 100, dict(zip(PARTS, [4, 1, 1, 3, 1], strict=True)))
    assert (profile.max_speedup, profile.speedup(2)) == pytest.approx((2, 4 / 3))
    assert profile.project(1000) == 100
    assert "2.00 times" in str(profile) and "1,666.7 minutes" in str(profile)


def test_refusals():
    model = small(PPO, bare(), steps=0)
    with pytest.raises(ValueError, match="seconds"):
        profile_training(model, seconds=0)
    model.env = None
    with pytest.raises(ValueError, match="no env"):
        profile_training(model)


def test_the_report_names_the_remedies_for_the_part_that_it_found(monkeypatch):
    class SlowReset(RandomEnv):
        def reset(self, **kwargs):
            clock[0] += 1000
            return super().reset(**kwargs)

    clock = [0.0]
    monkeypatch.setattr(CLOCK, lambda: time.perf_counter() + clock[0])
    profile = profile_training(small(PPO, make_vec_env(SlowReset, 2), steps=0), seconds=0.01)
    assert profile.bottleneck == "resets"
    assert "Make reset quicker" in str(profile) and "batch_size" not in str(profile)


@pytest.mark.parametrize(
    "algorithm, advice", [(PPO, "batch_size"), (SAC, "train_freq"), (A2C, "add envs")]
)
def test_remedies_for_updates_fit_the_algorithm_and_their_code_runs(algorithm, advice):
    def model(**policy):
        env_id = "Pendulum-v1" if algorithm is SAC else "CartPole-v1"
        return small(algorithm, make_vec_env(env_id, 2), steps=0, policy=policy)

    text = " ".join(remedies_for(model(), "gradient updates"))
    assert advice in text and ("fused" in text) == (algorithm is not A2C)  # which has RMSprop
    if code := re.search(r"policy_kwargs=(.*\)\))", text):
        assert "fused" not in " ".join(remedies_for(model(**eval(code[1])), "gradient updates"))


def test_every_part_has_a_remedy():
    model = small(A2C, bare(), steps=0)
    assert all(remedies_for(model, part) for part in PARTS)
