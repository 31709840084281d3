"""The workshop kit. The site's build packs it, and `python -m tools.workshop` copies it out."""

import re
import shutil
import stat
import sys
import time
import zipfile
from collections.abc import Iterator

import nbformat

from helpers.runtime.findings import CODES, PAGE
from tools import kit_pages
from tools.copies import KIT_PAGES, solved, standalone, without
from tools.paths import BUILD, EXECUTED, HTML, lessons
from tools.site.check.build import PYTHON_FILES
from tools.slides import deck, reveal_files
from tools.tidy import read

KIT = HTML / "downloads" / "workshop.zip"
SLIDES = HTML / "slides"
README = """Vectorize, Normalize, Deploy: the workshop kit

  site/index.html   the whole book, which needs no network
  learner/          the lessons without solutions
  solved/           the lessons with the solutions filled in
  slides/           a deck for each lesson; open one in a browser
  pages/            the parts of the book that the lessons and their reports link to

Before the workshop, with Python 3.11 to 3.14 and a network, run these in this folder:

  python -m venv .venv
  source .venv/bin/activate        (on Windows: .venv\\Scripts\\activate)
  pip install "./{wheel}[lessons,onnx]" jupyterlab
  python check_setup.py

On the day, activate the environment again and run:

  jupyter lab

A report in a terminal may name a page such as book/troubleshooting.html, which is in site/.
The instructor's notes are in site/book/workshop.html.
"""


def pack() -> None:
    """Write the slides into the built site, and the kit beside its wheel."""
    (SLIDES / "reveal").mkdir(parents=True, exist_ok=True)
    for path in reveal_files():
        shutil.copy(path, SLIDES / "reveal")
    for lesson in lessons():
        (SLIDES / f"{lesson.stem}.html").write_text(deck(read(EXECUTED / lesson.name)), "utf-8")
    with zipfile.ZipFile(KIT, "w") as kit:
        for name, content in _contents():
            entry = zipfile.ZipInfo(f"workshop/{name}", time.localtime()[:6])
            entry.external_attr = (stat.S_IFREG | 0o644) << 16  # or only the owner could read it
            kit.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _contents() -> Iterator[tuple[str, str | bytes]]:
    wheel = next(KIT.parent.glob("*.whl"))
    yield "README.txt", README.format(wheel=wheel.name)
    for path in (wheel, wheel.with_name("check_setup.py")):
        yield path.name, path.read_bytes()
    for path in sorted(HTML.rglob("*")):
        name = path.relative_to(HTML).as_posix()
        # Pyodide cannot start from disk, which is how the kit's site is opened.
        if path.is_dir() or path == KIT or PYTHON_FILES in path.parents:
            continue
        if SLIDES in path.parents:
            yield name, path.read_bytes()
        elif path.name == "workshop.html":  # the kit cannot offer itself
            page = re.sub(r'<p class="buttons">.*?</p>', "", path.read_text("utf-8"))
            yield f"site/{name}", page.replace('href="../slides/', 'href="../../slides/')
        else:
            yield f"site/{name}", path.read_bytes()
    linked = {kit_pages.name(PAGE, code) for code in CODES}
    for lesson in lessons():
        notebook = standalone(lesson, KIT_PAGES)
        yield f"learner/{lesson.name}", nbformat.writes(without("solution", notebook))
        yield f"solved/{lesson.name}", nbformat.writes(solved(notebook))
        for cell in notebook.cells:
            linked.update(re.findall(rf"\]\({re.escape(KIT_PAGES)}(.+?)\)", cell.source))
    for name in sorted(linked):
        yield f"pages/{name}", kit_pages.excerpt(HTML, name)


if __name__ == "__main__":
    if not KIT.is_file():
        sys.exit("The book is not built yet. Run: make book")
    shutil.copy(KIT, path := BUILD / KIT.name)
    print(f"The kit is {path} ({path.stat().st_size / 1e6:.0f} MB).")
