"""Is something wrong with the statistics themselves? Findings come without their fix."""

from collections.abc import Iterator

import numpy as np

from helpers.runtime.findings import Finding
from helpers.runtime.moments import PRIOR_COUNT, feature
from helpers.runtime.statistics import Batch, Statistics

# An outlier blows a standard deviation up to many times a feature's ordinary size.
BLOWN_UP, BEYOND_DOUBT = 1e3, 1e8  # the second needs no pattern of spikes to confirm it
RARE = 1 / 20  # of all observations; more spikes than that are the feature's real range
UNUSUAL = 5  # standard deviations, which ordinary values stay within
ENOUGH_ROWS = 100  # in fewer, a feature may be constant by chance


def not_finite(stats: Statistics, where: str) -> Finding | None:
    """Find observation statistics that no data could have given."""
    for key, moments in stats.moments.items() if stats.norm_obs else ():
        mean, var = moments.mean, moments.var
        if (bad := ~np.isfinite(mean) | ~np.isfinite(var)).any():
            cause = "One NaN or inf observation does this for good."
        elif (
            bad := (var < 0) | (stats.gathered and var.any() and np.array_equal(mean, var))
        ).any():
            cause = "VecNormalize never writes that: a mean seems to be stored as the variance."
        else:
            continue
        values = f"mean {mean[bad][0]:.3g} and variance {var[bad][0]:.3g}"
        message = f"In {where}, {feature(bad, key, moments.names)} has {values}. {cause}"
        return Finding("stats-not-finite", "error", message)
    return None


def damage(stats: Statistics, sample: Batch, where: str) -> Finding | None:
    """Find values that are not finite, or a variance that an outlier has blown up.

    :param sample: more raw observations, to show each feature's ordinary size.
    """
    if ruined := not_finite(stats, where):
        return ruined
    if not np.isfinite([stats.returns.mean, stats.returns.var]).all():
        return Finding(
            "stats-not-finite",
            "error" if stats.norm_reward else "note",
            f"In {where}, the variance of the returns is {stats.returns.var}, so scaled rewards "
            "are useless. One NaN or inf reward does this for good.",
        )
    for key, moments in stats.moments.items():
        sizes = [
            row
            for batch in (stats.latest, sample)
            if key in batch and batch[key].shape[1:] == moments.mean.shape
            for row in np.abs(batch[key])
        ]
        std = np.sqrt(np.abs(moments.var))
        with np.errstate(all="ignore"):
            # An outlier among the samples would hide itself, so leave out any that could be it.
            ordinary = [np.where(size < UNUSUAL * std, size, 0) for size in sizes]
            usual = np.max([np.ones_like(std), *ordinary], axis=0)
            # If k equal spikes dwarf all other values, this comes out as k.
            spikes = moments.count * moments.mean**2 / (moments.var + moments.mean**2)
        whole = (np.abs(spikes - spikes.round()) < 1e-3) & (spikes > 0.5)
        rare = spikes < RARE * moments.count
        bad = (std > BLOWN_UP * usual) & rare & (whole | (std > BEYOND_DOUBT * usual))
        if stats.norm_obs and bad.any():
            return Finding(
                "stats-outlier",
                "warning",
                f"In {where}, {feature(bad, key, moments.names)} has a standard deviation of {std[bad][0]:.2g}, "
                "in the pattern that a few huge observations leave. Its ordinary values all "
                "normalize to nearly the same number, so the policy cannot see it.",
            )
    return None


def constant_features(stats: Statistics, raw: Batch, where: str) -> Iterator[Finding]:
    """Find features that never varied: a note, or a warning if one has moved in `raw`."""
    scores = stats.scores(raw)
    for key, moments in stats.moments.items():
        if not stats.norm_obs or moments.count < ENOUGH_ROWS:
            continue
        rounding = 1e-13 * moments.mean**2 + 1e-9 * PRIOR_COUNT / moments.count
        constant = moments.without_prior().var <= rounding
        furthest = np.abs(scores[key]).max(axis=0) if key in scores else np.zeros(constant.shape)
        if (moved := constant & (furthest > UNUSUAL)).any():
            yield Finding(
                "constant-feature",
                "warning",
                f"In {where}, {feature(moved, key, moments.names)} was always {moments.mean[moved][0]:.4g} in "
                f"training and has now moved by {furthest[moved][0]:,.0f} standard deviations. "
                "The policy has only ever seen 0 there.",
            )
        elif constant.any():
            reach = stats.clip_obs * np.sqrt(moments.var[constant][0] + stats.epsilon)
            yield Finding(
                "constant-feature",
                "note",
                f"In {where}, {feature(constant, key, moments.names)} never varied. That is harmless while it "
                f"stays put, but a change of {reach:.2g} would take it to the clip value.",
            )
