"""What a lesson's first cell says: its title, its minutes, and a short answer to each question."""

import re
from dataclasses import dataclass

from myst_parser.mdit_to_docutils.base import default_slugify
from nbformat import NotebookNode

ANSWERS_HEADING = "## Short answers"


@dataclass(frozen=True)
class Answer:
    """A question and its short answer, both in Markdown."""

    question: str
    text: str

    @property
    def anchor(self) -> str:
        """What follows the `#` in a Markdown link to this question."""
        return str(default_slugify(self.question.replace("`", "")))


def title(notebook: NotebookNode) -> str:
    """The lesson's number and title."""
    return str(notebook.cells[0].source.splitlines()[0].removeprefix("# "))


def minutes(notebook: NotebookNode) -> int:
    """The time that the lesson says it takes to work through."""
    return int(re.findall(r"About (\d+) minutes", notebook.cells[0].source)[0])


def answers(notebook: NotebookNode) -> list[Answer]:
    """The lesson's questions, in order."""
    _, *parts = re.split(r"^### (.*)\n", notebook.cells[0].source, flags=re.MULTILINE)
    return [Answer(parts[at], parts[at + 1].strip()) for at in range(0, len(parts), 2)]
