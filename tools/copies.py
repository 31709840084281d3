"""The copies of a lesson that leave the checkout: to download, for Colab, and for a workshop."""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from helpers.runtime.findings import ENTRY_VARIABLE, PAGE
from tools import kit_pages
from tools.address import address
from tools.paths import ROOT
from tools.tidy import read, tags

KIT_PAGES = "../pages/"  # as seen from the kit's notebooks
_RELATIVE_LINK = re.compile(r"\[([^\]]+)\]\((\.\./book/[\w/]+\.md|\w+\.ipynb)(#[\w-]+)?\)")


def build_wheel(folder: Path) -> Path:
    """Build the package's wheel into `folder`, which holds no other.

    If the book has an address, the reports of that wheel link to it.
    """
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(folder)]
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("src", "benchmarks/results"):
            shutil.copytree(ROOT / name, Path(scratch, name))
        for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(ROOT / name, scratch)
        if where := address():
            findings = Path(scratch, "src/helpers/runtime/findings.py")
            code = findings.read_text("utf-8").replace('SITE = ""', f"SITE = {where.site!r}")
            findings.write_text(code, "utf-8")
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def address_with_hash(wheel: Path, folder: str) -> str:
    """The address of `wheel` in the web's `folder`. From it, pip installs these bytes or nothing."""
    return f"{folder}{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"


def without(tag: str, notebook: NotebookNode) -> NotebookNode:
    """`notebook` less the cells that have `tag`."""
    cells = [cell for cell in notebook.cells if tag not in tags(cell)]
    return NotebookNode({**notebook, "cells": cells})


def standalone(
    lesson: Path, site: str | None, wheel: str = "", claims: bool = False
) -> NotebookNode:
    """A copy whose links work away from the checkout.

    :param site: the site's address, with a final slash, or `KIT_PAGES`. Without one, links to
        other pages become plain text.
    :param wheel: the address that the set-up cell installs from. Without one, it looks nearby.
    :param claims: keep the cells that assert, which are for tests and not for readers.
    """

    def link(match: re.Match[str]) -> str:
        text, target, anchor = match.groups("")
        is_lesson = target.endswith(".ipynb")
        if site is None:
            return text
        if is_lesson and site == KIT_PAGES:  # in a kit, the lessons lie side by side
            return match[0]
        page = f"notebooks/{target}" if is_lesson else target.removeprefix("../")
        page = f"{page.rpartition('.')[0]}.html"
        if site == KIT_PAGES:
            return f"[{text}]({site}{kit_pages.name(page, anchor.removeprefix('#'))})"
        return f"[{text}]({site}{page}{anchor})"

    notebook = read(lesson)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _RELATIVE_LINK.sub(link, cell.source)
        elif "setup" in tags(cell) and wheel:
            cell.source = re.sub(r'WHEEL = "".*', lambda _: f"WHEEL = {wheel!r}", cell.source)
        elif "setup" in tags(cell) and site == KIT_PAGES:
            entry = site + kit_pages.name(PAGE, "{code}")
            cell.source += f'\n\nos.environ["{ENTRY_VARIABLE}"] = "{entry}"'
    return notebook if claims else without("claim", notebook)


def solved(notebook: NotebookNode) -> NotebookNode:
    """`notebook` with each solution, unfolded, in the place of its stub."""
    cells = []
    for cell in notebook.cells:
        if "solution" in tags(cell):
            source = cell.source.replace("# @title Solution", "# Solution")
            cell = NotebookNode({**cell, "source": source, "metadata": {"tags": ["solution"]}})
        if "exercise" not in tags(cell):
            cells.append(cell)
    return NotebookNode({**notebook, "cells": cells})


def with_solutions_as_text(notebook: NotebookNode) -> NotebookNode:
    """`notebook` with each solution as folded text, so that Run All cannot answer for the reader."""
    cells = []
    for cell in notebook.cells:
        if "solution" in tags(cell):
            code = cell.source.removeprefix("# @title Solution\n")
            text = f"<details><summary>Solution</summary>\n\n```python\n{code}\n```\n\n</details>"
            cell = new_markdown_cell(text, id=cell.id)
        cells.append(cell)
    return NotebookNode({**notebook, "cells": cells})
