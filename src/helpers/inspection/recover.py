"""Read lost statistics off an off-policy model, which keeps its last input both raw and normalized.

Normalizing is a straight line for each feature, and each env gives one point on it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from helpers.inspection.recovery_report import CLIPPED, EXACT, ONE_VALUE, UNCONFIRMED, Recovery
from helpers.inspection.rules.evidence import Trace
from helpers.inspection.rules.need import sign_of_normalization
from helpers.inspection.saved.model_zip import ModelZip
from helpers.runtime import inert_pickle
from helpers.runtime.files import StrPath
from helpers.runtime.moments import Moments
from helpers.runtime.normalizer import Normalizer

DEFAULT_CLIP, EPSILON = 10.0, 1e-8  # VecNormalize's, which the model does not store
ROUNDING = float(np.finfo(np.float32).eps)  # the policy's input is stored as float32
TOLERANCE = 1e-4  # the largest relative error in a standard deviation that counts as exact
NO_LINE = (
    "The model's last raw and normalized observations do not lie on a rising line. Most likely it "
    "trained without VecNormalize, and needs no statistics. Otherwise, another wrapper changed "
    "them too."
)
SEARCH = "Give the env too (env=, or --env), and they can be estimated by playing."


class NotInTheModel(ValueError):
    """The model does not hold its statistics, so only a search can estimate them."""


class NoLine(NotInTheModel):
    """An off-policy model's last observations show no sign of `VecNormalize`."""


@dataclass(frozen=True, eq=False)
class Lines:
    """What the envs' points say about the features under one key. Each array has their shape."""

    raw: np.ndarray
    seen: np.ndarray
    """With `raw`, one point that the line passes through, unless the status is `CLIPPED`."""
    std: np.ndarray
    """1 where the points do not give it."""
    status: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.raw - self.seen * self.std


def recover_from_zip(
    path: StrPath, content: bytes | None = None, *, clip_obs: float | None = None
) -> Recovery:
    """The statistics that a SAC, TD3, DDPG or DQN zip holds. Nothing in the file is run.

    :param content: the file's bytes, if they are at hand.
    :param clip_obs: the wrapper's setting. By default 10, unless a clipped value shows another.
    :raises ValueError: with the reason, if the zip does not give a single feature.
    """
    about = ModelZip.read(path, content)
    result = recover_from_trace(about.trace(), about.data.get("gamma"), clip_obs)
    return replace(result, training_score=_training_score(about))


def recover_from_trace(trace: Trace, gamma: object, clip_obs: float | None) -> Recovery:
    """`recover_from_zip`, for a model that has been read."""
    lines, clip_obs = solve(trace, clip_obs)
    if not any(np.isin(part.status, [EXACT, UNCONFIRMED]).any() for part in lines.values()):
        cause = "trained on one env" if trace.n_envs == 1 else "saw the same values in every env"
        raise NotInTheModel(f"The model {cause}, and a line needs two points. {SEARCH}")
    statistics = {key: (part.mean, part.std) for key, part in lines.items()}
    status = {key: part.status for key, part in lines.items()}
    return Recovery(as_normalizer(statistics, trace, gamma, clip_obs), status)


def solve(trace: Trace, clip_obs: float | None) -> tuple[dict[str | None, Lines], float]:
    """The lines for each key that was normalized, and the value at which they were clipped."""
    if not trace.steps:
        raise ValueError("This model has not been trained, so it had no statistics.")
    if not trace.off_policy:
        raise NotInTheModel(
            f"Only an off-policy model, such as SAC, TD3 or DQN, holds its statistics. {SEARCH}"
        )
    if not trace.raw or not trace.seen:
        raise NotInTheModel(
            "The model has lost its last observation, as it does when it is loaded onto an env. "
            f"Use the zip that training saved. {SEARCH}"
        )
    pairs = {
        key: (raw, trace.seen[key])
        for key, raw in trace.raw.items()
        if key in trace.seen and raw.shape == trace.seen[key].shape
    }
    if len(pairs) < len(trace.raw):
        raise NotInTheModel(f"A wrapper reshaped the observations after VecNormalize. {SEARCH}")
    if not all(np.isfinite(pair).all() for pair in pairs.values()):
        raise ValueError("The model's last observation is not finite: its statistics were ruined.")
    pairs = {key: pair for key, pair in pairs.items() if not np.array_equal(*pair)}
    if not pairs:
        raise ValueError(
            "The model saw its last observation unchanged. It did not train on normalized "
            "observations, so there are no statistics to recover."
        )
    if clip_obs is None:
        clip_obs = _clip_in(max(float(np.abs(seen).max()) for _, seen in pairs.values()))
    # Without VecNormalize, the two fields hold consecutive observations. A third env exposes
    # that, but any two points lie on a line.
    doubtful = (
        trace.n_envs == 2
        and sign_of_normalization(trace) is None
        and all(_one_step_apart(*pair) for pair in pairs.values())
    )
    solved = UNCONFIRMED if doubtful else EXACT
    return {key: _fit(*pair, clip_obs, solved) for key, pair in pairs.items()}, clip_obs


def as_normalizer(
    statistics: Mapping[str | None, tuple[np.ndarray, np.ndarray]],
    trace: Trace,
    gamma: object,
    clip_obs: float,
) -> Normalizer:
    """Each key's mean and divisor, weighted so that resuming moves them as little as the lost ones."""
    # A divisor below the default's floor shows that the wrapper had a smaller epsilon.
    epsilon = min(EPSILON, *(float(np.min(std**2)) for _, std in statistics.values()))
    moments = {
        key: Moments(mean, std**2 - epsilon, trace.steps) for key, (mean, std) in statistics.items()
    }
    return Normalizer(
        moments,
        clip_obs=clip_obs,
        epsilon=epsilon,
        gamma=gamma if isinstance(gamma, float | int) else Normalizer.gamma,
        training=False,
        observation_space=trace.observation_space,
        action_space=trace.action_space,
    )


def _training_score(about: ModelZip) -> float | None:
    """The mean return of the last episodes, which the model keeps in a deque of dicts."""
    deque = about.value("ep_info_buffer")
    episodes = deque.appended if isinstance(deque, inert_pickle.Record) else []
    plain = inert_pickle.Decoder(len(about.pickled("ep_info_buffer"))).plain
    returns = [plain(episode.get("r")) for episode in episodes if isinstance(episode, dict)]
    numbers = [float(value) for value in returns if isinstance(value, int | float | np.number)]
    return float(np.mean(numbers)) if numbers else None


def _clip_in(largest: float) -> float:
    """A normalized value is hardly ever a round number, unless it was clipped to one."""
    if largest >= 1 and np.float32(largest) == np.float32(round(largest, 1)):
        return round(largest, 1)
    return DEFAULT_CLIP if largest < DEFAULT_CLIP else np.inf


def _one_step_apart(raw: np.ndarray, seen: np.ndarray) -> bool:
    """Whether half of the features changed by less than half of what separates the envs."""
    return bool(np.mean(np.abs(seen - raw).mean(axis=0) <= np.ptp(raw, axis=0) / 2) >= 0.5)


def _fit(raw: np.ndarray, seen: np.ndarray, clip_obs: float, solved: str) -> Lines:
    """Draw each feature's line through its lowest and its highest unclipped point."""
    inside = np.abs(seen) < np.float32(clip_obs)
    lowest = np.where(inside, raw, np.inf).argmin(axis=0, keepdims=True)
    highest = np.where(inside, raw, -np.inf).argmax(axis=0, keepdims=True)
    x0, x1, z0, z1 = (
        np.take_along_axis(a, i, 0)[0] for a in (raw, seen) for i in (lowest, highest)
    )

    noise = ROUNDING * np.maximum(np.abs(z0), np.abs(z1))
    apart = (x1 > x0) & (np.abs(z1 - z0) * TOLERANCE > noise)
    std = np.divide(x1 - x0, z1 - z0, out=np.ones_like(x0), where=apart)
    misses = np.abs(np.clip(z0 + (raw - x0) / std, -clip_obs, clip_obs) - seen)
    if (std < 0).any() or (apart & (misses > 0.01)).any():
        raise NoLine(f"{NO_LINE} {SEARCH}")
    status = np.where(apart, solved, np.where(inside.any(axis=0), ONE_VALUE, CLIPPED))
    return Lines(x0, z0, std, status)
