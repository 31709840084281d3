"""The pages that the kit's notebooks and reports link to, each as one file with its own styles.

JupyterLab opens a link to a local page in a viewer that loads no style sheet, ignores the anchor
and cannot follow a link to another file. So the site's own pages will not do there.
"""

from base64 import b64encode
from copy import copy
from functools import cache
from html import escape
from mimetypes import guess_type
from pathlib import Path

from bs4 import BeautifulSoup
from pygments.formatters import HtmlFormatter

_STYLE = """
body { max-width: 50rem; margin: auto; padding: 1rem; font: 16px/1.55 system-ui, sans-serif; }
html { color: #222; background: white; }
header { color: #595959; font-size: 0.9em; }
h1, h2, h3, a { color: #0072b2; }
h1, h2, h3 { line-height: 1.2; }
code { font-size: 0.9em; overflow-wrap: anywhere; }
pre { padding: 0.7em; border-radius: 0.3em; background: #f3f4f5; white-space: pre-wrap; }
img { max-width: 100%; }
table { border-collapse: collapse; }
th, td { padding: 0.3em 0.7em; border-bottom: 1px solid #ccc; text-align: left; }
:is(th, td, li) > p { margin: 0.2em 0; }
"""
_CODE_STYLE = HtmlFormatter(style="a11y-high-contrast-light").get_style_defs(".highlight")


def name(page: str, anchor: str = "") -> str:
    """The file for a page of the site, such as `book/setup.html`, or for one of its sections."""
    return page.replace(".html", f"@{anchor}.html") if anchor else page


def excerpt(site: Path, file: str) -> str:
    """The page or section of the built `site` that `name` calls `file`."""
    stem, _, anchor = file.removesuffix(".html").partition("@")
    wanted = f"section#{anchor}, section:has(> span#{anchor})" if anchor else "article section"
    section = copy(_page(site / f"{stem}.html").select(wanted)[0])
    for each in section.select(".headerlink, script, link, .buttons"):
        each.decompose()
    here = {f"#{each['id']}" for each in [section, *section.select("[id]")]}
    for link in section.select("a[href]"):
        if link["href"] not in here and "://" not in link["href"]:
            link.unwrap()
    for image in section.select("img[src]"):
        path = (site / stem).parent / str(image["src"])
        image["src"] = f"data:{guess_type(path)[0]};base64,{b64encode(path.read_bytes()).decode()}"
    title = escape(section.select("h1, h2, h3, h4")[0].get_text())
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f"<style>{_STYLE}{_CODE_STYLE}</style><header>From <i>Vectorize, Normalize, Deploy</i>. For "
        f"its links and search, open <code>site/{stem}.html</code> from your file manager.</header>"
        f"<main>{section}</main></html>"
    )


@cache
def _page(path: Path) -> BeautifulSoup:
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")
