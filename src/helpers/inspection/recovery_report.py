"""Recovered statistics, with how each feature's were found and how well the model plays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from helpers.runtime.normalizer import Normalizer

EXACT = "exact"
ESTIMATED = "estimated"
UNCONFIRMED = "unconfirmed"
ONE_VALUE = "one value"
CLIPPED = "clipped"
_MEANINGS = {
    ESTIMATED: "chosen for how well the model plays. The lost values may be far from these.",
    UNCONFIRMED: "exact if the model trained under VecNormalize, which these two envs cannot show.",
    ONE_VALUE: "the envs showed one unclipped value, so the scale is a placeholder. That is "
    "harmless for a constant feature. Otherwise, give the env, to search for it.",
    CLIPPED: "clipped in every env, so both numbers are placeholders. Give the env, to search.",
}
_MOST_ROWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """What `recover_statistics` found. Print it for a table by feature."""

    normalizer: Normalizer
    status: Mapping[str | None, np.ndarray]
    """A word for each feature, such as "exact" or "estimated", by Dict key or under `None`."""
    score: float | None = None
    """The mean return with these statistics, on episodes that played no part in choosing them."""
    training_score: float | None = None
    """The mean return of the last training episodes, exploration included, as the model stores it."""
    steps: int = 0
    """The env steps that were taken."""
    interrupted: bool = False
    """Whether Ctrl-C ended the search."""
    doubt: str = ""
    """Why the model may need no statistics at all, if there is a reason to think so."""

    @property
    def exact_features(self) -> Any:
        """Whether each feature is exact: booleans, in the form of `normalizer.mean`."""
        masks = {key: words == EXACT for key, words in self.status.items()}
        return masks.get(None, masks)

    @property
    def exact(self) -> bool:
        """Whether every feature is exact, to the rounding of the float32 that the model stores."""
        return all((words == EXACT).all() for words in self.status.values())

    def __repr__(self) -> str:
        words = [str(word) for part in self.status.values() for word in part.flat]
        lines = [
            f"Exact: all {len(words):,} features."
            if self.exact
            else f"Not exact: {len(words) - words.count(EXACT):,} of {len(words):,} features.",
            *self._table(len(words)),
            *(f"{word.capitalize()}: {text}" for word, text in _MEANINGS.items() if word in words),
            f"The model stores neither clip_obs, taken as {self.normalizer.clip_obs:g}, nor the "
            "reward statistics, which only training needs.",
            f"Mean return: {_score(self.score, 'not measured')} with these statistics, "
            f"{_score(self.training_score, 'not stored')} at the end of training.",
        ]
        if self.steps:
            lines.append(
                f"{'Stopped after' if self.interrupted else 'Took'} {self.steps:,} env steps."
            )
        if self.doubt:
            lines.append(self.doubt)
        return "\n".join(lines)

    def _table(self, features: int) -> list[str]:
        rows = [f"{'feature':<16} {'mean':>12} {'std':>12}  status"]
        for key, words in self.status.items():
            moments = self.normalizer.moments[key]
            for index, word in zip(range(_MOST_ROWS + 1 - len(rows)), words.flat, strict=False):
                name = str(index) if key is None else f"{key}[{index}]"
                mean, std = moments.mean.flat[index], moments.var.flat[index] ** 0.5
                rows.append(f"{name:<16} {mean:>12.6g} {std:>12.6g}  {word}")
        if features > _MOST_ROWS:
            rows.append(f"and {features - _MOST_ROWS:,} more")
        return rows


def _score(value: float | None, otherwise: str) -> str:
    if value is None:
        return otherwise
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
