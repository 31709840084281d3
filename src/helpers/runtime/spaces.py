"""Gymnasium's spaces as plain data, so that NumPy alone can store and compare them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from helpers.runtime.inert_pickle import Record

Shape = tuple[int, ...]
KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict")


@dataclass(frozen=True, eq=False)
class Space:
    """One of the kinds of space that SB3 supports.

    `low` and `high` are inclusive bounds for every kind, so `Discrete(3)` runs from 0 to 2.
    A MultiBinary space needs none, and a Dict space has `parts` alone.
    """

    kind: str
    shape: Shape = ()
    dtype: str = "float32"
    low: np.ndarray = field(default_factory=lambda: np.zeros(()))
    high: np.ndarray = field(default_factory=lambda: np.ones(()))
    parts: Mapping[str, "Space"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"a space's kind must be one of {', '.join(KINDS)}")
        if len(self.shape) > 32 or not all(0 <= n < 2**31 for n in self.shape):
            raise ValueError("a space has an impossible shape")
        bounded = self.kind not in ("MultiBinary", "Dict")
        if bounded and not self.low.shape == self.high.shape == self.shape:
            raise ValueError(f"a space of shape {self.shape} has bounds of shape {self.low.shape}")
        if "Discrete" in self.kind:
            if not ((-(2**53) < self.low) & (self.low <= self.high) & (self.high < 2**53)).all():
                raise ValueError("a discrete space has an impossible size")

    @property
    def by_key(self) -> dict[str | None, "Space"]:
        """A Dict's parts, or any other space under `None`."""
        return dict(self.parts.items()) if self.kind == "Dict" else {None: self}

    @property
    def shapes(self) -> dict[str | None, Shape]:
        """The shape of each part in `by_key`."""
        return {key: part.shape for key, part in self.by_key.items()}

    @property
    def is_image(self) -> bool:
        """SB3's rule: a uint8 Box with three axes that runs from 0 to 255."""
        is_bytes = self.kind == "Box" and self.dtype == "uint8" and len(self.shape) == 3
        return is_bytes and bool((self.low == 0).all() and (self.high == 255).all())

    def matches(self, other: "Space", bounds: bool = True) -> bool:
        """Whether both have the same kind and shape. A Box's bounds count only if `bounds`."""
        if self.kind != other.kind or self.shapes != other.shapes:
            return False
        if self.kind == "Dict":
            return all(part.matches(other.parts[key], bounds) for key, part in self.parts.items())
        if self.kind == "Box" and not bounds:
            return True
        # Some releases spell "no bound" as the largest float32, and others as infinity.
        ours, theirs = (np.clip([each.low, each.high], -1e30, 1e30) for each in (self, other))
        return bool(np.allclose(ours, theirs))

    def __str__(self) -> str:
        if self.kind == "Dict":
            return f"Dict({', '.join(f'{key!r}: {part}' for key, part in self.parts.items())})"
        if self.kind == "Box":
            low, high = (
                np.array2string(b.ravel(), precision=4, threshold=6) for b in (self.low, self.high)
            )
            return f"Box(shape {self.shape}, from {low} to {high})"
        if self.kind == "MultiBinary":
            return f"MultiBinary{self.shape}"
        return f"{self.kind}({(self.high - self.low + 1).astype(int).tolist()})"


def describe_space(space: Any, plain: Callable[[Any], Any] = lambda value: value) -> Space | None:
    """A live Gymnasium space, or a pickled one of any age, as a `Space`. `None` for other kinds.

    :param plain: for a pickled space, the `plain` method of its file's `Decoder`.
    """
    kind, fields = _kind_and_fields(space)
    if kind != "Dict":
        return _describe_part(space, plain)
    spaces = plain(fields["spaces"])
    parts = {key: part for key in spaces if (part := _describe_part(spaces[key], plain))}
    if len(parts) < len(spaces) or not all(isinstance(key, str) for key in parts):
        return None
    return Space("Dict", parts=parts)


def _kind_and_fields(space: Any) -> tuple[str | None, dict[str, Any]]:
    if isinstance(space, Record):
        return space.kind, space.fields
    names = (cls.__name__ for cls in type(space).__mro__)
    return next((name for name in names if name in KINDS), None), getattr(space, "__dict__", {})


def _describe_part(space: Any, plain: Callable[[Any], Any]) -> Space | None:
    kind, fields = _kind_and_fields(space)
    if kind == "Box":
        low, high = np.asarray(plain(fields["low"])), np.asarray(plain(fields["high"]))
        return Space(kind, low.shape, low.dtype.name, low.astype(float), high.astype(float))
    if kind in ("Discrete", "MultiDiscrete"):
        sizes = np.asarray(plain(fields["n" if kind == "Discrete" else "nvec"]), float)
        start = np.asarray(plain(fields.get("start", 0)), float)
        low = np.broadcast_to(start, sizes.shape).copy()
        return Space(kind, sizes.shape, "int64", low, np.asarray(low + sizes - 1))
    if kind == "MultiBinary":
        return Space(kind, tuple(int(n) for n in np.atleast_1d(plain(fields["n"]))), "int8")
    return None
