import numpy as np
import pytest
from stable_baselines3.common.env_checker import check_env

from helpers.teaching.lesson08 import Fan, check_pool, check_sensors, make_logs, sensor_month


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
        (lambda m, v, n: (m.mean(), v.mean() + m.var()), "your mean is"),
        (lambda m, v, n: (weighted(m, n), weighted(v, n)), "your variance is"),
        (lambda m, v, n: (weighted(m, n), weighted(v, n) + m.var()), "your variance is"),
        (lambda *site: (by_squares(*site)[0], by_squares(*site)[1] ** 0.5), "your variance is"),
        (lambda *site: by_distances(*(part[:3] for part in site)), "Not yet."),
    ],
)
def test_pool(verdict, answer, message):
    assert message in verdict(check_pool, answer)


def test_the_tasks_share_their_readings_and_the_env_pays_for_the_logged_answer():
    relative, absolute = make_logs("relative", 0), make_logs("absolute", 0)
    assert np.array_equal(relative[2].readings, absolute[2].readings)
    assert [round(log.answers.mean(), 1) for log in relative + absolute] == [0.5] * 3 + [0, 0.5, 1]
    check_env(hot := Fan(absolute[2]))
    assert [hot.step(action)[1] for action in (0, 1)] == [0, 1]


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
