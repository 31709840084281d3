"""Mean, variance and count: of one set of rows, and of several put together."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

PRIOR_COUNT = 1e-4  # VecNormalize starts as if it had seen this many rows of mean 0, variance 1
ASSUMED_COUNT = 10_000  # for statistics that come without one

Names = tuple[str, ...]


def under(key: str | None) -> str:
    """The words that place a message under a Dict key."""
    return "" if key is None else f" under the key {key!r}"


def first_index(mask: np.ndarray) -> int | tuple[int, ...]:
    """Where `mask` is first true: a number along one axis, a tuple along several."""
    index = tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))
    return index if len(index) > 1 else sum(index)


def feature(mask: np.ndarray, key: str | None, names: Names | None = None) -> str:
    """Name the features where `mask` is true, such as `'price'` or `feature 2 (and 3 more)`."""
    index, others = first_index(mask), int(np.sum(mask)) - 1
    label = f"feature {index}"
    if names and mask.shape == (len(names),):
        label = repr(names[np.argmax(mask)])
    return label + under(key) + (f" (and {others:,} more)" if others else "")


def check_names(names: Names, shape: tuple[int, ...], where: str) -> None:
    """Refuse names that are not one distinct string for each feature of a vector."""
    if shape != (len(names),) or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"the names{where} must be one string for each feature of a vector. "
            f"There are {len(names)}, for the shape {shape}"
        )
    if len(set(names)) < len(names):
        name, times = Counter(names).most_common(1)[0]
        raise ValueError(f"{times} features{where} have the name {name[:80]!r}. Rename them")


@dataclass(frozen=True, eq=False)
class Moments:
    """The population mean and variance of `count` rows, as read-only float64 arrays."""

    mean: np.ndarray
    var: np.ndarray
    count: float
    names: Names | None = None  # one for each feature of a vector

    def __post_init__(self) -> None:
        for name in ("mean", "var"):
            values = np.array(getattr(self, name), dtype=np.float64, order="C")
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        object.__setattr__(self, "count", float(self.count))
        if self.names is not None:  # NumPy's own strings become Python's, so that JSON takes them
            names = tuple(str(name) if isinstance(name, str) else name for name in self.names)
            object.__setattr__(self, "names", names)

    def check(self, where: str) -> None:
        """Refuse moments that no data could have given."""
        if self.mean.shape != self.var.shape:
            raise ValueError(
                f"the mean{where} has shape {self.mean.shape}, the variance {self.var.shape}"
            )
        if self.names is not None:
            check_names(self.names, self.mean.shape, where)
        for name, values in (("mean", self.mean), ("variance", self.var)):
            if (bad := ~np.isfinite(values)).any():
                raise ValueError(
                    f"the {name} of {feature(bad, None, self.names)}{where} is not finite. One "
                    "NaN or inf from the env does this for good; go back to an earlier checkpoint"
                )
        if (bad := self.var < 0).any():
            raise ValueError(f"the variance of {feature(bad, None, self.names)}{where} is negative")
        if not 0 <= self.count < np.inf:
            raise ValueError(f"the count{where} is {self.count}, which is negative or not finite")

    def plus(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together (Chan, Golub and LeVeque's update)."""
        count = self.count + other.count
        share, delta = other.count / count, other.mean - self.mean
        var = (1 - share) * self.var + share * other.var + share * (1 - share) * delta**2
        return Moments(self.mean + share * delta, var, count, self.names or other.names)

    def without_prior(self) -> "Moments":
        """Take out VecNormalize's starting guess, which shows as 0.0001 at the end of the count."""
        rows = round(self.count)
        if abs(self.count - rows - PRIOR_COUNT) > PRIOR_COUNT / 10:
            return self
        if rows == 0:
            return replace(self, count=0)
        mean = self.mean * self.count / rows
        squares = self.var * self.count - PRIOR_COUNT * (1 + mean**2 * rows / self.count)
        return Moments(mean, np.maximum(squares / rows, 0), rows, self.names)


PRIOR = Moments(np.zeros(()), np.ones(()), PRIOR_COUNT)


def pool(parts: list[Moments]) -> Moments:
    """The moments of all the rows behind `parts`. The first part, if none has seen a row."""
    seen = [moments for part in parts if (moments := part.without_prior()).count]
    return reduce(Moments.plus, seen) if seen else parts[0]
