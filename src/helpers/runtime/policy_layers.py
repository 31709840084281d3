"""The pieces of an exported network, each as a NumPy function of one row or a batch of rows."""

import math
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from helpers.runtime.spaces import Space

Step = Callable[[Any], Any]
Layer = tuple[str, tuple[Any, ...]]
"""A kind and its values: `("linear", (weight, bias))`, or an activation and its settings."""

_ZERO = np.zeros((), np.float32)  # NumPy takes a 0-d array faster than a Python number
_erf = np.vectorize(math.erf, otypes=[np.float32])
_HALF = np.full((), 0.5, np.float32)
_SATURATING = 32  # an input of which tanh makes exactly 1
_CONSTANT = {"tanh": 1, "relu": _SATURATING}  # what each activation makes of that input


def sigmoid(x: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _elu(alpha: float, x: np.ndarray) -> np.ndarray:
    return np.maximum(x, _ZERO) + alpha * np.expm1(np.minimum(x, _ZERO))


def _gelu_tanh(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


ACTIVATIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "tanh": (0, np.tanh),
    "relu": (0, partial(np.maximum, _ZERO)),
    "leaky_relu": (1, lambda slope, x: np.where(x > 0, x, slope * x)),
    "elu": (1, _elu),
    "selu": (0, lambda x: 1.0507009873554805 * _elu(1.6732632423543772, x)),
    "sigmoid": (0, sigmoid),
    "silu": (0, lambda x: x * sigmoid(x)),
    "softplus": (0, partial(np.logaddexp, _ZERO)),
    "mish": (0, lambda x: x * np.tanh(np.logaddexp(_ZERO, x))),
    "gelu": (0, lambda x: 0.5 * x * (1 + _erf(x * math.sqrt(0.5)))),
    "gelu_tanh": (0, _gelu_tanh),
    "hardtanh": (2, lambda low, high, x: np.minimum(np.maximum(x, low), high)),
}
"""By name: how many settings it has, and a function of those settings and then the input."""


def _fold_biases(layers: list[Layer]) -> list[Layer]:
    """The same network with a constant unit in each hidden layer, whose weights are the next bias.

    That saves a NumPy call for each layer, which for one small row costs more than the arithmetic.
    """
    kinds = [kind for kind, _ in layers]
    if set(kinds[::2]) != {"linear"} or not set(kinds[1::2]) <= _CONSTANT.keys():
        return layers
    folded = list(layers)
    for index in range(2, len(layers), 2):
        (before, bias_before), (weight, bias) = folded[index - 2][1], folded[index][1]
        row, extra = np.zeros_like(before[:1]), np.float32(_SATURATING if index == 2 else 0)
        if index > 2:  # this unit is made from the constant of the layer before
            row[0, -1] = _SATURATING / _CONSTANT[kinds[index - 3]]
        folded[index - 2] = "linear", (np.vstack([before, row]), np.append(bias_before, extra))
        column = bias[:, None] / _CONSTANT[kinds[index - 1]]
        folded[index] = "linear", (np.hstack([weight, column]), np.zeros_like(bias))
    return folded


def layer_steps(layers: list[Layer], batch: bool) -> list[Step]:
    """The layers as calls to make in turn. Most are NumPy's own, so no Python frame is paid for."""
    steps: list[Step] = []
    for kind, values in _fold_biases(layers):
        if kind == "linear":
            weight, bias = values
            steps.append(weight.T.__rmatmul__ if batch else np.asfortranarray(weight).dot)
            if bias.any():
                steps.append(bias.__add__)
        else:
            function = ACTIVATIONS[kind][1]
            steps.append(partial(function, *values) if values else function)
    return steps


def lstm_step(weight: np.ndarray, bias: np.ndarray) -> Callable[..., tuple[Any, Any]]:
    """One LSTM layer, as a function from the input, hidden and cell state to the next two."""
    units = len(bias) // 4
    # The gates are in torch's order. Three take a sigmoid, which is 0.5 + 0.5 * tanh(0.5 * x), so
    # with their weights halved a single tanh serves all four.
    input_gate, forget_gate, cell_gate, output_gate = (
        np.s_[..., n * units : (n + 1) * units] for n in range(4)
    )
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), units)
    weight, bias = np.ascontiguousarray(weight.T * scale), bias * scale

    def step(x: np.ndarray, hidden: np.ndarray, cell: np.ndarray) -> tuple[Any, Any]:
        gates = np.tanh(np.concatenate((x, hidden), axis=-1).dot(weight) + bias)
        opened = gates * _HALF + _HALF
        cell = opened[forget_gate] * cell + opened[input_gate] * gates[cell_gate]
        return opened[output_gate] * np.tanh(cell), cell

    return step


def choices(space: Space) -> list[int]:
    """How many values each part of a Discrete or MultiDiscrete space can take."""
    return [int(size) for size in np.ravel(space.high - space.low + 1)]


def width(space: Space) -> int:
    """How many of the network's inputs or outputs stand for `space`."""
    return sum(choices(space)) if "Discrete" in space.kind else math.prod(space.shape)


def score_sizes(space: Space) -> list[int]:
    """How many scores each part of a masked action has. MaskablePPO gives a bit two: off and on."""
    return [2] * width(space) if space.kind == "MultiBinary" else choices(space)


def score_starts(space: Space) -> np.ndarray:
    """Where the scores of each part of a masked action begin."""
    return np.cumsum([0, *score_sizes(space)[:-1]])


def action_bounds(space: Space) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A Box's flat `low` and `high`, and half its range, rounded so that no action passes `high`."""
    dtype = np.result_type(np.float32, space.dtype)
    low, high = space.low.astype(dtype).ravel(), space.high.astype(dtype).ravel()
    half = high / 2 - low / 2
    with np.errstate(over="ignore"):
        return low, high, np.where(low + 2 * half > high, np.nextafter(half, 0), half)


def action_steps(space: Space, squashed: bool, masked: bool) -> list[Step]:
    """The calls that turn the network's output into the env's action."""
    steps: list[Step]
    if space.kind == "Discrete":
        return [methodcaller("argmax", -1)]
    if space.kind == "MultiDiscrete":
        ends = np.cumsum(choices(space)).tolist()
        spans = [slice(*span) for span in zip([0, *ends], ends, strict=False)]
        steps = [lambda x: np.array([x[..., span].argmax(-1) for span in spans]).T]
    elif space.kind == "MultiBinary" and masked:
        steps = [lambda x: (x[..., 1::2] > x[..., ::2]).astype(np.int8)]
    elif space.kind == "MultiBinary":
        steps = [lambda x: (x > 0).astype(np.int8)]
    else:
        low, high, half = action_bounds(space)
        if squashed:
            steps = [np.ones_like(low).__add__, half.__mul__, low.__add__]
        else:
            steps = [partial(np.maximum, low), partial(np.minimum, high)]
    if len(space.shape) != 1:
        steps.append(lambda x: x.reshape(x.shape[:-1] + space.shape))
    return steps
