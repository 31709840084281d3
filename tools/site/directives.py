"""Directives that fill a page from the lessons, the benchmarks and the quiz, so nothing is copied."""

import contextlib
import io
import os
import re
from collections.abc import Callable, Sequence
from html import escape

import yaml
from docutils import nodes
from markdown_it import MarkdownIt
from sphinx.util.docutils import SphinxDirective

import helpers
from helpers import teaching
from helpers.cli import parser
from tools.address import address
from tools.answers import answers, minutes, title
from tools.paths import EXECUTED, ROOT, lesson_numbered, lessons
from tools.site.live import live_agent
from tools.slides import MARK, slides
from tools.tidy import read, tags


def _html(text: str) -> str:
    return f"```{{raw}} html\n{text}\n```"


def _table(header: Sequence[str], *rows: Sequence[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def lesson_output(tag: str) -> str:
    """The figure of the lesson cell that has this tag."""
    cells = (cell for lesson in lessons() for cell in read(EXECUTED / lesson.name).cells)
    return _html(next(cell for cell in cells if tag in tags(cell)).outputs[0].data["text/html"])


def lesson_times() -> str:
    """Each lesson's estimated minutes, and what it took to run in this build."""
    rows, total = [], 0.0
    for lesson in lessons():
        notebook = read(EXECUTED / lesson.name)
        run = notebook.metadata["run"]
        took = [f"{run['seconds']:.0f}", f"{run['peak_mib']:,.0f}"]
        link = f"[{title(notebook)}](../notebooks/{lesson.name})"
        rows.append([link, str(minutes(notebook)), *took])
        total += run["seconds"]
    header = ["Lesson", "Minutes to work through (estimate)", "Seconds to run", "Peak MiB"]
    note = (
        f"Together they ran in {total / 60:.1f} minutes, on a machine with {os.cpu_count()} cores."
    )
    return f"{_table(header, *rows)}\n\n{note}"


def questions(first: str, last: str) -> str:
    """A link to each short answer of these lessons."""
    return "\n".join(
        f"- [{each.question}](../notebooks/{lesson.name}#{each.anchor})"
        for lesson in lessons()
        if first <= lesson.name[:2] <= last
        for each in answers(read(lesson))
    )


def short_answers(reference: str) -> str:
    """A lesson's short answers, for `02`, or those whose question has a word, for `09:recurrent`."""
    number, _, word = reference.partition(":")
    lesson = lesson_numbered(number)
    chosen = [each for each in answers(read(lesson)) if word in each.question]
    if not chosen:
        raise ValueError(f"No question of lesson {number} has the word {word!r}.")
    text = "\n\n".join(f"**[{each.question}](#{each.anchor})**\n\n{each.text}" for each in chosen)
    text = text.replace("](#", f"]({lesson.name}#")
    return re.sub(r"\]\((\w+\.ipynb)", r"](../notebooks/\1", MARK.sub("", text))


def recorded(name: str) -> str:
    """The tables of a benchmark's result, and the machine that it ran on."""
    result = teaching.recorded(name)
    machine = result["machine"]
    versions = ", ".join(f"{library} {each}" for library, each in machine["versions"].items())
    parts = [f"**{caption}**\n\n{_table(*rows)}" for caption, rows in result["tables"].items()]
    where = f"{machine['cores']} cores of an {machine['cpu']}, {machine['system']}, {versions}"
    return "\n\n".join([*parts, f"*From `python benchmarks/{name}.py`, on {where}.*"])


def quiz(part: str) -> str:
    """One part's questions. CSS shows the reason for whichever answer is chosen."""
    inline, blocks = MarkdownIt().renderInline, []
    questions = yaml.safe_load((ROOT / "book" / "quiz.yml").read_text("utf-8"))[part]
    for number, question in enumerate(questions, 1):
        lesson = lesson_numbered(question["lesson"]).stem
        more = f'<a href="../notebooks/{lesson}.html">Lesson {lesson[:2]}</a>'
        options = []
        for index, option in enumerate(question["options"]):
            verdict, key = "right" if "right" in option else "wrong", f"q{number}-{index}"
            options.append(
                f'<div><input type="radio" name="q{number}" id="{key}" aria-describedby="{key}-why">'
                f'<label for="{key}">{inline(option[verdict])}</label>'
                f'<p class="why {verdict}" id="{key}-why">'
                f"<b>{'Right.' if verdict == 'right' else 'No.'}</b> {inline(option['why'])} {more}"
                "</p></div>"
            )
        legend = f"<legend>{number}. {inline(question['ask'])}</legend>"
        blocks.append(f'<fieldset class="quiz">{legend}{"".join(options)}</fieldset>')
    return _html("".join(blocks))


def downloads() -> str:
    """The wheel, the set-up check, and the commands that install from this book's address."""
    wheel, where = f"vecenv_book-{helpers.__version__}-py3-none-any.whl", address()
    links = [(wheel, "Download the wheel"), ("check_setup.py", "Download the set-up check")]
    buttons = [f'<a href="../downloads/{name}" download>{text}</a>' for name, text in links]
    if where:
        buttons.append(f'<a href="{escape(where.repository)}">The repository</a>')
    install = f'pip install "./{wheel}[lessons,onnx]" jupyterlab'
    return _html(f'<p class="buttons">{" ".join(buttons)}</p>') + f"\n\n```bash\n{install}\n```"


def command_help(name: str) -> str:
    """What `vecnorm NAME --help` prints."""
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        parser().parse_args([name, "--help"])
    return f"```text\n{text.getvalue()}```"


def slide_link(reference: str) -> str:
    """A link with slide numbers, for `01`, `01: Seeding` or `01: Seeding .. Wrapper order`.

    Those are a whole deck, one section and a run of sections, each named by its heading's start.
    """
    number, _, wanted = reference.partition(": ")
    lesson = lesson_numbered(number)
    sections = [slide.section for slide in slides(read(EXECUTED / lesson.name))]
    found = []
    for heading in wanted.split(" .. "):
        numbers = [n for n, section in enumerate(sections, 1) if section.startswith(heading)]
        if not numbers:
            raise ValueError(f"Lesson {number} has no slide under a heading {heading!r}.")
        found += numbers
    first, last = min(found), max(found)
    text = f"slide&nbsp;{first}" if first == last else f"slides&nbsp;{first}&nbsp;to&nbsp;{last}"
    return f'<a href="../slides/{lesson.stem}.html#/{first}">{text}</a>'


class Plan(SphinxDirective):
    """Markdown in which each `[[reference]]` becomes a `slide_link`."""

    has_content = True

    def run(self) -> list[nodes.Node]:
        text = re.sub(r"\[\[(.+?)\]\]", lambda match: slide_link(match[1]), "\n".join(self.content))
        return self.parse_text_to_nodes(text)


def _directive(markdown: Callable[..., str]) -> type[SphinxDirective]:
    class Generated(SphinxDirective):
        required_arguments = markdown.__code__.co_argcount

        def run(self) -> list[nodes.Node]:
            return self.parse_text_to_nodes(markdown(*self.arguments))

    return Generated


DIRECTIVES = {
    each.__name__.replace("_", "-"): _directive(each)
    for each in (
        lesson_output,
        live_agent,
        lesson_times,
        questions,
        short_answers,
        recorded,
        quiz,
        downloads,
        command_help,
    )
} | {"plan": Plan}
