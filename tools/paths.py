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


def lessons_numbered(numbers: list[int]) -> list[Path]:
    """The lessons that a command line names, or all if it names none."""
    chosen = [path for path in lessons() if not numbers or int(path.name[:2]) in numbers]
    if len(chosen) < len(set(numbers)):
        raise SystemExit(f"There is no such lesson among {numbers}.")
    return chosen
