"""Every kind of pair is offered to every entry point, and all must act alike."""

import shutil
import warnings
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from helpers import (
    Normalizer,
    SyncedEvalCallback,
    export_policy,
    load_agent,
    package_agent,
    save_agent,
)
from helpers.cli import main
from tests.agents import bare, small
from tests.training.setups import Halve, Squashing

USED, WARNED, REFUSED = "used", "warned", "refused"
# The model, the statistics, and what happens unless they are passed as stats=.
PAIRS = {
    "its own": ("model", "own", USED),
    "frozen on purpose": ("on_frozen", "frozen", USED),
    "fitted": ("on_fitted", "fitted", USED),
    "another step": ("model", "early", REFUSED),
    "untouched": ("model", "new", REFUSED),
    "another run's": ("model", "other_run", REFUSED),
    "another env's": ("model", "other_env", REFUSED),
    "another clip_obs": ("tight", "loosened", REFUSED),
}


def train(algorithm, venv, steps=128, seed=0):
    quick = {"n_epochs": 1} if algorithm is PPO else {"train_freq": 16}
    return small(algorithm, venv, steps, seed, **quick)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    @cache
    def of(algorithm):
        with chdir(folder := tmp_path_factory.mktemp("pairs")):
            VecNormalize(bare()).save("new.pkl")
            model = train(algorithm, venv := VecNormalize(bare()), 32)
            venv.save("early.pkl")
            model.learn(96, reset_num_timesteps=False).save("model")
            venv.save("own.pkl")
            train(algorithm, VecNormalize(bare()), 128, 50).env.save("other_run.pkl")
            tiny = VecNormalize(bare(spaces.Box(0, 0.01, (3,))))
            train(algorithm, tiny, 64).env.save("other_env.pkl")
            train(algorithm, venv := VecNormalize(bare(), clip_obs=0.5)).save("tight")
            venv.clip_obs = 10.0
            venv.save("loosened.pkl")
            venv = VecNormalize.load("early.pkl", bare())
            venv.training = False
            train(algorithm, venv, 256).save("on_frozen")
            venv.save("frozen.pkl")
            fitted = Normalizer.fit(np.random.default_rng(0).uniform(5, 50, (20, 3)))
            train(algorithm, fitted.wrap(bare())).save("on_fitted")
            fitted.wrap(bare()).save("fitted.pkl")
        return folder

    return of


@pytest.fixture(params=[PPO, SAC])
def algorithm(request, tmp_path, monkeypatch):
    (tmp_path / "far" / "away").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "far" / "away")
    return request.param


def outcome(door):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            door()
        except (ValueError, FileNotFoundError) as error:
            return REFUSED if "stats=" in str(error) else error
    return WARNED if [each for each in said if "stats=" in str(each.message)] else USED


@pytest.mark.parametrize("kind", PAIRS)
def test_every_door_acts_alike(kind, algorithm, files):
    model_name, stats_name, expected = PAIRS[kind]
    Path("run").mkdir()
    zip_, stats = "run/model.zip", "run/vecnormalize.pkl"
    shutil.copy(files(algorithm) / f"{model_name}.zip", zip_)
    shutil.copy(files(algorithm) / f"{stats_name}.pkl", stats)
    model, env = algorithm.load(zip_), VecNormalize.load(stats, bare())
    assert main(["check", "run"]) == (expected == REFUSED)
    found = {
        "load": lambda: load_agent("run", bare()),
        "export a zip": lambda: export_policy(zip_, "a.npz"),
        "export with an env": lambda: export_policy(model, "a.npz", env=env),
        "save": lambda: save_agent(model, "saved", env),
        "package": lambda: package_agent(model, env, "hub", n_eval_episodes=1),
    }
    assert {name: outcome(door) for name, door in found.items()} == dict.fromkeys(found, expected)
    assert Path("saved/model.zip").exists() == Path("a.npz").exists() == (expected != REFUSED)

    passed = {
        "load": lambda: load_agent(zip_, bare(), stats),
        "export": lambda: export_policy(model, "a.npz", stats),
        "save": lambda: save_agent(model, "saved", stats=stats),
    }
    wanted = USED if expected == USED else WARNED
    assert {name: outcome(door) for name, door in passed.items()} == dict.fromkeys(passed, wanted)
    assert np.array_equal(load_agent("saved", bare())[1].obs_rms.mean, env.obs_rms.mean)


@pytest.mark.parametrize("kind", ["lost", "cannot show"])
def test_missing_statistics_and_doubt_are_refused_until_the_caller_says_none(
    kind, algorithm, files
):
    model = algorithm.load(files(algorithm) / "model.zip")
    if kind == "cannot show" and algorithm is SAC:
        model = train(SAC, bare())
    elif kind == "cannot show":  # trained weights at 0 steps
        model = small(PPO, bare(), 0)
        model.set_parameters(str(files(PPO) / "model.zip"))
    model.save("model.zip")
    model = algorithm.load("model.zip")
    for stats, expected in ((None, {REFUSED}), (False, {USED, WARNED})):
        assert expected >= {
            outcome(lambda stats=stats: load_agent("model.zip", bare(), stats)),
            outcome(lambda stats=stats: export_policy(model, "a.npz", stats)),
            outcome(lambda stats=stats: save_agent(model, "saved", stats=stats)),
            outcome(lambda stats=stats: package_agent(model, bare(), "hub", stats=stats)),
        }
    assert not isinstance(load_agent("saved", bare())[1], VecNormalize)


def test_needing_none_is_not_believed_after_training_that_we_did_not_see(tmp_path):
    path = save_agent(train(SAC, bare(), 32), tmp_path) / "model.zip"
    SAC.load(path, VecNormalize(bare())).learn(32, reset_num_timesteps=False).save(path)
    assert outcome(lambda: load_agent(path, bare())) == REFUSED


def test_the_env_that_the_model_has_just_trained_on_comes_before_any_other(algorithm):
    model = train(algorithm, VecNormalize(bare(), epsilon=0.5), 32)
    for env in (bare(), VecNormalize(bare())):
        for folder in (
            save_agent(model, "a", env),
            package_agent(model, env, "b", n_eval_episodes=1),
        ):
            venv = load_agent(folder, bare())[1]
            assert venv.epsilon == 0.5 and np.array_equal(venv.obs_rms.mean, model.env.obs_rms.mean)


@pytest.mark.parametrize(
    "build",
    [
        lambda env: VecNormalize(VecFrameStack(env, 3)),
        lambda env: VecFrameStack(VecNormalize(env), 3),
    ],
)
def test_a_plain_zips_statistics_go_where_they_fit_around_a_frame_stack(build, tmp_path):
    model = train(PPO, build(bare()), 32)
    model.save(tmp_path / "model.zip")
    model.get_vec_normalize_env().save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(ValueError, match="VecFrameStack"):
        load_agent(tmp_path, bare())
    venv = load_agent(tmp_path, VecFrameStack(bare(), n_stack=3))[1]
    assert (type(venv), type(venv.venv)) == (type(model.env), type(model.env.venv))


class Scaling(Squashing):
    def __init__(self, venv, scale):
        super().__init__(venv)
        self.scale = scale

    def normalize_obs(self, obs):
        return self.scale * super().normalize_obs(obs)


@pytest.mark.parametrize(
    "build, given",
    [
        (lambda venv: Halve(VecNormalize(venv)), Halve),
        (lambda venv: VecNormalize(Halve(venv)), Halve),
        (lambda venv: VecFrameStack(Scaling(venv, 3), 2), lambda venv: venv),
    ],
)
def test_a_wrapper_of_the_users_is_reproduced_or_refused(build, given, tmp_path):
    callback = SyncedEvalCallback(given(bare()), 32, verbose=0, n_eval_episodes=1)
    model = small(PPO, build(bare()), callback=callback, n_epochs=1)
    folder = save_agent(model, tmp_path / "agent")
    again = save_agent(PPO.load(folder / "model.zip"), tmp_path / "again")
    package = package_agent(model, model.env, tmp_path / "hub", n_eval_episodes=1)
    model.get_vec_normalize_env().training = False
    for source in (model, folder, package):
        with pytest.raises(ValueError, match="Halve|Scaling"):
            export_policy(source, tmp_path / "a.npz")
    loaded = [load_agent(source, given(bare()))[1] for source in (folder, again, package)]
    for venv in (*loaded, callback.eval_env):
        venv.seed(3), model.env.seed(3)
        assert np.array_equal(venv.reset(), model.env.reset())
    if given is Halve:
        for door in (
            lambda **options: load_agent(folder, bare(), **options),
            lambda **options: package_agent(model, bare(), package, n_eval_episodes=1, **options),
            lambda **options: model.learn(16, SyncedEvalCallback(bare(), **options)),
        ):
            with pytest.raises(ValueError, match=r"Halve, which this env lacks.*without=\['Halve"):
                door()
            door(without=["Halve"])


def test_a_subclass_in_a_plain_pickle_is_reproduced(tmp_path):
    model = train(PPO, Scaling(bare(), 3), 32)
    model.save(tmp_path / "model.zip"), model.env.save(tmp_path / "vecnormalize.pkl")
    venv, obs = load_agent(tmp_path, bare())[1], np.float32([9, 20, 40])
    assert np.array_equal(venv.normalize_obs(obs), model.env.normalize_obs(obs))
