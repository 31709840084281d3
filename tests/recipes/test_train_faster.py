"""The quicker recipes run, and hold the settings that their benchmarks timed."""

import runpy

import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from helpers.teaching import recorded
from tests.scripts import attempt, contents, recipe, run
from tools.paths import ROOT

CONTENDERS = runpy.run_path(str(ROOT / "benchmarks" / "contenders.py"))
RECIPE, TRAIN_AND_SAVE = CONTENDERS["RECIPE"], CONTENDERS["TRAIN_AND_SAVE"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "algorithm", "timed"),
    [
        ("train_faster", PPO, RECIPE["PPO"]),
        ("train_faster_sac", SAC, RECIPE["SAC"]),
        ("train", PPO, TRAIN_AND_SAVE),
    ],
)
def test_a_recipe_trains_with_the_timed_settings_and_replaces_nothing(
    name, algorithm, timed, tmp_path
):
    run(recipe(name, STEPS=120), tmp_path)
    model, settings = algorithm.load(tmp_path / "agent/model.zip", device="cpu"), dict(timed)
    saved = VecNormalize.load(tmp_path / "agent/vecnormalize.pkl", make_vec_env("Pendulum-v1"))
    assert settings.pop("normalize") and saved.norm_reward == (algorithm is PPO)
    assert (model.statistics["obs_rms"].mean == saved.obs_rms.mean).all()
    fused = model.policy_kwargs.get("optimizer_kwargs", {}).get("fused", False)
    assert fused == settings.pop("tuned_torch", False)
    first = settings.pop("learning_rate", 3e-4)
    rates = [model.lr_schedule(left) for left in (1, 0.5, 0)]
    assert rates == ([first, first / 2, 0] if settings.pop("falling", False) else [first] * 3)
    assert {key: getattr(model, key) for key in settings} == settings

    before = contents(tmp_path)
    assert "FileExistsError" in attempt(recipe(name, STEPS=120), tmp_path).err
    assert contents(tmp_path) == before


def test_the_recorded_result_is_of_these_settings():
    setups = recorded("ablation")["setups"]
    assert (setups["Train faster"], setups["Train and save"]) == (RECIPE["PPO"], TRAIN_AND_SAVE)
    assert recorded("race")["recipe"] == RECIPE
