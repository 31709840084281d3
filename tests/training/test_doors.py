"""Every kind of pair is offered to every entry point, and each must act as the verdict says."""

import re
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
    diagnose,
    export_policy,
    load_agent,
    package_agent,
    save_agent,
)
from helpers.inspection.check import check_files, check_path
from tests.agents import bare, small
from tests.training.setups import Halve, Squashing

USED, WARNED, REFUSED = "used", "warned", "refused"
# The model, the statistics, what happens unless they are passed as stats=, and the finding.
PAIRS = {
    "its own": ("model", "own", USED, None),
    "frozen on purpose": ("on_frozen", "frozen", USED, None),
    "fitted": ("on_fitted", "fitted", USED, None),
    "recovered": ("model", "recovered", USED, None),
    "another step": ("model", "early", WARNED, "stats-other-step"),
    "untouched": ("model", "new", REFUSED, "stats-new"),
    "only reset": ("model", "reset", REFUSED, "stats-new"),
    "another run's": ("model", "other_run", REFUSED, "stats-foreign"),
    "another env's": ("model", "other_env", REFUSED, "stats-foreign"),
    "another clip_obs": ("tight", "loosened", REFUSED, "eval-settings"),
    "trained raw": ("raw", "own", REFUSED, "stats-unexpected"),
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
            (venv := VecNormalize(bare())).reset()
            venv.save("reset.pkl")
            model = train(algorithm, venv := VecNormalize(bare()), 32)
            venv.save("early.pkl")
            model.learn(96, reset_num_timesteps=False).save("model")
            venv.save("own.pkl")
            rms = venv.obs_rms
            Normalizer.from_arrays(rms.mean + 9, rms.var, 128).wrap(bare()).save("recovered.pkl")
            train(algorithm, VecNormalize(bare()), 128, 50).env.save("other_run.pkl")
            (venv := VecNormalize(bare(spaces.Box(0, 0.01, (3,))))).reset()
            train(algorithm, venv, 64).env.save("other_env.pkl")
            train(algorithm, bare()).save("raw")
            train(algorithm, venv := VecNormalize(bare(), clip_obs=0.5)).save("tight")
            venv.clip_obs = 10.0
            venv.save("loosened.pkl")
            venv = VecNormalize.load("early.pkl", bare())
            venv.training = False
            train(algorithm, venv, 512).save("on_frozen")
            venv.save("frozen.pkl")
            fitted = Normalizer.fit(np.random.default_rng(0).uniform(5, 50, (20, 3)))
            train(algorithm, fitted.wrap(bare())).save("on_fitted")
            fitted.wrap(bare()).save("fitted.pkl")
        return folder

    return of


@pytest.fixture(params=[PPO, SAC])
def algorithm(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


def outcome(door):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            door()
        except (ValueError, FileNotFoundError):
            return REFUSED
    return WARNED if [each for each in said if "stat" in str(each.message)] else USED


@pytest.mark.parametrize("kind", PAIRS)
def test_every_door_acts_alike(kind, algorithm, files):
    model_name, stats_name, expected, code = PAIRS[kind]
    Path("run").mkdir()
    zip_, stats = "run/model.zip", "run/vecnormalize.pkl"
    shutil.copy(files(algorithm) / f"{model_name}.zip", zip_)
    shutil.copy(files(algorithm) / f"{stats_name}.pkl", stats)
    model = algorithm.load(zip_)

    def env():
        return VecNormalize.load(stats, bare())

    found = {
        "load a zip": lambda: load_agent(zip_, bare()),
        "load a folder": lambda: load_agent("run", bare()),
        "export a zip": lambda: export_policy(zip_, "a.npz"),
        "export with an env": lambda: export_policy(model, "a.npz", env=env()),
        "save": lambda: save_agent(model, "saved", env()),
        "package": lambda: package_agent(model, env(), "hub", n_eval_episodes=1),
    }
    assert {name: outcome(door) for name, door in found.items()} == dict.fromkeys(found, expected)
    assert Path("saved/model.zip").exists() == Path("a.npz").exists() == (expected != REFUSED)

    passed = {
        "load": lambda: load_agent(zip_, bare(), stats),
        "export": lambda: export_policy(model, "a.npz", stats),
        "save": lambda: save_agent(model, "saved", stats=stats),
        "load what was saved": lambda: load_agent("saved", bare()),
    }
    wanted = USED if expected == USED else WARNED
    assert {name: outcome(door) for name, door in passed.items()} == dict.fromkeys(passed, wanted)

    for report in (check_files(zip_, stats), check_path("run")[0].report, diagnose(model, env())):
        codes = {each.code for each in report.problems} - {"eval-updating"}
        assert codes == ({code} if code else set()), report


def test_missing_statistics_are_refused_and_false_means_none(algorithm, files):
    shutil.copy(files(algorithm) / "model.zip", ".")
    model = algorithm.load("model.zip")
    for stats, expected in ((None, REFUSED), (False, USED)):
        assert {
            outcome(lambda stats=stats: load_agent("model.zip", bare(), stats)),
            outcome(lambda stats=stats: export_policy(model, "a.npz", stats)),
            outcome(lambda stats=stats: save_agent(model, "saved", stats=stats)),
            outcome(lambda stats=stats: package_agent(model, bare(), "hub", stats=stats)),
        } == {expected}
    for report in (check_path("model.zip")[0].report, diagnose(model, bare())):
        assert report.errors[0].code == "stats-missing"
        assert "recover_statistics" in report.errors[0].fix


def test_a_model_that_cannot_show_gets_a_warning_unless_a_manifest_settles_it(algorithm, files):
    model = train(SAC, bare())
    if algorithm is PPO:  # trained weights at 0 steps
        model = small(PPO, bare(), 0)
        model.set_parameters(str(files(PPO) / "model.zip"))
    model.save("alone")
    assert outcome(lambda: load_agent("alone", bare())) == WARNED
    assert outcome(lambda: export_policy(algorithm.load("alone"), "a.npz")) == WARNED
    assert "needs statistics" in check_path("alone")[0].report.unchecked[0]
    assert outcome(lambda: save_agent(model, "saved")) == (WARNED if algorithm is PPO else USED)
    assert outcome(lambda: load_agent("saved", bare())) == USED


@pytest.mark.filterwarnings("error")
def test_loading_onto_an_env_never_makes_statistics_its_own(algorithm, files):
    def env():
        return VecNormalize.load(files(algorithm) / "other_run.pkl", bare())

    model = algorithm.load(files(algorithm) / "model.zip", env())
    report = diagnose(model)
    assert "could not be checked" in report.summary
    assert any("last input is gone" in line for line in report.unchecked)
    for venv in (None, env()):
        assert check_path(save_agent(model, "saved", venv))[0].verdict == "cannot tell"


def test_a_bare_eval_env_is_refused_with_a_fix_that_works(algorithm):
    model = train(algorithm, VecNormalize(bare()), 32)
    with pytest.raises(ValueError, match=r"from eval_env. Pass stats=model.get_env\(\)"):
        package_agent(model, bare(), "hub")
    package_agent(model, bare(), "hub", stats=model.get_env(), n_eval_episodes=1)
    assert np.array_equal(load_agent("hub", bare())[1].obs_rms.mean, model.env.obs_rms.mean)


@pytest.mark.parametrize(
    "order",
    [
        "VecNormalize(VecFrameStack(venv, n_stack=3))",
        "VecFrameStack(VecNormalize(venv), n_stack=3)",
    ],
)
def test_a_plain_zip_names_its_missing_frame_stack(order, tmp_path):
    model = train(PPO, eval(order, globals(), {"venv": bare()}), 32)
    model.save(tmp_path / "model.zip")
    model.get_vec_normalize_env().save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(ValueError, match=re.escape(order)):
        load_agent(tmp_path, bare())
    venv = load_agent(tmp_path, VecFrameStack(bare(), n_stack=3))[1]
    assert (type(venv), type(venv.venv)) == (type(model.env), type(model.env.venv))


def test_settings_are_compared_with_the_env_that_the_model_trained_on(algorithm):
    model = train(algorithm, VecNormalize(bare(), epsilon=0.5), 32)
    save_agent(model, "agent")
    synced = VecNormalize(bare(), training=False)
    synced.obs_rms = model.env.obs_rms.copy()
    for door in (
        lambda: package_agent(model, synced, "hub"),
        lambda: save_agent(model, "agent", synced),
        lambda: export_policy("agent", "a.npz", env=synced),
        lambda: export_policy(load_agent("agent", bare())[0], "a.npz", env=synced),
    ):
        with pytest.raises(ValueError, match="epsilon is 0.5 in training"):
            door()


@pytest.mark.parametrize(
    "wrap, expected", [(VecNormalize, WARNED), (lambda venv: venv, WARNED), (None, USED)]
)
def test_the_callback_warns_of_a_wrong_resume_and_still_saves(wrap, expected, files, tmp_path):
    venv = wrap(bare()) if wrap else VecNormalize.load(files(PPO) / "own.pkl", bare())
    model = PPO.load(files(PPO) / "model.zip", venv)
    callback = SyncedEvalCallback(bare(), 16, tmp_path, verbose=0, n_eval_episodes=1)
    assert outcome(lambda: model.learn(16, callback, reset_num_timesteps=False)) == expected
    assert load_agent(tmp_path, bare())[0].num_timesteps == 144


@pytest.mark.parametrize(
    "build, given",
    [
        (lambda venv: Halve(VecNormalize(venv)), Halve),
        (lambda venv: VecNormalize(Halve(venv)), Halve),
        (lambda venv: VecFrameStack(Squashing(venv), 2), lambda venv: venv),
    ],
)
def test_saving_never_turns_a_refusal_into_a_wrong_export(build, given, tmp_path):
    model = train(PPO, build(bare()), 32)
    folder = save_agent(model, tmp_path / "agent")
    package = package_agent(model, model.env, tmp_path / "hub", n_eval_episodes=1)
    model.get_vec_normalize_env().training = False
    model.env.seed(3)
    expected = model.env.reset()
    for source in (model, folder, package):
        with pytest.raises(ValueError, match="Halve|Squashing"):
            export_policy(source, tmp_path / "a.npz")
    for source in (folder, package):
        venv = load_agent(source, given(bare()))[1]
        venv.seed(3)
        assert np.array_equal(venv.reset(), expected)
    if given is Halve:
        with pytest.warns(UserWarning, match="Halve, which this env lacks"):
            load_agent(folder, bare())
