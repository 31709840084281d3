"""`Statistics`: what a `VecNormalize` holds, as plain data, and what it does to an observation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from helpers.runtime.moments import PRIOR, Moments
from helpers.runtime.spaces import Shape, Space
from helpers.runtime.tables import checked_parts

CLIP_OBS, EPSILON = 10.0, 1e-8  # VecNormalize's defaults


def clip_shown(seen: Any) -> float | None:
    """The `clip_obs` that these normalized values show, if they show one.

    A normalized value is hardly ever a whole number of tenths, unless it was clipped to one.
    """
    largest = float(np.abs(seen).max())
    tenths = round(largest, 1)
    return tenths if 0 < tenths < np.inf and np.float32(tenths) == np.float32(largest) else None


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """They are not checked, so that damaged ones can be examined. A `Normalizer` is checked."""

    moments: Mapping[str | None, Moments]  # by Dict key, or under None for a Box
    clip_obs: float = CLIP_OBS
    epsilon: float = EPSILON
    norm_obs: bool = True
    # These are not used on observations. They let `wrap` resume training.
    returns: Moments = PRIOR
    norm_reward: bool = True
    clip_reward: float = 10.0
    gamma: float = 0.99
    training: bool = True
    observation_space: Space | None = None
    action_space: Space | None = None
    subclass: str = ""  # the VecNormalize subclass that they come from, if its formula may differ

    @property
    def mean(self) -> Any:
        """A read-only float64 array; a dict of them for Dict observations; `None` if there is none."""
        return self._by_key("mean")

    @property
    def var(self) -> Any:
        """The population variance, in the same form as `mean`."""
        return self._by_key("var")

    @property
    def count(self) -> Any:
        """How many observations the statistics have seen; a dict for Dict observations."""
        return self._by_key("count")

    @property
    def names(self) -> Any:
        """The features' names as a tuple; a dict of tuples for Dict observations; or `None`."""
        return self._by_key("names")

    @cached_property
    def shapes(self) -> dict[str | None, Shape]:
        """One observation's shape, by Dict key or under `None`. Empty if it is not known."""
        if self.observation_space:
            return self.observation_space.shapes
        return {key: moments.mean.shape for key, moments in self.moments.items()}

    @cached_property
    def _std(self) -> dict[str | None, np.ndarray]:
        return {key: np.sqrt(moments.var + self.epsilon) for key, moments in self.moments.items()}

    def fits(self, space: Space | None) -> bool:
        """Whether observations from `space` have the keys and shapes that these statistics expect."""
        if space is None:
            return not self.shapes
        return all(space.shapes.get(key) == shape for key, shape in self.shapes.items())

    def __call__(self, obs: Any) -> Any:
        """Normalize one observation or a batch. The input is left as it was.

        The result is an array. If the statistics have `names`, a DataFrame's columns or a Series'
        values are put in that order first.

        :raises ValueError: for a wrong shape, other columns, a missing key or a value that is not finite.
        """
        names = {key: moments.names for key, moments in self.moments.items()}
        parts = checked_parts(obs, self.shapes, names)
        for key, values in parts.items():
            if self.norm_obs and key in self.moments:
                scaled = (values - self.moments[key].mean) / self._std[key]
                parts[key] = np.clip(scaled, -self.clip_obs, self.clip_obs).astype(np.float32)
            else:
                parts[key] = values.copy()
        return parts.get(None, parts)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shapes.get(None, self.shapes)}, "
            f"count={self.count}, clip_obs={self.clip_obs}, norm_obs={self.norm_obs})"
        )

    def _by_key(self, name: str) -> Any:
        values = {key: getattr(moments, name) for key, moments in self.moments.items()}
        values = {key: value for key, value in values.items() if value is not None}
        return values.get(None, values or None)
