"""Check what a `Policy` is given, and lay it out as rows of numbers."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from helpers.runtime.moments import under
from helpers.runtime.policy_format import Network
from helpers.runtime.policy_layers import choices, width
from helpers.runtime.spaces import Space
from helpers.runtime.tables import WrongShape, checked_parts

_FLOAT64 = np.dtype(np.float64)


def quick_reader(network: Network) -> Callable[[Any], np.ndarray | None]:
    """A function from one observation made of plain arrays to a new float64 row.

    It gives `None` for anything else, and leaves it to the caller to see that the row is finite.
    """
    shapes = list(network.observation_space.shapes.items())
    shape = network.observation_space.shape

    def read_vector(obs: Any) -> np.ndarray | None:
        if type(obs) is np.ndarray and obs.shape == shape and obs.dtype.kind in "fiu":
            return obs.astype(_FLOAT64)
        return None

    def read_parts(obs: Any) -> np.ndarray | None:
        parts = []
        for key, wanted in shapes:
            part = obs if key is None else obs.get(key) if type(obs) is dict else None
            if type(part) is not np.ndarray or part.shape != wanted or part.dtype.kind not in "fiu":
                return None
            parts.append(part.ravel())
        return np.concatenate(parts, dtype=_FLOAT64)

    if any("Discrete" in space.kind for space in network.observation_space.by_key.values()):
        return lambda obs: None
    return read_vector if len(shape) == 1 else read_parts


def read_rows(network: Network, obs: Any) -> np.ndarray:
    """An observation as a new row of finite float64, or a batch as such rows."""
    space = network.observation_space
    shapes = space.shapes
    if isinstance(obs, Mapping) and obs.keys() >= shapes.keys():
        obs = {key: obs[key] for key in shapes}  # other keys are not read
    try:
        parts = checked_parts(obs, shapes, network.names or {})
    except WrongShape as error:
        if network.n_stack > 1:
            hint = "This policy stacks the frames itself, so pass one raw frame."
        else:
            hint = (
                "If the agent trained under VecFrameStack, this export takes stacked input. "
                "To have it stack the frames, export with env= set to that env."
            )
        raise ValueError(f"{error} {hint}") from None
    columns = []
    for key, part in space.by_key.items():
        values = parts[key]
        batch = values.shape[: values.ndim - len(part.shape)]
        if "Discrete" in part.kind:
            values = _one_hot(values, part, key)
        columns.append(values.reshape(*batch, width(part)))
    return np.concatenate(columns, axis=-1, dtype=_FLOAT64)


def _one_hot(values: np.ndarray, space: Space, key: str | None) -> np.ndarray:
    sizes = np.array(choices(space))
    rows = values.reshape(-1, len(sizes)).astype(_FLOAT64)
    if (bad := (rows < 0) | (rows >= sizes) | (rows % 1 != 0)).any():
        raise ValueError(
            f"The observation{under(key)} holds {rows[bad][0]:g}. "
            f"Expected whole numbers from 0 up to {(sizes - 1).tolist()}."
        )
    result = np.zeros((len(rows), sizes.sum()))
    np.put_along_axis(result, rows.astype(int) + sizes.cumsum() - sizes, 1, axis=1)
    return result


def legal_scores(scores: np.ndarray, masks: Any, starts: np.ndarray) -> np.ndarray:
    """`scores`, for one row or a batch, with minus infinity for each action that `masks` forbids.

    :param starts: where the scores of each part of the action begin.
    """
    if masks is None:
        raise ValueError(
            "This policy trained with action masks, and without them it picks illegal actions. "
            "Pass action_masks=, with True for each action that is allowed."
        )
    if type(masks) is not np.ndarray or masks.dtype != bool or masks.shape != scores.shape:
        masks = _as_masks(masks, scores.shape)
    has_a_choice = np.logical_or.reduceat(masks, starts, axis=-1)
    if np.count_nonzero(has_a_choice) < has_a_choice.size:
        raise ValueError("A mask allows no action at all. True marks an action that is allowed.")
    return np.where(masks, scores, -np.inf)


def _as_masks(masks: Any, shape: tuple[int, ...]) -> np.ndarray:
    expected = f"action_masks must be True or False for each action, in the shape {shape}"
    try:
        array = np.asarray(masks)
    except ValueError:
        raise ValueError(f"{expected}. Join the masks of an action's parts end to end.") from None
    rows = math.prod(shape[:-1])
    if array.size != math.prod(shape) or (rows > 1 and len(array) != rows):
        raise ValueError(f"{expected}, not {array.shape}.")
    if array.dtype.kind not in "biuf" or ((flags := array.astype(bool)) != array).any():
        raise ValueError(f"{expected}. It holds other values, such as the actions' numbers.")
    return flags.reshape(shape)
