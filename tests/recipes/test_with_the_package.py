"""The recipes and the package read each other's zips."""

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from helpers import load_agent, package_agent, save_agent
from tests.recipes.own_env import IMPORTS, OFF_POLICY, PROJECTS, env_of, own
from tests.recipes.test_blocks import BLOCKS
from tests.scripts import run, with_settings

pytestmark = pytest.mark.slow


def opened(path, project="PPO"):
    return load_agent(path, make_vec_env(lambda: env_of(project)))


def assert_scores_as_the_recipe(path, project="PPO"):
    model, venv = opened(path, project)
    venv.seed(0)
    printed = run(own("evaluate", project, MODEL=repr(str(path)), SEEDS=[0]), path.parent)
    assert printed.startswith(f"Return: {np.mean(evaluate_policy(model, venv, 1)[0]):.2f} ")


@pytest.mark.parametrize("project", ["PPO", "SAC, HER"])
def test_the_package_loads_a_long_run_and_a_fine_tuned_agent(project, folder):
    run(own("long_run", project), folder)
    run(own("fine_tune", project, STATISTICS="'new'"), folder)
    for name in ("long_run/last.zip", "long_run/best.zip", "fine_tuned/model.zip"):
        assert_scores_as_the_recipe(folder / name, project)


def test_the_package_loads_what_the_recipe_publishes(folder):
    pytest.importorskip("huggingface_hub")
    text = own("hub_upload").partition("api = HfApi()")[0]
    run(text + "open('published.zip', 'xb').write(file.getvalue())", folder)
    assert_scores_as_the_recipe(folder / "published.zip")


def test_the_recipes_load_what_the_package_saves_and_packages(tmp_path):
    busy = f"{OFF_POLICY} | dict(train_freq=1, gradient_steps=3)"  # far from SB3's defaults
    run(own("train", "DQN", OPTIONS=busy), tmp_path)
    model, _ = opened(tmp_path / "agent/model.zip", "DQN")
    save_agent(model, tmp_path / "saved")
    package_agent(model, env_of("DQN"), tmp_path / "packaged")
    for name in ("saved", "packaged"):
        assert_scores_as_the_recipe(next((tmp_path / name).glob("*.zip")), "DQN")


def test_thawing_as_the_changelog_says_gives_zips_that_are_live_and_current(folder):
    venv = make_vec_env(lambda: env_of("PPO"), 2)
    model, wrapper = load_agent(folder / "agent", venv, training=True)
    wrapper.training = False
    save_agent(model.learn(1, reset_num_timesteps=False), folder / "frozen")
    model, wrapper = load_agent(folder / "frozen", venv, training=True)
    wrapper.training = model.statistics["training"] = True
    model.num_timesteps = model._n_updates = 0
    model.learn(1, reset_num_timesteps=False).save(folder / "plain.zip")
    assert load_agent(folder / "plain.zip", venv, training=True)[1].training
    assert_scores_as_the_recipe(save_agent(model, folder / "thawed") / "model.zip")


def test_the_fix_for_a_stale_zip_takes_a_wrapper_that_joined_late(folder):
    path = save_agent(opened(folder / "agent")[0], folder / "agent") / "model.zip"
    venv = VecNormalize(make_vec_env(lambda: env_of("PPO")))
    PPO.load(path, venv).learn(1, reset_num_timesteps=False).save(path)
    venv.save(folder / "agent/vecnormalize.pkl")
    settings = dict(make_env=PROJECTS["PPO"]["make_env"], JOINED_LATE=True)
    run(IMPORTS + with_settings(BLOCKS["evaluate"][0], **settings), folder)
    assert_scores_as_the_recipe(folder / "one_file.zip")
