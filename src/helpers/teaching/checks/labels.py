"""Judge an exercise in which the reader examines several suspects, and labels each."""

from collections.abc import Collection, Mapping
from typing import Any

from helpers.teaching.checks import expect


def plain(label: object) -> str:
    """A label or a class's name, without the capitals, spaces and spellings in which readers differ."""
    text = "".join(filter(str.isalnum, str(getattr(label, "__name__", label)).lower()))
    return text.replace("isation", "ization").replace("clipping", "clip")


def expect_labels(
    answer: Any, truth: Mapping[str, str], options: Collection[str], advice: str
) -> None:
    """End the check unless `answer` has the labels of `truth`. It never says which one is wrong.

    A label may be cut short, as long as only one of `options` begins that way.
    """
    expect(
        isinstance(answer, Mapping) and sorted(map(plain, answer)) == sorted(map(plain, truth)),
        f"Give a dict with the keys {', '.join(map(repr, sorted(truth)))}.",
    )
    given = {}
    for name, label in answer.items():
        meant = [option for option in options if plain(option).startswith(plain(label))]
        expect(
            len(meant) == 1,
            f"{name!r} has {label!r}. Choose one of: {', '.join(map(repr, sorted(options)))}.",
        )
        given[plain(name)] = meant[0]
    expect(
        given == {plain(name): label for name, label in truth.items()},
        f"At least one does not fit. {advice}",
    )
