"""The two kinds of statistics file: JSON, and SB3's pickle."""

import json
import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from helpers.runtime.files import check_format, parse_json, wrong_kind
from helpers.runtime.inert_pickle import Record, fields_of, load
from helpers.runtime.moments import Moments
from helpers.runtime.spaces import Space
from helpers.runtime.statistics import (
    FLAGS,
    NUMBERS,
    SB3_CLASS,
    SPACES,
    Statistics,
    from_attributes,
    numbers,
    own_formula,
)

FORMAT, VERSION = "vecenv-book/normalizer", 2  # version 2 added the names of features
_ZLIB_HEADERS = (b"x\x01", b"x^", b"x\x9c", b"x\xda")  # as joblib.dump(compress=...) writes them
_DTYPES = {np.dtype(code).name for code in "?efdbhiqBHIQ"}


def decode(data: bytes) -> Statistics:
    """Read either kind of file, going by its content. Call it inside `explaining`."""
    if problem := wrong_kind(data):
        raise ValueError(problem)
    if data.startswith(_ZLIB_HEADERS) or b"joblib.numpy_pickle" in data:
        raise ValueError(
            "joblib.dump wrote it. If you trust the file, convert it: "
            'Normalizer.from_vec_env(joblib.load(path)).save("normalizer.json")'
        )
    is_pickle = data.startswith((b"\x80", b"ccopy_reg", b"ccopyreg"))
    with np.errstate(all="ignore"):
        stats = _from_pickle(load(data)) if is_pickle else _from_document(parse_json(data))
    parts = (*stats.moments.values(), stats.returns)
    if any(part.mean.shape != part.var.shape or not 0 <= part.count < 1e18 for part in parts):
        raise ValueError("its means, variances and counts do not fit each other")
    return stats


def _from_pickle(top: Any) -> Statistics:
    if not isinstance(top, Record) or not fields_of(top).keys() >= {*NUMBERS, *FLAGS}:
        held = top.kind if isinstance(top, Record) else type(top).__name__
        raise ValueError(f"it is a pickle of {held!r}, not of a VecNormalize")
    # A pickle holds only its class's name, so a subclass is known only if it has been imported.
    cls = fields_of(sys.modules.get(top.name.rpartition(".")[0])).get(top.kind)
    is_sb3s = top.name.endswith(SB3_CLASS) or (isinstance(cls, type) and not own_formula(cls))
    return from_attributes(top.state, "" if is_sb3s else top.name[:200])


def _from_document(document: Any) -> Statistics:
    check_format(document, FORMAT, VERSION)
    running = {entry["key"]: entry for entry in document["observations"]}
    if len(running) < len(document["observations"]):
        raise ValueError("it gives one observation key twice")
    settings = {name: document[name] for name in (*NUMBERS, *FLAGS)}
    stats = from_attributes(settings | {"obs_rms": running, "ret_rms": document["returns"]})
    spaces: Any = {name: space_from_json(document[name]) for name in SPACES if document[name]}
    return replace(stats, **spaces)


def encode(stats: Statistics) -> str:
    """The JSON text, one field to a line. Each float64 has enough digits to read back exactly."""

    def entry(moments: Moments) -> dict[str, Any]:
        names = {"names": list(moments.names)} if moments.names else {}
        mean, var = moments.mean.tolist(), moments.var.tolist()
        return {**names, "count": moments.count, "mean": mean, "var": var}

    document = {
        "format": FORMAT,
        "version": VERSION,
        **{name: _with_infinities(np.array(getattr(stats, name))) for name in NUMBERS},
        **{name: bool(getattr(stats, name)) for name in FLAGS},
        "observations": [{"key": key, **entry(moments)} for key, moments in stats.moments.items()],
        "returns": entry(stats.returns),
        "observation_space": stats.observation_space and space_to_json(stats.observation_space),
        "action_space": stats.action_space and space_to_json(stats.action_space),
    }
    lines = (f' "{name}": {json.dumps(value, allow_nan=False)}' for name, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def space_to_json(space: Space) -> dict[str, Any]:
    """A space as JSON values."""
    if space.kind == "Dict":
        parts = {key: space_to_json(part) for key, part in space.parts.items()}
        return {"kind": "Dict", "parts": parts}
    bounds = {"low": _with_infinities(space.low), "high": _with_infinities(space.high)}
    return {"kind": space.kind, "shape": list(space.shape), "dtype": space.dtype, **bounds}


def space_from_json(entry: dict[str, Any]) -> Space:
    """The reverse of `space_to_json`."""
    if entry["kind"] == "Dict":
        parts = {key: space_from_json(part) for key, part in entry["parts"].items()}
        return Space("Dict", parts=parts)
    if entry["dtype"] not in _DTYPES or not all(n == int(n) for n in entry["shape"]):
        raise ValueError("one of its spaces has an unknown dtype, or a shape that is not whole")
    low, high = numbers(entry, "low"), numbers(entry, "high")
    return Space(entry["kind"], tuple(map(int, entry["shape"])), entry["dtype"], low, high)


def _with_infinities(values: np.ndarray) -> Any:
    """JSON has no infinity, so it is spelled "inf" and "-inf"."""
    cells = values.astype(object)
    cells[values == math.inf], cells[values == -math.inf] = "inf", "-inf"
    return cells.tolist()
