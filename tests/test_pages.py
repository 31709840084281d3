"""The prose pages say true things."""

import re

import pytest
import yaml
from stable_baselines3 import PPO

import helpers
from helpers.runtime import files, policy_format
from helpers.teaching import recorded
from tools.paths import ROOT

TEXTS = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("book/*.md")]
}
BLOCKS = {name: re.findall(r"```+python\n(.*?)```", text, re.S) for name, text in TEXTS.items()}
# Their blocks run as scripts of their own, in tests/site/test_copy_buttons.py.
SCRIPT_PAGES = {"start.md", "cheat_sheet.md", "troubleshooting.md"}


@pytest.mark.parametrize("page", sorted({name for name in BLOCKS if BLOCKS[name]} - SCRIPT_PAGES))
def test_every_python_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, learn = {}, PPO.learn
    monkeypatch.setattr(
        PPO, "learn", lambda self, steps, *a, **k: learn(self, min(steps, 2048), *a, **k)
    )
    for block in BLOCKS[page]:
        exec(block, names)
    if page == "api.md":
        model, venv = names.get("best", names["model"]), names["venv"]
        assert not helpers.diagnose(model, venv if model.env is None else None).problems
        assert not helpers.diagnose(model, venv).errors


def test_the_api_page_has_every_public_name():
    assert set(re.findall(r":: helpers\.(\w+)(?:\(\))?$", TEXTS["api.md"], re.M)) == set(
        helpers.__all__
    )


def test_the_stated_number_of_names_is_the_real_one():
    assert len(helpers.__all__) == 14
    assert all("fourteen" in TEXTS[page] for page in ("README.md", "start.md"))


def test_the_stated_limits_are_the_real_ones():
    limits = TEXTS["formats.md"].split("## Limits")[1].split("\n## ")[0]
    stated = [
        int(each.replace(",", "")) for each in re.findall(r"\| ([\d,]+)[ \w]*\|$", limits, re.M)
    ]
    real = files.MAX_NESTING, files.MAX_CONTAINERS, files.MAX_JSON_VALUES, policy_format.MAX_ARRAYS
    assert stated == [files.MAX_BYTES // 2**20, *real]


def test_the_readmes_figures_are_the_recorded_ones():
    recovery, vec_envs = recorded("recovery")["summary"], recorded("vec_envs")
    cheetahs = next(each for each in vec_envs["stepping"] if each["env"] == "HalfCheetah-v5")
    whole_runs = [each["lead"] for each in vec_envs["training"]]
    action = recorded("inference")["tables"]["The median time of one action"][1]
    for figure in (
        f"statistics, {recorded('wrong_statistics')['summary']['missing']['kept']} of RL Zoo's",
        f"brings {recovery['recovered']['kept']} of them",
        f"manages {recovery['re-estimated']['kept']}.",
        f"{cheetahs['n_envs']} HalfCheetahs {cheetahs['lead']:.1f} times",
        f"{min(whole_runs):.2f} to {max(whole_runs):.2f} times",
        f"{action[0]} policy acts {float(action[-1].split()[0]):.0f} times",
    ):
        assert figure in TEXTS["README.md"]


def test_workshop_plans_add_up():
    parts = re.split(r"^## ", TEXTS["workshop.md"], flags=re.M)
    totals = [sum(map(int, re.findall(r"^\| (\d+) \|", part, re.M))) for part in parts]
    assert [total for total in totals if total] == [120, 360]


def test_quiz_answers_are_text():
    parts = yaml.safe_load((ROOT / "book/quiz.yml").read_text("utf-8")).values()
    options = [option for part in parts for question in part for option in question["options"]]
    assert all(
        len(option) == 2 and {type(value) for value in option.values()} == {str}
        for option in options
    )
