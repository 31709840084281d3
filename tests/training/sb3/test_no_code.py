"""Loading runs nothing of a file's unless the caller trusts it."""

import base64
import io
import json
import os
import pickle
import zipfile
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from helpers import SyncedEvalCallback, load_agent, package_agent, profile_training, save_agent
from tests.agents import bare, small

ROWS = np.random.default_rng(0).uniform(5, 50, (4, 3))


class Call:
    """Unpickles as a call of any function."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


MARKER = Call(os.mkdir, "ran")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return small(PPO, bare(), 16, n_epochs=1)


def save_with(model, **entries):
    """Save model.zip, with these pickles or JSON values among its settings."""
    model.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile("model.zip", "w") as target:
        data = json.loads(source.read("data"))
        for name, value in entries.items():
            is_pickle = isinstance(value, bytes)
            data[name] = {":serialized:": base64.b64encode(value).decode()} if is_pickle else value
        for name in source.namelist():
            target.writestr(name, json.dumps(data) if name == "data" else source.read(name))


def same_actions(first, second):
    return np.array_equal(*(each.predict(ROWS, deterministic=True)[0] for each in (first, second)))


@pytest.mark.parametrize("name", ["note", "learning_rate", "lr_schedule", "ep_info_buffer", "env"])
def test_code_that_playing_does_not_need_is_left_out(model, name):
    save_with(model, **{name: pickle.dumps(MARKER)})
    assert same_actions(load_agent("model.zip", bare())[0], model) and not Path("ran").exists()


@pytest.mark.parametrize(
    "pickled",
    [
        pickle.dumps(MARKER),
        pickle.dumps(Call(partial, os.mkdir, "ran")),
        pickle.dumps(Call(getattr, RunningMeanStd, "update")),
        pickle.dumps(Call(torch.load, "other.pth")),
        pickle.dumps(Call(torch.storage._load_from_bytes, pickle.dumps(MARKER, 2))),
        pickle.dumps({"activation_fn": torch.fx.GraphModule}),
        pickle.dumps(Call(np.ndarray, (1,), "O", b"12345678")),
        cloudpickle.dumps({"activation_fn": lambda: os.mkdir("ran")}),
        b"cstable_baselines3.common.utils\nos\n.",  # a module's own import
        b"\x80\x04\x8c\x1estable_baselines3.common.utils\x8c\x08os.mkdir\x93.",
        b"ctorch.nn.modules.activation\nTanh\n(N}Vforward\nNstb.",  # sets an attribute of a class
        b"cthis\ns\n.",
    ],
    ids=range(12),
)
def test_code_that_is_needed_is_refused_by_name(model, pickled, capsys):
    save_with(model, policy_kwargs=pickled)
    with pytest.raises(ValueError, match=r"(?s)policy_kwargs.*custom_objects.*trust=True"):
        load_agent("model.zip", bare())
    assert (
        not Path("ran").exists() and torch.nn.Tanh.forward and "Zen" not in capsys.readouterr().out
    )
    given = {"policy_kwargs": {"net_arch": [8]}}
    assert same_actions(load_agent("model.zip", bare(), custom_objects=given)[0], model)


@pytest.mark.parametrize("name", ["note", "learning_rate", "statistics"])
def test_code_that_was_left_out_does_not_run_when_the_model_is_copied(model, name):
    save_with(model, **{name: pickle.dumps(MARKER)})
    loaded = load_agent("model.zip", bare(), stats=False)[0]
    profile_training(loaded, seconds=0.01)
    package_agent(loaded, bare(), "hub", stats=False, n_eval_episodes=1, include=[name])
    assert not Path("ran").exists()


def test_trust_runs_it_and_the_callback_does_not(model):
    save_with(model, note=pickle.dumps(MARKER))
    small(PPO, bare(), 16, callback=SyncedEvalCallback(bare(), 99, ".", n_eval_episodes=1))
    assert not Path("ran").exists()
    load_agent("model.zip", bare(), trust=True)
    assert Path("ran").exists()


def test_a_class_from_a_script_is_the_callers_and_never_the_files():
    def define(scale):
        class Scaling(BaseFeaturesExtractor):
            def __init__(self, space):
                super().__init__(space, 3)

            def forward(self, obs):
                return torch.nn.functional.relu(obs) * scale

        return Scaling

    policy = {"features_extractor_class": define(1), "activation_fn": torch.nn.ELU}
    small(PPO, bare(), 16, policy=policy, n_epochs=1).save("model")
    ours = define(2)
    assert type(load_agent("model", bare())[0].policy.features_extractor) is ours
    ours.__name__ = policy["features_extractor_class"].__name__ = "Renamed"
    with pytest.raises(ValueError, match="Scaling, which is code, or a class that you have not"):
        load_agent("model", bare())


def test_a_schedule_that_is_code_is_neither_replaced_nor_lost():
    save_agent(small(PPO, bare(), 16, n_epochs=1, learning_rate=lambda left: 0.25), "first")
    playing = load_agent("first", bare())[0]
    save_agent(playing, "copy")
    with pytest.raises(ValueError, match="loaded for playing"):
        playing.learn(16)
    with pytest.raises(ValueError, match=r"learning_rate.*custom_objects.*trust=True"):
        load_agent("copy", bare(), training=True)
    for options in ({"trust": True}, {"custom_objects": {"learning_rate": 0.25}}):
        assert load_agent("copy", bare(), training=True, **options)[0].lr_schedule(1) == 0.25


def test_sb3s_own_schedules_and_noise_are_data():
    noise, rate = NormalActionNoise(np.zeros(2), np.ones(2)), LinearSchedule(0.5, 0.1, 1)
    save_agent(small(TD3, bare(), 8, action_noise=noise, learning_rate=rate), "agent")
    resumed = load_agent("agent", bare(), training=True)[0]
    assert resumed.lr_schedule(0.5) == pytest.approx(0.3) and resumed.action_noise().shape == (2, 2)


def test_a_replay_buffer_runs_nothing_and_is_not_skipped_in_silence():
    save_agent(small(SAC, VecNormalize(bare()), 8), "agent", replay_buffer=True)
    Path("agent/replay_buffer.pkl").write_bytes(pickle.dumps(MARKER))
    with pytest.raises(ValueError, match=r'replay_buffer.pkl.*mkdir.*without=\["replay_buffer"\]'):
        load_agent("agent", bare(), training=True)
    resumed = load_agent("agent", bare(), training=True, without=["replay_buffer"])[0]
    assert resumed.replay_buffer.size() == 0 and not Path("ran").exists()
