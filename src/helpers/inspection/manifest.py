"""The manifest in a folder that `save_agent` or `package_agent` wrote.

From version 3 the zip is the whole agent, and the manifest only names it. Before that, it vouched
for a pair of files with their checksums, and a save that was killed left them in a ready folder.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from helpers.runtime.files import check_format, explaining, parse_json, read_limited

VERSION = 3
_AGENT = ("agent.json", "vecenv-book/agent", "vecnormalize.pkl")
_PACKAGE = ("vecenv_book.json", "vecenv-book/package", "vec_normalize.pkl")


@dataclass(frozen=True)
class Manifest:
    """A manifest that has been read and checked."""

    name: str
    fields: dict[str, Any]
    stats_name: str
    places: tuple[Path, ...]
    """Where its files may lie, the newest first. The last is the folder itself."""

    @classmethod
    def of(cls, folder: Path, model: str | None = None) -> "Manifest | None":
        """The folder's manifest. Of two, the one for the zip named `model`, or else the later."""
        real = folder.resolve()
        ready = f".{real.name}-ready"
        agent = cls._read(*_AGENT, (folder / ".agent-ready", folder))
        package = cls._read(*_PACKAGE, (real.parent / ready, folder / ready, folder))
        if model:
            return next((m for m in (agent, package) if m and m.fields["model"] == model), None)
        if agent and package and package.fields.get("written_after") == agent.fields["files"]:
            return package
        return agent or package

    @classmethod
    def _read(cls, name: str, kind: str, stats: str, places: tuple[Path, ...]) -> "Manifest | None":
        path = next((place / name for place in places if (place / name).is_file()), None)
        if path is None or b"vecenv-book" not in read_limited(path).replace(b"\0", b""):
            return None  # a file of this name may be the user's own
        with explaining(f"Cannot read {path}"):
            fields = parse_json(read_limited(path))
            check_format(fields, kind, VERSION)
            files = fields.get("files")
            if not isinstance(files, dict) or not all(Path(each).name == each for each in files):
                raise ValueError("its list of files is damaged")
            if str(fields.setdefault("model", "model.zip")) not in files:
                raise ValueError("it names no model")
        return cls(name, fields, stats, places)

    def verified(self, name: str) -> Path:
        """Where the file of this name lies now. It must still be the one that was saved."""
        paths = [place / name for place in self.places]
        path = next(filter(Path.is_file, paths), paths[-1])
        way_out = f"Restore it, or delete {self.name} to have the files judged by their content."
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing, but was saved with this agent. {way_out}")
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.fields["files"][name]:
                raise ValueError(
                    f"{path} is not the file that was saved with this agent: it was swapped or "
                    f"changed, or is a Git LFS pointer. {way_out}"
                )
        return path
