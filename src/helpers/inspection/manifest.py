"""The manifest in a folder that `save_agent` or `package_agent` wrote.

From version 3 the zip is the whole agent, and the manifest only names it. Before that, it vouched
for a pair of files with their checksums, and a save that was killed left them in a ready folder.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from helpers.runtime.files import check_format, explaining, parse_json, read_limited, sha256

VERSION = 3
MODEL, REPLAY = "model.zip", "replay_buffer.pkl"


@dataclass(frozen=True)
class Kind:
    """A kind of folder: its manifest's name and format, and the name of its statistics."""

    name: str
    format: str
    stats_name: str

    def read(self, folder: Path) -> dict[str, Any] | None:
        """The manifest's fields. `None` if there is none, or the file of that name is the user's."""
        path = folder / self.name
        if not path.is_file() or b"vecenv-book" not in read_limited(path).replace(b"\0", b""):
            return None
        with explaining(f"Cannot read {path}"):
            fields: dict[str, Any] = parse_json(read_limited(path))
            check_format(fields, self.format, VERSION)
            files = fields.get("files")
            if not isinstance(files, dict) or not all(Path(each).name == each for each in files):
                raise ValueError("its list of files is damaged")
            if str(fields.setdefault("model", MODEL)) not in files:
                raise ValueError("it names no model")
        return fields


AGENT = Kind("agent.json", "vecenv-book/agent", "vecnormalize.pkl")
PACKAGE = Kind("vecenv_book.json", "vecenv-book/package", "vec_normalize.pkl")


@dataclass(frozen=True)
class Manifest:
    """A manifest that has been read and checked."""

    kind: Kind
    fields: dict[str, Any]
    places: tuple[Path, ...]
    """Where its files may lie, the newest first. The last is the folder itself."""

    @classmethod
    def of(cls, folder: Path, model: str | None = None) -> "Manifest | None":
        """The folder's manifest. Of two, the one for the zip named `model`, or else the later."""
        real = folder.resolve()
        ready = f".{real.name}-ready"
        agent = cls._first(AGENT, folder / ".agent-ready", folder)
        package = cls._first(PACKAGE, real.parent / ready, folder / ready, folder)
        if model:
            return next((m for m in (agent, package) if m and m.fields["model"] == model), None)
        if agent and package and package.fields.get("written_after") == agent.fields["files"]:
            return package
        return agent or package

    @classmethod
    def _first(cls, kind: Kind, *places: Path) -> "Manifest | None":
        fields = next(filter(None, map(kind.read, places)), None)
        return cls(kind, fields, places) if fields else None

    def verified(self, name: str) -> Path:
        """Where the file of this name lies now. It must still be the one that was saved."""
        paths = [place / name for place in self.places]
        path = next(filter(Path.is_file, paths), paths[-1])
        way_out = (
            f"Restore it, or delete {self.kind.name} to have the files judged by their content."
        )
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing, but was saved with this agent. {way_out}")
        if sha256(path) != self.fields["files"][name]:
            raise ValueError(
                f"{path} is not the file that was saved with this agent: it was swapped or "
                f"changed, or is a Git LFS pointer. {way_out}"
            )
        return path
