import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer, Policy
from helpers.cli import main
from helpers.inspection.recover import recover_from_zip
from tests.agents import bare, small

SAMPLES = Path(__file__).parent / "samples"
OLD = SAMPLES / "old_sb3"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: (main([str(arg) for arg in args]), *capsys.readouterr())


@pytest.mark.parametrize(
    "path", sorted(OLD.glob("*/*.pkl")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_every_old_file_is_shown_and_survives_both_conversions(path, run):
    code, table, _ = run("inspect", path)
    assert code == 0 and "clip_obs=" in table
    assert run("convert", path, "a.json")[0] == run("convert", "a.json", "b.pkl")[0] == 0
    before, after = (json.loads(run("inspect", each, "--json")[1]) for each in (path, "b.pkl"))
    for name in (
        "observations",
        "returns",
        "clip_obs",
        "epsilon",
        "training",
        "norm_obs",
        "norm_reward",
    ):
        assert after[name] == before[name]


def test_fitted_statistics_become_a_pickle_that_plain_sb3_uses(run):
    norm = Normalizer.fit(np.array([[1.0, 20, 300], [3, 20, 500]]))
    norm.save("stats.json")
    rows = [line.split() for line in run("inspect", "stats.json")[1].splitlines()]
    assert ["2", "400", "100", "-600", "1400"] in rows
    run("convert", "stats.json", "stats.pkl")
    venv = VecNormalize.load("stats.pkl", base := bare())
    venv.training = False
    assert np.array_equal(venv.reset(), norm(venv.get_original_obs()))
    assert (venv.action_space, venv.observation_space) == (
        base.action_space,
        base.observation_space,
    )


def test_nothing_is_overwritten_unasked(run):
    (folder := Path("agent")).mkdir()
    small(PPO, venv := VecNormalize(bare())).save(folder / "model.zip")
    venv.save(folder / "vecnormalize.pkl")
    for command in (
        ["convert", folder / "vecnormalize.pkl", "a.json"],
        ["export", folder, "a.npz"],
    ):
        Path(command[-1]).write_text("mine")
        code, _, error = run(*command)
        assert (code, Path(command[-1]).read_text()) == (1, "mine") and "--force" in error
        assert run(*command, "--force")[0] == 0
    assert Policy.load("a.npz")([9, 9, 9]).shape == (2,)
    Path("far/away").mkdir(parents=True)
    alone = shutil.copy(folder / "model.zip", "far/away/alone.zip")
    code, _, error = run("export", alone)
    assert code == 1 and "--stats" in error and not Path("policy.npz").exists()
    assert run("export", alone, "b.npz", "--stats", "a.json")[0] == 0


def test_recover_keeps_a_file_that_appears_while_it_works(run, monkeypatch):
    def recover(*args, **kwargs):
        Path("recovered.json").write_text("another run's")
        return recover_from_zip(*args, **kwargs)

    small(SAC, VecNormalize(bare(n_envs=4)), 8).save("model.zip")
    monkeypatch.setattr("helpers.cli.recover_from_zip", recover)
    assert "Wrote recovered-2.json" in run("recover", "model.zip")[1]
    assert Path("recovered.json").read_text() == "another run's"
    assert run("check", "model.zip", "recovered-2.json")[0] == 0


def test_a_model_that_needs_its_own_code_is_exported_only_with_trust(run):
    small(PPO, bare(), 16, policy={"activation_fn": lambda: torch.nn.Tanh()}).save("model.zip")
    assert "code, in 'policy_kwargs'" in run("check", "model.zip")[1]
    code, _, error = run("export", "model.zip")
    assert code == 1 and "policy_kwargs" in error and "--trust" in error
    assert run("export", "model.zip", "--trust")[0] == 0


@pytest.mark.parametrize(
    "args, cause",
    [
        (["inspect", "absent"], "does not exist"),
        (["inspect", "."], "folder"),
        (["inspect", SAMPLES / "agent_v1/model.zip"], "model zip"),
        (["convert", SAMPLES / "normalizer_v1.json", "out.txt"], ".json or .pkl"),
        (["export", SAMPLES / "normalizer_v1.json"], "not a zip"),
        (["check", "absent", "absent"], "no model file"),
        (["advise", "Absent-v0"], "Absent"),
        (["advise", "CartPole-v1", "--n-envs", "0"], "n_envs"),
    ],
)
def test_bad_input_gets_one_line(args, cause, run):
    code, out, error = run(*args)
    assert (code, out) == (1, "") and cause in error and "Traceback" not in error


@pytest.mark.slow
def test_advise_prints_code(run):
    code, out, _ = run("advise", "CartPole-v1", "--n-envs", "2", "--seconds", "1")
    assert code == 0 and "make_vec_env(" in out


def test_reading_commands_need_numpy_alone_and_the_others_name_their_extra(tmp_path):
    code = (
        "import sys; sys.modules.update(torch=None, gymnasium=None, stable_baselines3=None)\n"
        "from helpers.cli import main; sys.exit(main())"
    )

    def run(*args):
        return subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True)

    model, stats = SAMPLES / "agent_v1/model.zip", SAMPLES / "agent_v1/vecnormalize.pkl"
    for args in (
        ["inspect", stats],
        ["convert", stats, tmp_path / "a.json"],
        ["check", model, stats],
    ):
        assert run(*args).returncode == 0
    refused = run("convert", stats, tmp_path / "a.pkl")
    assert refused.returncode == 1 and "'sb3' extra" in refused.stderr
    assert run().returncode == 2 and "Example:" in run("export", "--help").stdout
