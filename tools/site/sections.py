"""The built pages, cut into the sections that a search can open."""

import posixpath
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urldefrag

from bs4 import BeautifulSoup, Tag

# Code that is folded away, and the page's own controls, would only match by accident.
_NOT_CONTENT = (
    "script, style, details.hide, summary, .tag_exercise, .headerlink, .buttons, .explorer, .why, math, "
    ".toctree-wrapper, .onlyprint"
)
_BLOCKS = "p, pre, dt, tr, legend"
# These sections only point elsewhere, so each row's words count for the section that it links to.
SIGNPOSTS = (
    "book/questions.html",
    "book/recipes.html",
    "book/troubleshooting.html#by-symptom",
    "book/troubleshooting.html#by-error-text",
    "book/start.html#where-to-start",
)
# These repeat what other sections say, or are wrong on purpose.
_NOT_SEARCHED = ("book/quiz_", "book/threads.html", "book/lessons.html")
_NOT_SEARCHED_IN_A_LESSON = "section#sources, section#exercises, section#key-points"


@dataclass
class Section:
    """A heading, and the text from there to the next heading of any level."""

    url: str
    page: str
    title: str
    prose: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    pointers: list[str] = field(default_factory=list)  # the words by which signposts lead here


def sections(site: Path, pages: list[str]) -> list[Section]:
    """Every section of `pages`, which are paths below `site`."""
    by_address: dict[str, Section] = {}
    found, pointers = [], []
    for page in pages:
        if page.startswith(_NOT_SEARCHED):
            continue
        article = BeautifulSoup((site / page).read_text("utf-8"), "html.parser").article
        assert article and article.h1, page
        for unwanted in article.select(f"{_NOT_CONTENT}, {_NOT_SEARCHED_IN_A_LESSON}"):
            unwanted.extract()
        for element in article.select("section[id]"):
            section, addresses = _section(element, page, _text(article.h1))
            if f"{page}#{element['id']}".startswith(SIGNPOSTS):
                pointers += _pointers(element, page)
            elif section.prose or section.code:
                found.append(section)
                by_address |= dict.fromkeys(addresses, section)
    for address, words in pointers:
        if address in by_address:
            by_address[address].pointers.append(words)
    return found


def _section(element: Tag, page: str, page_title: str) -> tuple[Section, list[str]]:
    """A section, and every address that opens it. A label such as `stats-missing` comes last."""
    heading = element.select("h1, h2, h3, h4, h5, h6")[0]
    labels = [element, *element.find_all("span", id=True, recursive=False)]
    addresses = [f"{page}#{each['id']}" for each in labels]
    if heading.name == "h1":
        addresses.append(page)
    section = Section(addresses[-1], page_title, _text(heading))
    for block in _own(element, _BLOCKS):
        if not block.find_parent(_BLOCKS.split(", ")):
            is_code = block.name == "pre" and not block.find_parent(class_="highlight-text")
            (section.code if is_code else section.prose).append(_text(block))
    return section, addresses


def _pointers(element: Tag, page: str) -> list[tuple[str, str]]:
    pointers = []
    for row in _own(element, "li, tr"):
        for link in row.select("a[href]"):
            path, fragment = urldefrag(str(link["href"]))
            target = posixpath.normpath(f"{posixpath.dirname(page)}/{path}") if path else page
            pointers.append((f"{target}#{fragment}".rstrip("#"), _text(row.td or row)))
    return pointers


def _own(element: Tag, selector: str) -> list[Tag]:
    """What matches in this section, and not in one of its subsections."""
    return [each for each in element.select(selector) if each.find_parent("section") is element]


def _text(element: Tag) -> str:
    return " ".join(element.get_text(" " if element.name == "tr" else "").split())
