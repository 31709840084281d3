"""The troubleshooting page has every entry, and SB3 does what its entries say."""

import json
import re
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from helpers.runtime.findings import CODES
from tests.scripts import attempt, run, with_settings
from tools.paths import ROOT

PAGE = (ROOT / "book/troubleshooting.md").read_text("utf-8")
ENTRIES = [
    re.match(r"([\w-]+)\)=\n### ([^\n]*)\n\n(.*)", part, re.S).groups()
    for part in PAGE.split("\n(")[1:]
]
BODIES = {label: body for label, _, body in ENTRIES}


def code_of(label):
    return re.search(r"```python\n(.*?)```", BODIES[label], re.S)[1]


def test_there_is_one_entry_for_each_code_and_no_other():
    coded = {label: title for label, title, body in ENTRIES if body.startswith(f"`{label}`.")}
    assert coded == CODES and len(BODIES) == len(ENTRIES)


def test_each_entry_has_a_fix_and_a_lesson():
    for label, body in BODIES.items():
        assert "**Fix:**" in body and re.search(r"\]\(\.\./notebooks/\w+\.ipynb", body), label


def test_each_quoted_error_is_one_that_python_printed():
    lines = json.loads((ROOT / "tests/site/error_lines.json").read_text("utf-8"))
    for label, body in BODIES.items():
        real = [line["text"] for line in lines if line["entry"] == label]
        quoted = re.findall(r"^> `+ ?(.*?) ?`+$", body, re.M)
        patterns = [".*".join(map(re.escape, quote.split("…"))) for quote in quoted]
        assert all(any(re.match(each, text) for text in real) for each in patterns), label
        assert all(any(re.match(each, text) for each in patterns) for text in real), label


def test_the_fix_for_changed_bounds_loads_what_sb3_refuses(folder):
    wider = """
import gymnasium as gym
def wider():
    space = gym.spaces.Box(-9, 9, (3,))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda obs: obs, space)
"""
    text = wider + with_settings(code_of("spaces-differ"), ENV="wider")
    run(text + "model.learn(1)", folder)
    refused = attempt(text.replace(", custom_objects=spaces", ""), folder)
    assert "Observation spaces do not match" in refused.err


def test_the_fix_for_old_schedules_never_opens_them(tmp_path):
    text = """
from stable_baselines3 import PPO
import sys
class Unreadable:
    def __call__(self, progress):
        return 0.1
    def __reduce__(self):
        return sys.exit, ("a schedule was opened",)
PPO("MlpPolicy", "Pendulum-v1", Unreadable(), clip_range=Unreadable()).save("model.zip")
"""
    run(text + code_of("old-schedule") + "assert model.lr_schedule(1) == 3e-4", tmp_path)


def test_load_on_an_instance_changes_nothing_and_set_parameters_does(trained):
    model, saved = PPO("MlpPolicy", "Pendulum-v1"), PPO.load(trained / "model.zip")
    model.load(trained / "model.zip")
    assert not torch.equal(model.policy.action_net.weight, saved.policy.action_net.weight)
    model.set_parameters(trained / "model.zip")
    assert torch.equal(model.policy.action_net.weight, saved.policy.action_net.weight)


def test_the_stated_jump_in_exploration():
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=8, learning_starts=10**6).learn(1000)
    before = model.exploration_rate
    model.learn(50_000, lambda *_: model.num_timesteps < 1002, reset_num_timesteps=False)
    assert f"from {before:.2f} to {model.exploration_rate:.2f}" in BODIES["exploration-restarts"]


class Diary(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.options, self.history = options, []
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.history.append(action)
        return np.ones(1, np.float32), 0.0, True, False, {"history": list(self.history)}


def test_auto_reset_drops_the_options_and_the_history():
    venv = DummyVecEnv([Diary])
    venv.set_options({"level": 3})
    venv.reset()
    assert venv.get_attr("options") == [{"level": 3}]
    *_, infos = venv.step([0])
    assert venv.get_attr("options") == [None]
    assert venv.get_attr("history") == [[]] and infos[0]["history"] == [0]


def bare():
    return make_vec_env("CartPole-v1")


def first_evaluation(venv, eval_env):
    """Whether EvalCallback warns about the two classes."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        callback = EvalCallback(eval_env, eval_freq=2, n_eval_episodes=1, verbose=0)
        PPO("MlpPolicy", venv, n_steps=2, batch_size=2, n_epochs=1).learn(2, callback)
    return any("not of the same type" in str(each.message) for each in caught)


def test_the_warning_about_types_compares_the_outermost_class_alone():
    assert first_evaluation(bare(), VecNormalize(bare()))  # a real fault, and no error follows
    with pytest.raises(AssertionError, match="synchronizing"):
        first_evaluation(VecNormalize(bare()), bare())
    assert not first_evaluation(VecFrameStack(bare(), 2), VecFrameStack(VecNormalize(bare()), 2))
