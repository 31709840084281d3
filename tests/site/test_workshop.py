"""The workshop kit, unpacked and used as a learner would."""

import os
import re
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from helpers.runtime.findings import CODES
from tools.paths import lesson_numbered, lessons
from tools.tidy import read, tags
from tools.workshop import KIT

pytestmark = pytest.mark.built


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    zipfile.ZipFile(KIT).extractall(folder)
    return folder / "workshop"


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_notebooks(lesson, kit):
    answers = [
        cell.source.partition("\n")[2] for cell in read(lesson).cells if "solution" in tags(cell)
    ]
    for folder, has_answers in (("learner", False), ("solved", True)):
        nbformat.validate(notebook := read(kit / folder / lesson.name))
        text = "\n".join(cell.source for cell in notebook.cells)
        assert not any("claim" in tags(cell) for cell in notebook.cells)
        assert [answer in text for answer in answers] == [has_answers] * len(answers)
        for target in re.findall(r"\]\((?!http|#)([^)#]+\.(?:html|md|ipynb))", text):
            assert (kit / folder / target).is_file()


def test_every_finding_has_a_page_that_opens_on_its_entry(kit):
    for code, title in CODES.items():
        page = BeautifulSoup(
            (kit / f"pages/book/troubleshooting@{code}.html").read_bytes(), "html.parser"
        )
        assert page.title.string.replace("’", "'") == title and page.find(id=code)


def test_linked_pages_need_no_other_file(kit):
    for path in (kit / "pages").rglob("*.html"):
        page = BeautifulSoup(path.read_bytes(), "html.parser")
        for each in page.select("[href], [src]"):
            assert (each.get("href") or each["src"]).startswith(("#", "https://", "data:")), path


def test_the_plans_open_each_deck_at_the_slide_that_they_name(kit, visit):
    plans = kit / "site/book/workshop.html"
    links = BeautifulSoup(plans.read_bytes(), "html.parser").select("a[href*='slides/']")
    decks = {(plans.parent / link["href"].split("#")[0]).resolve() for link in links}
    assert decks == {(kit / "slides" / f"{lesson.stem}.html").resolve() for lesson in lessons()}
    page = visit(plans.as_uri())
    link = page.get_by_role("cell", name="Wrapper order").get_by_role("link")
    number = link.inner_text().split()[-1]
    link.click()
    expect(page.locator(".slide-number-a")).to_have_text(number)
    expect(page.locator(".present .slide h2")).to_have_text(
        "Each wrapper sees only what is inside it"
    )


def test_everybody_can_read_the_unzipped_files():
    assert {entry.external_attr >> 16 & 0o777 for entry in zipfile.ZipFile(KIT).infolist()} == {
        0o644
    }


def test_the_set_up_check_names_a_file_that_hides_the_package(kit, tmp_path):
    (tmp_path / "helpers.py").touch()
    command = [sys.executable, kit / "check_setup.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "Your own helpers.py hides" in done.stdout


def test_the_set_up_check_passes_here_and_names_what_a_bare_python_lacks(kit):
    assert len(list(kit.glob("*.whl"))) == 1 and (kit / "site/index.html").is_file()
    for options, code, text in (([], 0, "Ready."), (["-I", "-S"], 1, "stable-baselines3")):
        command = [sys.executable, *options, "check_setup.py"]
        done = subprocess.run(command, cwd=kit, capture_output=True, text=True)
        assert done.returncode == code and text in done.stdout, done.stdout


@contextmanager
def jupyterlab(folder, notebook, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = [
        f"--port={port}",
        "--ip=127.0.0.1",
        "--no-browser",
        "--allow-root",
        "--IdentityProvider.token=test",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    homes = {
        f"JUPYTER{name}_DIR": str(tmp_path / name)
        for name in ("_CONFIG", "_RUNTIME", "LAB_WORKSPACES", "LAB_SETTINGS")
    }
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=folder, env=os.environ | homes) as server:
        for _ in range(600):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.1)
        try:
            yield f"http://127.0.0.1:{port}/lab/tree/{notebook}?token=test"
        finally:
            server.terminate()


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "lesson.ipynb").write_bytes(lesson_numbered(1).read_bytes())
    with jupyterlab(tmp_path, "lesson.ipynb", tmp_path) as url:
        yield url


def test_in_jupyterlab_links_from_a_lesson_and_a_report_open_styled_pages(kit, visit, tmp_path):
    notebook = read(next(kit.glob("learner/12_*.ipynb")))
    report = "from helpers.runtime.findings import Finding\nFinding('stats-new', 'note', '')"
    notebook.cells[2:] = [nbformat.v4.new_code_cell(report)]
    nbformat.write(notebook, kit / "learner/links.ipynb")
    with jupyterlab(kit, "learner/links.ipynb", tmp_path) as url:
        page = visit(url, strict=False)
        page.set_default_timeout(120_000)
        page.get_by_text(re.compile(r"\| Idle")).wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        viewer = page.frame_locator("iframe:visible")
        for link, title in [
            ("troubleshooting: stats-new", CODES["stats-new"]),
            ("Troubleshooting", "Troubleshooting"),
        ]:
            page.get_by_role("tab", name="links.ipynb").click()
            page.get_by_role("link", name=link, exact=True).click()
            heading = viewer.get_by_role("heading").first
            expect(heading).to_have_text(title, timeout=60_000)
            expect(heading).to_have_css("color", "rgb(0, 114, 178)")
        viewer.get_by_role("link", name="doubled", exact=True).first.click()
        entry = viewer.get_by_role("heading", name=CODES["stats-doubled"])
        expect(entry).to_be_in_viewport(timeout=60_000)


def test_in_jupyterlab_a_slider_redraws_and_solutions_are_folded(browser, lab, visit):
    page = visit(lab, strict=False)
    page.set_viewport_size({"width": 1280, "height": 16000})  # it draws only the cells in view
    page.set_default_timeout(120_000)
    page.get_by_text(re.compile(r"\| Idle")).wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    count = sum("solution" in tags(cell) for cell in read(lesson_numbered(1)).cells)
    expect(page.locator(".check", has_text="Correct.")).to_have_count(count, timeout=120_000)
    folded = page.locator(".jp-InputPlaceholder:visible", has_text="Solution")
    expect(folded).to_have_count(count)
    picture = page.locator(".jupyter-widgets img.lesson-figure").first
    before = picture.get_attribute("src")
    page.locator(".noUi-handle").first.press("ArrowRight")
    expect(picture).not_to_have_attribute("src", before, timeout=60_000)
