import numpy as np
import pytest

from helpers.teaching.checks.lesson08 import (
    check_clip_rate,
    check_pool,
    check_sensors,
    sensor_month,
)


def by_distances(means, variances, counts):
    mean = np.average(means, weights=counts)
    return np.array([mean, np.average(variances + (means - mean) ** 2, weights=counts)])


def by_squares(means, variances, counts):
    shares = counts / counts.sum()
    return [shares @ means, shares @ (variances + means**2) - (shares @ means) ** 2]


def weighted(values, counts):
    return np.average(values, weights=counts)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (by_distances, "Correct."),
        (by_squares, "Correct."),
        (lambda m, v, n: weighted(m, n), "two numbers"),
        (lambda m, v, n: (m.mean(), v.mean() + m.var()), "not the mean of all"),
        (lambda m, v, n: (weighted(m, n), weighted(v, n)), "within a site"),
        (lambda m, v, n: (weighted(m, n), weighted(v, n) + m.var()), "too high"),
        (lambda *site: (by_squares(*site)[0], by_squares(*site)[1] ** 0.5), "standard deviation"),
        (lambda *site: by_distances(*(part[:3] for part in site)), "Not yet."),
    ],
)
def test_pool(verdict, answer, message):
    assert message in verdict(check_pool, answer)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda z, c: np.mean(np.abs(z) >= c, axis=0), "Correct."),
        (lambda z, c: [sum(x in (c, -c) for x in column) / len(z) for column in z.T], "Correct."),
        (lambda z, c: np.isclose(np.abs(z), c).mean(0), "Correct."),
        (lambda z, c: np.mean(np.abs(z) >= c), "one rate for each feature"),
        (lambda z, c: np.mean(np.abs(z) >= c, axis=1), "the shape (200,)"),
        (lambda z, c: np.mean(np.abs(z) > c, axis=0), "reports nothing"),
        (lambda z, c: 100 * np.mean(np.abs(z) >= c, axis=0), "shares from 0 to 1"),
        (lambda z, c: np.mean(z >= c, axis=0), "mean input is -9"),
        (lambda z, c: np.mean(np.abs(z) >= 10, axis=0), "clip_obs=3"),
    ],
)
def test_clip_rate(verdict, answer, message):
    assert message in verdict(check_clip_rate, answer)


def test_the_sensors_can_be_told_apart_from_their_last_day(verdict):
    day = sensor_month()[-1]
    found = {
        "new unit": (np.abs(day) == 10).mean(axis=0).argmax(),
        "drifting": day.mean(axis=0).argmin(),
        "stuck": np.where(np.abs(day.mean(axis=0)) < 1, day.std(axis=0), 1).argmin(),
    }
    (found["healthy"],) = set(range(4)) - set(found.values())
    assert verdict(check_sensors, found).startswith("Correct.")
    typed = {name.capitalize(): str(found[name]) for name in sorted(found)}
    assert verdict(check_sensors, typed).startswith("Correct.")
    swapped = found | {"stuck": found["healthy"], "healthy": found["stuck"]}
    assert "does not fit" in verdict(check_sensors, swapped)
    assert "once" in verdict(check_sensors, dict.fromkeys(found, 0))
    assert "one of" in verdict(check_sensors, {name: found[name] + 1 for name in found})
    assert "keys" in verdict(check_sensors, {"stuck": found["stuck"]})
