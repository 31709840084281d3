import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tools.execute import LessonFailed, execute
from tools.fingerprint import fingerprint
from tools.paths import ROOT, lesson_numbered, lessons
from tools.tidy import read


def lesson(folder, code, prose="Some prose."):
    nbformat.write(
        new_notebook(cells=[new_markdown_cell(prose), new_code_cell(code)]), folder / "01_a.ipynb"
    )
    return folder / "01_a.ipynb"


@pytest.mark.slow
def test_a_lesson_runs_again_for_new_code_and_not_for_new_prose(tmp_path):
    done = tmp_path / "done"
    assert execute(lesson(tmp_path, "print(6 * 7)"), done)
    assert not execute(lesson(tmp_path, "print(6 * 7)", "New prose."), done)
    prose, code = read(done / "01_a.ipynb").cells
    assert (prose.source, code.outputs[0].text) == ("New prose.", "42\n")
    for broken, cause in (
        ("1 / 0", "ZeroDivisionError"),
        ("import warnings; warnings.warn('hm')", "warning"),
    ):
        with pytest.raises(LessonFailed, match=cause):
            execute(lesson(tmp_path, broken), done)
        assert not (done / "01_a.ipynb").exists()


@pytest.mark.parametrize(
    "changed, affected",
    [
        ("src/helpers/teaching/figures.py", set(range(1, len(lessons())))),
        ("src/helpers/teaching/lesson05.py", {5}),
        ("src/helpers/training/diagnosis/envs.py", {12}),
        ("benchmarks/results/halfcheetah.json", {4}),
    ],
)
def test_a_change_reaches_the_lessons_that_use_it(changed, affected, tmp_path, monkeypatch):
    monkeypatch.setattr("tools.fingerprint.distributions", list)
    for folder in ("src", "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    before = {path: fingerprint(path, tmp_path) for path in lessons()}
    with (tmp_path / changed).open("a") as file:
        file.write("\n")
    assert {int(p.name[:2]) for p in lessons() if fingerprint(p, tmp_path) != before[p]} == affected


@pytest.mark.slow
def test_a_lesson_that_would_warn_on_a_gpu_fails_without_one(tmp_path):
    code = "from stable_baselines3 import PPO\nPPO('MlpPolicy', 'CartPole-v1')"
    with pytest.raises(LessonFailed, match="With a GPU"):
        execute(lesson(tmp_path, code), tmp_path / "done")


@pytest.mark.slow
def test_a_module_that_the_fingerprint_would_miss_fails_the_lesson(tmp_path):
    hidden = "from importlib import import_module; import_module('helpers' + '.runtime.policy')"
    with pytest.raises(LessonFailed, match="loads .*helpers.runtime.policy"):
        execute(lesson(tmp_path, hidden), tmp_path / "done")


def test_the_seed_is_part_of_the_fingerprint(monkeypatch):
    before = fingerprint(lesson_numbered(1), ROOT)
    monkeypatch.setenv("BOOK_SEED", "987654")
    assert fingerprint(lesson_numbered(1), ROOT) != before
