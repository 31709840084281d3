"""Do these statistics belong to this model? `judge` answers for every entry point."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal

import numpy as np

from helpers.inspection.rules import evidence, need
from helpers.inspection.rules.evidence import Statistics, Trace
from helpers.runtime.findings import Finding, Result, Severity, Undecided

# The first four are in standard deviations.
SAME_INPUT = 1e-4  # float32 rounding stays well below it
SAME_STATISTICS = 1e-3  # no policy notices a smaller difference
SETTLED_DRIFT = 0.01  # how far statistics still move between a callback and a save, late in a run
FAR_OFF = 0.5  # a miss that no other step of the same run is likely to explain
EARLY_DRIFT = 50  # early on they move more: by up to this many batches' share of all steps
MUCH_LATER = 1.1  # times the model's steps; evaluating on the training env adds less
YOUNG = 0.1  # of the model's steps; a new wrapper has seen less after an evaluation
FEW_RESETS = 4  # a wrapper that has seen no more than this many batches was only reset

Known = Statistics | Literal[False] | None
"""What a model is known to have trained with: these statistics, none, or it is not known."""


class Answer(StrEnum):
    """The verdicts. `check` and `diagnose` report them, and `choose_statistics` acts on them."""

    OWN = "its own"
    CANNOT_TELL = "cannot tell"
    DOUBTFUL = "from another step, or doubtful"
    NOT_OWN = "not its own"
    NONE_NEEDED = "it needs none"
    MAYBE_MISSING = "none found, and it may need them"
    MISSING = "none found, and it needs them"


@dataclass(frozen=True)
class Verdict:
    """An answer with its evidence, and the finding that it makes, if it makes one."""

    answer: Answer
    reason: str = ""
    code: str = ""
    severity: Severity = "warning"

    def result(self, fix: str = "") -> Result | None:
        """The finding, or the sentence on what could not be checked."""
        if self.code:
            return Finding(self.code, self.severity, self.reason, fix)
        return Undecided(self.reason) if self.reason else None


def judge(
    trace: Trace, stats: Statistics | None, where: str, known: Known = None, in_use: bool = False
) -> Verdict:
    """Weigh the evidence, strongest first.

    :param stats: the statistics on offer, or `None` if there are none.
    :param where: what messages call the place that they come from.
    :param in_use: the model has just trained under these very statistics.
    """
    with np.errstate(all="ignore"):
        if stats is None:
            return _without_statistics(trace, where, known)
        pair = _Pair(trace, stats, where, known, in_use)
        return next(verdict for rule in _RULES if (verdict := rule(pair)))


def _without_statistics(trace: Trace, where: str, known: Known) -> Verdict:
    if known is False or (known and not known.norm_obs):
        return Verdict(Answer.NONE_NEEDED)
    sign = need.sign_of_normalization(trace)
    if known:
        sign = "error", "The model's own env has statistics for its observations."
    if sign:
        reason = f"{sign[1]} But its statistics are missing from {where}."
        return Verdict(Answer.MISSING, reason, "stats-missing", sign[0])
    if doubt := need.why_it_cannot_show(trace):
        return Verdict(Answer.MAYBE_MISSING, f"Whether the model needs statistics: {doubt}.")
    return Verdict(Answer.NONE_NEEDED)


@dataclass(frozen=True)
class _Pair:
    """The rules. Each gives a verdict, or `None` to leave the question to the next in `_RULES`."""

    trace: Trace
    stats: Statistics
    where: str
    known: Known
    in_use: bool

    @cached_property
    def gap(self) -> float | None:
        """How far the statistics are from reproducing the policy's last input."""
        raw = self.trace.raw if self.trace.off_policy else self.stats.latest
        return self.stats.gap(raw, self.trace.seen)

    @property
    def same_input(self) -> bool:
        return self.gap is not None and self.gap < SAME_INPUT

    @property
    def disproved(self) -> bool:
        """An off-policy model keeps one observation both raw and as the policy saw it."""
        drift = SETTLED_DRIFT + EARLY_DRIFT * self.trace.n_envs / self.trace.steps
        return self.trace.off_policy and self.gap is not None and self.gap > drift

    @property
    def young(self) -> bool:
        return self.stats.gathered and self.stats.count < YOUNG * self.trace.steps

    @property
    def right_count(self) -> bool:
        return self.stats.gathered and self.stats.ran_for(self.trace.steps, self.trace.n_envs)

    @property
    def only_reset(self) -> bool:
        n_envs = max(self.trace.n_envs, *map(len, self.stats.latest.values()), 1)
        return (
            self.stats.gathered
            and not self.stats.stepped
            and self.stats.count < FEW_RESETS * n_envs + 1
        )

    @property
    def precomputed(self) -> bool:
        """Fitted, set by hand, or fed to `obs_rms.update`."""
        return not self.stats.gathered or not (
            self.stats.stepped or self.only_reset or self.right_count
        )

    @property
    def one_reset(self) -> bool:
        """A reset counts for observations and not for returns, so one run leaves this difference."""
        return abs(self.stats.count - self.stats.returns.count - self.trace.n_envs) < 0.5

    @property
    def counts(self) -> str:
        return (
            f"The model has trained for {self.trace.steps:,} steps, and the statistics in "
            f"{self.where} have seen {self.stats.count:,.0f} observations."
        )

    def foreign(self, reason: str, severity: Severity = "error") -> Verdict:
        if self.precomputed:  # they are meant to come from elsewhere
            return Verdict(Answer.DOUBTFUL, reason, "stats-foreign")
        return Verdict(Answer.NOT_OWN, reason, "stats-foreign", severity)

    def restarted_on_resuming(self) -> Verdict | None:
        trace, stats = self.trace, self.stats
        fewer = stats.gathered and stats.count < trace.steps - 2 * trace.n_envs
        since = stats.ran_for(trace.steps - trace.steps_at_start, trace.n_envs)
        if not (fewer and since and stats.training and (self.in_use or self.same_input)):
            return None
        return Verdict(
            Answer.DOUBTFUL if self.young else Answer.OWN,  # in time the weights adapt to them
            f"Training resumed at step {trace.steps_at_start:,} under a new VecNormalize, so the "
            f"statistics in {self.where} cover only the steps since then.",
            "stats-new",
            "note" if stats.as_saved else "warning",
        )

    def trained_under_them(self) -> Verdict | None:
        if not self.in_use:
            return None
        if self.stats.norm_obs and self.stats.untouched:  # a new wrapper, frozen from the start
            return Verdict(Answer.OWN, f"{self.counts} They are untrained.", "stats-new", "error")
        return Verdict(Answer.OWN)

    def against_known(self) -> Verdict | None:
        known, stats = self.known, self.stats
        if known is False and stats.norm_obs:
            reason = f"The model's env gives raw observations, and {self.where} normalizes them."
            return Verdict(Answer.NOT_OWN, reason, "stats-unexpected", "error")
        if not known:
            return None
        if unequal := evidence.unequal_settings(known, stats, self.where):
            return Verdict(Answer.NOT_OWN, unequal, "eval-settings", "error")
        if not stats.norm_obs or stats.distance(known) < SAME_STATISTICS:
            return Verdict(Answer.OWN)
        by_history = judge(self.trace, stats, self.where)
        if by_history.code:
            return by_history
        reason = (
            f"The statistics in {self.where} have seen {stats.count:,.0f} observations, and the "
            f"model's own {known.count:,.0f}. They differ by up to {stats.distance(known):.2g} "
            "standard deviations."
        )
        if stats.count == known.count:
            return self.foreign(reason)
        return Verdict(Answer.DOUBTFUL, reason, "stats-other-step")

    def rewards_only(self) -> Verdict | None:
        if self.stats.norm_obs and self.stats.moments:
            return None
        sign = need.sign_of_normalization(self.trace)
        if evidence.same_batch(self.stats.latest, self.trace.seen) or not self.trace.raw:
            return Verdict(Answer.OWN)
        if sign and sign[0] == "error":
            reason = f"{sign[1]} But {self.where} has norm_obs=False."
            return Verdict(Answer.NOT_OWN, reason, "stats-missing", "error")
        doubt = f"Whether training had norm_obs=False, as {self.where} has: the model does not say."
        return Verdict(Answer.CANNOT_TELL, doubt)

    def wrong_shape(self) -> Verdict | None:
        space = self.trace.observation_space
        shapes = {key: moments.mean.shape for key, moments in self.stats.moments.items()}
        if space is None or evidence.could_feed(shapes, space):
            return None
        reason = (
            f"The statistics in {self.where} have shape {shapes.get(None, shapes)}, and the "
            f"model's observation space is {space}."
        )
        return Verdict(Answer.NOT_OWN, reason, "stats-foreign", "error")

    def no_history(self) -> Verdict | None:
        if not self.trace.steps:
            cause = "the model records 0 steps, as a new one does, or one filled by set_parameters"
        elif self.stats.count == self.trace.steps:
            cause = "they were recovered or fitted"
        elif self.stats.untouched or not evidence.trained_inside_wrapper(self.trace, self.stats):
            return None
        else:
            cause = "the model's env normalized for itself, and hid its raw values"
        return Verdict(
            Answer.CANNOT_TELL, f"Whether the right statistics are in {self.where}: {cause}."
        )

    def trained_raw(self) -> Verdict | None:
        trace, stats = self.trace, self.stats
        if trace.off_policy:  # without a wrapper, its two observations are one step apart
            apart = evidence.largest_difference(trace.raw, trace.seen)
            is_raw = (
                self.disproved and (self.gap or 0) > max(apart, FAR_OFF) and not self.precomputed
            )
        else:
            is_raw = not trace.raw and not self.same_input
        if not is_raw:
            return None
        return Verdict(
            Answer.NOT_OWN,
            f"The model trained for {trace.steps:,} steps on raw observations, but {self.where} "
            "normalizes them.",
            "stats-unexpected",
            "error" if stats.untouched or stats.as_saved else "warning",
        )

    def untouched(self) -> Verdict | None:
        if not self.stats.untouched:
            return None
        reason = (
            f"The model has trained for {self.trace.steps:,} steps, but the statistics in "
            f"{self.where} are untrained: every mean is 0 and every variance is 1."
        )
        return Verdict(Answer.NOT_OWN, reason, "stats-new", "error")

    def reproduces_last_input(self) -> Verdict | None:
        return Verdict(Answer.OWN) if self.same_input else None

    def new_wrapper(self) -> Verdict | None:
        stats = self.stats
        if not self.young or self.precomputed:
            return None
        could_be_checkpoint = stats.as_saved and self.one_reset
        if self.only_reset or (stats.training and not could_be_checkpoint):
            reason = f"{self.counts} They are nearly untrained: the wrapper is new."
            return Verdict(Answer.NOT_OWN, reason, "stats-new")
        causes = "They were saved or frozen much earlier, or the wrapper was new."
        return Verdict(Answer.DOUBTFUL, f"{self.counts} {causes}", "stats-new")

    def other_spaces(self) -> Verdict | None:
        # Gymnasium has corrected the bounds of some envs, so alone they prove little.
        by_bounds = self.stats.as_saved and not self.right_count
        found = evidence.other_env(self.stats, self.trace, by_bounds)
        return self.foreign(f"The statistics in {self.where} {found}.") if found else None

    def raw_values_misfit(self) -> Verdict | None:
        if not (misfit := evidence.misfit(self.trace.raw, self.stats)):
            return None
        return self.foreign(
            f"The model keeps raw observations from its training. In them, {misfit} of the "
            f"statistics in {self.where}.",
            "error" if self.disproved or self.saved_at_rest else "warning",
        )

    def other_clip(self) -> Verdict | None:
        clip, parts = self.stats.clip_obs, self.trace.seen.keys() & self.stats.moments.keys()
        top = np.float32(max((np.abs(self.trace.seen[key]).max() for key in parts), default=0))
        # A standardized value is a round number only where it was clipped.
        was_clipped = top > 0 and top == np.float32(round(float(top), 1)) and not self.precomputed
        if top > np.float32(clip) or (was_clipped and top < np.float32(clip)):
            reason = (
                f"The model's last input {'was clipped at' if was_clipped else 'reached'} "
                f"{top:.3g}, and {self.where} has clip_obs={clip:g}."
            )
            return Verdict(Answer.NOT_OWN, reason, "eval-settings", "error")
        return None

    def other_step(self) -> Verdict | None:
        trace, stats = self.trace, self.stats
        if self.precomputed or self.right_count or not (trace.on_policy or trace.off_policy):
            return None  # ARS resets for each episode, so its counts never agree
        if trace.off_policy and self.gap is not None and not self.disproved and not trace.at_rest:
            return None
        reason = f"{self.counts} In a pair saved at one step they differ by {trace.n_envs}."
        if self.disproved or (self.one_reset and stats.as_saved and stats.training):
            return Verdict(Answer.DOUBTFUL, reason, "stats-other-step", "error")
        if (
            self.one_reset
            or stats.count < trace.steps
            or (trace.single_run and stats.count > MUCH_LATER * trace.steps)
        ):
            return Verdict(Answer.DOUBTFUL, reason, "stats-other-step")
        reason += " Calling learn more than once, or evaluating, also explains it."
        return Verdict(Answer.CANNOT_TELL, reason, "stats-other-step", "note")

    @property
    def saved_at_rest(self) -> bool:
        """Whether statistics from the same run would have had to reproduce the last input."""
        trace, stats = self.trace, self.stats
        same_step = self.one_reset and abs(stats.returns.count - trace.steps) < 0.5
        # A frozen wrapper sees new observations without counting them.
        is_comparable = trace.off_policy or (trace.on_policy and stats.training)
        return self.gap is not None and trace.at_rest and same_step and is_comparable

    def other_run(self) -> Verdict | None:
        if self.disproved or (self.saved_at_rest and self.trace.off_policy):
            return self.foreign(
                "The model keeps its last observation both raw and as the policy saw it. The "
                f"statistics in {self.where} miss that by {self.gap:.2g} standard deviations."
            )
        if not self.saved_at_rest:
            return None
        return self.foreign(
            f"The statistics in {self.where} have the right count, but the last observation that "
            "they saw is not the last that the model saw. They seem to be from another run.",
            "warning",
        )

    def nothing_against(self) -> Verdict:
        trace, stats = self.trace, self.stats
        if trace.off_policy and (
            self.gap is not None or evidence.same_batch(trace.raw, stats.latest)
        ):
            return Verdict(Answer.OWN)
        if self.precomputed:
            cause = "they were precomputed"
        elif (trace.on_policy or trace.off_policy) and not trace.seen:
            cause = (
                "the model's last input is gone, as after loading it onto an env, so another "
                "run's could look the same. Run vecnorm check on the files that training saved"
            )
        elif trace.on_policy or trace.off_policy:
            cause = "another run of the same length on a similar env would look the same"
        else:
            cause = "this algorithm keeps too little of its training"
        return Verdict(
            Answer.CANNOT_TELL, f"Whether the right statistics are in {self.where}: {cause}."
        )


_RULES = (
    _Pair.restarted_on_resuming,
    _Pair.trained_under_them,
    _Pair.against_known,
    _Pair.rewards_only,
    _Pair.wrong_shape,
    _Pair.no_history,
    _Pair.trained_raw,
    _Pair.untouched,
    _Pair.reproduces_last_input,
    _Pair.other_spaces,
    _Pair.new_wrapper,
    _Pair.raw_values_misfit,
    _Pair.other_clip,
    _Pair.other_step,
    _Pair.other_run,
    _Pair.nothing_against,
)
