"""`many_seeds.py`, on joblib's own workers and on a local Dask cluster."""

import re

import pytest
import torch
from stable_baselines3 import PPO

from tests.recipes.own_env import own
from tests.scripts import RECIPES, run

pytestmark = pytest.mark.slow
LOKY = 'with joblib.parallel_config("loky", n_jobs=-1):'
COUNT_OPEN_ENVS = """
opened, init = set(), Battery.__init__
Battery.__init__ = lambda env, *args, **named: opened.add(env) or init(env, *args, **named)
Battery.close = lambda env: opened.remove(env)
"""


def in_this_process(project="PPO"):
    return own("many_seeds", project, RUN_SEEDS=[1000, 2000]).replace('"loky"', '"sequential"')


def agents(folder):
    paths = sorted((folder / "many_seeds").glob("*/*.zip"))
    return {f"{path.parent.name}/{path.stem}": PPO.load(path, device="cpu") for path in paths}


@pytest.fixture(scope="module")
def one_by_one(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_by_one")
    text = in_this_process().replace("\n", "\n" + COUNT_OPEN_ENVS, 1) + "assert not opened"
    return folder, run(text, folder)


def test_each_run_has_its_own_settings_statistics_and_score(one_by_one):
    folder, printed = one_by_one
    models = agents(folder)
    assert [model.learning_rate for model in models.values()] == [1e-3, 1e-3, 3e-4, 3e-4]
    assert {round(model.statistics["ret_rms"].count) for model in models.values()} == {128}
    first, second, *_ = (model.statistics["obs_rms"].mean[0] for model in models.values())
    assert first != second
    score = re.search(r"fast, seed 2000: (\S+)", printed)[1]
    text = own("evaluate", MODEL="'many_seeds/fast/seed_2000.zip'")
    assert run(text, folder).startswith(f"Return: {score} ")


def test_her_runs_too(tmp_path):
    assert run(in_this_process("SAC, HER"), tmp_path).count("median") == 2


@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_workers_train_the_same_agents(backend, one_by_one, tmp_path):
    text = own("many_seeds", RUN_SEEDS=[1000, 2000])
    assert LOKY in text
    if backend == "dask":
        pytest.importorskip("distributed")
        page = (RECIPES / "many_seeds.md").read_text("utf-8")
        line = re.search(r'with joblib.parallel_config\("dask".*', page)[0]
        cluster = "LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None)"
        start = f"from distributed import LocalCluster; cluster = {cluster}\n    "
        text = text.replace(LOKY, start + re.sub('"tcp:.*?"', "cluster.scheduler_address", line))
        text += "    cluster.close()"
    else:
        text = text.replace("n_jobs=-1", "n_jobs=2")
        text += "    joblib.externals.loky.get_reusable_executor().shutdown()"
    run(text, tmp_path)
    ours, expected = agents(tmp_path), agents(one_by_one[0])
    assert list(ours) == list(expected)
    for name, model in ours.items():
        torch.testing.assert_close(model.policy.state_dict(), expected[name].policy.state_dict())
