"""The lessons' form, and what their executed copies show."""

import ast
import re
import subprocess
import sys

import nbformat
import pytest
import yaml
from IPython.core.inputtransformer2 import TransformerManager

from tests.scripts import contents, run
from tools.answers import answers, minutes
from tools.copies import standalone
from tools.fingerprint import code_of
from tools.paths import EXECUTED, NOTEBOOKS, ROOT, lessons
from tools.site.__main__ import with_results_folded
from tools.slides import MARK
from tools.tidy import read, tags, tidy

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
TOUR = NOTEBOOKS / "00_tour.ipynb"
# Makes the lesson's env in a namespace of its own, from which the fix gets nothing else.
ONLY_THE_ENV = """
def _the_env():
    import sys
    sys.modules.pop("helpers", None)
    lesson = {{}}
    exec({imports!r}, lesson)
    exec({maker!r}, lesson)
    return lesson["make_env"]
make_env = _the_env()
"""
A_STOCK_ENV = """
def make_env():
    return __import__("gymnasium").make("CartPole-v1")
"""
THE_READERS_AGENT = """
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
venv = VecNormalize(make_vec_env(make_env))
model = PPO("MlpPolicy", venv, n_steps=64, n_epochs=1, device="cpu")
model.statistics = {key: getattr(venv, key) for key in ("obs_rms", "ret_rms", "clip_obs", "epsilon")}
model.learn(256).save("model.zip")
venv.save("vecnormalize.pkl")
"""
MODEL_PATH = 'model_path = __import__("pathlib").Path("model.zip")\n'


def prose(cells):
    return MARK.sub("", "\n".join(cell.source for cell in cells if cell.cell_type == "markdown"))


@each_lesson
def test_a_lesson_is_tidy_and_has_its_parts_in_order(lesson):
    notebook = read(lesson)
    assert notebook == tidy(notebook), "Run: python -m tools.tidy"
    cells, marks = notebook.cells, [set(tags(cell)) for cell in notebook.cells]
    opening = rf"# {lesson.name[:2]}\. .*\*About \d+ minutes.*\n## Short answers\n+### "
    assert re.match(opening, cells[0].source, re.S)
    assert all(each.question.endswith("?") and each.text for each in answers(notebook))
    assert "key-points" in marks[-1]
    assert re.search(r"## Sources\n.*\]\(https://", cells[-1].source, re.S)
    assert len({cell.id for cell in cells}) == len(cells)
    assert {"predict", "claim"} <= set().union(*marks)
    assert f"notebooks/{lesson.stem}\n" in (ROOT / "_toc.yml").read_text()
    if lesson == TOUR:
        return
    assert "setup" in marks[1] and marks[2] == {"imports"}
    assert code_of(lesson).count("from helpers.teaching") == 1
    stubs = [index for index, own in enumerate(marks) if "exercise" in own]
    assert len(stubs) >= 2
    assert [index - 1 for index, own in enumerate(marks) if "solution" in own] == stubs
    fix = next(index for index, own in enumerate(marks) if "fix" in own)
    assert len(prose(cells[:fix]).split()) <= 700


def test_the_tour_needs_nothing_of_ours():
    assert not re.search("helpers|vecenv.book", code_of(TOUR))


def test_the_lessons_are_short():
    words = {lesson.stem: len(prose(read(lesson).cells).split()) for lesson in lessons()}
    assert max(words.values()) <= 1600 and sum(words.values()) <= 23_000, words


def test_the_path_takes_two_hours():
    path = yaml.safe_load((ROOT / "_toc.yml").read_text())["parts"][0]["chapters"]
    assert sum(minutes(read(ROOT / f"{each['file']}.ipynb")) for each in path) == 120


@each_lesson
def test_a_predict_has_a_result_to_fold_and_no_fold_hides_a_heading_or_a_fix(lesson):
    folded = None
    for cell in with_results_folded(read(lesson).cells):
        if cell.source.startswith('<details class="result"'):
            folded = []
        elif cell.source == "</details>":
            assert any(each.cell_type == "code" for each in folded)
            assert not re.search("^#+ ", prose(folded), re.M)
            assert not any("fix" in tags(each) for each in folded)
            folded = None
        elif folded is not None:
            folded.append(cell)
    assert folded is None


def nodes(cell, kind):
    tree = ast.parse(TransformerManager().transform_cell(cell.source))
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def code_cells(lesson):
    return [cell for cell in read(lesson).cells if cell.cell_type == "code"]


@each_lesson
def test_claims_alone_assert_and_the_lesson_runs_without_them(lesson):
    for cell in code_cells(lesson):
        assert bool(nodes(cell, ast.Assert)) == ("claim" in tags(cell)), cell.source
    copy = nbformat.writes(standalone(lesson, None))
    assert not re.search(r'"claim"|[Tt]ry another seed', copy)
    undefined = [sys.executable, "-m", "ruff", "check", "--select=F821", "--stdin-filename=a.ipynb"]
    done = subprocess.run(undefined, input=copy, capture_output=True, text=True)
    assert not done.returncode, done.stdout


@pytest.mark.slow
@each_lesson
def test_the_fixes_run_as_copied_and_replace_no_file(lesson, tmp_path):
    """Each fix is a script of its own. The lesson's `make_env` stands for the reader's."""
    cells, given = code_cells(lesson), A_STOCK_ENV
    fixes = [cell.source for cell in cells if "fix" in tags(cell)]
    others = [cell for cell in cells if "fix" not in tags(cell)]
    makers = [f for cell in others for f in nodes(cell, ast.FunctionDef) if f.name == "make_env"]
    if makers:
        imports = [ast.unparse(each) for each in nodes(cells[1], ast.Import | ast.ImportFrom)]
        given = ONLY_THE_ENV.format(imports="\n".join(imports), maker=ast.unparse(makers[0]))
    if "model_path" in "".join(fixes):
        run(given + THE_READERS_AGENT, tmp_path)
    for fix in fixes:
        assert "helpers" not in fix
        before = contents(tmp_path)
        run(given + MODEL_PATH + fix, tmp_path)
        after = contents(tmp_path)
        assert after.items() >= before.items(), f"It replaced a file:\n{fix}"
        # A file with a fixed name would replace the reader's file of that name.
        for name in after.keys() - before.keys():
            assert "mkdtemp" in fix and name.partition("/")[0] not in fix, f"It wrote {name}"


@pytest.mark.built
@each_lesson
def test_each_stub_fails_its_check_and_each_solution_passes(lesson):
    cells = read(EXECUTED / lesson.name).cells
    assert [cell.source for cell in cells] == [cell.source for cell in read(lesson).cells]
    for cell in cells:
        assert "claim" not in tags(cell) or not cell.outputs
        for tag, verdict in (("exercise", "Not yet."), ("solution", "Correct.")):
            if tag in tags(cell):
                assert cell.outputs[-1].data["text/plain"].startswith(verdict), cell.source
