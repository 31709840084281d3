"""Each copy button gives the text that `tests/recipes` runs, and each download the same script."""

import re

import pytest

from tools.paths import ROOT

pytestmark = pytest.mark.built
BOOK = ROOT / "book"
PAGES = ["start", "cheat_sheet", "troubleshooting"]
PAGES += sorted(f"recipes/{page.stem}" for page in BOOK.glob("recipes/*.md"))


@pytest.fixture
def page(visit):
    page = visit("about:blank")
    page.set_default_timeout(180_000)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    return page


def copied(page, url):
    """Press each copy button at `url`, and read the clipboard."""
    page.goto(url)
    page.wait_for_selector("article button.copybtn", state="attached")
    texts = []
    for block in page.locator("article div.highlight").all():
        page.evaluate("navigator.clipboard.writeText('')")
        block.hover()
        block.locator("button.copybtn").click()
        texts.append(page.evaluate("navigator.clipboard.readText()"))
    assert texts and all(texts)
    return texts


def without_blank_lines(text):
    return re.sub(r"\n+", "\n", text.strip("\n"))


@pytest.mark.parametrize("name", PAGES)
def test_the_buttons_give_the_pages_blocks_and_its_downloads(name, site, page):
    texts = {without_blank_lines(text) for text in copied(page, f"{site}book/{name}.html")}
    expected = re.findall(r"```python\n(.*?)```", (BOOK / f"{name}.md").read_text("utf-8"), re.S)
    for link in page.locator("article a.download").all():
        with page.expect_download() as download:
            link.click()
        expected.append(download.value.path().read_text("utf-8"))
    assert expected and set(map(without_blank_lines, expected)) <= texts
