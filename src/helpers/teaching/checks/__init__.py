"""What every exercise check is built from. A check reports and never raises."""

import functools
from collections.abc import Callable
from html import escape
from typing import ParamSpec

from helpers.teaching.figures import COLOURS, show_html

Answer = ParamSpec("Answer")
PASSED, FAILED = "Correct.", "Not yet."


class WrongAnswer(Exception):
    """Says what is wrong with an answer."""


def expect(condition: object, otherwise: str) -> None:
    """End the check with the message `otherwise`, unless `condition` holds."""
    if not condition:
        raise WrongAnswer(otherwise)


def exercise(judge: Callable[Answer, str]) -> Callable[Answer, None]:
    """Make a check from a function that calls `expect`, and returns a sentence if all is well."""

    @functools.wraps(judge)
    def check(*args: Answer.args, **kwargs: Answer.kwargs) -> None:
        try:
            verdict, message = PASSED, judge(*args, **kwargs)
        except WrongAnswer as wrong:
            verdict, message = FAILED, str(wrong)
        except Exception as error:  # the reader's code failed, and "Run all" must go on
            verdict, message = FAILED, f"Running your answer raised {type(error).__name__}: {error}"
        colour = COLOURS["green" if verdict == PASSED else "orange"]
        show_html(
            f'<p class="check" style="border-left:4px solid {colour};padding:.3em .7em">'
            f"<b>{verdict}</b> {escape(message)}</p>",
            f"{verdict} {message}",
        )

    return check
