"""Read a user's file within limits, name what it is when it is the wrong kind, and write whole."""

import hashlib
import itertools
import json
import os
import shutil
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

StrPath = str | os.PathLike[str]

MAX_BYTES = 256 * 2**20
MAX_NESTING = 64  # of a pickle; JSON is bounded by Python's recursion limit
MAX_CONTAINERS = 1_000_000  # JSON lists and objects, or pickle instructions
MAX_JSON_VALUES = 16_000_000


def as_path(path: StrPath) -> Path:
    """A path as people type it, which may start with `~`."""
    return Path(os.path.expanduser(path))


def read_limited(path: StrPath, any_zip: bool = False) -> bytes:
    """The bytes of a regular file of at most `MAX_BYTES`, or with `any_zip` of a larger zip."""
    path = as_path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a device. Name a file.")
    if path.stat().st_size > MAX_BYTES and not (any_zip and zipfile.is_zipfile(path)):
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return path.read_bytes()


def wrong_kind(data: bytes) -> str | None:
    """Say what `data` is, if it is one of the things that people download by mistake."""
    head = data[:512].lstrip()
    if not head and len(data) <= 512:
        return "it is empty. The save or download did not finish; make it again"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the file itself. Run `git lfs pull`"
    if head.startswith(b"<"):
        return "it is an HTML page. Download the raw file, not the page that shows it"
    if data.startswith(b"\x1f\x8b"):
        return "it is gzip-compressed. Unpack it first"
    return None


def parse_json(data: bytes) -> Any:
    """JSON within the limits, with no key given twice."""
    if data.count(b"[") + data.count(b"{") > MAX_CONTAINERS or data.count(b",") > MAX_JSON_VALUES:
        raise ValueError(
            f"it is over the limit of {MAX_CONTAINERS:,} lists or {MAX_JSON_VALUES:,} values"
        )
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it nests deeper than Python can read") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is not JSON, or is cut short or damaged ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"its JSON gives {key[:80]!r} twice")
    return found


def check_format(document: Any, name: str, newest: int) -> None:
    """Refuse a document of another format, or of a version that this release does not know."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise ValueError(f'it lacks "format": "{name}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError('its "version" is missing or is not a whole number from 1 up')
    if version > newest:
        raise ValueError(
            f"its format version is {version}, newer than the {newest} that this release reads. "
            "Upgrade vecenv-book"
        )


@contextmanager
def explaining(failure: str) -> Iterator[None]:
    """Turn what a wrong, missing or mistyped field causes into a `ValueError` about `failure`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{failure}: {str(error).rstrip('.')}.") from None
    except KeyError as error:
        raise ValueError(f"{failure}: it lacks the field {str(error)[:80]}.") from None
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"{failure}: a field has the wrong type ({str(error)[:120]}).") from None


def sha256(path: Path) -> str | None:
    """A file's checksum, or `None` if there is no such file."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def free_name(path: Path, first: int = 1) -> Path:
    """`path` with the lowest number after its stem that nothing has yet, as in `earlier-1`."""
    names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(first))
    return next(name for name in names if not os.path.lexists(name))


def flush_to_disk(path: Path) -> None:
    """Make a file survive a power cut; or a folder's list of names, where the system can."""
    if path.is_dir():
        with suppress(OSError):  # Windows and some shared folders cannot sync a folder
            _sync(path, os.O_RDONLY)
    else:
        _sync(path, os.O_RDWR)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a draft to write. If the block succeeds, it takes the place and mode of `path`."""
    path = Path(os.path.realpath(as_path(path)))
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        if path.exists():
            draft.touch(0o600)  # so that nobody reads the draft who may not read the file
        yield draft
        flush_to_disk(draft)
        with suppress(OSError):  # the file is new, or its file system has no modes
            shutil.copymode(path, draft)
        draft.replace(path)
        flush_to_disk(path.parent)
    finally:
        draft.unlink(missing_ok=True)
