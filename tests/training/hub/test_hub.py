import base64
import io
import json
import pickle
import re
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.classic_control import PendulumEnv
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize

from helpers import Normalizer, Policy, load_agent, package_agent
from helpers.training.export import CannotExport
from tests.agents import bare, small
from tests.envs import RandomEnv

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")


def pendulum(n_envs=2, **kwargs):
    return make_vec_env(
        "Pendulum-v1", n_envs, env_kwargs={"max_episode_steps": 20, "g": np.float64(5)}, **kwargs
    )


def one_pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=20, g=5.0)


def run_snippet(folder, **names):
    card = ModelCard.load(folder / "README.md")
    with chdir(folder):
        exec(re.search(r"```python\n(.*?)\n```", card.text, re.DOTALL)[1], names)
    assert card.data.eval_results[0].metric_value == "{mean:.2f} +/- {std:.2f}".format(**names)
    return names["mean"]


@pytest.mark.parametrize(
    "algorithm, wrap",
    [
        (PPO, VecNormalize),
        (PPO, lambda env: env),
        (PPO, lambda env: VecNormalize(env, norm_obs=False)),
        (PPO, lambda env: VecFrameStack(VecNormalize(env), 3)),
        (SAC, lambda env: VecNormalize(VecFrameStack(env, 2))),
        (RecurrentPPO, VecNormalize),
    ],
)
def test_the_snippet_and_load_agent_reproduce_the_card(algorithm, wrap, tmp_path):
    venv = wrap(pendulum())
    small(algorithm, venv, 26).save(tmp_path / "model")
    model = algorithm.load(tmp_path / "model")
    folder = package_agent(model, venv, tmp_path / "hub", seed=5, include=["g"])
    assert (folder / f"{algorithm.__name__.lower()}-Pendulum-v1.zip").is_file()
    score = json.loads((folder / "results.json").read_text())["mean_reward"]
    assert run_snippet(folder) == pytest.approx(score)
    assert evaluate_policy(*load_agent(folder, pendulum(seed=5)))[0] == pytest.approx(score)
    exported = evaluate_policy(Policy.load(folder / "policy.npz"), pendulum(seed=5))[0]
    assert exported == pytest.approx(score, abs=0.01)


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_the_callers_statistics_are_as_they_were_and_the_score_is_raw(tmp_path):
    inner = VecNormalize(pendulum())
    model = small(PPO, VecMonitor(inner))
    before = pickle.dumps((inner.obs_rms, inner.ret_rms)), np.random.get_state()[1]
    folder = package_agent(model, model.get_env(), tmp_path, include=["g"])
    assert pickle.dumps((inner.obs_rms, inner.ret_rms)) == before[0]
    assert inner.training and inner.norm_reward and (np.random.get_state()[1] == before[1]).all()
    assert run_snippet(folder) < -20
    for name in ("normalizer.json", "vec_normalize.pkl"):
        assert np.array_equal(Normalizer.load(folder / name).mean, inner.obs_rms.mean)


def test_missing_and_untrained_statistics_are_refused(tmp_path):
    venv = VecNormalize(pendulum())
    small(PPO, venv, 256).save(tmp_path / "model")
    model, used = PPO.load(tmp_path / "model"), VecNormalize(pendulum())
    used.reset()
    for env, cause in (
        (pendulum(), "stats="),
        (VecNormalize(pendulum()), "stats="),
        (used, "stats="),
    ):
        with pytest.raises(ValueError, match=cause):
            package_agent(model, env, tmp_path / "hub")
    with pytest.raises(ValueError, match="space"):
        package_agent(model, gym.make("CartPole-v1"), tmp_path / "hub", stats=venv)
    assert [path.name for path in tmp_path.iterdir()] == ["model.zip"]


@pytest.mark.slow
def test_an_env_in_workers_is_scored_and_named(tmp_path):
    venv = make_vec_env("Pendulum-v1", 2, vec_env_cls=SubprocVecEnv)
    folder = package_agent(small(PPO, VecNormalize(venv), 16), venv, tmp_path, n_eval_episodes=2)
    venv.close()
    run_snippet(folder)


def test_an_earlier_package_is_replaced_and_the_users_files_are_not(tmp_path):
    venv, plain = VecNormalize(pendulum()), small(SAC, pendulum())
    package_agent(small(PPO, venv), venv, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    package_agent(plain, pendulum(), tmp_path, include=["g"])
    names = "README.md args.yml config.yml env_kwargs.yml notes.txt policy.npz results.json "
    names += "sac-Pendulum-v1.zip train_eval_metrics.zip vecenv_book.json"
    assert sorted(path.name for path in tmp_path.iterdir()) == names.split()
    (tmp_path / "README.md").write_text("edited")
    with pytest.raises(ValueError, match="README.md.*overwrite=True"):
        package_agent(plain, pendulum(), tmp_path)
    assert (tmp_path / "README.md").read_text() == "edited"
    run_snippet(package_agent(plain, pendulum(), tmp_path, overwrite=True), make_env=one_pendulum)


def test_a_custom_env_and_an_odd_name_stay_text(tmp_path):
    name = '../<b>x</b>: [a](b) "q"\n---\n```python\n*z* \U0001f916'
    venv = VecNormalize(bare())
    folder = package_agent(small(PPO, venv), venv, tmp_path / "hub", env_id=name)
    card = ModelCard.load(folder / "README.md")
    assert card.data.tags[0] == name and list(tmp_path.iterdir()) == [folder]
    assert re.fullmatch(r"[\w.-]+", card.data.eval_results[0].dataset_type, re.ASCII)
    heading = MarkdownIt().parse(card.text)[1]
    assert [(each.type, each.content) for each in heading.children] == [
        ("text", f"PPO on {' '.join(name.split())}")
    ]
    run_snippet(folder, make_env=RandomEnv)


@pytest.mark.slow
def test_a_cnn_is_exported_to_onnx(tmp_path):
    space = spaces.Box(0, 255, (36, 36, 1), np.uint8)
    model = PPO("CnnPolicy", bare(space), n_steps=8, batch_size=16)
    folder = package_agent(model, bare(space), tmp_path)
    assert (folder / "policy.onnx").is_file()
    run_snippet(folder, make_env=lambda: RandomEnv(space))


def test_the_frozen_sample_scores_as_it_did_and_a_swap_is_refused(tmp_path):
    folder = Path(shutil.copytree(Path(__file__).parents[2] / "samples/package_v1", tmp_path / "p"))
    score = json.loads((folder / "results.json").read_text())["mean_reward"]
    assert evaluate_policy(*load_agent(folder, pendulum(seed=0)))[0] == pytest.approx(score, 1e-3)
    VecNormalize(pendulum()).save(folder / "vec_normalize.pkl")
    with pytest.raises(ValueError, match="swapped"):
        load_agent(folder, pendulum())


def decoded(content):
    """The bytes of a file, with every archive and every pickle in base64 unpacked."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return b"".join(decoded(archive.read(name)) for name in archive.namelist())
    pickles = re.findall(rb'":serialized:": "(.*?)"', content)
    return content + b"".join(map(base64.b64decode, pickles))


def published(folder):
    return b"".join(decoded(path.read_bytes()) for path in folder.iterdir())


@pytest.fixture
def feed():
    gym.register("Feed-v0", lambda api_key="", **_: RandomEnv())
    yield lambda: make_vec_env("Feed-v0", 2, env_kwargs={"api_key": "SECRET-KEY"})
    del gym.registry["Feed-v0"]


def test_nothing_private_is_published_unless_it_is_named(feed, tmp_path):
    token, venv = "SECRET-TOKEN", VecNormalize(feed())
    model = small(SAC, venv, 26, learning_rate=lambda _: len(token) * 1e-4)
    model.tensorboard_log, model.note, venv.metadata = "SECRET-LOGS", "SECRET-NOTE", {"SECRET": 1}
    model.ep_info_buffer.append({"r": 1.0, "l": 1, "account": "SECRET-ACCOUNT"})
    private = [b"SECRET", Path(__file__).name.encode(), venv.old_obs.tobytes()]
    model.save(whole := io.BytesIO())
    assert all(each in decoded(whole.getvalue()) for each in private)

    folder = package_agent(model, feed(), tmp_path, n_eval_episodes=1)
    private += [tmp_path.name.encode(), str(Path.cwd()).encode()]
    assert [each for each in private if each in published(folder)] == []
    card = (folder / "README.md").read_text()
    assert "cannot be rebuilt" in card and "To train on" in card and not list(folder.glob("*.yml"))
    run_snippet(folder, make_env=RandomEnv)
    with pytest.raises(ValueError, match="learning_rate.*custom_objects"):
        load_agent(folder, feed(), training=True)
    with pytest.raises(ValueError, match="loaded for playing"):
        load_agent(folder, feed())[0].learn(26)

    package_agent(model, feed(), folder, n_eval_episodes=1, include=["api_key", "note"])
    assert set(re.findall(rb"SECRET-[A-Z]+", published(folder))) == {b"SECRET-KEY", b"SECRET-NOTE"}
    run_snippet(folder)


def test_neither_the_users_own_statistics_nor_an_exports_error_is_published(tmp_path, capsys):
    model = small(PPO, bare(), 16, n_epochs=1)
    model.statistics = {"account": "SECRET"}

    def refuse(*_, **__):
        raise CannotExport("It fails in /SECRET/net.py")

    with mock.patch("helpers.training.hub.export_policy", refuse):
        folder = package_agent(model, bare(), tmp_path, n_eval_episodes=1)
    assert b"SECRET" not in published(folder) and "net.py" in capsys.readouterr().out


def test_the_card_of_her_with_a_schedule_that_is_left_out_still_runs(tmp_path):
    def make():
        return BitFlippingEnv(3, max_steps=3)

    options = {"replay_buffer_class": HerReplayBuffer, "learning_rate": lambda _: 1e-3}
    model = small(DQN, make_vec_env(make), 30, **options)
    run_snippet(package_agent(model, make(), tmp_path), make_env=make)


def test_code_that_playing_needs_is_published_only_by_name(tmp_path):
    class Swish(torch.nn.SiLU):
        pass

    model = small(PPO, bare(), 16, policy={"activation_fn": Swish}, n_epochs=1)
    with pytest.raises(ValueError, match=r"include=\['policy_kwargs'\]"):
        package_agent(model, bare(), tmp_path / "hub")
    assert not list(tmp_path.iterdir())
    folder = package_agent(model, bare(), tmp_path / "hub", include=["policy_kwargs"])
    run_snippet(folder, make_env=RandomEnv)


def test_the_score_is_that_of_the_env_as_it_is_and_no_file_describes_another(tmp_path):
    class Simulator(PendulumEnv, gym.utils.EzPickle):  # a copy is made anew, like MuJoCo's
        def __init__(self):
            PendulumEnv.__init__(self), gym.utils.EzPickle.__init__(self)

    for venv in (make_vec_env(lambda: gym.wrappers.TimeLimit(Simulator(), 20)), pendulum(1)):
        venv.env_method("set_wrapper_attr", "g", 1.6)
        model = small(PPO, venv, 16, n_epochs=1)
        package_agent(model, venv, tmp_path, n_eval_episodes=2, include=["g"])
        venv.seed(0)
        score = json.loads((tmp_path / "results.json").read_text())["mean_reward"]
        assert score == pytest.approx(evaluate_policy(model, venv, 2)[0])
        assert "cannot be rebuilt" in (tmp_path / "README.md").read_text()
        assert not list(tmp_path.glob("*.yml"))
