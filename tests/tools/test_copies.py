import re
import subprocess
import sys

import pytest

import helpers
from helpers.runtime.findings import ENTRY_VARIABLE, Finding
from tools.address import address
from tools.copies import address_with_hash, build_wheel, standalone
from tools.paths import lesson_numbered, lessons

WHEEL = f"vecenv_book-{helpers.__version__}-py3-none-any.whl"


@pytest.mark.parametrize(
    "value, site",
    [
        ("Some-One/a.book", "https://some-one.github.io/a.book/"),
        ("https://github.com/one/book.git", "https://one.github.io/book/"),
        ("One/one.github.io", "https://one.github.io/"),
    ],
)
def test_the_site_follows_from_the_repository(value, site, monkeypatch):
    monkeypatch.setenv("BOOK_REPOSITORY", value)
    assert address().site == site


@pytest.mark.parametrize(
    "value", ["book", "a/b/c", 'a/b"c', "a/<b>", "a/..", "https://example.org/a/b"]
)
def test_anything_else_is_refused(value, monkeypatch):
    monkeypatch.setenv("BOOK_REPOSITORY", value)
    with pytest.raises(SystemExit, match="owner/name"):
        address()


@pytest.mark.parametrize("site", [None, "https://example.org/book/"])
def test_a_standalone_lesson_has_no_relative_link(site):
    for lesson in lessons():
        prose = "".join(
            c.source for c in standalone(lesson, site).cells if c.cell_type == "markdown"
        )
        assert not re.findall(r"\]\((?!https://|#)[^)]*\)", prose)
        assert site is None or site in prose


def test_reports_of_a_published_wheel_link_to_its_site(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOK_REPOSITORY", "one/book")
    monkeypatch.setenv("PYTHONPATH", str(build_wheel(tmp_path)))
    code = "from helpers.runtime.findings import Finding as F; f = F('stats-new', 'note', '')"
    command = [sys.executable, "-c", f"{code}; print(f, f._repr_html_())"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    url = "https://one.github.io/book/book/troubleshooting.html#stats-new"
    assert f"See {url}" in text and f'href="{url}"' in text


def test_a_report_makes_no_link_to_a_site_that_it_does_not_know(monkeypatch):
    monkeypatch.delenv(ENTRY_VARIABLE, raising=False)
    finding = Finding("stats-new", "note", "")
    assert "href" not in finding._repr_html_() and str(finding).endswith(f"See {finding.entry}")


def set_up(folder, wheel=""):
    """What a lesson's first cell would install in a bare Python, or why it stops."""
    code = standalone(lesson_numbered(1), None, wheel).cells[1].source
    spy = "import subprocess; subprocess.run = lambda command, **_: exit(command[-1])\n"
    command = [sys.executable, "-I", "-S", "-c", "from sys import exit\n" + spy + code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr.strip()


def test_the_set_up_cell_takes_the_wheel_of_its_own_version_alone(tmp_path):
    (tmp_path / "vecenv_book-0.2.0-py3-none-any.whl").touch()
    assert set_up(tmp_path).startswith(f"This lesson needs {WHEEL}. Download it")
    (tmp_path / WHEEL.replace(".whl", " (1).whl")).touch()  # as a browser names a second copy
    wheel = tmp_path / "lesson_files" / WHEEL
    assert set_up(tmp_path) == f"vecenv-book[lessons] @ {wheel.as_uri()}" and wheel.exists()


def test_a_published_lesson_installs_by_hash_and_ignores_a_wheel_nearby(tmp_path):
    (nearby := tmp_path / WHEEL).write_bytes(b"abc")
    published = address_with_hash(nearby, "https://example.org/")
    assert published.startswith(f"https://example.org/{WHEEL}#sha256=ba7816bf")
    assert set_up(tmp_path, published) == f"vecenv-book[lessons] @ {published}"
