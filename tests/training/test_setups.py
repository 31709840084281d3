"""Masks, normalizers inside the envs, checkpoints and other people's runs, from end to end."""

import collections
import json
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium.wrappers import NormalizeObservation, TransformObservation
from sb3_contrib import ARS, MaskablePPO
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from helpers import (
    FrozenNormalize,
    Normalizer,
    Policy,
    SyncedEvalCallback,
    export_policy,
    load_agent,
    package_agent,
    save_agent,
)
from tests.agents import bare, small
from tests.envs import RandomEnv
from tests.training.setups import Slots

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
SAMPLES = Path(__file__).parents[1] / "samples"
ROWS = np.random.default_rng(0).uniform(5, 50, (50, 3)).astype(np.float32)
FITTED = Normalizer.fit(ROWS)
INNER = {"gymnasium": NormalizeObservation, "frozen": lambda env: FrozenNormalize(env, FITTED)}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path / "run")


def wrapped(wrapper, n_envs=2, **options):
    return make_vec_env(lambda: wrapper(RandomEnv()), n_envs, **options)


def first_observation(venv):
    venv.seed(4)
    return venv.reset()[0]


def test_masks_are_used_wherever_the_model_plays():
    callback = SyncedEvalCallback(Slots(), 16, "best", verbose=0)
    model = small(
        MaskablePPO, VecNormalize(make_vec_env(Slots, 2)), 48, callback=callback, n_epochs=1
    )
    assert callback.best_mean_reward == 6 and callback.model is model
    package_agent(*load_agent("best", make_vec_env(Slots)), "hub", n_eval_episodes=2)
    assert json.loads(Path("hub/results.json").read_text())["mean_reward"] == 6
    with pytest.raises(ValueError, match="no action_masks"):
        model.learn(16, SyncedEvalCallback(RandomEnv(Slots.observation_space, Slots.action_space)))


@pytest.mark.filterwarnings("error:.*stat")
@pytest.mark.parametrize("scale_rewards", [False, True])
@pytest.mark.parametrize("name", INNER)
def test_a_normalizer_inside_the_env_goes_through_every_step(name, scale_rewards):
    venv = wrapped(INNER[name], 1)
    train = VecNormalize(venv, norm_obs=False) if scale_rewards else venv
    callbacks = [
        SyncedEvalCallback(env, 32, verbose=0, n_eval_episodes=1)
        for env in (bare(), wrapped(INNER[name]))
    ]
    model = small(PPO, train, callback=callbacks, n_epochs=1)
    venv.env_method("set_wrapper_attr", "update_running_mean", False)
    expected, raw = first_observation(train), first_observation(bare())
    action = model.predict(expected, deterministic=True)[0]
    save_agent(model, "agent")
    package_agent(model, bare(), "hub", n_eval_episodes=1)
    envs = [callback.eval_env for callback in callbacks]
    envs += [
        load_agent(folder, env)[1]
        for folder in ("agent", "hub")
        for env in (bare(), wrapped(INNER[name]))
    ]
    for env in envs:
        np.testing.assert_allclose(first_observation(env), expected, atol=1e-4)
    for source in (model, "agent", "hub", load_agent("agent", bare())[0]):
        np.testing.assert_allclose(
            Policy.load(export_policy(source, "p.npz"))(raw), action, atol=1e-4
        )
    for env in (bare(), wrapped(INNER[name])):
        resumed = load_agent("agent", env, training=True)[0].learn(16, reset_num_timesteps=False)
        counts = [
            Normalizer.load(f / "vecnormalize.pkl").count
            for f in (Path("agent"), save_agent(resumed, "more"))
        ]
        assert (counts[1] > counts[0] + 10) == (name == "gymnasium")


@pytest.mark.slow
def test_gymnasiums_statistics_are_merged_across_workers():
    venv = wrapped(NormalizeObservation, vec_env_cls=SubprocVecEnv)
    norm = Normalizer.load(save_agent(small(PPO, venv, n_epochs=1), "agent") / "vecnormalize.pkl")
    parts = venv.get_attr("obs_rms")
    venv.close()
    weights = [part.count for part in parts]
    assert norm.count == round(sum(weights)) and norm.clip_obs == np.inf
    np.testing.assert_allclose(norm.mean, np.average([p.mean for p in parts], 0, weights), 1e-4)


def test_what_no_vec_normalize_can_stand_in_for_is_refused():
    def clipped(env):
        env = NormalizeObservation(env)
        return TransformObservation(env, lambda obs: obs.clip(-1, 1), env.observation_space)

    scales = iter([FITTED, Normalizer.fit(ROWS * 3)] * 2)
    for wrapper, name in (
        (clipped, "TransformObservation"),
        (lambda env: FrozenNormalize(env, next(scales)), "FrozenNormalize"),
    ):
        model = small(PPO, wrapped(wrapper), 16, n_epochs=1)
        folder = save_agent(model, name)
        for refused in (
            lambda folder=folder: load_agent(folder, bare()),
            lambda folder=folder: export_policy(folder, "p.npz"),
            lambda model=model: package_agent(model, bare(), "hub"),
            lambda model=model: model.learn(16, SyncedEvalCallback(bare())),
        ):
            with pytest.raises(ValueError, match=name):
                refused()
        load_agent(folder, wrapped(wrapper))


def test_a_checkpoints_replay_buffer_is_loaded_so_that_her_resumes():
    def envs(n=1):
        return make_vec_env(lambda: BitFlippingEnv(3, max_steps=3), n)

    saver = CheckpointCallback(30, ".", save_replay_buffer=True)
    small(DQN, envs(), 30, callback=saver, replay_buffer_class=HerReplayBuffer)
    model = load_agent("rl_model_30_steps", envs(), training=True)[0]
    assert model.replay_buffer.size() == 29
    model.learn(8, reset_num_timesteps=False)
    with pytest.raises(ValueError, match="filled by 1 envs"):
        load_agent("rl_model_30_steps", envs(2), training=True)
    model = load_agent("rl_model_30_steps", envs(2), training=True, without=["replay_buffer"])[0]
    model.learn(32)


def write_config(folder, **settings):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.yml").write_text(yaml.dump(collections.OrderedDict(settings)))


def test_an_old_zoo_agent_resumes_with_the_schedules_in_its_config():
    shutil.copy(SAMPLES / "old_sb3/1.8.0/agent/ppo-CartPole-v1.zip", "CartPole-v1.zip")
    write_config("CartPole-v1", normalize=True, learning_rate="lin_2e-5", clip_range=0.1)
    shutil.copy(SAMPLES / "old_sb3/1.8.0/agent/vec_normalize.pkl", "CartPole-v1/vecnormalize.pkl")
    model = load_agent(".", make_vec_env("CartPole-v1"), training=True)[0]
    assert (model.lr_schedule(0.5), model.clip_range(0.5)) == (pytest.approx(1e-5), 0.1)


@pytest.mark.parametrize("python", ["this", "another"])
def test_ars_resumes_from_its_weights(python):
    model = ARS("LinearPolicy", VecNormalize(bare()), n_delta=2, delta_std=lambda _: 0.3).learn(60)
    (
        model.save("saved"),
        write_config("Env", normalize=True, delta_std=0.1),
        model.env.save("Env/vecnormalize.pkl"),
    )
    with zipfile.ZipFile("saved.zip") as saved, zipfile.ZipFile("Env.zip", "w") as copy:
        for name in saved.namelist():
            is_changed = python == "another" and name == "system_info.txt"
            copy.writestr(name, b"Python: 3.6.9" if is_changed else saved.read(name))
    resumed = load_agent("Env.zip", bare(), training=True, trust=True)[0]
    assert resumed.delta_std_schedule(1) == (0.3 if python == "this" else 0.1)
    assert model.weights.any() and np.array_equal(resumed.weights, model.weights)
    resumed.learn(20, reset_num_timesteps=False)


@pytest.mark.parametrize("stack", ["stable_baselines3.common.vec_env.VecFrameStack", VecFrameStack])
def test_a_zoo_stack_is_restored_and_a_missing_env_wrapper_is_named(stack):
    def timed(env):
        return gym.wrappers.TimeAwareObservation(gym.wrappers.TimeLimit(env, 8))

    model = small(SAC, VecNormalize(VecFrameStack(wrapped(timed), 2)), 26)
    options = {
        "vec_env_wrapper": [{stack: {"n_stack": 2}}],
        "env_wrapper": "gymnasium.wrappers.TimeAwareObservation",
    }
    (
        write_config("Env", normalize=True, **options),
        model.save("Env.zip"),
        model.env.save("Env/vecnormalize.pkl"),
    )
    model.env.training = False
    assert np.array_equal(
        first_observation(load_agent(".", wrapped(timed))[1]), first_observation(model.env)
    )
    with pytest.raises(ValueError, match="TimeAwareObservation, which this env lacks"):
        load_agent(".", bare())


@pytest.mark.parametrize("inside", [True, False])
def test_a_package_has_what_rl_zoo_builds_its_env_from(inside):
    def envs():
        kwargs = {"g": 5.0, "max_episode_steps": 9}
        return make_vec_env(
            "Pendulum-v1", wrapper_class=gym.wrappers.FlattenObservation, env_kwargs=kwargs
        )

    venv = (
        VecNormalize(VecFrameStack(envs(), 2)) if inside else VecFrameStack(VecNormalize(envs()), 2)
    )
    folder = package_agent(
        small(PPO, venv, 16, n_epochs=1), venv, "hub", n_eval_episodes=1, include=["g"]
    )
    assert "FlattenObservation" in (folder / "README.md").read_text()
    assert yaml.safe_load((folder / "args.yml").read_text())["env_kwargs"] == {
        "g": 5.0,
        "max_episode_steps": 9,
    }
    stack = "stable_baselines3.common.vec_env.VecFrameStack"
    options = [{stack: {"n_stack": 2, "channels_order": "last"}}]
    assert yaml.safe_load((folder / "config.yml").read_text()) == {
        "normalize": True,
        "env_wrapper": ["gymnasium.wrappers.transform_observation.FlattenObservation"],
        **({"vec_env_wrapper": options} if inside else {"frame_stack": 2}),
    }
    (venv if inside else venv.venv).training = False
    assert np.array_equal(first_observation(load_agent(folder, envs())[1]), first_observation(venv))


ENJOY = """
from rl_zoo3 import enjoy, load_from_hub as hub

hub.load_from_hub = lambda repo, name: f"hub/{name}"  # a local folder in place of the Hub
hub.download_from_hub("ppo", hub.EnvironmentName("Pendulum-v1"), 1, "logs", "someone")
enjoy.enjoy()
"""


@pytest.mark.skipif(not find_spec("rl_zoo3"), reason="rl_zoo3 is not installed")
def test_rl_zoos_enjoy_scores_a_package_as_its_card_does():
    venv = VecFrameStack(VecNormalize(make_vec_env("Pendulum-v1", env_kwargs={"g": 5.0})), 2)
    model = small(PPO, venv, 32, n_epochs=1, learning_rate=0.05)
    folder = package_agent(model, venv, "hub", n_eval_episodes=1, include=["g"])
    options = "--algo ppo --env Pendulum-v1 -f logs --no-render -n 200 --deterministic".split()
    # In a process of its own, because importing rl_zoo3 patches Gymnasium.
    printed = subprocess.check_output([sys.executable, "-c", ENJOY, *options], text=True)
    score = json.loads((folder / "results.json").read_text())["mean_reward"]
    assert float(printed.split("Episode Reward: ")[1].split()[0]) == pytest.approx(score, abs=0.02)


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_sbx_saves_loads_and_packages_under_its_own_class(name):
    algorithm = getattr(pytest.importorskip("sbx"), name)
    options = (
        {"n_steps": 8, "batch_size": 16, "n_epochs": 1} if name == "PPO" else {"buffer_size": 99}
    )
    model = algorithm("MlpPolicy", VecNormalize(bare()), **options).learn(16)
    save_agent(model, "agent")
    package_agent(model, model.env, "hub", n_eval_episodes=1, include=["policy"])
    assert f"from sbx import {name}" in Path("hub/README.md").read_text()
    for folder in ("agent", "hub"):
        with pytest.raises(ValueError, match="trust=True"):  # its weights are pickled with code
            load_agent(folder, bare())
        loaded = load_agent(folder, bare(), trust=True)[0]
        assert type(loaded) is algorithm
        assert np.array_equal(
            *(each.predict(ROWS, deterministic=True)[0] for each in (loaded, model))
        )
    with pytest.raises(ValueError, match="saved by SBX"):
        load_agent("agent", bare(), algorithm=PPO)
    with pytest.raises(ValueError, match="(?i)cannot.*export"):
        export_policy("agent", "p.npz", trust=True)
