"""The troubleshooting page has every entry, and SB3 does what its entries say."""

import json
import re
import shutil
import threading
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from helpers.runtime.findings import CODES
from tests.recipes.own_env import IMPORTS, Battery, own
from tests.scripts import attempt, contents, run, with_settings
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


def test_each_entry_has_a_fix_and_a_lesson_or_a_recipe():
    for label, body in BODIES.items():
        assert "**Fix:**" in body and re.search(r"\]\((\.\./notebooks|recipes)/", body), label


def test_each_quoted_error_is_one_that_python_printed():
    lines = json.loads((ROOT / "tests/site/error_lines.json").read_text("utf-8"))
    for label, body in BODIES.items():
        real = [line["text"] for line in lines if line["entry"] == label]
        quoted = re.findall(r"^> `+ ?(.*?) ?`+$", body, re.M)
        patterns = [".*".join(map(re.escape, quote.split("…"))) for quote in quoted]
        assert all(any(re.match(each, text) for text in real) for each in patterns), label
        assert all(any(re.match(each, text) for each in patterns) for text in real), label


def small(env, **options):
    return PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, device="cpu", **options)


def battery(power=None):
    return make_vec_env(lambda: Battery(50, 0.1, power))


def test_a_loaded_wrapper_hides_changed_bounds_and_the_bare_env_does_not(tmp_path):
    small(venv := VecNormalize(battery(1.0))).save(path := tmp_path / "model.zip")
    venv.save(tmp_path / "stats.pkl")
    hidden = PPO.load(path, VecNormalize.load(tmp_path / "stats.pkl", battery(5.0)))
    assert hidden.action_space.high == 1
    with pytest.raises(ValueError, match="Action spaces do not match"):
        PPO.load(path, battery(5.0))


@pytest.mark.slow
def test_the_fix_for_changed_bounds_gives_a_zip_that_the_recipes_take(folder):
    space = "gym.spaces.Box(0, 999, (2,))"
    env = f"lambda: gym.wrappers.TransformObservation(Battery(50, 0.1), lambda obs: obs, {space})"
    assert "spaces do not match" in attempt(own("evaluate", make_env=env), folder).err
    run(IMPORTS + with_settings(code_of("spaces-differ"), make_env=env), folder)
    fixed = run(own("evaluate", make_env=env, MODEL="'new_bounds.zip'"), folder)
    assert fixed == run(own("evaluate"), folder)


@pytest.mark.slow
def test_the_fix_for_old_schedules_never_opens_them(tmp_path):
    text = """
from stable_baselines3 import PPO
import sys
class Unreadable:
    def __call__(self, progress):
        return 0.1
    def __reduce__(self):
        return sys.exit, ("a schedule was opened",)
PPO("MlpPolicy", "Pendulum-v1", Unreadable(), clip_range=Unreadable()).save("agent/model.zip")
"""
    run(text + code_of("old-schedule") + "assert model.lr_schedule(1) == 3e-4", tmp_path)


def test_load_on_an_instance_changes_nothing_and_set_parameters_does(tmp_path):
    model, saved = small(battery(), seed=0), small(battery(), seed=1)
    saved.save(path := tmp_path / "model.zip")
    model.load(path)
    assert not torch.equal(model.policy.action_net.weight, saved.policy.action_net.weight)
    model.set_parameters(path)
    assert torch.equal(model.policy.action_net.weight, saved.policy.action_net.weight)


def test_a_dotted_name_gets_no_suffix_and_a_failed_save_empties_it(tmp_path):
    (model := small(battery())).save(path := tmp_path / "ppo_lr0.001")
    assert list(tmp_path.iterdir()) == [path] and PPO.load(path).n_steps == 8
    model.lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot pickle"):
        model.save(path)
    assert path.stat().st_size == 0
    model.save(path, exclude=["lock"])


def test_a_zip_that_was_packed_again_with_its_folder_has_no_data(tmp_path):
    small(battery()).save(tmp_path / "model.zip")
    shutil.unpack_archive(tmp_path / "model.zip", tmp_path / "model")
    again = partial(shutil.make_archive, str(tmp_path / "again"), "zip")
    with pytest.raises(AssertionError, match="No data found in the saved file"):
        PPO.load(again(tmp_path, "model"))
    assert PPO.load(again(tmp_path / "model")).n_steps == 8


def test_a_stored_seed_replays_the_first_episode(tmp_path):
    model = small(battery(), seed=3)
    first = model.env.reset()
    model.save(path := tmp_path / "model.zip")
    assert np.array_equal(PPO.load(path, battery()).env.reset(), first)
    assert not np.array_equal(PPO.load(path, battery(), seed=None).env.reset(), first)


@pytest.mark.parametrize("careful", [False, True])
def test_a_restart_replaces_the_best_model_and_the_checkpoints(careful, tmp_path):
    def callbacks():
        options = dict(eval_freq=8, n_eval_episodes=1, best_model_save_path=tmp_path, verbose=0)
        return [EvalCallback(battery(), **options), CheckpointCallback(8, tmp_path)]

    model = small(battery()).learn(8, callbacks())
    before, again = contents(tmp_path), callbacks()
    if careful:
        again[0].best_mean_reward = 1e6
    model.learn(8, again, reset_num_timesteps=not careful)
    assert len(before.items() & contents(tmp_path).items()) == (2 if careful else 0)


def test_a_time_limit_given_to_make_vec_env_hides_the_episodes_from_the_monitor():
    limit = partial(gym.wrappers.TimeLimit, max_episode_steps=1)
    outside = make_vec_env(lambda: Battery(50, 0.1), wrapper_class=limit)
    inside = make_vec_env(lambda: limit(Battery(50, 0.1)))
    for venv in (outside, inside):
        venv.reset()
        _, _, dones, infos = venv.step([0])
        assert dones[0] and ("episode" in infos[0]) == (venv is inside)


class Careless(gym.Env):
    """It declares integers, and returns one array of floats again and again."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,), int), gym.spaces.Discrete(1)
    state = np.zeros(1)

    def reset(self, *, seed=None, options=None):
        self.state[:] = 0.7
        return self.state, {}

    def step(self, action):
        self.state[:] = 5
        return self.state, 0.0, True, False, {}


def test_fractions_are_dropped_and_a_reused_array_spoils_the_terminal_observation():
    venv = DummyVecEnv([Careless])
    assert venv.reset() == 0
    assert venv.step([0])[3][0]["terminal_observation"] == 0.7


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
