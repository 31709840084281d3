"""Write an actor as the arrays that `Policy` runs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from helpers.runtime.policy import Policy
from helpers.runtime.policy_format import Network, encode
from helpers.runtime.policy_layers import Layer, width
from helpers.runtime.spaces import Space
from helpers.training.export.actor import Actor, CannotExport, CustomBody
from helpers.training.export.comparison import Predict
from helpers.training.export.inputs import Input
from helpers.training.export.source import Source

_LAYERS: dict[type, Callable[[Any], Layer]] = {
    nn.Linear: lambda m: ("linear", (_numpy(m.weight), _bias(m))),
    nn.Tanh: lambda m: ("tanh", ()),
    nn.ReLU: lambda m: ("relu", ()),
    nn.LeakyReLU: lambda m: ("leaky_relu", (m.negative_slope,)),
    nn.ELU: lambda m: ("elu", (m.alpha,)),
    nn.SELU: lambda m: ("selu", ()),
    nn.Sigmoid: lambda m: ("sigmoid", ()),
    nn.SiLU: lambda m: ("silu", ()),
    nn.Softplus: lambda m: ("softplus", ()),
    nn.Mish: lambda m: ("mish", ()),
    nn.GELU: lambda m: ("gelu" if m.approximate == "none" else "gelu_tanh", ()),
    nn.Hardtanh: lambda m: ("hardtanh", (float(m.min_val), float(m.max_val))),
    nn.ReLU6: lambda m: ("hardtanh", (0.0, 6.0)),
}


def to_npz(source: Source, actor: Actor) -> tuple[bytes, Predict]:
    """The file's bytes, and the `predict` of a `Policy` that was read back from them."""
    keys, layers, lstm = _keys(actor.extractor), list(_layers(actor.head)), _lstm(actor.lstm)
    columns = [_columns(source, actor, key) for key in keys]
    mean, std, clip, padding = np.concatenate(columns, axis=-1).reshape(4, -1)

    # Transposing and stacking only reorder the inputs, so the first weights are reordered instead.
    order = _order([source.inputs[key] for key in keys])
    first = lstm[0] if lstm else next(values for kind, values in layers if kind == "linear")
    first[0][:, : len(order)] = first[0][:, order]

    names = {
        key: given.moments.names
        for key, given in source.inputs.items()
        if given.moments and given.moments.names and given.normalizes_frames
    }
    parts: Any = {key: source.inputs[key].space for key in keys}
    try:
        network = Network(
            type(source.model).__name__,
            parts[None] if None in parts else Space("Dict", parts=parts),
            source.action_space,
            mean,
            std,
            clip,
            lstm,
            layers,
            actor.squashed,
            source.n_stack,
            padding if source.n_stack > 1 else None,
            actor.masked,
            names or None,
        )
        content = encode(network)
        return content, Policy.from_bytes(content, "the export").predict
    except ValueError as error:
        raise CannotExport(f"Cannot export this model as .npz: {error}") from None


def _refusal(module: nn.Module) -> CannotExport:
    name = type(module.body if isinstance(module, CustomBody) else module).__name__
    return CannotExport(f"An .npz export cannot hold {name}. Export to .onnx instead.")


def _keys(extractor: nn.Module) -> list[str | None]:
    """The observation's keys, in the order that the network reads them."""
    if type(extractor) is FlattenExtractor:
        return [None]
    if type(extractor) is not CombinedExtractor:
        raise _refusal(extractor)
    for part in extractor.extractors.values():
        if type(part) is not nn.Flatten:
            raise _refusal(part)
    return list(extractor.extractors)


def _columns(source: Source, actor: Actor, key: str | None) -> np.ndarray:
    """The mean, divisor, clip value and padding of each input from `key`: (4, n_stack, inputs)."""
    given = source.inputs[key]
    space = actor.space if key is None else actor.space[key]
    scale = 255.0 if actor.normalize_images and is_image_space(space) else 1.0
    ones = np.ones((given.n_stack, width(given.space)))
    if given.moments is None:
        return np.array([0 * ones, scale * ones, np.inf * ones, 0 * ones])
    mean = given.frames_of(given.moments.mean).reshape(ones.shape)
    std = given.frames_of(source.std(given.moments)).reshape(ones.shape)
    # Policy keeps raw frames, and the raw value that normalizes to SB3's padding of 0 is the mean.
    padding = mean if given.normalizes_frames else 0 * ones
    return np.array([mean, std * scale, source.clip / scale * ones, padding])


def _order(inputs: list[Input]) -> np.ndarray:
    """For each of `Policy`'s inputs, which are whole raw frames, its place among the model's."""
    columns, start = [], 0
    for given in inputs:
        places = start + np.arange(given.n_stack * width(given.space))
        start += len(places)
        if given.space.kind == "Box":
            places = given.frames_of(places.reshape(given.seen_shape))
        columns.append(places.reshape(given.n_stack, -1))
    return np.concatenate(columns, axis=1).ravel()


def _layers(module: nn.Module) -> Iterator[Layer]:
    if type(module) is nn.Sequential:
        for part in module:
            yield from _layers(part)
    elif type(module) in _LAYERS:
        yield _LAYERS[type(module)](module)
    elif type(module) not in (nn.Identity, nn.Dropout):
        raise _refusal(module)


def _lstm(lstm: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    if lstm is None:
        return []
    if lstm.bidirectional or lstm.proj_size:
        raise CannotExport("An .npz export cannot hold a bidirectional or projected LSTM.")
    result = []
    for layer in lstm.all_weights:
        on_input, on_hidden, *biases = map(_numpy, layer)
        bias = sum(biases, np.zeros(len(on_input), np.float32))
        result.append((np.hstack([on_input, on_hidden]), bias))
    return result


def _bias(linear: Any) -> np.ndarray:
    return np.zeros(linear.out_features, np.float32) if linear.bias is None else _numpy(linear.bias)


def _numpy(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().numpy().astype(np.float32)  # a copy
