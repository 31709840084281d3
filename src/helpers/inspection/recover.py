"""Read lost statistics off an off-policy model, which keeps its last input both raw and normalized.

Normalizing is a straight line for each feature, and each env gives one point on it.
"""

from dataclasses import dataclass, replace

import numpy as np

from helpers.inspection.evidence import Answer, need
from helpers.inspection.recovery_report import (
    CLIPPED,
    EXACT,
    ONE_VALUE,
    UNCONFIRMED,
    Layout,
    Recovery,
)
from helpers.runtime.files import StrPath
from helpers.runtime.model_zip import ModelZip
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import CLIP_OBS, clip_shown
from helpers.runtime.trace import Trace

ROUNDING = float(np.finfo(np.float32).eps)  # the policy's input is stored as float32
TOLERANCE = 1e-4  # the largest relative error in a standard deviation that counts as exact
SEARCH = "Give the env too (env=, or --env), and they can be estimated by playing."
NO_LINE = (
    "The model's last raw and normalized observations do not lie on a rising line. Most likely it "
    "trained without VecNormalize, and needs no statistics. Otherwise, another wrapper changed "
    "them too."
)


class NotInTheModel(ValueError):
    """The model does not hold its statistics, so only a search can estimate them."""


@dataclass(frozen=True, eq=False)
class Lines:
    """What the envs' points say. Each array has shape (features,)."""

    raw: np.ndarray
    seen: np.ndarray
    """With `raw`, one point that the line passes through, unless the status is `CLIPPED`."""
    std: np.ndarray
    """1 where the points do not give it."""
    status: np.ndarray
    clip_obs: float

    @property
    def solved(self) -> np.ndarray:
        return np.isin(self.status, [EXACT, UNCONFIRMED])


def recover_from_zip(
    path: StrPath, content: bytes | None = None, *, clip_obs: float | None = None
) -> Recovery:
    """The statistics that a zip holds. Nothing in the file is run.

    :param content: the file's bytes, if they are at hand.
    :param clip_obs: the wrapper's setting. By default 10, unless a clipped value shows another.
    :raises ValueError: with the reason, if the zip does not give a single feature.
    """
    return recover_from_trace(Trace.of(ModelZip.read(path, content)), clip_obs)


def recover_from_trace(trace: Trace, clip_obs: float | None) -> Recovery:
    """`recover_from_zip`, for a model that has been read."""
    layout, lines = solve(trace, clip_obs)
    if not lines.solved.any():
        cause = "trained on one env" if trace.n_envs == 1 else "shows one value of each feature"
        raise NotInTheModel(f"The model {cause}, and a line needs two points. {SEARCH}")
    mean = lines.raw - lines.seen * lines.std
    return Recovery.of(trace, layout, mean, lines.std, lines.status, lines.clip_obs)


def solve(trace: Trace, clip_obs: float | None) -> tuple[Layout, Lines]:
    """The keys that were normalized, and their features' lines."""
    if clip_obs is not None and not clip_obs > 0:
        raise ValueError(f"clip_obs must be positive, not {clip_obs}.")
    if not trace.steps:
        raise ValueError("This model has not been trained, so it had no statistics.")
    if trace.inside and trace.inside.norm_obs and not trace.objection:
        norm = Normalizer.of(trace.inside)
        layout = Layout({key: part.mean.shape for key, part in norm.moments.items()})
        mean, std = layout.join(norm.mean), np.sqrt(layout.join(norm.var) + norm.epsilon)
        return layout, Lines(mean, 0 * mean, std, np.full(mean.shape, EXACT), norm.clip_obs)
    if (verdict := need(trace)).answer is Answer.PROVED:
        raise ValueError(f"There are no statistics to recover. {verdict.reason}")
    layout = _changed_keys(trace)
    raw, seen = layout.join(trace.raw), layout.join(trace.seen)
    if not np.isfinite([raw, seen]).all():
        raise ValueError("The model's last observation is not finite: its statistics were ruined.")
    lines = _lines(raw, seen, clip_shown(seen) or clip_obs)
    # Without VecNormalize the two fields hold consecutive observations, which can lie on a line
    # too. So the wrapper must show itself: by an input out of bounds, or by its cast to float32.
    if verdict.answer is Answer.AGAINST or _was_cast(trace, layout):
        return layout, lines
    return layout, replace(lines, status=np.where(lines.solved, UNCONFIRMED, lines.status))


def _changed_keys(trace: Trace) -> Layout:
    if not trace.off_policy:
        raise NotInTheModel(
            f"Only an off-policy model, such as SAC, TD3 or DQN, holds its statistics. {SEARCH}"
        )
    if not trace.raw or not trace.seen:
        raise NotInTheModel(
            "The model has lost its last observation, as it does when it is loaded onto an env. "
            f"Use the zip that training saved. {SEARCH}"
        )
    if any(np.shape(trace.seen.get(key, ())) != raw.shape for key, raw in trace.raw.items()):
        raise NotInTheModel(f"A wrapper reshaped the observations after VecNormalize. {SEARCH}")
    changed = {k: raw.shape[1:] for k, raw in trace.raw.items() if (raw != trace.seen[k]).any()}
    if not changed:
        raise ValueError("There are no statistics to recover. The model's last input was raw.")
    return Layout(changed)


def _was_cast(trace: Trace, layout: Layout) -> bool:
    raw, seen = (layout.join(trace.get(name)) for name in ("_last_original_obs", "_last_obs"))
    return bool(seen.dtype == np.float32 != raw.dtype)


def _lines(raw: np.ndarray, seen: np.ndarray, clip_obs: float | None) -> Lines:
    """Unless `clip_obs` is known, the largest value may have been clipped, and proves nothing."""
    largest = float(np.abs(seen).max())
    if clip_obs is not None:
        if largest > np.float32(clip_obs):
            raise ValueError(f"clip_obs cannot have been {clip_obs}: the model saw {largest:g}.")
        return _fit(raw, seen, clip_obs)
    without = _fit(raw, seen, largest)
    try:
        lines = _fit(raw, seen, CLIP_OBS if largest < CLIP_OBS else np.inf)
    except NotInTheModel:  # it is off its line, so it was clipped
        return without
    doubtful = lines.solved & ~without.solved
    return replace(lines, status=np.where(doubtful, UNCONFIRMED, lines.status))


def _fit(raw: np.ndarray, seen: np.ndarray, clip_obs: float) -> Lines:
    """Draw each feature's line through its lowest and its highest unclipped point."""
    inside, features = np.abs(seen) < np.float32(clip_obs), np.arange(raw.shape[1])
    lowest = np.where(inside, raw, np.inf).argmin(axis=0), features
    highest = np.where(inside, raw, -np.inf).argmax(axis=0), features
    x0, x1, z0, z1 = raw[lowest], raw[highest], seen[lowest], seen[highest]

    noise = ROUNDING * np.maximum(np.abs(z0), np.abs(z1))
    apart = (x1 > x0) & (np.abs(z1 - z0) * TOLERANCE > noise)
    std = np.divide(x1 - x0, z1 - z0, out=np.ones_like(x0), where=apart)
    misses = np.abs(np.clip(z0 + (raw - x0) / std, -clip_obs, clip_obs) - seen)
    allowed = 4 * noise + 2 * TOLERANCE * np.abs(seen - z0) * ~inside
    if (std < 0).any() or (apart & (misses > allowed)).any():
        raise NotInTheModel(f"{NO_LINE} {SEARCH}")
    status = np.where(apart, EXACT, np.where(inside.any(axis=0), ONE_VALUE, CLIPPED))
    return Lines(x0, z0, std, status, clip_obs)
