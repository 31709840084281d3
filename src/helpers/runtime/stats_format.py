"""The two kinds of statistics file, JSON and SB3's pickle, as the keywords of `Statistics`."""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from helpers.runtime.files import check_format, parse_json, reading_fields, wrong_kind
from helpers.runtime.inert_pickle import Decoder, Record, parse
from helpers.runtime.moments import Moments, Names
from helpers.runtime.spaces import Space, describe_space
from helpers.runtime.statistics import Statistics

FORMAT, VERSION = "vecenv-book/normalizer", 2  # version 2 added the names of features
NUMBERS = ("clip_obs", "epsilon", "clip_reward", "gamma")
FLAGS = ("norm_obs", "norm_reward", "training")
SPACES = ("observation_space", "action_space")
# A subclass that has one of these of its own may give the model other observations.
OBSERVATION_METHODS = {"reset", "step", "step_wait", "normalize_obs", "_normalize_obs"}
_SB3_CLASS = "common.vec_env.vec_normalize.VecNormalize"
_ZLIB_HEADERS = (b"x\x01", b"x^", b"x\x9c", b"x\xda")  # as joblib.dump(compress=...) writes them
_DTYPES = {np.dtype(code).name for code in "?efdbhiqBHIQ"}


def decode(data: bytes) -> dict[str, Any]:
    """Read either kind of file, going by its content."""
    if problem := wrong_kind(data):
        raise ValueError(problem)
    if data.startswith(b"PK"):
        raise ValueError("it is a zip archive, such as a model zip, and not a statistics file")
    if data.startswith(_ZLIB_HEADERS) or b"joblib.numpy_pickle" in data:
        raise ValueError(
            "joblib.dump wrote it. If you trust the file, convert it: "
            'Normalizer.from_vec_env(joblib.load(path)).save("normalizer.json")'
        )
    with reading_fields(), np.errstate(all="ignore"):
        if not data.startswith((b"\x80", b"ccopy_reg", b"ccopyreg")):
            return _from_document(parse_json(data))
        top = parse(data)
        if not isinstance(top, Record) or not top.fields.keys() >= {*NUMBERS, *FLAGS}:
            held = top.kind if isinstance(top, Record) else type(top).__name__
            raise ValueError(f"it is a pickle of {held!r}, not of a VecNormalize")
        found = from_attributes(top.fields, Decoder(len(data)).plain)
    return found if _has_sb3s_formula(top) else found | {"subclass": top.name[:200]}


def own_formula(cls: type) -> bool:
    """Whether a class may give other observations than SB3's `VecNormalize` does."""
    for base in cls.__mro__:
        if f"{base.__module__}.{base.__name__}".endswith(_SB3_CLASS):
            return False
        if OBSERVATION_METHODS & vars(base).keys():
            break
    return True


def _has_sb3s_formula(wrapper: Record) -> bool:
    """A pickle holds only its class's name, so a subclass is known only if it has been imported."""
    module = sys.modules.get(wrapper.name.rpartition(".")[0])
    cls = getattr(module, "__dict__", {}).get(wrapper.kind)
    return wrapper.name.endswith(_SB3_CLASS) or (isinstance(cls, type) and not own_formula(cls))


def from_attributes(
    fields: dict[str, Any], plain: Callable[[Any], Any] = lambda value: value
) -> dict[str, Any]:
    """Read a VecNormalize's attributes or `model.statistics`. An absent setting has SB3's default.

    :param plain: for records from a pickle, the `plain` method of its `Decoder`.
    """

    def numbers(value: Any, name: str) -> np.ndarray:
        values = plain(value)
        is_text = isinstance(values, list) and any(isinstance(each, str) for each in values)
        if is_text or (array := np.asarray(values)).dtype.kind not in "biuf":
            raise ValueError(f"its {name} is not made of numbers")
        return array.astype(np.float64)

    def moments(rms: Any) -> Moments:
        held = rms.fields if isinstance(rms, Record) else vars(rms)
        mean, var, count = (numbers(held[name], name) for name in ("mean", "var", "count"))
        return Moments(mean, var, count.item(), names_from(plain(held.get("names"))))

    found: dict[str, Any] = {}
    for name in (*NUMBERS, *FLAGS):
        value = numbers(fields.get(name, getattr(Statistics, name)), name).item()
        found[name] = bool(value) if name in FLAGS else value
    if not found["training"] and fields.get("norm_reward_in_training") is True:
        found["norm_reward"] = True  # `wrap` turned it off for evaluation
    rms = plain(fields["obs_rms"] if found["norm_obs"] else fields.get("obs_rms"))
    if isinstance(rms, dict):
        keys = plain(fields.get("norm_obs_keys"))  # older releases normalize every key
        keys = list(rms) if keys is None else keys
        if not all(isinstance(key, str) for key in keys):
            raise ValueError("its observation keys are not all strings")
        found["moments"] = {str(key): moments(rms[key]) for key in keys}
    else:
        found["moments"] = {} if rms is None else {None: moments(rms)}
    found["returns"] = moments(fields["ret_rms"])
    return found | {name: describe_space(fields.get(name), plain) for name in SPACES}


def _from_document(document: Any) -> dict[str, Any]:
    check_format(document, FORMAT, VERSION)

    def moments(entry: dict[str, Any]) -> Moments:
        mean, var, count = (_json_numbers(entry, name) for name in ("mean", "var", "count"))
        return Moments(mean, var, count.item(), names_from(entry.get("names")))

    found: dict[str, Any] = {name: _json_numbers(document, name).item() for name in NUMBERS}
    for name in FLAGS:
        if not isinstance(document[name], bool):
            raise ValueError(f'its "{name}" must be true or false')
        found[name] = document[name]
    found["moments"] = {entry["key"]: moments(entry) for entry in document["observations"]}
    if len(found["moments"]) < len(document["observations"]):
        raise ValueError("it gives one observation key twice")
    found["returns"] = moments(document["returns"])
    for name in SPACES:
        found[name] = None if document[name] is None else space_from_json(document[name])
    return found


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
    low, high = _json_numbers(entry, "low"), _json_numbers(entry, "high")
    return Space(entry["kind"], tuple(map(int, entry["shape"])), entry["dtype"], low, high)


def names_from(value: Any) -> Names | None:
    """The names of features, as a file holds them."""
    if value is not None and not isinstance(value, list):
        raise ValueError("its names are not a list")
    return None if value is None else tuple(value)


def _with_infinities(values: np.ndarray) -> Any:
    """JSON has no infinity, so it is spelled "inf" and "-inf"."""
    cells = values.astype(object)
    cells[values == math.inf], cells[values == -math.inf] = "inf", "-inf"
    return cells.tolist()


def _json_numbers(entry: dict[str, Any], name: str) -> np.ndarray:
    cells = np.array(entry[name], dtype=object)
    if not all(type(cell) in (int, float) or cell in ("inf", "-inf") for cell in cells.ravel()):
        raise ValueError(f'its "{name}" must hold numbers only, in rows of equal length')
    return cells.astype(np.float64)
