"""save_agent and load_agent keep weights and statistics together."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from helpers import Normalizer, load_agent, save_agent
from tests.agents import bare, small
from tests.envs import assert_same

SAMPLES = Path(__file__).parents[2] / "samples"


def play(model, venv):
    venv.seed(5)
    obs, actions = venv.reset(), []
    for _ in range(5):
        actions.append((obs, model.predict(obs, deterministic=True)[0]))
        obs = venv.step(actions[-1][1])[0]
    return actions


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize(
    "algorithm", [PPO, A2C, SAC, TD3, DDPG, DQN, TRPO, TQC, QRDQN, CrossQ, RecurrentPPO]
)
def test_round_trip(tmp_path, algorithm, normalized):
    actions = spaces.Discrete(3) if algorithm in (DQN, QRDQN) else None
    venv = VecNormalize(bare(actions=actions)) if normalized else bare(actions=actions)
    model = small(algorithm, venv)
    save_agent(model, tmp_path)
    loaded, env = load_agent(tmp_path, bare(actions=actions))
    venv.training = False
    assert type(loaded) is algorithm
    assert_same(play(loaded, env), play(model, venv))
    plain = bare(actions=actions)
    if normalized:
        plain = VecNormalize.load(tmp_path / "vecnormalize.pkl", plain)
        plain.training = False
    assert_same(play(algorithm.load(tmp_path / "model.zip"), plain), play(model, venv))


IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
STACKS = {
    "stack outside": (None, lambda venv: VecFrameStack(VecNormalize(venv), 3)),
    "stack inside": (None, lambda venv: VecNormalize(VecFrameStack(venv, 3))),
    "stack alone": (None, lambda venv: VecFrameStack(venv, 3)),
    "image and vector": (
        spaces.Dict(image=IMAGE, arm=spaces.Box(0, 9, (2,))),
        lambda venv: VecFrameStack(VecNormalize(venv, norm_obs_keys=["arm"]), 3),
    ),
}


@pytest.mark.parametrize("already_stacked", [True, False])
@pytest.mark.parametrize("name", STACKS)
def test_frame_stacking(tmp_path, name, already_stacked):
    space, build = STACKS[name]
    model = small(PPO, build(bare(space)))
    save_agent(model, tmp_path)
    loaded = load_agent(tmp_path, VecFrameStack(bare(space), 3) if already_stacked else bare(space))
    if norm := model.get_vec_normalize_env():
        norm.training = False
    assert_same(play(*loaded), play(model, model.get_env()))


def test_resume_from_a_frozen_save_with_the_replay_buffer(tmp_path):
    model = small(SAC, VecNormalize(bare()))
    save_agent(model, tmp_path / "first", replay_buffer=True)
    save_agent(load_agent(tmp_path / "first", bare())[0], tmp_path / "frozen")
    for name, rows in (("first", 16), ("frozen", 0)):
        resumed, venv = load_agent(tmp_path / name, bare(), training=True)
        assert venv.training and venv.norm_reward and resumed.replay_buffer.size() == rows
        resumed.learn(8, reset_num_timesteps=False)
        assert venv.obs_rms.count > model.env.obs_rms.count and resumed.num_timesteps == 40


@pytest.fixture
def saved(tmp_path):
    return save_agent(small(PPO, VecNormalize(bare())), tmp_path / "agent")


def test_refusals_name_the_cause(saved, tmp_path):
    for venv, options, message in [
        (VecNormalize(bare()), {}, "already normalized"),
        (bare(spaces.Box(0, 1, (4,))), {}, "observation space"),
        (bare(actions=spaces.Discrete(2)), {}, "action space"),
        (bare(), {"algorithm": SAC}, "saved by PPO"),
        (bare(), {"stats": saved / "model.zip"}, "model zip"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_agent(saved, venv, **options)
    with pytest.raises(ValueError, match="statistics are missing"):
        save_agent(PPO.load(saved / "model.zip"), tmp_path / "other")
    with pytest.raises(FileNotFoundError, match="no model"):
        load_agent(tmp_path / "nothing", bare())


@pytest.mark.parametrize("name", ["model.zip", "vecnormalize.pkl"])
def test_swapped_or_missing_file(saved, tmp_path, name):
    other = save_agent(small(PPO, VecNormalize(bare()), seed=9), tmp_path / "other")
    shutil.copy(other / name, saved)
    with pytest.raises(ValueError, match=f"{name} .* swapped"):
        load_agent(saved, bare())
    (saved / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"{name} is missing"):
        load_agent(saved, bare())


def test_saving_keeps_other_files_and_good_statistics(saved, tmp_path):
    (saved / "notes.txt").write_text("mine")
    ruined = small(PPO, VecNormalize(bare()))
    ruined.env.obs_rms.mean[1] = np.nan
    with pytest.raises(ValueError, match="feature 1 is not finite"):
        save_agent(ruined, saved)
    assert isinstance(load_agent(saved, bare())[1], VecNormalize)
    plain = small(PPO, bare())
    save_agent(plain, saved)
    assert not (saved / "vecnormalize.pkl").exists() and (saved / "notes.txt").read_text() == "mine"
    (tmp_path / "model.zip").write_text("mine")
    with pytest.raises(ValueError, match="not written by save_agent"):
        save_agent(plain, tmp_path)
    assert (tmp_path / "model.zip").read_text() == "mine"


def test_checkpoints_find_their_own_statistics(tmp_path):
    callback = CheckpointCallback(4, tmp_path, save_vecnormalize=True)
    small(PPO, VecNormalize(bare()), callback=callback)
    assert round(load_agent(tmp_path / "rl_model_16_steps", bare())[1].obs_rms.count) == 18
    (tmp_path / "rl_model_vecnormalize_24_steps.pkl").unlink()
    with pytest.raises(FileNotFoundError, match="statistics file"):
        load_agent(tmp_path / "rl_model_24_steps.zip", bare())


@pytest.mark.filterwarnings("ignore:.*(as code from another Python|shares layers)")
@pytest.mark.parametrize("release", ["0.10.0", "1.1.0", "1.8.0", "2.3.2", "agent_v1"])
def test_old_hub_folders_and_the_frozen_sample_act_as_they_did(release):
    ours = release == "agent_v1"  # the 1.8.0 agent, saved again by save_agent
    source = SAMPLES / "old_sb3" / ("1.8.0" if ours else release)
    case = json.loads((source / "expected.json").read_text())["agent"]
    folder = SAMPLES / release if ours else source / "agent"
    given = {"learning_rate": 1e-4, "clip_range": 0.2}
    model, venv = load_agent(
        folder, make_vec_env("CartPole-v1"), training=True, custom_objects=given
    )
    obs = venv.normalize_obs(np.float32(case["raw"]))
    assert model.predict(obs, deterministic=True)[0].tolist() == case["actions"]
    assert model.learn(64, reset_num_timesteps=False).num_timesteps == 704


@pytest.mark.parametrize("name", ["agent_v2", "package_v2"])
def test_the_frozen_samples_of_version_2_act_as_they_did(name):
    """A stack of two frames, around envs that had Gymnasium's NormalizeObservation."""
    model, venv = load_agent(SAMPLES / name, make_vec_env("Pendulum-v1", seed=0))
    expected = json.loads((SAMPLES / "folders_v2_expected.json").read_text())
    np.testing.assert_allclose(obs := venv.reset(), expected["obs"], atol=1e-4)
    np.testing.assert_allclose(
        model.predict(obs, deterministic=True)[0], expected["action"], atol=1e-4
    )


@pytest.mark.parametrize(
    ("agent", "published", "margin"),
    [
        ("ppo/MountainCar-v0", -110.4, 15),
        ("ppo/MountainCarContinuous-v0", 88.3, 5),
        ("ppo/Acrobot-v1", -73.5, 20),
        ("a2c/MountainCar-v0", -111.3, 15),
        ("a2c/MountainCarContinuous-v0", 91.2, 5),
        ("a2c/Pendulum-v1", -163.0, 70),
        ("a2c/Acrobot-v1", -83.4, 20),
    ],
)
def test_zoo_agents_reach_their_returns(zoo, agent, published, margin):
    name = agent.split("/")[1]
    model, venv = load_agent(zoo / f"{agent}_1", make_vec_env(lambda: gym.make(name), 20, seed=0))
    assert Normalizer.from_vec_env(venv).count > 10_000
    score = evaluate_policy(model, venv, 20)[0]
    print(agent, score)
    assert abs(score - published) < margin


@pytest.mark.parametrize("low", [1e5, -np.inf])
def test_an_off_policy_model_is_not_parted_from_its_statistics_silently(low, tmp_path):
    def make():
        venv = bare(spaces.Box(1e5, 2e5, (3,)))
        venv.observation_space = spaces.Box(low, np.inf, (3,))
        return venv

    folder = save_agent(small(SAC, VecNormalize(make())), tmp_path / "agent")
    (tmp_path / "alone.zip").write_bytes((folder / "model.zip").read_bytes())
    model = SAC.load(tmp_path / "alone.zip")
    with pytest.raises(FileNotFoundError, match="signs of training"):
        load_agent(tmp_path / "alone.zip", make())
    for target, env, cause in [
        (folder, None, "would be lost"),
        (tmp_path / "new", None, "missing"),
        (folder, VecNormalize(make()), "untrained"),
    ]:
        with pytest.raises(ValueError, match=cause):
            save_agent(model, target, env)
    assert load_agent(folder, make())[1].obs_rms.count > 32
