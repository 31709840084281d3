"""The Python blocks of the recipes' pages, the start page, the cheat sheet and troubleshooting."""

import re
import shutil

import pytest
from stable_baselines3 import PPO

from tests.recipes.own_env import IMPORTS, PROJECTS, own
from tests.scripts import RECIPES, attempt, contents, recipe, run, with_settings

pytestmark = pytest.mark.slow
PAGES = [RECIPES.parent / f"{name}.md" for name in ("start", "cheat_sheet", "troubleshooting")]
BLOCKS = {
    page.stem: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
    for page in [*PAGES, *RECIPES.glob("*.md")]
}


def short(text):
    text = re.sub(r"\.learn\([\d_]+", ".learn(64", text).replace("n_steps=512", "n_steps=16")
    text = text.replace(", vec_env_cls=SubprocVecEnv", "")  # test_statistics_inside has workers
    text = re.sub(r"(evaluate_policy\(model, venv).*?\)", r"\1, 1)", text)
    return with_settings(text, STEPS=64, EVAL_EVERY=64)


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    """A folder in which the training recipe has run as it comes, but for its length."""
    run(short(recipe("train")), folder := tmp_path_factory.mktemp("pendulum"))
    return folder


@pytest.mark.parametrize("page", ["start", "cheat_sheet"])
def test_a_pages_blocks_run_in_order_and_stop_on_stale_statistics(page, tmp_path):
    train, load, *rest = map(short, BLOCKS[page])
    if page == "cheat_sheet":  # its first block has the imports of all
        load = train[: train.index("venv = ")] + load
    run(train, tmp_path)
    score = run(load, tmp_path)
    assert run("".join([load, *rest]), tmp_path) == score
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".zip"}
    for path in tmp_path.rglob("*.zip"):
        model = PPO.load(path, device="cpu")
        assert round(model.statistics["ret_rms"].count) == model.num_timesteps

    stale = """
from stable_baselines3.common.env_util import make_vec_env
import stable_baselines3 as sb3
model = sb3.PPO.load("agent/model.zip", make_vec_env("Pendulum-v1", 4))
model.learn(64).save("agent/model.zip")
"""
    assert "stale" in attempt(stale + load, tmp_path).err


@pytest.mark.parametrize("page", sorted(page for page in BLOCKS if BLOCKS[page]))
def test_no_block_replaces_a_file(page, pendulum, tmp_path):
    """Each runs twice beside a reader's agent, so that it also meets its own output."""
    folder = shutil.copytree(pendulum, tmp_path / "work")
    first = BLOCKS[page][0]
    imports = first[: first.index("venv = ")] if page == "cheat_sheet" else ""
    for block in BLOCKS[page]:
        if block.startswith(("# Load the agent", "env = make_env()")):
            assert not re.search(r"save|write|open", block)  # a part of a longer script
            continue
        for _ in range(2):
            before = contents(folder)
            outcome = attempt(imports + short(block), folder)
            assert outcome.code == 0 or "FileExistsError" in outcome.err, outcome.err
            assert before.items() <= contents(folder).items(), block


def test_stock_evalcallback_keeps_a_model_that_repeats_its_score(tmp_path):
    text = with_settings(short(BLOCKS["keep_best"][0]), make_env=PROJECTS["PPO"]["make_env"])
    text = IMPORTS + text.replace("learn(STEPS", "learn(4 * STEPS")
    again = """
from stable_baselines3.common.evaluation import evaluate_policy
best = PPO.load("best/best_model.zip")
venv = VecNormalize(make_vec_env(make_env, seed=0), training=False)
vars(venv).update(best.statistics)
assert evaluate_policy(best, venv, 5)[0] == callback.best_mean_reward
"""
    run(text + again, tmp_path)


@pytest.mark.parametrize("project", ["PPO, Dict"])
def test_two_files_become_one_that_scores_the_same(project, folder):
    expected = run(own("evaluate", project), folder)
    PPO.load(path := folder / "agent/model.zip").save(path, exclude=["statistics"])
    text = with_settings(BLOCKS["evaluate"][0], make_env=PROJECTS[project]["make_env"])
    run(IMPORTS + text, folder)
    assert run(own("evaluate", project, MODEL="'one_file.zip'"), folder) == expected


@pytest.mark.parametrize("project", ["PPO", "DQN"])
def test_the_changes_for_one_env_open_one_and_keep_evaluation_out_of_training(project, tmp_path):
    page = (RECIPES / "keep_best.md").read_text("utf-8")
    text = own("long_run", project, N_ENVS=1)
    for old, new in re.findall(r"^\| `(.*)` \| `(.*)` \|$", page, re.M):
        assert text.count(old) == 1
        text = text.replace(old, new)
    text = text.replace("def evaluate(", BLOCKS["keep_best"][1] + "def evaluate(")
    only_one = """
import numpy as np
real_init = Battery.__init__
def init(env, *args, **named):
    Battery.__init__ = None
    real_init(env, *args, **named)
Battery.__init__ = init
"""
    acts_on_the_present = """
        raw = [venv.get_attr("now")[0], venv.get_attr("charge")[0]]
        assert np.allclose(model._last_obs, venv.normalize_obs(np.float32([raw])))
        self.previous = now"""
    text = text.replace("\n", only_one, 1).replace(
        "\n        self.previous = now", acts_on_the_present
    )
    assert run(text + "print(round(venv.ret_rms.count))", tmp_path).endswith("\n128\n")
