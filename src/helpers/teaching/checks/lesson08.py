"""Checks for lesson 08, on many environments, and the sensors that its last exercise examines."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels

# Each site's mean, standard deviation and number of rows.
_SITES = (
    ((30, 2, 100), (60, 3, 300), (90, 4, 1600)),
    ((-5, 9, 700), (1, 0.5, 20)),
    ((0, 1, 50), (4, 6, 400), (-8, 2, 90), (2, 3, 10)),
)
_SENSORS = ("stuck", "healthy", "new unit", "drifting")


@exercise
def check_pool(pool: Callable[[np.ndarray, np.ndarray, np.ndarray], Any]) -> str:
    """`pool(means, variances, counts)` must give the mean and variance of all the rows together."""
    rng = np.random.default_rng(0)
    for sites in _SITES:
        parts = [rng.normal(*site) for site in sites]
        means, variances, counts = (
            np.array([summary(part) for part in parts]) for summary in (np.mean, np.var, np.size)
        )
        given = pool(means.copy(), variances.copy(), counts.copy())
        expect(np.shape(given) == (2,), "Return two numbers: the mean and the variance.")
        mean, var = given
        rows = np.concatenate(parts)
        expect(
            np.isclose(mean, rows.mean()),
            f"For sites with {counts.tolist()} rows, that is not the mean of all their rows.",
        )
        expect(
            not np.isclose(var, [variances.mean(), np.average(variances, weights=counts)]).any(),
            "That is only the spread within a site. All the rows together spread further.",
        )
        expect(not np.isclose(var, rows.std()), "That is the standard deviation, not the variance.")
        expect(
            np.isclose(var, rows.var()),
            f"The mean is right, but the variance is too {'high' if var > rows.var() else 'low'} "
            f"for sites with {counts.tolist()} rows.",
        )
    return "It equals the mean and variance of all the rows, which it never saw."


@exercise
def check_clip_rate(clip_rate: Callable[[np.ndarray, float], Any]) -> str:
    """`clip_rate(z, clip_obs)` must give each feature's share of rows that sit at the limit."""
    rng = np.random.default_rng(0)
    for clip_obs, centres in ((10.0, [0, 9, 14]), (10.0, [-11, 8]), (3.0, [0, 2, -4, 30])):
        z = np.clip(rng.normal(centres, 2, (200, len(centres))), -clip_obs, clip_obs)
        given = clip_rate(z.copy(), clip_obs)
        expect(
            np.shape(given) == (len(centres),),
            f"Return one rate for each feature. With {len(centres)} features and {len(z)} rows, you "
            f"give the shape {np.shape(given)}.",
        )
        expect(
            np.any(given),
            f"With clip_obs={clip_obs:g} it reports nothing, although some values were clipped. "
            "What does a clipped value look like?",
        )
        expect(np.max(given) <= 1, "Return shares from 0 to 1, not counts or percentages.")
        wrong = ~np.isclose(given, np.mean(np.abs(z) == clip_obs, axis=0))
        expect(
            not wrong.any(),
            f"With clip_obs={clip_obs:g}, the rate is wrong for a feature whose mean input is "
            f"{z.mean(axis=0)[wrong.argmax()]:.1f}.",
        )
    return "It finds each feature that sits at the limit, on either side."


def sensor_month() -> np.ndarray:
    """A month of normalized inputs from four sensors, with shape (30 days, 200 readings, 4)."""
    month = np.random.default_rng(0).normal(size=(30, 200, len(_SENSORS)))
    month[12:, :, _SENSORS.index("stuck")] = 0.02
    month[21:, :, _SENSORS.index("new unit")] += 26
    month[:, :, _SENSORS.index("drifting")] -= np.linspace(0, 1.5, 30)[:, None]
    return np.clip(month, -10, 10)


@exercise
def check_sensors(columns: Mapping[str, int | None]) -> str:
    """`columns` must give the column of `sensor_month()` that fits each description."""
    truth = {name: str(column) for column, name in enumerate(_SENSORS)}
    expect_labels(
        columns,
        truth,
        truth.values(),
        "Each column is used once. Follow it from day to day, with more than one summary.",
    )
    return "Each fault needed its own alarm: the clip rate, the mean input or the spread."
