"""What statistics and a model remember of their past, whether they are live or in files."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from helpers.runtime.moments import PRIOR_COUNT, Moments, feature_label, first_index, under
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.spaces import Shape, Space

Batch = dict[str | None, np.ndarray]

# In standard deviations from the mean. An episode's first observation can be unusual, so it takes
# most features being far out, or one being very far out, to speak against statistics.
FAR, VERY_FAR = 10, 100
OFF_CENTRE, FLAT = 3, 1e-3  # a feature that varies, but by too little to be seen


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


def largest_difference(first: Batch, second: Batch) -> float:
    """Over the keys that both have in one shape. Infinite if there is none."""
    keys = [key for key in first if key in second and first[key].shape == second[key].shape]
    return float(max((np.abs(first[key] - second[key]).max() for key in keys), default=math.inf))


def same_batch(first: Batch, second: Batch) -> bool:
    """Whether both hold the very same observations."""
    return largest_difference(first, second) == 0


@dataclass(frozen=True, eq=False)
class Statistics:
    """The fields of a `Normalizer`, but unchecked, so that damaged statistics can be examined."""

    moments: Mapping[str | None, Moments]
    returns: Moments
    clip_obs: float
    epsilon: float
    clip_reward: float
    gamma: float
    norm_obs: bool
    norm_reward: bool
    training: bool
    observation_space: Space | None
    action_space: Space | None
    latest: Batch
    """The last raw observations that passed through the wrapper."""
    as_saved: bool = False
    """Whether they come straight from a file, so that nobody has set a flag since."""

    @classmethod
    def of(cls, norm: Normalizer, latest: Any = None) -> "Statistics":
        """The evidence in a `Normalizer`."""
        values = {each.name: getattr(norm, each.name) for each in fields(norm)}
        del values["subclass"]
        return cls(**values, latest=as_batch(latest))

    @property
    def count(self) -> float:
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
        return self.count >= 1 and abs(self.count % 1 - PRIOR_COUNT) < PRIOR_COUNT / 2

    @property
    def stepped(self) -> bool:
        """Whether they were updated by an env's steps, which also count for the returns."""
        return self.returns.count >= 1

    def distance(self, other: "Statistics") -> float:
        """The largest shift in a mean, in standard deviations, or in the log of a deviation."""
        gaps = [0.0]
        for key in {*self.moments, *other.moments}:
            ours, theirs = self.moments.get(key), other.moments.get(key)
            if not ours or not theirs or ours.mean.shape != theirs.mean.shape:
                return math.inf
            std, their_std = (np.sqrt(part.var + other.epsilon) for part in (ours, theirs))
            gaps.append(
                np.abs([(ours.mean - theirs.mean) / their_std, np.log(std / their_std)]).max()
            )
        return float(np.max(gaps))

    def ran_for(self, steps: int, n_envs: int) -> bool:
        """Whether they were updated for `steps` env steps, give or take a reset."""
        return any(abs(seen - steps) < 2 * n_envs + 1 for seen in (self.count, self.returns.count))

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
            if key not in seen:
                continue
            newest = seen[key][..., -scores.shape[-1] :]  # a frame stack keeps the newest last
            if newest.shape == scores.shape:
                gaps.append(np.abs(scores.clip(-self.clip_obs, self.clip_obs) - newest).max())
        return float(max(gaps)) if gaps else None


@dataclass(frozen=True, eq=False)
class Trace:
    """What training left in a model."""

    steps: int
    steps_at_start: int
    """`steps` when the last `learn` began."""
    n_envs: int
    on_policy: bool
    off_policy: bool
    raw: Batch
    """On-policy: raw observations from a reset under VecNormalize. Off-policy: the latest."""
    seen: Batch
    """The policy's latest input. Loading a model onto an env erases it."""
    at_rest: bool
    """Whether `learn` had finished. Inside a callback, `seen` is a step behind the env."""
    single_run: bool
    """Whether `steps` is known to cover all its training. `learn` restarts it by default."""
    observation_space: Space | None
    action_space: Space | None

    @classmethod
    def read(
        cls, get: Callable[[str], Any], observation_space: Space | None, action_space: Space | None
    ) -> "Trace":
        """Read the settings that `model.save` stores. `get` gives one by name, or `None`."""

        def number(name: str, default: float = 0) -> float:
            value = get(name)
            real = isinstance(value, int | float | np.number) and -1e18 < value < 1e18
            return float(value) if real else default

        raw, seen = as_batch(get("_last_original_obs")), as_batch(get("_last_obs"))
        n_envs = len(next(iter(raw.values()))) if raw else max(1, int(number("n_envs")))
        steps, on_policy = int(number("num_timesteps")), get("gae_lambda") is not None
        rounds = math.ceil(steps / (max(1, number("n_steps")) * n_envs))
        left = 1 - steps / max(1, number("_total_timesteps"))
        return cls(
            steps=steps,
            steps_at_start=int(number("_num_timesteps_at_start")),
            n_envs=n_envs,
            on_policy=on_policy,
            off_policy=get("learning_starts") is not None,
            raw=raw,
            seen=seen,
            at_rest=abs(number("_current_progress_remaining", math.inf) - left) < 1e-12,
            single_run=on_policy
            and get("target_kl") is None
            and number("_n_updates") <= rounds * number("n_epochs", 1),
            observation_space=observation_space,
            action_space=action_space,
        )


def parts_of(space: Space | None) -> dict[str | None, Space]:
    """The Box spaces in `space`, by Dict key or under `None`."""
    if space is None:
        return {}
    parts = space.parts.items() if space.kind == "Dict" else [(None, space)]
    return {key: part for key, part in parts if part.kind == "Box"}


def is_clip_box(space: Space, clip: float) -> bool:
    """Whether `space` runs from -clip to clip, as the space of normalized values does."""
    return bool(np.allclose([-space.low, space.high], clip))


def trained_inside_wrapper(trace: Trace, stats: Statistics) -> bool:
    """Whether the model's env normalized for itself, as `FrozenNormalize` does."""
    own, theirs = parts_of(trace.observation_space), parts_of(stats.observation_space)
    return bool(stats.moments) and all(
        key in own
        and is_clip_box(own[key], stats.clip_obs)
        and not (key in theirs and is_clip_box(theirs[key], stats.clip_obs))
        for key in stats.moments
    )


def unequal_settings(own: Statistics, other: Statistics, where: str) -> str | None:
    """The settings that change the policy's input, and are not in `other` as in training."""

    def settings(stats: Statistics) -> dict[str, Any]:
        if not (own.norm_obs and other.norm_obs):
            return {"norm_obs": stats.norm_obs}
        keys = sorted(key for key in stats.moments if key is not None)
        return {"norm_obs_keys": keys, "clip_obs": stats.clip_obs, "epsilon": stats.epsilon}

    ours, theirs = settings(own), settings(other)
    unequal = [
        f"{name} is {ours[name]} in training and {theirs[name]} in {where}"
        for name in ours
        if ours[name] != theirs[name]
    ]
    return f"{'; '.join(unequal)}. Syncing copies no setting." if unequal else None


def other_env(stats: Statistics, trace: Trace, by_bounds: bool) -> str | None:
    """Evidence that `stats` were gathered in an env with other spaces than the model's."""
    actions = trace.action_space
    if actions and stats.action_space and not actions.matches(stats.action_space):
        return f"were saved with the action space {stats.action_space}, not {actions}"
    saved = parts_of(stats.observation_space) if by_bounds else {}
    for key, space in parts_of(trace.observation_space).items():
        is_replaced = is_clip_box(space, stats.clip_obs) or len(space.shape) == 3  # by normalizing
        if key in saved and saved[key].shape == space.shape and not is_replaced:
            if not saved[key].matches(space):
                return f"were saved with the observation space {saved[key]}, not {space}"
    return None


def misfit(raw: Batch, stats: Statistics) -> str | None:
    """Evidence that `stats` do not describe these raw observations."""
    for key, scores in stats.scores(raw).items():
        distance, moments = np.median(np.abs(scores), axis=0), stats.moments[key]
        most_are_far = np.mean(distance > FAR) >= 0.5 and distance.size > 2
        if (far := distance > (FAR if most_are_far else VERY_FAR)).any():
            name = feature(far, key, moments)
            return f"{name} lies {distance[far][0]:,.0f} standard deviations from the mean"
        spread = np.ptp(scores, axis=0)
        if (flat := (distance > OFF_CENTRE) & (spread > 0) & (spread < FLAT)).any():
            return (
                f"{feature(flat, key, moments)} spans only {spread[flat][0]:.1g} standard "
                f"deviations, at {distance[flat][0]:.1f} from the mean"
            )
    return None


def could_feed(shapes: dict[str | None, Shape], space: Space) -> bool:
    """Whether stacking frames, transposing or picking a key can turn `shapes` into `space`."""
    if None in space.shapes:
        return any(_could_become(shape, space.shape) for shape in shapes.values())
    return all(
        key in space.shapes and _could_become(shape, space.shapes[key])
        for key, shape in shapes.items()
    )


def _could_become(shape: Shape, target: Shape) -> bool:
    if len(shape) != len(target) or 0 in shape:
        return False
    return any(
        all(new % old == 0 for old, new in zip(order, target, strict=True))
        and sum(old != new for old, new in zip(order, target, strict=True)) <= 1
        for order in (shape, shape[-1:] + shape[:-1])
    )
