"""What SB3's wrappers do to each array of an observation, worked out from the wrapper record.

However they are nested, they come to the same order: transpose, normalize each frame, stack,
normalize the stack. An array takes one of the two normalizations at most.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from helpers.runtime.moments import Moments, under
from helpers.runtime.spaces import Shape, Space
from helpers.training.export.actor import CannotExport
from helpers.training.sb3.recipe import Recipe


@dataclass(frozen=True)
class Input:
    """One array of a raw observation, and what is done to it before the model sees it."""

    space: Space  # as the env gives it
    seen_shape: Shape  # as the model takes it
    transposed: bool = False  # from (height, width, channels) to channels first
    n_stack: int = 1
    stack_axis: int = 0  # of one frame, after it is transposed
    moments: Moments | None = None  # of a frame or of the stack

    @property
    def frame_shape(self) -> Shape:
        """The shape of one frame, after it is transposed."""
        shape = self.space.shape
        return shape[-1:] + shape[:-1] if self.transposed else shape

    @property
    def normalizes_frames(self) -> bool:
        """Whether frames are normalized before they are stacked, so that padding means the mean."""
        return self.moments is not None and self.moments.mean.shape == self.frame_shape

    @property
    def normalizes_stack(self) -> bool:
        """Whether raw frames are stacked and then normalized, so that padding means a raw zero."""
        return self.moments is not None and not self.normalizes_frames

    def frames_of(self, values: np.ndarray) -> np.ndarray:
        """Values of a frame's or the stack's shape as (n_stack, *raw shape), the oldest first."""
        if values.shape == self.frame_shape:
            frames = np.stack([values] * self.n_stack)
        else:
            frames = np.stack(np.split(values, self.n_stack, self.stack_axis))
        return np.moveaxis(frames, 1, -1) if self.transposed else frames


def frame_stack(wrappers: Recipe) -> dict[str, Any] | None:
    """The record of the `VecFrameStack` among `wrappers`, if one stacks more than a frame."""
    stacks = [step for step in wrappers if step["name"] == "VecFrameStack" and step["n_stack"] > 1]
    if len(stacks) > 1:
        raise CannotExport(
            "Cannot export a VecFrameStack around another. Train with one, and a larger n_stack."
        )
    return stacks[0] if stacks else None


def find_input(
    key: str | None, seen: Space, raw: Space | None, wrappers: Recipe, moments: Moments | None
) -> Input:
    """Undo `wrappers` on one part of the model's space, `seen`. `raw` is the env's, if known."""
    found = _undo(key, seen, raw, wrappers, moments)
    if found is None or (raw and not raw.matches(found.space, bounds=False)):
        raise ValueError(
            f"Wrong observation space{under(key)}: the model has {seen}, which the wrappers "
            f"{[step['name'] for step in wrappers]} do not make of {raw or 'any env'}. "
            "Use export_policy, and pass env= with the wrappers that the model trained under."
        )
    if moments and moments.mean.shape not in (found.frame_shape, seen.shape):
        raise ValueError(
            f"The statistics{under(key)} have shape {moments.mean.shape}, and the model takes "
            f"{seen.shape}. They are from another env, or the model trained under a VecFrameStack "
            "that its files do not record. Then use export_policy in Python, and pass "
            "env=VecFrameStack(...), as in training."
        )
    if found.n_stack > 1 and found.normalizes_frames and seen.dtype not in ("float32", "float64"):
        raise CannotExport(
            f"VecFrameStack stores the normalized values{under(key)} as {seen.dtype}, which loses "
            "their fractions, and an export does not copy that. Train again with VecNormalize "
            "outside VecFrameStack, or with a float32 observation space."
        )
    return replace(found, space=raw or found.space)


def _undo(
    key: str | None, seen: Space, raw: Space | None, wrappers: Recipe, moments: Moments | None
) -> Input | None:
    if seen.kind != "Box" or not seen.shape:
        return Input(seen, seen.shape, moments=moments)
    names, stack = [step["name"] for step in wrappers], frame_stack(wrappers)
    order: Any = stack and stack["channels_order"]
    order = order.get(key) if isinstance(order, dict) else order
    if moments:  # normalizing makes an image float32, and then nothing transposes it
        first = next((name for name in names if name in ("VecTransposeImage", "VecNormalize")), "")
        was_image = raw.is_image if raw else len(seen.shape) == 3
        transposed = was_image and first == "VecTransposeImage"
    else:  # RL Zoo records neither the transpose nor the order. Its images are Gymnasium's.
        transposed = seen.is_image and ("VecTransposeImage" in names or bool(stack and not order))

    n_stack, axis = 1, 0
    if stack:
        n_stack, axis = stack["n_stack"], 0 if order == "first" else len(seen.shape) - 1
        if transposed and "VecTransposeImage" not in names[: wrappers.index(stack)]:
            axis = 1 if order == "first" else 0  # it was stacked as (height, width, channels)
    if seen.shape[axis] % n_stack:
        return None
    one_frame = range(0, seen.shape[axis], n_stack)  # a stack repeats each bound n_stack times
    low, high = (bound.take(one_frame, axis) for bound in (seen.low, seen.high))
    if transposed:
        low, high = np.moveaxis(low, 0, -1), np.moveaxis(high, 0, -1)
    space = Space("Box", low.shape, seen.dtype, low, high)
    return Input(space, seen.shape, transposed, n_stack, axis, moments)
