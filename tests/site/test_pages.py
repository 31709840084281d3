"""Every page: its links and weight on disk, and its layout and accessibility in Chromium."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from bs4 import BeautifulSoup

from helpers.runtime.findings import CODES, PAGE
from tools.address import address
from tools.paths import HTML, ROOT, lessons

pytestmark = pytest.mark.built
PAGES = [
    f"{name}.html" for name in re.findall(r"(?:root|file): (\S+)", (ROOT / "_toc.yml").read_text())
]


@cache
def soup(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


@pytest.mark.parametrize("name", PAGES)
def test_links_images_and_weight(name):
    page = soup(path := HTML / name)
    assert path.stat().st_size < 1_200_000  # the theme's shared files add about 0.8 MB
    for link in page.select("a[href], link[href], [src]"):
        url = urlsplit(link.get("href") or link["src"])
        if not url.scheme:
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            assert target.is_file(), link
            assert not url.fragment or soup(target).find(id=unquote(url.fragment)), link
    assert all(image.get("alt", "").strip() for image in page.select("article img"))
    assert not page.select(".stderr, .traceback, script[type*=widget]")
    text = page.article.get_text()
    assert str(ROOT) not in text and not re.search(r"it/s|run/s|\x1b|@title", text)


def test_colab_buttons_and_set_up_cells_follow_the_address():
    where = address()
    for lesson in lessons():
        page = soup(HTML / "notebooks" / f"{lesson.stem}.html")
        buttons = [link["href"] for link in page.select('a[href*="colab.research"]')]
        assert buttons == ([where.colab(lesson.name)] if where else [])
        assert not re.search("executablebooks|binder", str(page))
        copy = (HTML / "downloads" / lesson.name).read_text("utf-8")
        wheel = f"{where.site}downloads/vecenv_book" if where else 'WHEEL = \\"\\"'
        assert wheel in copy or lesson.stem == "00_tour"


def test_every_finding_links_to_its_entry():
    assert all(soup(HTML / PAGE).find(id=code) for code in CODES)


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize("phone, dark", [(False, False), (True, True)])
def test_no_sideways_scroll_and_no_serious_axe_finding(name, phone, dark, site, visit):
    page = visit(site + name, phone, dark)
    page.evaluate("document.querySelectorAll('article details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    article = page.locator(".bd-article-container")
    assert article.evaluate("each => each.scrollWidth <= each.clientWidth + 1")
    found = Axe().run(page, "article.bd-article", {"preload": False}).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert not [
        (each["id"], each["nodes"][0]["html"][:200], each["nodes"][0]["failureSummary"])
        for each in serious
    ]
