"""The models and statistics files in a folder, told by their content and never by their names."""

import bisect
import os
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Literal

from helpers.runtime.model_zip import is_hidden
from helpers.runtime.statistics import Statistics
from helpers.runtime.trace import read_statistics

MAX_FOLDERS = 50  # below any one folder, that are searched for statistics
MAX_WEIGHED = 50  # files of one kind and place, for one model: those nearest to it in steps
_NEITHER = re.compile(r"\.(png|jpe?g|gif|mp4|csv|txt|log|np[yz]|py|ipynb|md|ya?ml|html)$", re.I)
_CHECKPOINT = re.compile(r".*_vecnormalize_\d+_steps")


@dataclass
class Listing:
    """What one folder holds."""

    models: list[Path] = field(default_factory=list)
    statistics: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    """Hidden folders, zips that are no models, and whatever could not be opened."""


def list_folder(folder: Path) -> Listing:
    """Sort a folder's entries by what they are."""
    found = Listing()
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return Listing(skipped=[folder])
    for path in paths:
        try:
            if path.is_dir():
                (found.skipped if is_hidden(path.name) else found.folders).append(path)
            elif path.is_file() and not is_hidden(path.name) and not _NEITHER.search(path.name):
                kinds = {
                    "model": found.models,
                    "statistics": found.statistics,
                    "zip": found.skipped,
                }
                kinds.get(kind_of(path), []).append(path)
        except OSError:
            found.skipped.append(path)
    return found


def kind_of(path: Path) -> Literal["model", "statistics", "zip", "other"]:
    """What a file is, by its first bytes, so that a replay buffer is never read."""
    with path.open("rb") as file:
        head = file.read(512)
    if _may_be_statistics(path, head):
        return "statistics"
    if path.name == "train_eval_metrics.zip":  # RL Zoo's logs
        return "other"
    if _may_be_model(path, head):
        return "model"
    return "zip" if path.suffix.lower() == ".zip" else "other"


class Nearby:
    """Finds the statistics around models. It opens each file once, however many models ask."""

    def __init__(self) -> None:
        self.listing = cache(list_folder)
        self.read = cache(read_statistics)
        self.paths = cache(self._paths)
        self._by_steps = cache(self._sorted)

    def around(self, folder: Path, steps: float) -> list[Statistics]:
        """The readable statistics among `paths`, up to the limit, and a checkpoint's last."""
        found = []
        for kind in self._by_steps(folder):
            at = bisect.bisect(kind, steps, key=lambda stats: stats.returns.count)
            start = max(0, min(at - MAX_WEIGHED // 2, len(kind) - MAX_WEIGHED))
            found += kind[start : start + MAX_WEIGHED]
        return found

    def _paths(self, folder: Path) -> list[Path]:
        """The files in `folder` and just below it. A folder with models is another agent's."""
        below = map(self.listing, self.listing(folder).folders[:MAX_FOLDERS])
        places = [self.listing(folder), *(each for each in below if not each.models)]
        return [path for place in places for path in place.statistics]

    def _sorted(self, folder: Path) -> list[list[Statistics]]:
        checkpoints: list[Statistics] = []
        others: list[Statistics] = []
        for path in self.paths(folder):
            kind = checkpoints if _CHECKPOINT.fullmatch(path.stem) else others
            with suppress(ValueError, OSError):  # `decide` reports it if there is no other
                kind.append(self.read(path))
        return [sorted(kind, key=lambda s: s.returns.count) for kind in (others, checkpoints)]


def above(folder: Path) -> Path:
    """The folder above, even for `.`."""
    return Path(os.path.normpath(folder / ".."))


def _may_be_statistics(path: Path, head: bytes) -> bool:
    if head.startswith(b"\x80"):  # a subclass can have any name, but has the same attributes
        return b"Normalize" in head or b"num_envs" in head or b"norm_obs" in head
    is_named = "norm" in path.name.lower() and path.suffix.lower() == ".pkl"  # though damaged
    return is_named or b"vecenv-book/normalizer" in head.replace(b"\0", b"")


def _may_be_model(path: Path, head: bytes) -> bool:
    """A damaged zip counts, so that reading it says what is wrong."""
    is_named = path.suffix.lower() == ".zip"
    if not head.startswith(b"PK"):
        return is_named
    try:
        with zipfile.ZipFile(path) as archive:
            names = [PurePosixPath(i.filename).name for i in archive.infolist() if not i.is_dir()]
    except Exception:  # zipfile has no one error for damage
        return is_named
    return "data" in names or (is_named and not names)
