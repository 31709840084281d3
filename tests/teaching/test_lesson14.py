import numpy as np
import pytest

from helpers.teaching.lesson14 import check_drop_sensor, check_line


def fitted(raw, seen, keep):
    return np.polyfit(seen[keep], raw[keep], 1)[::-1]


def two_points(raw, seen, clip):
    (x0, z0), (x1, z1), *_ = [(x, z) for x, z in zip(raw, seen, strict=True) if abs(z) != clip]
    std = (x1 - x0) / (z1 - z0)
    return [x0 - z0 * std, std]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (two_points, "Correct."),
        (lambda raw, seen, clip: fitted(raw, seen, ~np.isclose(abs(seen), clip)), "Correct."),
        (lambda raw, seen, clip: fitted(raw, seen, slice(None)), "Not yet. With clip_obs=10"),
        (lambda raw, seen, clip: fitted(raw, seen, seen < clip), "Not yet. With clip_obs=10"),
        (lambda raw, seen, clip: fitted(raw, seen, abs(seen) < 10), "Not yet. With clip_obs=5"),
        (lambda raw, seen, clip: (raw.mean(), raw.std()), "Not yet. With"),
        (lambda raw, seen, clip: fitted(raw, seen, abs(seen) < clip)[::-1], "Not yet. With"),
        (lambda raw, seen, clip: None, "Not yet. Return two"),
    ],
)
def test_line(verdict, answer, expected):
    assert verdict(check_line, answer).startswith(expected)


def masked(weight, mean, var, index):
    keep = [i for i in range(len(mean)) if i != index]
    return [weight[:, keep], mean[keep], var[keep]]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (masked, "Correct."),
        (lambda w, m, v, i: [np.delete(a, i, axis=-1).tolist() for a in (w, m, v)], "Correct."),
        (lambda w, m, v, i: tuple(np.delete(a, i, axis=0) for a in (w, m, v)), "Not yet. A layer"),
        (lambda w, m, v, i: (np.delete(w, i, 1), m, v), "Not yet. A layer"),
        (lambda w, m, v, i: [np.delete(a, i) for a in (w, m, v)], "Not yet. A layer"),
        (lambda w, m, v, i: (w[:, :-1], m[:-1], v[:-1]), "Not yet. Without sensor 0"),
        (lambda w, m, v, i: (np.delete(w, i, 1), m[1:] * 0, v[1:] ** 0), "Not yet. Without"),
        (lambda w, m, v, i: np.delete(w, i, 1), "Not yet. Return"),
    ],
)
def test_drop_sensor(verdict, answer, expected):
    assert verdict(check_drop_sensor, answer).startswith(expected)
