"""`Statistics`: what a `VecNormalize` holds, as plain data, and what it does to an observation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from helpers.runtime.inert_pickle import fields_of
from helpers.runtime.moments import PRIOR, PRIOR_COUNT, Moments
from helpers.runtime.spaces import Shape, Space, describe_space
from helpers.runtime.tables import by_key, checked_parts, is_number

Batch = dict[str | None, np.ndarray]
CLIP_OBS, EPSILON = 10.0, 1e-8  # VecNormalize's defaults
SAME_STATISTICS = 1e-3  # in standard deviations; no policy notices a smaller difference
NUMBERS = ("clip_obs", "epsilon", "clip_reward", "gamma")
FLAGS = ("norm_obs", "norm_reward", "training")
SPACES = ("observation_space", "action_space")
SB3_CLASS = "common.vec_env.vec_normalize.VecNormalize"
# A subclass that has one of these of its own may give the model other observations.
_OBSERVATION_METHODS = {"reset", "step", "step_wait", "normalize_obs", "_normalize_obs"}


def own_formula(cls: type) -> bool:
    """Whether a class may give other observations than SB3's `VecNormalize` does."""
    for base in cls.__mro__:
        if f"{base.__module__}.{base.__name__}".endswith(SB3_CLASS):
            return False
        if _OBSERVATION_METHODS & vars(base).keys():
            break
    return True


def as_batch(obs: Any) -> Batch:
    """One observation for each env, by Dict key or under `None`. Empty if `obs` is anything else."""
    return {
        key: part.astype(np.float64)
        for key, part in by_key(obs).items()
        if isinstance(part, np.ndarray) and part.ndim and part.size and part.dtype.kind in "biuf"
    }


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
    # Evidence, which a `Normalizer` does not keep.
    latest: Batch = field(default_factory=dict)  # the last raw observations that the wrapper saw
    path: Path | None = None

    @classmethod
    def of(cls, source: Any) -> Self:
        """A copy of what a `VecNormalize`, or other `Statistics`, hold."""
        if not isinstance(source, Statistics):
            kind = type(source)
            subclass = f"{kind.__module__}.{kind.__qualname__}" if own_formula(kind) else ""
            source = from_attributes(vars(source), subclass)
        return cls(**{each.name: getattr(source, each.name) for each in fields(cls)})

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

    def distance(self, other: "Statistics") -> float:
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
        return replace(self, moments=moments)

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"latest": {}} | state)  # which pickles from before 0.3 lack

    def _by_key(self, name: str) -> Any:
        values = {key: getattr(moments, name) for key, moments in self.moments.items()}
        values = {key: value for key, value in values.items() if value is not None}
        return values.get(None, values or None)


def from_attributes(held: dict[str, Any], subclass: str = "") -> Statistics:
    """Read a VecNormalize's attributes or `model.statistics`. An absent setting has SB3's default."""
    held = {name: getattr(Statistics, name) for name in (*NUMBERS, *FLAGS)} | held
    settings = {name: numbers(held, name).item() for name in NUMBERS}
    for name in FLAGS:
        if held[name] not in (True, False):
            raise ValueError(f'its "{name}" must be true or false')
        settings[name] = bool(held[name])
    if not settings["training"] and held.get("norm_reward_in_training") is True:
        settings["norm_reward"] = True  # `wrap` turned it off for evaluation
    running = held["obs_rms"] if settings["norm_obs"] else held.get("obs_rms")
    running = {} if running is None else by_key(running)
    if None not in running and held.get("norm_obs_keys") is not None:  # older releases have none
        running = {key: running[key] for key in held["norm_obs_keys"] if running}
    return Statistics(
        {key: _moments(each) for key, each in running.items()},
        returns=_moments(held["ret_rms"]),
        observation_space=describe_space(held.get("observation_space")),
        action_space=describe_space(held.get("action_space")),
        subclass=subclass,
        latest=as_batch(held.get("old_obs")),
        **settings,
    )


def numbers(held: dict[str, Any], name: str) -> np.ndarray:
    """A field as float64. JSON has no infinity, so it spells that "inf" and "-inf"."""
    cells = np.asarray(held[name], object if isinstance(held[name], list | str) else None)
    if cells.dtype.kind not in "biuf":
        if not all(is_number(cell) or cell in ("inf", "-inf") for cell in cells.ravel()):
            raise ValueError(f'its "{name}" must hold numbers only, in rows of equal length')
    return cells.astype(np.float64)


def _moments(running: Any) -> Moments:
    held = running if isinstance(running, dict) else fields_of(running)
    mean, var, count = (numbers(held, name) for name in ("mean", "var", "count"))
    if not isinstance(held.get("names"), list | None):
        raise ValueError("its names are not a list")
    return Moments(mean, var, count.item(), held.get("names"))
