"""Raw observations and masks to try an export on, and what the model would see of them."""

import numpy as np

from helpers.runtime.policy_layers import choices, score_sizes, score_starts, width
from helpers.training.export.inputs import Input
from helpers.training.export.source import Source

PROBES, IMAGE_PROBES, IMAGE_SIZE = 256, 32, 4096  # large observations get fewer, to save time
NO_BOUND = 1e6  # a space's bound beyond this says nothing of where its observations lie

Rows = dict[str | None, np.ndarray]


def probes(source: Source, seed: int = 0) -> Rows:
    """Raw observations to compare on: most are typical, and some are far enough out to be clipped."""
    rng = np.random.default_rng(seed)
    size = sum(width(given.space) for given in source.inputs.values())
    count = PROBES if size < IMAGE_SIZE else IMAGE_PROBES
    return {key: _draw(source, given, count, rng) for key, given in source.inputs.items()}


def random_masks(source: Source, count: int, seed: int = 0) -> np.ndarray:
    """Masks that allow about half of the actions, and at least one for each part of an action."""
    rng, space = np.random.default_rng(seed), source.action_space
    masks = rng.random((count, sum(score_sizes(space)))) < 0.5
    allowed = score_starts(space) + rng.integers(
        0, score_sizes(space), (count, len(score_sizes(space)))
    )
    np.put_along_axis(masks, allowed, True, axis=1)
    return masks


def _draw(source: Source, given: Input, count: int, rng: np.random.Generator) -> np.ndarray:
    space, shape = given.space, (count, *given.space.shape)
    if space.kind != "Box":
        sizes = 2 if space.kind == "MultiBinary" else np.reshape(choices(space), space.shape)
        return rng.integers(0, sizes, shape).astype(space.dtype)
    if np.dtype(space.dtype).kind != "f":
        low, high = np.clip([space.low, space.high], -(2**31), 2**31).astype(np.int64)
        return rng.integers(low, high, shape, endpoint=True).astype(space.dtype)
    spread = rng.normal(size=shape)
    if given.moments is not None:
        far = (np.arange(count) % 4 == 3)[:, None]
        far = far & (rng.random((count, width(space))) < 2 / width(space))
        spread += far.reshape(shape) * np.sign(spread) * min(source.clip, 100)
        mean = given.frames_of(given.moments.mean)[-1]
        std = given.frames_of(source.std(given.moments))[-1]
        return (mean + std * spread).astype(space.dtype)
    low, high = np.clip([space.low, space.high], -NO_BOUND, NO_BOUND)
    anywhere = rng.uniform(low, high, shape)
    bounded = (low > -NO_BOUND) & (high < NO_BOUND)
    return np.where(bounded, anywhere, np.clip(spread, low, high)).astype(space.dtype)


def through_wrappers(source: Source, raw: Rows, stacks: Rows) -> Rows:
    """What the model sees of `raw`. `stacks` holds the earlier frames, and is brought up to date."""
    seen = {}
    for key, given in source.inputs.items():
        x = np.moveaxis(raw[key], -1, 1) if given.transposed else raw[key]
        if given.normalizes_frames:
            x = _normalized(source, given, x)
        if given.n_stack > 1:
            before = stacks.get(key, np.zeros((len(x), *given.seen_shape), x.dtype))
            older = np.split(before, given.n_stack, given.stack_axis + 1)[1:]
            x = stacks[key] = np.concatenate([*older, x], given.stack_axis + 1)
        seen[key] = _normalized(source, given, x) if given.normalizes_stack else x
    return seen


def _normalized(source: Source, given: Input, x: np.ndarray) -> np.ndarray:
    assert given.moments is not None
    scaled = (x - given.moments.mean) / source.std(given.moments)
    return np.clip(scaled, -source.clip, source.clip).astype(np.float32)
