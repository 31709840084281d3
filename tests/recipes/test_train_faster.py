"""The quicker recipes run, and hold the settings that their benchmark timed."""

import json
import runpy

import pytest
from stable_baselines3 import PPO, SAC

from tests.scripts import attempt, contents, recipe, run
from tools.paths import ROOT

TIMED = runpy.run_path(str(ROOT / "benchmarks" / "contenders.py"))["RECIPE"]


@pytest.mark.parametrize(
    "name, algorithm, file",
    [("train_faster", PPO, "model.zip"), ("train_faster_sac", SAC, "sac.zip")],
)
def test_a_recipe_trains_with_the_timed_settings_and_replaces_nothing(
    name, algorithm, file, tmp_path
):
    run(recipe(name, STEPS=120), tmp_path)
    model, settings = algorithm.load(tmp_path / file), dict(TIMED[algorithm.__name__])
    assert (tmp_path / "vecnormalize.pkl").exists() == settings.pop("normalize", False)
    assert model.policy_kwargs["optimizer_kwargs"]["fused"] == settings.pop("tuned_torch")
    assert settings.pop("policy_kwargs", {}).items() <= model.policy_kwargs.items()
    assert {key: getattr(model, key) for key in settings} == settings

    before = contents(tmp_path)
    assert "exists" in attempt(recipe(name, STEPS=120), tmp_path).err
    assert contents(tmp_path) == before


def test_the_recorded_result_is_of_these_settings():
    result = json.loads((ROOT / "benchmarks/results/time_to_return.json").read_text("utf-8"))
    assert result["recipe"] == TIMED
