"""One zip is the whole agent, and load_agent opens whatever SB3 saves."""

import json
import shutil
import subprocess
import sys
import zipfile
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
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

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


def alone(folder):
    """The folder's zip, copied to where nothing lies near it."""
    (away := folder / "far" / "away").mkdir(parents=True)
    return shutil.copy(folder / "model.zip", away / "renamed.zip")


def with_statistics(venv, steps=32, **options):
    model = small(PPO, venv, 0, n_epochs=1)
    model.statistics = {n: getattr(venv, n) for n in ("obs_rms", "ret_rms", "clip_obs", "epsilon")}
    return model.learn(steps, **options)


ALGORITHMS = [PPO, A2C, SAC, TD3, DDPG, DQN, TRPO, TQC, QRDQN, CrossQ, RecurrentPPO]


@pytest.mark.parametrize(
    "algorithm, normalized", [*((each, True) for each in ALGORITHMS), (PPO, False), (SAC, False)]
)
def test_round_trip(tmp_path, algorithm, normalized):
    actions = spaces.Discrete(3) if algorithm in (DQN, QRDQN) else None
    venv = VecNormalize(bare(actions=actions)) if normalized else bare(actions=actions)
    model = small(algorithm, venv, 26 if issubclass(algorithm, OffPolicyAlgorithm) else 16)
    zip_ = alone(save_agent(model, tmp_path))
    loaded, env = load_agent(zip_, bare(actions=actions))
    venv.training = False
    assert type(loaded) is algorithm and not hasattr(model, "statistics")
    assert_same(play(loaded, env), play(model, venv))
    plain = bare(actions=actions)
    if normalized:
        plain = VecNormalize.load(tmp_path / "vecnormalize.pkl", plain)
        plain.training = False
    assert_same(play(algorithm.load(zip_), plain), play(model, venv))
    load_agent(zip_, bare(actions=actions), training=True)[0].learn(2, reset_num_timesteps=False)


PLAIN = """
import sys
sys.modules["helpers"] = None
from stable_baselines3 import PPO
print(round(PPO.load(sys.argv[1], device="cpu").statistics["ret_rms"].count))
"""


@pytest.mark.slow
def test_plain_sb3_opens_the_zip_without_this_package(saved):
    save_agent(load_agent(saved, bare())[0], saved)
    command = [sys.executable, "-c", PLAIN, saved / "model.zip"]
    assert subprocess.check_output(command, text=True).strip() == "32"


def test_a_plain_zip_with_statistics_is_enough_and_stale_ones_are_refused(tmp_path):
    model = with_statistics(venv := VecNormalize(bare(), clip_obs=0.5))
    model.save(path := tmp_path / "model.zip")
    loaded = load_agent(path, bare())
    venv.training = False
    assert_same(play(*loaded), play(model, venv))
    PPO.load(path, VecNormalize(bare())).learn(16, reset_num_timesteps=False).save(path)
    with pytest.raises(ValueError, match=r"stale.*stats='.*model.zip"):
        load_agent(path, bare())
    with pytest.raises(ValueError, match="stale"):
        save_agent(PPO.load(path), tmp_path / "agent")


@pytest.mark.parametrize("reset", [False, True])
def test_a_plain_save_after_resuming_is_current(tmp_path, reset):
    save_agent(small(PPO, VecFrameStack(VecNormalize(bare()), 2), n_epochs=1), tmp_path)
    model = load_agent(tmp_path, bare(), training=True)[0]
    model.learn(16, reset_num_timesteps=reset).save(tmp_path / "model.zip")
    loaded = load_agent(tmp_path, bare())
    model.get_vec_normalize_env().training = False
    assert round(loaded[1].ret_rms.count) == 48
    assert_same(play(*loaded), play(model, model.env))


def test_statistics_that_trained_frozen_stay_frozen_on_resuming(saved, tmp_path):
    model, venv = load_agent(saved, bare(), training=True)
    venv.training = False
    assert load_agent(save_agent(model, tmp_path / "paused"), bare(), training=True)[1].training
    save_agent(model.learn(16, reset_num_timesteps=False), saved)
    for _ in range(2):
        model, venv = load_agent(saved, bare(), training=True)
        assert not venv.training and venv.norm_reward
        model.learn(16, reset_num_timesteps=False).save(saved / "model.zip")


def test_a_frozen_mark_does_not_beat_the_last_input(tmp_path):
    model = small(SAC, venv := VecNormalize(bare()), 26)
    model.statistics = dict(obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, training=False)
    venv.training = False
    model.learn(4, reset_num_timesteps=False).save(path := tmp_path / "model.zip")
    assert load_agent(path, bare())[1].obs_rms.count == venv.obs_rms.count
    SAC.load(path, new := VecNormalize(bare())).learn(8, reset_num_timesteps=False).save(path)
    with pytest.raises(ValueError, match="do not reproduce its last input"):
        load_agent(path, bare())
    new.save(tmp_path / "vecnormalize.pkl")
    assert load_agent(path, bare())[1].obs_rms.count == new.obs_rms.count


@pytest.mark.parametrize("scaled", [False, True])
def test_a_wrapper_that_is_set_to_evaluate_resumes_as_it_trained(scaled, tmp_path):
    model = with_statistics(venv := VecNormalize(bare(), norm_reward=scaled), 16)
    venv.training = venv.norm_reward = False
    with pytest.warns(UserWarning, match="Resuming will have norm_reward=True"):
        save_agent(model, tmp_path)
    assert load_agent(tmp_path, bare(), training=True)[1].norm_reward
    model.statistics["norm_reward"] = scaled
    resumed = load_agent(save_agent(model, tmp_path), bare(), training=True)[1]
    assert resumed.training and resumed.norm_reward == scaled


@pytest.mark.parametrize("steps", [16, 64])
def test_new_statistics_are_not_judged_by_the_stamp_of_the_old(steps, saved, tmp_path):
    model = PPO.load(saved / "model.zip", venv := VecNormalize(bare()), n_epochs=3)
    model.statistics = dict(obs_rms=venv.obs_rms, ret_rms=venv.ret_rms)
    model.num_timesteps = model._n_updates = 0
    model.learn(steps, reset_num_timesteps=False).save(path := tmp_path / "new.zip")
    assert round(load_agent(path, bare())[1].ret_rms.count) == steps
    PPO.load(path, VecNormalize(bare())).learn(16, reset_num_timesteps=False).save(path)
    with pytest.raises(ValueError, match="stale"):
        load_agent(path, bare())


def test_a_replay_buffer_inside_the_zip_is_loaded(tmp_path):
    save_agent(model := small(SAC, VecNormalize(bare()), 8), tmp_path)
    model.save_replay_buffer(tmp_path / "rows.pkl")
    with zipfile.ZipFile(tmp_path / "model.zip", "a") as archive:
        archive.write(tmp_path / "rows.pkl", "buffer")
    assert load_agent(tmp_path, bare(), training=True)[0].replay_buffer.size() == 4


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
    model = small(PPO, build(bare(space)), 16, n_epochs=1)
    zip_ = alone(save_agent(model, tmp_path))
    loaded = load_agent(zip_, VecFrameStack(bare(space), 3) if already_stacked else bare(space))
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


def test_a_replay_buffer_that_may_be_the_models_is_not_passed_over(tmp_path):
    save_agent(model := small(SAC, bare(), 8), tmp_path)
    model.save_replay_buffer(tmp_path / "sac_replay_buffer")
    with pytest.raises(ValueError, match=r"sac_replay_buffer.pkl.*without="):
        load_agent(tmp_path, bare(), training=True)
    load_agent(tmp_path, bare(), training=True, without=["replay_buffer"])


@pytest.fixture
def saved(tmp_path):
    return save_agent(small(PPO, VecNormalize(bare()), n_epochs=1), tmp_path / "agent")


def test_refusals_name_the_cause(saved, tmp_path):
    for venv, options, message in [
        (VecNormalize(bare()), {}, "already normalized"),
        (bare(spaces.Box(0, 1, (4,))), {}, "observation space"),
        (bare(actions=spaces.Discrete(2)), {}, "action space"),
        (bare(), {"algorithm": SAC}, "saved by PPO"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_agent(saved, venv, **options)
    with pytest.raises(FileNotFoundError, match="no model"):
        load_agent(tmp_path / "nothing", bare())
    content = bytearray((saved / "model.zip").read_bytes())
    content[content.index(b"policy.pth") + 500] ^= 1
    (saved / "model.zip").write_bytes(content)
    with pytest.raises(ValueError, match="policy.pth is damaged"):
        load_agent(saved, bare())


def test_a_changed_space_names_the_part_and_the_way_out(tmp_path):
    def arm(high=9, size=2):
        return spaces.Dict(goal=spaces.Box(0, 1, (2,)), arm=spaces.Box(0, high, (size,)))

    save_agent(small(PPO, bare(arm()), 16, n_epochs=1), tmp_path)
    with pytest.raises(ValueError, match=r"key 'arm'.*\(2,\).*\(3,\).*env of training"):
        load_agent(tmp_path, bare(arm(size=3)))
    with pytest.raises(ValueError, match="key 'arm'.*Only the bounds.*custom_objects"):
        load_agent(tmp_path, venv := bare(arm(99)))
    given = {"observation_space": venv.observation_space}
    assert load_agent(tmp_path, venv, custom_objects=given)[0].observation_space == arm(99)


def test_ruined_statistics_never_replace_good_ones(saved):
    model, venv = load_agent(saved, bare(), training=True)
    venv.obs_rms.mean[1] = np.nan
    with pytest.raises(ValueError, match="feature 1"):
        save_agent(model, saved)
    assert np.isfinite(load_agent(saved, bare())[1].obs_rms.mean).all()


class Simulator(VecEnv):
    def __init__(self):
        super().__init__(2, spaces.Box(-9, 9, (3,)), spaces.Box(-1, 1, (1,)))

    def reset(self):
        return np.random.rand(2, 3).astype(np.float32)

    def step_wait(self):
        return self.reset(), np.ones(2), np.zeros(2, bool), [{}, {}]

    def get_attr(self, name, indices=None):
        return [None, None]

    def step_async(self, actions):
        pass

    def env_is_wrapped(self, *arguments):
        raise NotImplementedError

    close = set_attr = env_method = env_is_wrapped


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"n_steps": 3},
        {
            "optimize_memory_usage": True,
            "replay_buffer_kwargs": {"handle_timeout_termination": False},
        },
    ],
)
def test_a_simulators_vec_env_and_unusual_buffers(options, tmp_path):
    model = small(SAC, VecNormalize(Simulator()), 26, **options)
    save_agent(model, tmp_path, replay_buffer=True)
    resumed = load_agent(tmp_path, Simulator(), training=True)[0].learn(
        2, reset_num_timesteps=False
    )
    assert type(resumed.replay_buffer) is type(model.replay_buffer)
    assert resumed.replay_buffer.size() == 14
    model.save(tmp_path / "sac_lr0.001")
    assert load_agent(tmp_path / "sac_lr0.001", Simulator())[0].num_timesteps == 26


def test_checkpoints_find_their_own_statistics(tmp_path):
    callback = CheckpointCallback(4, tmp_path, save_vecnormalize=True)
    small(PPO, VecNormalize(bare()), callback=callback)
    assert round(load_agent(tmp_path / "rl_model_16_steps", bare())[1].obs_rms.count) == 18
    (tmp_path / "rl_model_vecnormalize_24_steps.pkl").unlink()
    with pytest.raises(FileNotFoundError, match="stats="):
        load_agent(tmp_path / "rl_model_24_steps.zip", bare())


@pytest.mark.filterwarnings("ignore:.*shares layers")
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


@pytest.mark.parametrize("name", ["agent_v2", "package_v2", "agent_v3", "package_v3"])
def test_the_frozen_samples_of_versions_2_and_3_act_as_they_did(name):
    """A stack of two frames, around envs that had Gymnasium's NormalizeObservation."""
    model, venv = load_agent(SAMPLES / name, make_vec_env("Pendulum-v1", seed=0))
    expected = json.loads((SAMPLES / "folders_v2_expected.json").read_text())
    np.testing.assert_allclose(obs := venv.reset(), expected["obs"], atol=1e-4)
    np.testing.assert_allclose(
        model.predict(obs, deterministic=True)[0], expected["action"], atol=1e-4
    )


@pytest.mark.slow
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
    assert abs(score - published) < margin


@pytest.mark.parametrize("name", ["model.zip", "vecnormalize.pkl"])
def test_a_swapped_file_in_a_folder_of_version_2_is_refused(name, tmp_path):
    folder = shutil.copytree(SAMPLES / "agent_v2", tmp_path / "agent")
    shutil.copy(SAMPLES / "agent_v1" / name, folder)
    with pytest.raises(ValueError, match=f"{name} .* swapped"):
        load_agent(folder, make_vec_env("Pendulum-v1"))
