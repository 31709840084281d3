"""Statistics as evidence: unchecked, with where they came from and the last input that they saw."""

import dataclasses
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from helpers.runtime import inert_pickle, statistics, stats_format
from helpers.runtime.files import StrPath, as_path, read_limited
from helpers.runtime.model_zip import ModelZip, subclass_in
from helpers.runtime.moments import PRIOR_COUNT, Moments, feature_label, first_index, under
from helpers.runtime.normalizer import Normalizer

Batch = dict[str | None, np.ndarray]
SAME_STATISTICS = 1e-3  # in standard deviations; no policy notices a smaller difference


def as_batch(obs: Any) -> Batch:
    """One observation for each env, by Dict key or under `None`. Empty if `obs` is anything else."""
    parts = obs if isinstance(obs, Mapping) else {None: obs}
    return {
        key: part.astype(np.float64)
        for key, part in parts.items()
        if isinstance(part, np.ndarray) and part.ndim and part.size and part.dtype.kind in "biuf"
    }


def feature(mask: np.ndarray, key: str | None, moments: Moments | None = None) -> str:
    """Name the features where `mask` is true, such as `feature 2 (and 3 more)`."""
    others = int(np.sum(mask)) - 1
    label = feature_label(first_index(mask), moments.names if moments else None) + under(key)
    return f"{label} (and {others:,} more)" if others else label


@dataclass(frozen=True, eq=False, repr=False)
class Statistics(statistics.Statistics):
    """Statistics that may go with a model. Even damaged ones can be examined."""

    latest: Batch = field(default_factory=dict)
    """The last raw observations that passed through the wrapper."""
    path: Path | None = None

    @classmethod
    def of(cls, source: Any) -> Self:
        """A copy of what a `VecNormalize` or a `Normalizer` holds."""
        if isinstance(source, statistics.Statistics):
            return cls(**_fields(source))
        found = stats_format.from_attributes(vars(source))
        if stats_format.own_formula(type(source)):
            found["subclass"] = f"{type(source).__module__}.{type(source).__qualname__}"
        return cls(**found, latest=as_batch(vars(source).get("old_obs")))

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """The statistics in a `.pkl` or `.json` file, or inside a model zip, stale or not."""
        path = as_path(path)
        about = ModelZip.read(path) if path.is_file() and zipfile.is_zipfile(path) else None
        content = b"" if about else read_limited(path)
        try:
            if about:
                found = about.statistics or about.current_statistics()  # which says why not
                return cls(**found, subclass=subclass_in(about.record), path=path)
            stats = cls(**stats_format.decode(content), latest=_latest(content), path=path)
            parts = (*stats.moments.values(), stats.returns)
            if any(p.mean.shape != p.var.shape or not 0 <= p.count < 1e18 for p in parts):
                raise ValueError("its means, variances and counts do not fit each other")
        except ValueError as error:
            raise ValueError(f"Cannot read statistics from {path}: {error}.") from None
        return stats

    @property
    def normalizer(self) -> Normalizer:
        """The statistics, ready for use. Damaged ones, and a subclass's, are refused."""
        try:
            return Normalizer(**_fields(self))
        except ValueError as error:
            raise ValueError(f"Cannot use {self.where}: {error}.") from None

    @property
    def where(self) -> str:
        """What a message calls them."""
        return f"the statistics in {self.path}" if self.path else "the statistics"

    @property
    def observed(self) -> float:
        """How many observations they have seen, resets included."""
        return max((moments.count for moments in self.moments.values()), default=0.0)

    @property
    def untouched(self) -> bool:
        """Whether they are still a new wrapper's mean of 0 and variance of 1."""
        parts = list(self.moments.values()) or [self.returns]
        return all(not part.mean.any() and (part.var == 1).all() for part in parts)

    @property
    def gathered(self) -> bool:
        """Whether a VecNormalize counted them, unlike those fitted to data or set by hand."""
        return self.observed >= 1 and abs(self.observed % 1 - PRIOR_COUNT) < PRIOR_COUNT / 2

    def distance(self, other: statistics.Statistics) -> float:
        """The largest shift in a mean, in standard deviations, or in the log of a deviation."""
        gaps = [0.0]
        for key in {*self.moments, *other.moments}:
            ours, theirs = self.moments.get(key), other.moments.get(key)
            if not ours or not theirs or ours.mean.shape != theirs.mean.shape:
                return math.inf
            std, their_std = (np.sqrt(part.var + other.epsilon) for part in (ours, theirs))
            shifts = [(ours.mean - theirs.mean) / their_std, np.log(std / their_std)]
            gaps.append(np.abs(shifts).max(initial=0))
        return float(np.max(gaps))

    def scores(self, raw: Batch) -> Batch:
        """`raw` in standard deviations from the mean, unclipped, for the keys that fit."""
        with np.errstate(all="ignore"):
            return {
                key: (raw[key] - part.mean) / np.sqrt(part.var + self.epsilon)
                for key, part in self.moments.items()
                if key in raw and raw[key].shape[1:] == part.mean.shape
            }

    def gap(self, raw: Batch, seen: Batch) -> float | None:
        """How far `raw`, once normalized, is from `seen`. `None` if they cannot be compared."""
        gaps = []
        for key, scores in self.scores(raw).items():
            # A frame stack keeps the newest frame last.
            newest = seen[key][..., -scores.shape[-1] :] if key in seen else None
            if newest is not None and newest.shape == scores.shape:
                gaps.append(np.abs(scores.clip(-self.clip_obs, self.clip_obs) - newest).max())
        return float(np.max(gaps)) if gaps else None

    def one_step_earlier(self) -> Self:
        """The statistics before `latest` was counted: in a callback, the model is a step behind."""
        moments = dict(self.moments)
        for key, now in self.moments.items():
            rows = self.latest.get(key)
            if rows is not None and rows.shape[1:] == now.mean.shape and now.count > len(rows):
                moments[key] = now.plus(Moments(rows.mean(axis=0), rows.var(axis=0), -len(rows)))
        return dataclasses.replace(self, moments=moments)


def _fields(stats: statistics.Statistics) -> dict[str, Any]:
    names = (each.name for each in dataclasses.fields(statistics.Statistics))
    return {name: getattr(stats, name) for name in names}


def _latest(content: bytes) -> Batch:
    if not content.startswith(b"\x80"):  # JSON keeps no observation
        return {}
    plain = inert_pickle.Decoder(len(content)).plain
    obs = plain(inert_pickle.parse(content).fields.get("old_obs"))
    return as_batch({k: plain(v) for k, v in obs.items()} if isinstance(obs, dict) else obs)
