"""Recovered statistics, with how each feature's were found and how well the model plays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from helpers.runtime import inert_pickle
from helpers.runtime.moments import Moments
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.spaces import Shape
from helpers.runtime.staleness import number
from helpers.runtime.statistics import EPSILON
from helpers.runtime.trace import Trace

EXACT = "exact"
ESTIMATED = "estimated"
UNCONFIRMED = "unconfirmed"
ONE_VALUE = "one value"
CLIPPED = "clipped"
_MEANINGS = {
    ESTIMATED: "chosen for the return that they give. The lost values may be far from these.",
    UNCONFIRMED: "right if the model trained under VecNormalize and its largest input was not "
    "clipped. The model cannot prove both. Giving clip_obs settles the second.",
    ONE_VALUE: "the envs showed one unclipped value, so the scale is a placeholder. That is "
    "harmless for a constant feature. Otherwise, give the env, to search for it.",
    CLIPPED: "clipped in every env, so both numbers are placeholders. Give the env, to search.",
}
FAR_BELOW = 0.2  # as a share of the training score
_MOST_ROWS = 40


@dataclass(frozen=True)
class Layout:
    """Lays the normalized keys of an observation end to end. A Box has the one key `None`."""

    shapes: dict[str | None, Shape]

    def join(self, parts: Any) -> np.ndarray:
        """From an observation or a batch, to shape (..., features)."""
        parts = parts if isinstance(parts, Mapping) else {None: parts}
        flat = [
            parts[key].reshape(*parts[key].shape[: parts[key].ndim - len(shape)], -1)
            for key, shape in self.shapes.items()
        ]
        return np.concatenate(flat, axis=-1)

    def split(self, values: np.ndarray) -> dict[str | None, np.ndarray]:
        """The reverse of `join`."""
        parts, start = {}, 0
        for key, shape in self.shapes.items():
            end = start + math.prod(shape)
            parts[key] = values[..., start:end].reshape((*values.shape[:-1], *shape))
            start = end
        return parts


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """What `recover_statistics` found. Print it for a table by feature."""

    normalizer: Normalizer
    """Frozen on purpose, so training on with them leaves them as they are."""
    status: Mapping[str | None, np.ndarray]
    """A word for each feature, such as "exact" or "estimated", by Dict key or under `None`."""
    training_score: float | None
    """The mean return of the last training episodes, exploration included, as the model stores it."""
    score: float | None = None
    """The mean return with these statistics."""
    steps: int = 0
    """The env steps that were taken."""
    interrupted: bool = False
    """Whether Ctrl-C ended the search."""
    doubt: str = ""
    """Why the model may need no statistics at all, if there is a reason to think so."""

    @classmethod
    def of(
        cls,
        trace: Trace,
        layout: Layout,
        mean: np.ndarray,
        std: np.ndarray,
        status: np.ndarray,
        clip_obs: float,
    ) -> "Recovery":
        """From arrays of shape (features,). The lost wrapper's epsilon becomes part of `var`."""
        epsilon = min(EPSILON, float(np.min(std**2)))
        means, variances = layout.split(mean), layout.split(std**2 - epsilon)
        normalizer = Normalizer(
            {key: Moments(means[key], variances[key], trace.steps) for key in means},
            clip_obs=clip_obs,
            epsilon=epsilon,
            gamma=number(trace.get("gamma"), Normalizer.gamma),
            training=False,
            observation_space=trace.observation_space,
            action_space=trace.action_space,
        )
        return cls(normalizer, layout.split(status), training_score(trace))

    @property
    def exact_features(self) -> Any:
        """Whether each feature is exact: booleans, in the form of `normalizer.mean`."""
        masks = {key: words == EXACT for key, words in self.status.items()}
        return masks.get(None, masks)

    @property
    def exact(self) -> bool:
        """Whether every mean and divisor is proved, to the rounding of the model's float32."""
        return all((words == EXACT).all() for words in self.status.values())

    def __repr__(self) -> str:
        words = [str(word) for part in self.status.values() for word in part.flat]
        score, target = self.score, self.training_score
        lines = [
            f"Exact: all {len(words):,} features."
            if self.exact
            else f"Not exact: {len(words) - words.count(EXACT):,} of {len(words):,} features.",
            *self._table(len(words)),
            *(f"{word.capitalize()}: {text}" for word, text in _MEANINGS.items() if word in words),
            f"clip_obs is taken as {self.normalizer.clip_obs:g}. The reward statistics, which only "
            "training needs, are not recovered.",
            f"Mean return: {_score(score, 'not measured')} with these statistics, "
            f"{_score(target, 'not stored')} at the end of training.",
        ]
        if score is not None and target is not None and score < target - FAR_BELOW * abs(target):
            lines.append(
                "The agent is still far below its training score. Check that this is the env of "
                "training, then try more steps or another seed, or train on with these statistics."
            )
        if self.steps:
            ending = "Stopped after" if self.interrupted else "Took"
            lines.append(f"{ending} {self.steps:,} env steps.")
        return "\n".join([*lines, self.doubt]).strip()

    def _table(self, features: int) -> list[str]:
        rows = [f"{'feature':<7} {'mean':>10} {'std':>10} status"]
        for key, words in self.status.items():
            moments = self.normalizer.moments[key]
            for index, word in zip(range(_MOST_ROWS + 1 - len(rows)), words.flat, strict=False):
                name = str(index) if key is None else f"{key}[{index}]"
                mean, std = moments.mean.flat[index], moments.var.flat[index] ** 0.5
                rows.append(f"{name:<7} {mean:>10.5g} {std:>10.5g} {word}")
        if features > _MOST_ROWS:
            rows.append(f"and {features - _MOST_ROWS:,} more")
        return rows


def training_score(trace: Trace) -> float | None:
    """The mean return of the last episodes, which the model keeps in a deque of dicts."""
    deque = trace.get("ep_info_buffer")
    episodes = deque.appended if isinstance(deque, inert_pickle.Record) else deque or []
    returns = [number(each.get("r")) for each in episodes if isinstance(each, dict)]
    return float(np.mean(returns)) if returns else None


def _score(value: float | None, otherwise: str) -> str:
    if value is None:
        return otherwise
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
