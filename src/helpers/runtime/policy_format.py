"""The `.npz` file of an exported policy: a JSON header and plain arrays, checked on reading."""

import io
import json
import math
import operator
import re
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from helpers.runtime.files import MAX_BYTES, check_format, parse_json, wrong_kind
from helpers.runtime.moments import ASSUMED_COUNT, Moments, Names, check_names, under
from helpers.runtime.policy_layers import ACTIVATIONS, Layer, score_sizes, width
from helpers.runtime.spaces import Space
from helpers.runtime.statistics import CLIP_OBS, Statistics
from helpers.runtime.stats_format import space_from_json, space_to_json

FORMAT, VERSION = "vecenv-book/policy", 2  # version 2 added frame stacks, masks and names
MAX_ARRAYS = 1024  # and as many layers
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(<f4|<f8|\|u1)', 'fortran_order': False, "
    rb"'shape': \((\d{1,10}),(?: (\d{1,10}))?\), \} *\n",
    re.DOTALL,
)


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
        for key, names in (self.names or {}).items():
            check_names(names, inputs[key].shape, under(key))
        size = self.n_stack * sum(map(width, inputs.values()))
        for name in ("mean", "std", "padding") if self.n_stack > 1 else ("mean", "std"):
            _check_array(name, getattr(self, name), (size,))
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
            elif kind not in ACTIVATIONS or len(values) != ACTIVATIONS[kind][0]:
                raise ValueError(f"layer {number}, {str(kind)[:40]!r}, is unknown or misdescribed")
        actions = self.action_space
        if actions.kind == "Dict" or not np.isfinite([actions.low, actions.high]).all():
            raise ValueError("its action space is a Dict, or is unbounded")
        if size != (sum(score_sizes(actions)) if self.masked else width(actions)):
            raise ValueError(f"it has {size} outputs, which do not fit its action space")

    @property
    def units(self) -> int:
        """The size of an LSTM layer's hidden state; 0 if there is no LSTM."""
        return len(self.lstm[0][1]) // 4 if self.lstm else 0

    def statistics(self) -> Statistics:
        """What the network does to its newest frame.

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
        return Statistics(
            moments,
            clip_obs=clip,
            epsilon=0.0,
            norm_obs=bool(moments),
            observation_space=self.observation_space,
            action_space=self.action_space,
        )


def _check_array(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape or not array.size or not np.isfinite(array).all():
        raise ValueError(f"its {name} must be finite and of shape {shape}. It has {array.shape}")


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
    """The reverse of `encode`. For a stranger's file, call it inside `explaining`."""
    entries = _entries(data)

    def array(name: str) -> np.ndarray:
        return _array(name, entries[f"{name}.npy"])

    def pair(name: str) -> tuple[np.ndarray, np.ndarray]:
        return array(f"{name}.weight"), array(f"{name}.bias")

    header = parse_json(array("header").tobytes())
    check_format(header, FORMAT, VERSION)
    if len(header["layers"]) > MAX_ARRAYS:
        raise ValueError(f"it is over the limit of {MAX_ARRAYS:,} layers")
    if header["version"] == 1:
        header.update(n_stack=1, masked=False, names=[None] * len(header["keys"]))
    names = dict(zip(header["keys"], header["names"], strict=True))
    space = space_from_json(header["observation_space"])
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
            (kind, pair(f"layer{number}") if kind == "linear" else tuple(map(float, settings)))
            for number, (kind, *settings) in enumerate(header["layers"])
        ],
        header["squashed"],
        operator.index(header["n_stack"]),
        array("padding") if header["n_stack"] > 1 else None,
        header["masked"],
        {key: tuple(each) for key, each in names.items() if each} or None,
    )


def _entries(data: bytes) -> dict[str, bytes]:
    """The zip's entries. They are not compressed, so together they are smaller than the file."""
    if len(data) > MAX_BYTES:  # so that export_policy writes no such file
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
