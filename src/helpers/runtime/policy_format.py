"""The `.npz` file of an exported policy: a JSON header and plain arrays, checked on reading."""

import io
import json
import math
import re
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from helpers.runtime.files import MAX_BYTES, check_format, parse_json, reading_fields, wrong_kind
from helpers.runtime.moments import ASSUMED_COUNT, Moments, Names, check_names, under
from helpers.runtime.policy_layers import ACTIVATIONS, Layer, choices, width
from helpers.runtime.spaces import Space
from helpers.runtime.statistics import CLIP_OBS
from helpers.runtime.stats_format import names_from, space_from_json, space_to_json

FORMAT, VERSION = "vecenv-book/policy", 2  # version 2 added frame stacks, masks and names
MAX_ARRAYS = 1024  # and as many layers
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(<f4|<f8|\|u1)', 'fortran_order': False, "
    rb"'shape': \((\d{1,10}),(?: (\d{1,10}))?\), \} *\n",
    re.DOTALL,
)
_HEADER_TYPES = {
    "algorithm": str,
    "squashed": bool,
    "lstm_layers": int,
    "layers": list,
    "n_stack": int,
    "masked": bool,
}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Everything between a raw observation and an action. Its parts are known to fit together."""

    algorithm: str
    observation_space: Space  # a Dict's parts are in the order that the network reads them
    action_space: Space
    mean: np.ndarray  # these three are float64, with one value for each input of the network
    std: np.ndarray
    clip: np.ndarray
    lstm: list[tuple[np.ndarray, np.ndarray]]  # a weight and a bias for each layer
    layers: list[Layer]
    squashed: bool
    # Pickles from before version 2 lack the rest, and get these defaults.
    n_stack: int = 1  # the network's input is this many raw frames end to end, the oldest first
    padding: np.ndarray | None = None  # that input before an episode's first frame, if it stacks
    masked: bool = False
    names: dict[str | None, Names] | None = None

    def __post_init__(self) -> None:
        inputs = self.observation_space.by_key
        if not inputs or self.action_space.kind == "Dict":
            raise ValueError("it has no observation, or its action space is a Dict")
        for space in (*inputs.values(), self.action_space):
            _check_space(space)
        bounds = np.abs([self.action_space.low, self.action_space.high])
        if not (bounds <= _FLOAT32_MAX).all():
            raise ValueError("its action space is unbounded")
        if self.masked and self.action_space.kind == "Box":
            raise ValueError("it has masks for continuous actions")
        for key, names in (self.names or {}).items():
            check_names(names, inputs[key].shape, under(key))
        size = self.n_stack * sum(map(width, inputs.values()))
        if self.padding is not None:
            _check_array("padding", self.padding, (size,), np.float64)
        _check_array("mean", self.mean, (size,), np.float64)
        _check_array("std", self.std, (size,), np.float64)
        if self.clip.shape != (size,) or not ((self.std > 0) & (self.clip > 0)).all():
            raise ValueError("its std and clip must be positive for every input")
        for number, (weight, bias) in enumerate(self.lstm):
            _check_array(f"lstm{number}.weight", weight, (4 * self.units, size + self.units))
            _check_array(f"lstm{number}.bias", bias, (4 * self.units,))
            size = self.units
        for number, (kind, values) in enumerate(self.layers):
            if kind == "linear":
                _check_array(f"layer{number}.weight", values[0], (len(values[0]), size))
                size = len(values[0])
                _check_array(f"layer{number}.bias", values[1], (size,))
            elif kind not in ACTIVATIONS:
                raise ValueError(f"layer {number} is of the unknown kind {str(kind)[:40]!r}")
            elif len(values) != ACTIVATIONS[kind][0] or not all(
                type(value) in (int, float) and abs(value) <= _FLOAT32_MAX for value in values
            ):
                raise ValueError(f"layer {number}, {kind}, has the wrong settings")
        scores_per_bit = 2 if self.masked and self.action_space.kind == "MultiBinary" else 1
        if size != scores_per_bit * width(self.action_space):
            raise ValueError(f"it has {size} outputs, which do not fit its action space")

    @property
    def units(self) -> int:
        """The size of an LSTM layer's hidden state; 0 if there is no LSTM."""
        return len(self.lstm[0][1]) // 4 if self.lstm else 0

    def statistics(self) -> dict[str, Any]:
        """What the network does to its newest frame, as the keywords of `Statistics`.

        Only the divisor is stored, so the variance includes epsilon, and the count is not known.
        """
        moments, clip, start = {}, CLIP_OBS, len(self.mean) - len(self.mean) // self.n_stack
        for key, part in self.observation_space.by_key.items():
            span = slice(start, start + width(part))
            mean, std, start = self.mean[span], self.std[span], span.stop
            is_raw = np.isinf(self.clip[span]).all() and not mean.any() and set(std) <= {1, 255}
            if not is_raw:
                mean, var = mean.reshape(part.shape), std.reshape(part.shape) ** 2
                moments[key] = Moments(mean, var, ASSUMED_COUNT, (self.names or {}).get(key))
                clip = float(self.clip[span.start])
        return {
            "moments": moments,
            "clip_obs": clip,
            "epsilon": 0.0,
            "norm_obs": bool(moments),
            "observation_space": self.observation_space,
            "action_space": self.action_space,
        }


def _check_space(space: Space) -> None:
    if space.kind == "Dict" or not math.prod(space.shape):
        raise ValueError("one of its spaces is empty, or is a Dict inside a Dict")
    if space.low.shape != space.high.shape or not (space.low <= space.high).all():
        raise ValueError("one of its spaces has a lower bound above its upper bound")
    if "Discrete" in space.kind:
        if (space.kind == "Discrete" and space.shape) or min(choices(space)) < 1:
            raise ValueError("one of its discrete spaces has an impossible size")


def _check_array(
    name: str, array: np.ndarray, shape: tuple[int, ...], dtype: type = np.float32
) -> None:
    if array.shape != shape or array.dtype != dtype or not array.size:
        raise ValueError(
            f"its {name} is {array.dtype} of shape {array.shape}, "
            f"where {dtype.__name__} of shape {shape} belongs"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"its {name} is not finite")


def encode(network: Network) -> bytes:
    """The file's bytes, which `np.load` opens too."""
    keys = list(network.observation_space.by_key)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "algorithm": network.algorithm,
        "observation_space": space_to_json(network.observation_space),
        "keys": keys,
        "names": [(network.names or {}).get(key) for key in keys],
        "action_space": space_to_json(network.action_space),
        "n_stack": network.n_stack,
        "lstm_layers": len(network.lstm),
        "layers": [
            [kind] if kind == "linear" else [kind, *values] for kind, values in network.layers
        ],
        "masked": network.masked,
        "squashed": network.squashed,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    }
    arrays |= {"mean": network.mean, "std": network.std, "clip": network.clip}
    if network.padding is not None:
        arrays["padding"] = network.padding
    pairs = {f"lstm{number}": pair for number, pair in enumerate(network.lstm)}
    pairs |= {
        f"layer{n}": pair for n, (kind, pair) in enumerate(network.layers) if kind == "linear"
    }
    for name, (weight, bias) in pairs.items():
        arrays |= {f"{name}.weight": np.ascontiguousarray(weight), f"{name}.bias": bias}
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def decode(data: bytes) -> Network:
    """The reverse of `encode`. A `ValueError` says what is wrong with any other content."""
    entries = _entries(data)

    def array(name: str) -> np.ndarray:
        if f"{name}.npy" not in entries:
            raise ValueError(f"it lacks the array {name}")
        return _array(name, entries[f"{name}.npy"])

    def pair(name: str) -> tuple[np.ndarray, np.ndarray]:
        return array(f"{name}.weight"), array(f"{name}.bias")

    header = parse_json(array("header").tobytes())
    check_format(header, FORMAT, VERSION)
    with reading_fields():
        if len(header["layers"]) > MAX_ARRAYS:
            raise ValueError(f"it is over the limit of {MAX_ARRAYS:,} layers")
        if header["version"] == 1:
            header.update(n_stack=1, masked=False, names=[None] * len(header["keys"]))
        for name, kind in _HEADER_TYPES.items():
            if type(header[name]) is not kind:
                raise TypeError(name)
        if header["lstm_layers"] < 0 or header["n_stack"] < 1:
            raise ValueError("its number of LSTM layers or of frames is impossible")
        names = dict(zip(header["keys"], map(names_from, header["names"]), strict=True))
        space = space_from_json(header["observation_space"])
        if sorted(header["keys"], key=repr) != sorted(space.shapes, key=repr):
            raise ValueError("its keys are not those of its observation space")
        if space.kind == "Dict":
            space = Space("Dict", parts={key: space.parts[key] for key in header["keys"]})
        return Network(
            header["algorithm"],
            space,
            space_from_json(header["action_space"]),
            array("mean"),
            array("std"),
            array("clip"),
            [pair(f"lstm{number}") for number in range(header["lstm_layers"])],
            [
                (kind, pair(f"layer{number}") if kind == "linear" else tuple(settings))
                for number, (kind, *settings) in enumerate(header["layers"])
            ],
            header["squashed"],
            header["n_stack"],
            array("padding") if header["n_stack"] > 1 else None,
            header["masked"],
            {key: each for key, each in names.items() if each} or None,
        )


def _entries(data: bytes) -> dict[str, bytes]:
    """The zip's entries. They are not compressed, so together they are smaller than the file."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    if not data.startswith(b"PK"):
        raise ValueError(
            wrong_kind(data)
            or "it is not an .npz file. An .onnx file runs in onnxruntime, and a statistics "
            "file opens with Normalizer.load"
        )
    if data.count(b"PK\x01\x02") > MAX_ARRAYS:  # before zipfile makes an object for each
        raise ValueError(f"it is over the limit of {MAX_ARRAYS:,} arrays")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            listed, names = archive.infolist(), archive.namelist()
            if "header.npy" not in names:
                problem = "export_policy did not write it. If it is a model zip, export it first"
            elif any(info.compress_type != zipfile.ZIP_STORED for info in listed):
                problem = "its arrays are compressed. Write it with np.savez, or export it again"
            elif sum(max(info.file_size, info.compress_size) for info in listed) > len(data):
                problem = "it declares more data than a file of its size can hold"
            else:
                return {info.filename: archive.read(info) for info in listed}
    except Exception as error:  # zipfile has no one error for damage
        problem = f"it is cut short or damaged ({str(error)[:120]})"
    raise ValueError(problem)


def _array(name: str, entry: bytes) -> np.ndarray:
    """One `.npy` entry. `np.load` would allocate the declared shape before reading any of it."""
    if not (match := _NPY_HEADER.match(entry)):
        raise ValueError(f"its {name} is not a vector or a row-major matrix of plain numbers")
    dtype = np.dtype(match[1].decode())
    shape = tuple(int(length) for length in match.groups()[1:] if length)
    if math.prod(shape) * dtype.itemsize != len(entry) - match.end():
        raise ValueError(f"its {name} declares the shape {shape}, which its bytes do not fill")
    return np.frombuffer(entry, dtype, offset=match.end()).reshape(shape).copy()
