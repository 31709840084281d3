"""Replace the files of a folder so that, wherever a kill comes, it holds a whole agent.

The zip is the whole agent, so its rename is the moment at which the new one counts. The old files
beside it go before that and the new ones come after it: plain SB3 never finds a mixed pair.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from helpers.inspection.manifest import VERSION, Kind
from helpers.runtime.files import StrPath, as_path, flush_to_disk, free_name, sha256


class Folder:
    """A folder, with the manifest that tells our files in it from the user's."""

    def __init__(self, path: StrPath, kind: Kind) -> None:
        self.path, self.kind = as_path(path), kind
        if self.path.is_file():
            raise ValueError(f"{self.path} is a file. Name a folder.")

    def manifest(self) -> dict[str, Any]:
        """The manifest. It lists no files if it is absent, damaged or a newer release's."""
        with suppress(ValueError):
            if fields := self.kind.read(self.path):
                return fields
        return {"files": {}}

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that are there, and that we did not write or that have changed since."""
        manifest = self.manifest()
        ours = {*dict(manifest["files"]).values(), *manifest.get("replaces", ())}
        ours.add(sha256(self.path / self.kind.name) if manifest["files"] else None)
        return [name for name in sorted(names) if sha256(self.path / name) not in {None, *ours}]

    def set_aside(self, names: Iterable[str]) -> Path:
        """Put these files in a new subfolder. A zip is copied, so that a model is here throughout."""
        aside = free_name(self.path / "earlier")
        aside.mkdir()
        for path in filter(Path.exists, (self.path / name for name in names)):
            (shutil.copy2 if path.suffix == ".zip" else shutil.move)(path, aside / path.name)
            flush_to_disk(aside / path.name)
        return aside

    def seal(self, draft: Path, facts: dict[str, Any], kept: dict[str, str]) -> None:
        """Add the manifest to a finished draft, and give its files the modes of those they replace.

        :param kept: the checksums of files that stay in the folder, and belong to the new agent.
        """
        files = kept | {path.name: sha256(path) for path in sorted(draft.iterdir())}
        old = self.manifest()["files"]  # for a write that is cut short, their zips are still ours
        replaces = [digest for name, digest in old.items() if name.endswith(".zip")]
        manifest = {"format": self.kind.format, "version": VERSION, **facts}
        manifest |= {"files": files, "replaces": replaces}
        (draft / self.kind.name).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")
        for path in draft.iterdir():
            flush_to_disk(path)
            with suppress(FileNotFoundError):
                shutil.copymode(self.path / path.name, path)

    def commit(self, draft: Path, outdated: Iterable[str]) -> None:
        """Move a sealed draft in, and delete the `outdated` files."""
        new, outdated = {path.name for path in draft.iterdir()}, set(outdated)
        zips = {name for name in new | outdated if name.endswith(".zip")}
        for name in outdated - zips:
            (self.path / name).unlink(missing_ok=True)
        for name in (self.kind.name, *sorted(new & zips)):
            (draft / name).replace(self.path / name)
        for name in zips - new:
            (self.path / name).unlink(missing_ok=True)
        for path in sorted(draft.iterdir()):
            path.replace(self.path / path.name)
        flush_to_disk(self.path)


@contextmanager
def drafting(draft: Path) -> Iterator[Path]:
    """An empty folder for the block, which only its owner can read. The caller holds a lock."""
    shutil.rmtree(draft, ignore_errors=True)  # from a write that was killed
    draft.mkdir(mode=0o700)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
