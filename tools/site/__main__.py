"""Build `_build/html` from the executed lessons: `python -m tools.site`. Warnings are errors."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from helpers.runtime.findings import PAGE
from tools.address import address
from tools.answers import ANSWERS_HEADING
from tools.copies import address_with_hash, build_wheel, standalone, with_solutions_as_text, without
from tools.paths import BUILD, EXECUTED, HTML, ROOT, lessons
from tools.site.check.build import add_check_page
from tools.slides import MARK
from tools.tidy import read, tags
from tools.workshop import pack

STAGE = BUILD / "stage"
# A finding cannot know where the site is, so its entry becomes a link here.
_ENTRY = re.compile(rf"{PAGE}#<b>([\w-]+)</b>")
_ENTRY_LINK = rf'<a href="../{PAGE}#\1">troubleshooting: \1</a>'
_FOLD = '<details class="result"><summary>Show the experiment and its result</summary>'


def for_the_page(lesson: Path) -> NotebookNode:
    """The executed lesson, with its buttons, and without claims or the remains of progress bars."""
    notebook, where = without("claim", read(EXECUTED / lesson.name)), address()
    buttons = [f'<a href="{where.colab(lesson.name)}">Open in Colab</a>'] if where else []
    buttons.append(f'<a href="../downloads/{lesson.name}" download>Download the notebook</a>')
    buttons.append('<a href="../book/setup.html">How to run it</a>')
    notebook.cells[0].source = notebook.cells[0].source.replace(
        ANSWERS_HEADING, f'<p class="buttons">{" ".join(buttons)}</p>\n\n{ANSWERS_HEADING}'
    )
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = MARK.sub("", cell.source)
        else:
            cell.source = re.sub(r"\A# @title.*\n", "", cell.source)
            cell.outputs = [
                output
                for output in cell.outputs
                if not any("widget-view" in kind for kind in output.get("data", {}))
            ]
            for data in (output.get("data", {}) for output in cell.outputs):
                if "text/html" in data:
                    data["text/html"] = _ENTRY.sub(_ENTRY_LINK, data["text/html"])
    notebook.cells = with_results_folded(notebook.cells)
    return notebook


def with_results_folded(cells: list[NotebookNode]) -> list[NotebookNode]:
    """`cells`, with all that follows a Predict folded, up to the next heading or Predict."""
    shown, is_folding = [], False
    for cell in cells:
        is_predict = "predict" in tags(cell)
        is_heading = cell.cell_type == "markdown" and cell.source.lstrip().startswith("#")
        if is_folding and (is_predict or is_heading):
            shown.append(new_markdown_cell("</details>"))
            is_folding = False
        shown.append(cell)
        if is_predict:
            shown.append(new_markdown_cell(_FOLD))
            is_folding = True
    return shown


def stage() -> None:
    """Gather what Jupyter Book reads."""
    if missing := [lesson.name for lesson in lessons() if not (EXECUTED / lesson.name).exists()]:
        sys.exit(f"Not executed yet: {', '.join(missing)}. Run: python -m tools.execute")
    for folder in (STAGE, HTML, BUILD / ".doctrees"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "book", STAGE / "book")
    (STAGE / "notebooks").mkdir()
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, STAGE)
    for lesson in lessons():
        nbformat.write(for_the_page(lesson), STAGE / "notebooks" / lesson.name)


def add_downloads() -> None:
    """Write the wheel, the set-up check, a copy of each lesson that runs alone, Pyodide and the kit."""
    folder, where = HTML / "downloads", address()
    wheel = build_wheel(folder)
    shutil.copy(ROOT / "tools" / "check_setup.py", folder)
    site = where.site if where else None
    source = address_with_hash(wheel, f"{site}downloads/") if site else ""
    for lesson in lessons():
        copy = with_solutions_as_text(standalone(lesson, site, source))
        nbformat.write(copy, folder / lesson.name)
    add_check_page(wheel)
    pack()


def main() -> None:
    print("Building the site...", flush=True)
    stage()
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    command += [str(STAGE), "--path-output", str(ROOT), "-W", "--keep-going", "-q"]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout[-2000:]}\n{done.stderr}\nThe site did not build.")
    add_downloads()
    print(f"The book is ready. Open this in a browser:\n\n    {(HTML / 'index.html').as_uri()}\n")


if __name__ == "__main__":
    main()
