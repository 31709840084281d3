"""A lesson's seeds, its folder for files, and the recorded benchmark results."""

import functools
import json
import os
import secrets
from pathlib import Path
from typing import Any

import numpy as np
import torch

from helpers.teaching.figures import use_style


def seeds(count: int) -> list[int]:
    """`count` seeds that derive from `BOOK_SEED`.

    They lie far apart: a VecEnv gives env i the seed `seed + i`, so neighbours would share envs.
    """
    base = os.environ.get("BOOK_SEED", "").strip() or "0"
    if not base.isdecimal():
        raise ValueError(f"BOOK_SEED must be a whole number from 0 up, not {base!r}.")
    return [int(seed) for seed in np.random.SeedSequence(int(base)).generate_state(count) % 10**8]


def start(lesson: str) -> tuple[int, Path]:
    """Set the plot style, and return the lesson's seed and its folder under `lesson_files`.

    Each kernel gets a new folder, and gets the same one again when the cell is run again.
    """
    use_style()
    torch.set_num_threads(1)  # networks this small run faster, and more repeatably, on one thread
    folder = _folder(lesson)
    folder.mkdir(parents=True, exist_ok=True)
    return seeds(1)[0], folder


@functools.cache
def _folder(lesson: str) -> Path:
    return Path("lesson_files") / f"{lesson}-{secrets.token_hex(3)}"


def recorded(name: str) -> dict[str, Any]:
    """The result that `benchmarks/<name>.py` recorded."""
    here = Path(__file__).parent
    in_wheel = here / "results"
    folder = in_wheel if in_wheel.is_dir() else here.parents[2] / "benchmarks" / "results"
    result: dict[str, Any] = json.loads((folder / f"{name}.json").read_text("utf-8"))
    return result
