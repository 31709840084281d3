"""Put lessons in the form in which they are committed: `python -m tools.tidy [NOTEBOOK...]`.

That means no outputs, one sentence to a line, the current install code in the set-up cell, and the
metadata that folds a cell in each of the book, JupyterLab and Colab. Cells keep their ids.
"""

import copy
import functools
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat import NotebookNode

import helpers
from tools.paths import ROOT, lessons
from tools.sentences import one_sentence_to_a_line

_MODULES_OF_EXTRA = {
    "lessons": "stable_baselines3 sb3_contrib ipywidgets matplotlib joblib tqdm",
    "onnx": "onnx onnxruntime onnxscript",
}
# For each tag that folds a cell: what the site hides, the site's button, and Colab's title.
_FOLDED = {
    "setup": ("hide-cell", "Show the installer", "Set-up: run this cell first"),
    "install": ("hide-cell", "Show the installer", "Set-up: run this cell first"),
    "solution": ("hide-cell", "Show the solution", "Solution"),
    "plot": ("hide-input", "Show the plotting code", "Draw the figure"),
    "harness": ("hide-input", "Show the code that runs the experiment", "Run the experiment"),
    "claim": ("hide-cell", "Show the claim", "Check the text's claims"),
}


def read(path: Path) -> NotebookNode:
    """The notebook at `path`."""
    notebook: NotebookNode = nbformat.read(path, as_version=4)
    return notebook


def tags(cell: NotebookNode) -> list[str]:
    """A cell's tags."""
    return list(cell.metadata.get("tags", []))


@functools.cache
def install_code(extras: tuple[str, ...]) -> str:
    """The set-up cell, laid out as the formatter would."""
    code = (ROOT / "tools" / "setup_cell.txt").read_text("utf-8")
    code = code.replace("{needs}", " ".join(_MODULES_OF_EXTRA[extra] for extra in extras))
    code = code.replace("{version}", helpers.__version__)
    ruff = [sys.executable, "-m", "ruff", "format", "-"]
    code = code.replace("{extras}", ",".join(extras))
    return subprocess.run(
        ruff, input=code, capture_output=True, text=True, check=True, cwd=ROOT
    ).stdout


def tidy(notebook: NotebookNode) -> NotebookNode:
    """A copy of `notebook` in its committed form."""
    notebook = copy.deepcopy(notebook)
    extras = list(notebook.metadata.get("book", {}).get("extras", ["lessons"]))
    notebook.nbformat_minor = 5
    notebook.metadata = nbformat.from_dict(
        {
            "book": {"extras": extras},
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python", "pygments_lexer": "ipython3"},
        }
    )
    for cell in notebook.cells:
        own = [tag for tag in tags(cell) if not tag.startswith("hide-")]
        cell.metadata = nbformat.from_dict({"tags": own} if own else {})
        if cell.cell_type != "code":
            cell.source = one_sentence_to_a_line(cell.source)
            continue
        cell.outputs, cell.execution_count = [], None
        if "setup" in own:
            cell.source = install_code(tuple(extras)).strip()
        if tag := next((tag for tag in own if tag in _FOLDED), None):
            hide, button, title = _FOLDED[tag]
            if not cell.source.startswith("# @title"):
                cell.source = f"# @title {title}\n{cell.source}"
            cell.metadata.update(
                tags=[*own, hide],
                mystnb={"code_prompt_show": button, "code_prompt_hide": "Hide"},
                jupyter={"source_hidden": True},
                cellView="form",
            )
    return notebook


if __name__ == "__main__":
    for lesson in [Path(name) for name in sys.argv[1:]] or lessons():
        nbformat.write(tidy(read(lesson)), lesson)
