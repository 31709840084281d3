import pytest
from markdown_it import MarkdownIt
from nbformat.v4 import new_code_cell

from tools.paths import lesson_numbered
from tools.sentences import one_sentence_to_a_line
from tools.tidy import read, tidy


def test_inserting_a_cell_changes_no_other():
    notebook = read(lesson_numbered(6))
    before = tidy(notebook).cells
    notebook.cells.insert(3, new_code_cell("print(1)"))
    after = tidy(notebook).cells
    assert after[:3] + after[4:] == before


@pytest.mark.parametrize(
    "text, broken",
    [
        ("It is 0.5. Is it? `x` says so.", "It is 0.5.\nIs it?\n`x` says so."),
        ("> **Short answer.** No. See why.", "> **Short answer.**\n> No.\n> See why."),
        ("1. One. Two.\n- Three. Four.", "1. One.\n   Two.\n- Three.\n  Four."),
        ("See [06. Save](a.ipynb), `a. B`, $a. B$ and Huang et al. For more.", None),
        ("# 06. Save\n\n| One. Two. |\n\n```text\nOne. Two.\n```", None),
    ],
)
def test_prose_is_broken_after_each_sentence_and_renders_the_same(text, broken):
    result = one_sentence_to_a_line(text)
    assert result == (broken or text) == one_sentence_to_a_line(result)
    assert MarkdownIt().render(result).split() == MarkdownIt().render(text).split()
