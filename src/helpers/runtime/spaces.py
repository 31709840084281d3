"""Gymnasium's spaces as plain data, so that NumPy alone can store and compare them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from helpers.runtime.inert_pickle import Record, fields_of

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


def describe_space(space: Any) -> Space | None:
    """A live Gymnasium space, or a pickled one of any age, as a `Space`. `None` for other kinds."""
    names = [space.kind] if isinstance(space, Record) else [c.__name__ for c in type(space).__mro__]
    kind, fields = next((name for name in names if name in KINDS), None), fields_of(space)
    if kind == "Box":
        low, high = np.asarray(fields["low"]), np.asarray(fields["high"])
        return Space(kind, low.shape, low.dtype.name, low.astype(float), high.astype(float))
    if kind in ("Discrete", "MultiDiscrete"):
        sizes = np.asarray(fields["n" if kind == "Discrete" else "nvec"], float)
        low = np.full(sizes.shape, fields.get("start", 0), float)
        return Space(kind, sizes.shape, "int64", low, np.asarray(low + sizes - 1))
    if kind == "MultiBinary":
        return Space(kind, tuple(int(n) for n in np.atleast_1d(fields["n"])), "int8")
    if kind == "Dict":
        parts: Any = {key: describe_space(part) for key, part in fields["spaces"].items()}
        if all(isinstance(key, str) and part and part.kind != kind for key, part in parts.items()):
            return Space(kind, parts=parts)
    return None
