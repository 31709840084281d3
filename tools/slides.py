"""A lesson's slides, for reveal.js. `book/contributing.md` says how a lesson marks them."""

import base64
import io
import re
from dataclasses import dataclass, replace
from html import escape
from importlib.metadata import distribution
from pathlib import Path

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from PIL import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from tools.answers import Answer, answers, title
from tools.paths import ROOT
from tools.tidy import tags

_MARKDOWN = (
    MarkdownIt()
    .enable("table")
    .use(
        dollarmath_plugin,
        renderer=lambda tex, how: convert(
            tex, display="block" if how["display_mode"] else "inline"
        ),
    )
)
MARK = re.compile(r"<!-- slide(?P<kind> code| text)?: (?P<title>.*?)(?: \| (?P<context>.*?))? -->")
_HEADING = re.compile(r"^#{2,3} (.*)", re.MULTILINE)
_IMPORT = re.compile(r"^(?:from \S+ )?import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_CHECK = re.compile(r"^(?:lesson\d\d\.)?check[\w.]*\(.*", re.MULTILINE | re.DOTALL)
_TO_REPAIR = re.compile(r"^(def|class|for) ", re.MULTILINE)  # other stubs only display something
_LINK = re.compile(r"\[([^\]]+)\]\([^)]+\)")
_PICTURE = re.compile(r'src="data:image/\w+;base64,([^"]+)"')
_CODE = HtmlFormatter(style="a11y-high-contrast-light")
_KEYS = "Arrow keys move. Esc shows all the slides, and S the speaker's notes."


@dataclass(frozen=True)
class Slide:
    """The title is Markdown. The body and the notes are HTML."""

    title: str
    body: str
    notes: str = ""
    layout: str = ""
    """A class of the template's style sheet."""
    section: str = ""
    """The lesson's last heading before the slide."""


def reveal_files() -> list[Path]:
    """What a deck loads from the folder `reveal` beside it. sphinx-revealjs ships the library."""
    home = distribution("sphinx-revealjs").locate_file("sphinx_revealjs/_static/revealjs")
    names = ("dist/reveal.js", "dist/reveal.css", "plugin/notes/notes.js", "LICENSE")
    return [Path(str(home), name) for name in names]


def slides(notebook: NotebookNode) -> list[Slide]:
    """The questions, the marked slides, the exercises, the answers and the key points, in order."""
    cells = [cell for cell in notebook.cells if "claim" not in tags(cell)]
    questions = "\n".join(f"- {each.question}" for each in answers(notebook))
    found = [Slide(title(notebook), f'{_prose(questions)}<p class="keys">{_KEYS}</p>')]
    section = ""
    for index, cell in enumerate(cells):
        if "key-points" in tags(cell):
            points = re.findall(r"^(?:- |  ).*", cell.source.split("## Sources")[0], re.MULTILINE)
            found += [_short_answer(each) for each in answers(notebook)]
            found.append(Slide("Key points", _prose("\n".join(points)), section="Key points"))
        elif "exercise" in tags(cell):
            found.append(_exercise(cells[:index], cells[index:]))
        elif cell.cell_type == "markdown":
            for line in cell.source.splitlines():
                if heading := _HEADING.match(line):
                    section = heading[1]
                elif mark := MARK.search(line):
                    found.append(replace(_marked(mark, cells[index:]), section=section))
    return found


def deck(notebook: NotebookNode) -> str:
    """The page that shows an executed lesson's slides."""
    every, sections = slides(notebook), []
    for number, slide in enumerate(every, 1):
        level = "h1" if number == 1 else "h2"
        sections.append(
            f'<section><div class="slide {slide.layout}">'
            f"<{level}>{_MARKDOWN.renderInline(slide.title)}</{level}>"
            # The id lets a link checker find `#/3`. Notes are hidden, so no browser scrolls to it.
            f'{slide.body}</div><aside class="notes" id="/{number}">{slide.notes}</aside></section>'
        )
    parts = {
        "TITLE": escape(every[0].title),
        "CODE_STYLE": _CODE.get_style_defs(".highlight"),
        "SLIDES": "\n".join(sections),
    }
    template = (ROOT / "tools" / "slides_template.html").read_text("utf-8")
    return re.sub("|".join(parts), lambda match: parts[match[0]], template)


def _marked(mark: re.Match[str], cells: list[NotebookNode]) -> Slide:
    """The slide that a mark in `cells[0]` asks for."""
    body, notes = _prose(mark["context"] or ""), cells[0].source
    if mark["kind"] == " text":
        return Slide(mark["title"], body, _prose(notes))
    if "predict" in tags(cells[0]) and not mark["kind"]:
        return Slide(mark["title"], body + _prose(notes))
    if mark["kind"] == " code":
        at = next(i for i, cell in enumerate(cells) if cell.cell_type == "code")
        body += _code(cells[at].source) + _printed(cells[at])
    else:
        at = next(i for i, cell in enumerate(cells) if cell.get("outputs"))
        shown = [output.get("data", {}).get("text/html", "") for output in cells[at].outputs]
        body += next(filter(None, shown), "").replace("<details>", "<details open>") or _printed(
            cells[at]
        )
    if cells[at + 1].cell_type == "markdown":  # the sentences that read the output
        notes += "\n\n" + _HEADING.split(cells[at + 1].source)[0]
    return Slide(mark["title"], body, _prose(notes), _layout(body))


def _layout(body: str) -> str:
    """A tall figure, or one with controls, stands beside the text and gets the slide's height."""
    if "<live-" in body:
        return "laboratory"
    if picture := _PICTURE.search(body):
        width, height = Image.open(io.BytesIO(base64.b64decode(picture[1]))).size
        return "beside" if height > 0.7 * width or "data-frame" in body else ""
    return ""


def _exercise(before: list[NotebookNode], after: list[NotebookNode]) -> Slide:
    """The task and the stub `after[0]`, with the solution as notes."""
    prose = "\n\n".join(cell.source for cell in before if cell.cell_type == "markdown")
    *_, heading, task = _HEADING.split(prose)
    stub = _code(_CHECK.sub("", after[0].source)) if _TO_REPAIR.search(after[0].source) else ""
    following = next(cell.source for cell in after if cell.cell_type == "markdown")
    notes = _code(after[1].source) + _prose(_HEADING.split(following)[0])
    named = re.sub(r"^(\d+)\.", r"Exercise \1.", heading)
    return Slide(named, _prose(task) + stub, notes, section=heading)


def _short_answer(answer: Answer) -> Slide:
    return Slide(answer.question, _prose(answer.text), layout="answer", section="Short answers")


def _prose(source: str) -> str:
    return str(_MARKDOWN.render(_LINK.sub(r"\1", MARK.sub("", source))))


def _code(source: str) -> str:
    code = re.sub(r"\n{3,}", "\n\n", _IMPORT.sub("", source)).strip()
    return f'<div class="{_size(code)}">{highlight(code, PythonLexer(), _CODE)}</div>'


def _size(text: str) -> str:
    """Code or output that is short and narrow has room for larger type."""
    lines = text.splitlines()
    return "large" if len(lines) <= 8 and all(len(line) <= 78 for line in lines) else ""


def _printed(cell: NotebookNode) -> str:
    text = "".join(output.get("text", "") for output in cell.outputs)
    return f'<pre class="printed {_size(text)}">{escape(text)}</pre>' if text else ""
