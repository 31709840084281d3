"""Write what the page "Check my files" loads into the built site."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

from tools.paths import HTML, ROOT, SOURCE
from tools.site.check.pyodide import NUMPY_WHEEL, Unavailable, add_pyodide

HERE = Path(__file__).parent
PYTHON_FILES = HTML / "check" / "python"
"""Pyodide and the rest that is of use only behind a web server, so the workshop kit omits it."""


def add_check_page(wheel: Path, folder: Path = PYTHON_FILES) -> None:
    """Write the page's scripts beside `folder`, and into it the Python that they run."""
    folder.mkdir(parents=True)
    shared = SOURCE / "helpers" / "teaching" / "live" / "widget.js"
    for path in (*HERE.glob("*.js"), HERE / "check.css", shared):
        shutil.copy(path, folder.parent)
    (folder / "manifest.json").write_text(json.dumps(_add_python(wheel, folder)), "utf-8")


def _add_python(wheel: Path, folder: Path) -> dict[str, object] | None:
    """What the page needs to know about the files, or `None` if they cannot be had."""
    try:
        add_pyodide(folder)
    except Unavailable as reason:
        if os.environ.get("BOOK_REQUIRE_BROWSER"):
            sys.exit(f'The page "Check my files" needs Pyodide, and {reason}')
        print(f'Left out Pyodide, so "Check my files" gives the command instead: {reason}')
        return None
    from tools.site.check.samples import write_samples  # here, since torch is slow to import

    shutil.copy(wheel, folder)
    with zipfile.ZipFile(folder / "page.zip", "w") as archive:
        for name in ("report.py", "downloads.py"):
            archive.write(HERE / name, (HERE / name).relative_to(ROOT))
    # Scripts are imported and not fetched, so the progress bar cannot count them.
    size = sum(path.stat().st_size for path in folder.iterdir() if path.suffix != ".mjs")
    archives = [NUMPY_WHEEL, wheel.name, "page.zip"]
    return {"archives": archives, "bytes": size, "samples": write_samples(folder)}
