"""The evidence for and against: does a model need statistics, and are these its own?"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

import numpy as np

from helpers.inspection.soundness import not_finite
from helpers.runtime import staleness
from helpers.runtime.moments import feature
from helpers.runtime.spaces import Shape
from helpers.runtime.statistics import SAME_STATISTICS, Batch, Statistics
from helpers.runtime.trace import Trace, parts_of

ONE_STEP = 50  # one step moves a normalized value by up to this many times its share of all steps
MUCH_LATER = 1.1  # times the model's steps; evaluating on the training env adds less
# In standard deviations from the mean. An episode's first observation can be unusual, so it takes
# most features being far out, or one being very far out, to speak against statistics.
FAR, VERY_FAR = 10, 100

Own = Statistics | Literal[False] | None
"""What a model is known to have trained with: these statistics, none, or it is not known."""


class Answer(Enum):
    """What the evidence says. "Not disproved" is `OPEN`."""

    PROVED = auto()
    OPEN = auto()
    AGAINST = auto()


@dataclass(frozen=True)
class Verdict:
    """An answer, the evidence as a sentence, and for `AGAINST` the code of its finding."""

    answer: Answer
    reason: str
    code: str = ""


def need(trace: Trace) -> Verdict:
    """The verdict on using no statistics at all."""
    record = staleness.record_of(trace.get)
    if record.get("normalized") is False and staleness.is_as_stamped(trace.get):
        return Verdict(Answer.PROVED, "It was saved as a model that needs none.")
    if trace.inside and trace.inside.norm_obs:
        return _against("stats-missing", "The model holds statistics for its observations.")
    boxes = parts_of(trace.observation_space)
    if trace.observation_space and all(box.is_image for box in boxes.values()):
        return Verdict(Answer.PROVED, "It observes only images or discrete values, as they come.")
    if not trace.steps:
        return Verdict(Answer.OPEN, "The model records 0 steps, as after set_parameters.")
    if not trace.raw and not trace.off_policy:
        return Verdict(Answer.PROVED, "The model trained without VecNormalize.")
    pairs = {
        key: (trace.raw[key], trace.seen[key])
        for key, box in boxes.items()
        if key in trace.raw and key in trace.seen
        if trace.raw[key].shape == trace.seen[key].shape == (trace.n_envs, *box.shape)
    }
    for key, pair in pairs.items():
        raw_left, seen_left = (((x < boxes[key].low) | (x > boxes[key].high)).any() for x in pair)
        if seen_left and not raw_left:
            reason = "The model trained on normalized observations: its last input lay outside "
            return _against("stats-missing", f"{reason}its env's bounds.")
    if not trace.off_policy:
        reason = "The model trained under VecNormalize, so it needs statistics unless that had "
        return Verdict(Answer.OPEN, f"{reason}norm_obs=False.")
    if len(pairs) == len(boxes) and all(_is_unchanged(trace, key) for key in pairs):
        return Verdict(Answer.PROVED, "The model's last input was a raw observation.")
    return Verdict(Answer.OPEN, "This off-policy model does not show whether it was normalized.")


def weigh(trace: Trace, stats: Statistics, own: Own = None) -> Verdict:
    """The verdict on `stats`, by the strongest evidence that there is.

    :param own: what the model trained with. By default, its `statistics` if they are current.
    """
    if own is None and not trace.objection:
        own = trace.inside
    with np.errstate(all="ignore"):
        if damaged := not_finite(stats, stats.where):
            return _against(damaged.code, damaged.message)
        if shapes := _other_shapes(trace, stats):
            return _against("stats-foreign", shapes)
        if own is not None:
            return _against_own(stats, own)
        if not stats.norm_obs or not stats.moments:
            return _rewards_only(trace, stats)
        return _by_history(trace, stats)


def _other_shapes(trace: Trace, stats: Statistics) -> str | None:
    """Evidence that no frame stack, transpose or choice of a key could fit `stats` to the model."""
    space = trace.observation_space
    shapes = {key: moments.mean.shape for key, moments in stats.moments.items()}
    if space is None or not stats.norm_obs or not shapes:
        return None
    if space.parts:
        fits = all(_could_become(shape, space.shapes.get(key)) for key, shape in shapes.items())
    else:
        fits = any(_could_become(shape, space.shape) for shape in shapes.values())
    if fits:
        return None
    return (
        f"The model's observation space is {space}, and {stats.where} have the shape "
        f"{shapes.get(None, shapes)}."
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
    return f"{'; '.join(unequal)}." if unequal else None


def misfit(raw: Batch, stats: Statistics) -> str | None:
    """Evidence that `stats` do not describe these raw observations."""
    for key, scores in stats.scores(raw).items():
        distance = np.median(np.abs(scores), axis=0)
        most_are_far = np.mean(distance > FAR) >= 0.5 and distance.size > 2
        if (far := distance > (FAR if most_are_far else VERY_FAR)).any():
            name = feature(far, key, stats.moments[key].names)
            return f"{name} lies {distance[far][0]:,.0f} standard deviations from the mean"
    return None


def _against(code: str, reason: str) -> Verdict:
    return Verdict(Answer.AGAINST, reason, code)


def _is_unchanged(trace: Trace, key: str | None) -> bool:
    """Whether an off-policy model's last input under `key` cannot have come from VecNormalize."""
    raw, seen, stored = trace.raw[key], trace.seen[key], trace.get("_last_obs")
    is_double = (stored if key is None else stored[key]).dtype == np.float64
    if is_double and trace.get("_num_timesteps_at_start") is not None:
        return True  # the releases that have this attribute normalize to float32
    unclipped = (seen != 0) & (np.abs(seen) < np.abs(seen).max())
    return np.array_equal(raw, seen) or bool((unclipped & (raw == seen)).any())


def _against_own(stats: Statistics, own: Statistics | Literal[False]) -> Verdict:
    if own is False:
        if not stats.norm_obs:
            return Verdict(Answer.PROVED, "The observations stay raw, as in training.")
        return _against("stats-unexpected", "The model trained on raw observations.")
    if unequal := unequal_settings(own, stats, stats.where):
        return _against("eval-settings", unequal)
    if not stats.norm_obs or (distance := stats.distance(own)) < SAME_STATISTICS:
        return Verdict(Answer.PROVED, "They equal the statistics that the model trained with.")
    code = "stats-foreign" if stats.observed == own.observed else "stats-other-step"
    is_new = stats.untouched or (stats.gathered and stats.returns.count < 1)
    return _against(
        "stats-new" if is_new else code,
        f"The model's own statistics have seen {own.observed:,.0f} observations, and {stats.where} "
        f"{stats.observed:,.0f}. They differ by up to {distance:.2g} standard deviations.",
    )


def _rewards_only(trace: Trace, stats: Statistics) -> Verdict:
    without = need(trace)
    if trace.is_reproduced_by(stats) or without.answer is Answer.PROVED:
        return Verdict(Answer.PROVED, "They scale rewards alone, as in training.")
    return Verdict(without.answer, f"{without.reason} These have norm_obs=False.", without.code)


def _by_history(trace: Trace, stats: Statistics) -> Verdict:
    if trace.is_reproduced_by(stats):
        return Verdict(Answer.PROVED, "They reproduce the last input that the model saw.")
    if (without := need(trace)).answer is Answer.PROVED:
        if trace.has_bounds_of(stats) and not stats.untouched:
            return Verdict(Answer.OPEN, "The model's env may have normalized for itself.")
        return _against("stats-unexpected", f"{without.reason} These would change its inputs.")
    if stats.untouched:
        return _against("stats-new", f"Every mean is 0 and every variance is 1 in {stats.where}.")
    if not trace.steps:
        return without
    actions = trace.action_space
    if actions and stats.action_space and not actions.matches(stats.action_space):
        reason = f"The model acts in {actions}, and {stats.where} are for {stats.action_space}."
        return _against("stats-foreign", reason)
    if far := misfit(trace.raw, stats):
        reason = f"In raw observations that the model keeps from training, {far} of {stats.where}."
        return _against("stats-foreign", reason)
    keys = trace.seen.keys() & stats.moments.keys()
    top = max((np.abs(trace.seen[key]).max() for key in keys), default=0)
    if np.float32(top) > np.float32(stats.clip_obs) and not stats.subclass:
        reason = f"The model's last input reached {top:.3g}, beyond clip_obs={stats.clip_obs:g}."
        return _against("eval-settings", reason)
    if not stats.gathered:
        return Verdict(Answer.OPEN, "They were fitted or recovered, and so carry no proof.")
    if not (trace.on_policy or trace.off_policy):
        return Verdict(Answer.OPEN, "This algorithm keeps too little of its training.")
    doubt = Verdict(Answer.OPEN, "Nothing speaks against them, but another run's could look alike.")
    return _by_count(trace, stats) or _by_last_input(trace, stats) or doubt


def _by_count(trace: Trace, stats: Statistics) -> Verdict | None:
    """A wrapper counts each step for the returns and the observations, and a reset for the latter."""
    steps, counted = trace.steps, stats.returns.count
    one_reset = _was_reset_once(trace, stats)
    counts = f"The model is at step {steps:,}, and {stats.where} have seen {counted:,.0f} steps."
    if counted < 1 and stats.observed < 4 * trace.n_envs + 1:
        return _against("stats-new", f"{counts} Their wrapper is new, and was only reset.")
    if counted < 1:
        return None  # fed to obs_rms.update by hand
    if stats.path and stats.path.stem.endswith(f"_vecnormalize_{steps}_steps"):
        return None  # CheckpointCallback saved them at this step, whatever they have counted
    if abs(counted - steps) < trace.n_envs + 0.5:
        if one_reset and (stale := staleness.why_stale(trace.get, stats)):
            if not trace.single_run and abs(counted - steps) < 0.5:
                return _against("stats-other-step", f"They are from an earlier run: {stale}.")
        return None
    if counted < steps or one_reset or (trace.single_run and counted > MUCH_LATER * steps):
        return _against("stats-other-step", counts)
    return None  # another call of learn, or an evaluation, explains the rest


def _by_last_input(trace: Trace, stats: Statistics) -> Verdict | None:
    """For statistics that do not reproduce the last input: would the model's own have had to?"""
    gap = stats.gap(trace.raw if trace.off_policy else stats.latest, trace.seen)
    if gap is None or stats.subclass:
        return None
    same_step = _was_reset_once(trace, stats) and abs(stats.returns.count - trace.steps) < 0.5
    if trace.off_policy:
        is_exact = same_step and (trace.at_rest or (stats.training and stats.latest))
        if is_exact or gap > ONE_STEP * trace.n_envs / stats.observed:
            reason = f"The model's last input is {gap:.2g} standard deviations from what "
            return _against("stats-foreign", f"{reason}{stats.where} make of it.")
    elif same_step and trace.at_rest and stats.training:  # a frozen one sees inputs uncounted
        reason = f"The count is right, but {stats.where} saw another last observation than the "
        return _against("stats-foreign", f"{reason}model did. They are from another run.")
    return None


def _was_reset_once(trace: Trace, stats: Statistics) -> bool:
    return abs(stats.observed - stats.returns.count - trace.n_envs) < 0.5


def _could_become(shape: Shape, target: Shape | None) -> bool:
    if target is None or len(shape) != len(target) or 0 in shape:
        return False
    return any(
        all(new % old == 0 for old, new in zip(order, target, strict=True))
        and sum(old != new for old, new in zip(order, target, strict=True)) <= 1
        for order in (shape, shape[-1:] + shape[:-1])
    )
