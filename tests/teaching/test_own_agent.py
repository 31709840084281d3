"""The clinic's first cells, run on a reader's own model and env, with each fault."""

import pickle
import shutil

import gymnasium as gym
import matplotlib
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecCheckNan, VecNormalize

from helpers import diagnose
from helpers.teaching.envs.cartpole import millimetre_cartpole
from helpers.training.sb3.stack import normalizers
from tools.paths import ROOT
from tools.tidy import read

CELLS = {c.id: c.source for c in read(ROOT / "notebooks/12_debugging_clinic.ipynb").cells}


class Machine(gym.Wrapper):
    moves = 0  # of every instance, so that a copy's count too

    def reset(self, **kwargs):
        Machine.moves += 1
        return super().reset(**kwargs)

    def step(self, action):
        Machine.moves += 1
        return super().step(action)


def box():
    return Machine(millimetre_cartpole())


def with_keys():
    env = box()
    space = gym.spaces.Dict({"sensors": env.observation_space, "mode": gym.spaces.Discrete(2)})
    return gym.wrappers.TransformObservation(env, lambda obs: {"sensors": obs, "mode": 0}, space)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folders = {}
    for make, policy, keys in (
        (box, "MlpPolicy", None),
        (with_keys, "MultiInputPolicy", ["sensors"]),
    ):
        folders[make] = folder = tmp_path_factory.mktemp("agent")
        env = VecNormalize(make_vec_env(make, 2), norm_obs_keys=keys)
        model = PPO(policy, env, n_steps=64, n_epochs=1, seed=0, device="cpu")
        model.learn(256).save(folder / "model.zip")
        env.save(folder / "stats.pkl")
    return folders


def load(path, env, training=False):
    env = VecNormalize.load(path, env)
    env.training = env.norm_reward = training
    return env


def switched_off(path, env):
    env = load(path, env)
    env.norm_obs = False
    return env


def frozen_outside(path, env):
    env = VecCheckNan(load(path, env, training=True))
    env.training = env.norm_reward = False
    return env


@pytest.mark.parametrize(
    "make, build, printed, code",
    [
        (box, load, "obs: count 258", None),
        (with_keys, load, "sensors: count 258", None),
        (box, lambda path, env: env, "wrappers: 0", "stats-missing"),
        (with_keys, lambda path, env: env, "wrappers: 0", "stats-missing"),
        (box, lambda path, env: box(), "wrappers: 0", "stats-missing"),
        (box, lambda path, env: VecNormalize(env, training=False), "count 0,", "stats-new"),
        (box, lambda path, env: load(path, VecNormalize(env)), "wrappers: 2", "stats-doubled"),
        (box, lambda path, env: load(path, env, True), "training=True", "eval-updating"),
        (box, frozen_outside, "training=True", "freeze-missed"),
        (box, switched_off, "norm_obs=False", None),
    ],
)
def test_it_shows_the_fault_and_touches_nothing(saved, capsys, make, build, printed, code):
    model = PPO.load(saved[make] / "model.zip", device="cpu")
    env = build(saved[make] / "stats.pkl", make_vec_env(make))
    wrappers = [] if isinstance(env, gym.Env) else normalizers(env)
    before, moves = pickle.dumps(wrappers), Machine.moves

    reports = []
    names = {"model": model, "eval_env": env, "diagnose": diagnose, "display": reports.append}
    for cell in ("examine", "your-report"):
        exec(CELLS[cell], names)

    assert printed in capsys.readouterr().out
    found = [finding.code for finding in reports[0].problems]
    assert code is None or code in found
    assert (pickle.dumps(wrappers), Machine.moves) == (before, moves)


def test_a_path_means_the_readers_file_and_no_agent_stands_in_for_it(
    saved, capsys, monkeypatch, tmp_path
):
    monkeypatch.chdir(shutil.copytree(saved[box], tmp_path / "project"))
    (imports,) = (source for source in CELLS.values() if 'start("12")' in source)
    names = {"box": box}
    with matplotlib.rc_context():
        for source in (imports, CELLS["examine"], CELLS["your-agent"], CELLS["your-report"]):
            exec(source, names)
    assert capsys.readouterr().out.startswith("Nothing was examined.")

    exec('model, eval_env = PPO.load("model.zip", device="cpu"), make_vec_env(box)', names)
    exec(CELLS["your-report"], names)
    printed = capsys.readouterr().out
    assert "trained for: 256" in printed and "stats-missing" in printed
