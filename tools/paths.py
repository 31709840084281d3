"""Where things are."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = ROOT / "notebooks"
SOURCE = ROOT / "src"
BUILD = ROOT / "_build"
EXECUTED = BUILD / "executed"
HTML = BUILD / "html"


def lessons() -> list[Path]:
    """The lessons, in order."""
    return sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def lesson_numbered(number: int | str) -> Path:
    """The lesson with this number."""
    for path in NOTEBOOKS.glob(f"{int(number):02}_*.ipynb"):
        return path
    raise SystemExit(f"There is no lesson {number}.")


def lessons_numbered(numbers: list[int]) -> list[Path]:
    """The lessons that a command line names, or all if it names none."""
    return [lesson_numbered(number) for number in numbers] or lessons()
