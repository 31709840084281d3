"""`Normalizer`: what `VecNormalize` does to an observation, as a frozen value."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from helpers.runtime import policy_format, stats_format
from helpers.runtime.extras import needs_extra
from helpers.runtime.files import (
    MAX_BYTES,
    StrPath,
    explaining,
    parse_json,
    read_limited,
    replacing,
)
from helpers.runtime.fitting import fit_moments, given_moments
from helpers.runtime.moments import ASSUMED_COUNT, Moments, feature, pool, under
from helpers.runtime.statistics import CLIP_OBS, EPSILON, NUMBERS, Statistics
from helpers.runtime.tables import column_order
from helpers.runtime.trace import read_statistics


@dataclass(frozen=True, eq=False, repr=False)
class Normalizer(Statistics):
    """A frozen copy of normalization statistics and their settings. It needs NumPy alone.

    Make one with `from_vec_env`, `load`, `from_arrays`, `fit` or `merge`, then call it on an
    observation or a batch. The result equals `VecNormalize.normalize_obs` bit for bit.
    """

    def __post_init__(self) -> None:
        if self.subclass:
            raise ValueError(
                f"these statistics come from {self.subclass}, a subclass of VecNormalize that may "
                "have its own formula, and a Normalizer has only SB3's. Use that class itself. If "
                "its formula is SB3's, give its obs_rms.mean and .var to Normalizer.from_arrays"
            )
        if not (self.clip_obs > 0 and self.clip_reward >= 0):
            raise ValueError(
                f"clip_obs ({self.clip_obs}) and clip_reward ({self.clip_reward}) must be positive"
            )
        if not (0 <= self.epsilon < math.inf and math.isfinite(self.gamma)):
            raise ValueError(
                f"epsilon ({self.epsilon}) must be 0 or more, and gamma ({self.gamma}) finite"
            )
        if list(self.moments) != [None] and not all(isinstance(key, str) for key in self.moments):
            raise ValueError("the observation keys must all be strings")
        is_dict = self.observation_space is not None and self.observation_space.kind == "Dict"
        if self.norm_obs and not self.moments and not is_dict:
            raise ValueError("norm_obs is on, but there are no observation statistics")
        for key, moments in self.moments.items():
            moments.check(under(key))
            if self.norm_obs and self.shapes.get(key) != moments.mean.shape:
                raise ValueError(
                    f"the statistics{under(key)} have shape {moments.mean.shape}, "
                    f"which does not fit the space {self.observation_space}"
                )
            if self.epsilon == 0 and not moments.var.all():
                name = feature(moments.var == 0, key, moments.names)
                raise ValueError(f"{name} has variance 0, as has epsilon")
        self.returns.check(" of the returns")

    @classmethod
    def of(cls, source: Any) -> Self:
        """Check the statistics of `source`, and make them ready for use."""
        stats = Statistics.of(source)
        with explaining(f"Cannot use {stats.where}"):
            return super().of(replace(stats, latest={}, path=None))

    @classmethod
    def from_vec_env(cls, venv: Any) -> "Normalizer":
        """Copy the statistics of the `VecNormalize` that is anywhere in `venv`'s wrapper stack.

        :raises ValueError: for none, for two, and for a subclass that may have its own formula.
        """
        found, layer = [], venv
        while layer is not None:
            if any(base.__name__ == "VecNormalize" for base in type(layer).__mro__):
                found.append(layer)
            layer = getattr(layer, "__dict__", {}).get("venv")
        if not found:
            raise ValueError(
                f"There is no VecNormalize in this {type(venv).__name__}. Pass the env that the "
                "model trained on, or read a saved file with Normalizer.load."
            )
        if len(found) > 1:
            raise ValueError(
                "This env has more than one VecNormalize, so it normalizes twice. Keep one."
            )
        return cls.of(found[0])

    @classmethod
    def load(cls, path: StrPath) -> "Normalizer":
        """Read statistics from a file of any of four kinds. Nothing in the file is run.

        :param path: JSON from `save`, SB3's `.pkl` of any age, a model zip that holds
            `model.statistics`, or an `.npz` from `export_policy`. An `.npz` gives those of one raw
            frame; its `var` includes epsilon, and its `count` is taken as 10,000.
        :raises ValueError: for a damaged file, a zip whose statistics are absent, stale or against
            its last input, and a `VecNormalize` subclass that may have its own formula.
        """
        return cls.from_bytes(read_limited(path, any_zip=True), name=str(path))

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the data") -> "Normalizer":
        """Like `load`, for a file's content. Errors call it `name`."""
        if data.startswith(b"PK") and b"header.npy" in data:
            with explaining(f"Cannot read statistics from {name}"):
                return cls.of(policy_format.decode(data).statistics())
        return cls.of(read_statistics(name, data, current=True))

    @classmethod
    def from_arrays(
        cls,
        mean: Any,
        var: Any,
        count: Any = ASSUMED_COUNT,
        names: Any = None,
        *,
        clip_obs: float = CLIP_OBS,
        epsilon: float = EPSILON,
        gamma: float = 0.99,
        clip_reward: float = 10.0,
        norm_obs: bool = True,
        norm_reward: bool = True,
        training: bool = True,
    ) -> "Normalizer":
        """Take statistics that were computed elsewhere. The keywords are `VecNormalize`'s.

        :param mean: an array of one observation's shape, or a dict of them for Dict observations.
        :param var: the variance, not the standard deviation, in the same form.
        :param count: how many observations they stand for. It changes no result of a call: it is
            their weight in `merge`, and against new observations after `wrap(venv, training=True)`.
        :param names: a string for each feature of a vector, or a dict of such lists. By default,
            the index of `mean` if that is a Series.
        """
        return cls(
            given_moments(mean, var, count, names),
            clip_obs=clip_obs,
            epsilon=epsilon,
            gamma=gamma,
            clip_reward=clip_reward,
            norm_obs=norm_obs,
            norm_reward=norm_reward,
            training=training,
        )

    @classmethod
    def fit(
        cls,
        rows: Any,
        *,
        shape: Any = None,
        clip_obs: float = CLIP_OBS,
        epsilon: float = EPSILON,
        gamma: float = 0.99,
    ) -> "Normalizer":
        """Compute statistics from data, in float64 and constant memory, with no prior.

        :param rows: an array of shape (rows, features...), a table such as a DataFrame, a dict of
            those, or an iterable of any of them. In an iterable, a one-dimensional item is one
            row, and any other is a batch. A table's columns give the `names`, and later tables
            are put in the first one's order.
        :param shape: one observation's shape, or a dict of shapes. Give it when each item of an
            iterable is one observation with several axes, such as an image. A list of 8 or more
            unnamed matrices of one shape could be observations or batches, so it always needs this.
        :param gamma: the discount that `wrap` gives to reward scaling; use the algorithm's.
        """
        return cls(fit_moments(rows, shape), clip_obs, epsilon, gamma=gamma)

    @classmethod
    def merge(cls, parts: Iterable["Normalizer"]) -> "Normalizer":
        """The statistics of all the data that `parts` have seen, as `fit` would give for it.

        The prior in statistics that came from a `VecNormalize` is taken out first. Named
        features are matched by name, and come in the order of the first part that has names.
        """
        parts = list(parts) if isinstance(parts, Iterable) else []
        if not parts or not all(isinstance(part, Normalizer) for part in parts):
            raise ValueError("merge needs a list of one or more Normalizer objects.")
        first = parts[0]
        for number, part in enumerate(parts):
            for name, value in _settings(part).items():
                if value != (wanted := _settings(first)[name]):
                    raise ValueError(
                        f"Cannot merge: {name} is {wanted} in part 0 and {value} in part {number}."
                    )
        moments = {
            key: pool(_in_one_order([part.moments[key] for part in parts], key))
            for key in first.moments
        }
        return replace(first, moments=moments, returns=pool([part.returns for part in parts]))

    def save(self, path: StrPath) -> None:
        """Write versioned JSON. An existing file is replaced whole or not at all."""
        if str(path).lower().endswith((".pkl", ".zip")):
            raise ValueError(
                f"save writes JSON, which SB3 would not read as {path}. Use .json, or wrap(venv).save."
            )
        data = stats_format.encode(self).encode()
        try:
            parse_json(data[:MAX_BYTES])
        except ValueError:
            raise ValueError(
                "These statistics are too large for JSON. Save SB3's pickle, which "
                'Normalizer.load reads too: norm.wrap(venv).save("vecnormalize.pkl").'
            ) from None
        with replacing(path) as draft:
            draft.write_bytes(data)

    def wrap(self, venv: Any, training: bool = False) -> Any:
        """Put a real `VecNormalize` with these statistics around `venv`.

        :param training: `False` freezes the statistics and leaves rewards raw. `True` goes on
            updating them, and scales rewards if they were scaled before.
        """
        with needs_extra("Normalizer.wrap"):
            from helpers.runtime.vec_normalize import wrap  # here, so that the rest needs no SB3

        return wrap(self, venv, training)


def _settings(norm: Normalizer) -> dict[str, Any]:
    """What must be equal for statistics to be merged."""
    names = (*NUMBERS, "norm_obs", "norm_reward")
    shapes = {key: moments.mean.shape for key, moments in norm.moments.items()}
    return {"shapes": shapes} | {name: getattr(norm, name) for name in names}


def _in_one_order(parts: list[Moments], key: str | None) -> list[Moments]:
    """`parts` with their features in the order of the first that has names."""
    names = next((part.names for part in parts if part.names), None)
    if names is None:
        return parts
    ordered = []
    for number, part in enumerate(parts):
        order = column_order(part.names or names, names, f" of part {number}{under(key)}")
        ordered.append(Moments(part.mean[order], part.var[order], part.count, names))
    return ordered
