import numpy as np
import pytest

from helpers.teaching.checks import lesson10 as check

LEFT_OUT = {"A": "observation clip", "B": "normalization", "C": "nothing", "D": "action clip"}


def in_place(weight, bias, mean, std):
    weight /= std
    bias -= weight @ mean
    return weight, bias


def with_a_matrix(weight, bias, mean, std):
    folded = weight @ np.diag(1 / std)
    return folded.tolist(), (bias - folded.dot(mean)).tolist()


@pytest.mark.parametrize(
    "judge, answer",
    [
        (check.check_to_env_action, lambda x, low, high: (high + low + x * (high - low)) / 2),
        (check.check_to_env_action, lambda x, lo, hi: list((1 - x) / 2 * lo + (1 + x) / 2 * hi)),
        (check.check_fold, in_place),
        (check.check_fold, with_a_matrix),
        (check.check_exports, LEFT_OUT | {"B": "normalisation", "C": "Nothing"}),
        (check.check_exports, LEFT_OUT | {"A": "Observation clipping", "D": "action_clip"}),
    ],
)
def test_right(verdict, judge, answer):
    assert verdict(judge, answer).startswith("Correct.")


@pytest.mark.parametrize(
    "judge, answer, why",
    [
        (check.check_to_env_action, lambda x, low, high: np.where(x > 0, high, low), "You give"),
        (check.check_to_env_action, lambda x, low, high: (x + 1) / 2 * high, "You give"),
        (check.check_to_env_action, lambda x, low, high: np.clip(x * high, low, high), "You give"),
        (check.check_to_env_action, lambda x, low, high: 50 * x + 50, "You give"),
        (check.check_fold, lambda w, b, mean, std: (w / std, b), "wrong otherwise"),
        (check.check_fold, lambda w, b, mean, std: (w / std, b - w @ mean), "wrong otherwise"),
        (check.check_fold, lambda w, b, mean, std: (w * std, b), "even when"),
        (check.check_fold, lambda w, b, mean, std: (w / std[:, None], b), "broadcast"),
        (check.check_fold, lambda *_: None, "Return the weight and the bias"),
        (check.check_exports, LEFT_OUT | {"A": "nothing"}, "does not fit"),
        (check.check_exports, LEFT_OUT | {"A": "action clip", "D": "observation clip"}, "not fit"),
        (check.check_exports, list(LEFT_OUT.values()), "dict"),
        (check.check_exports, dict.fromkeys("ABCD", "normalization"), "does not fit"),
        (check.check_exports, LEFT_OUT | {"C": "no"}, "one of"),
    ],
)
def test_wrong(verdict, judge, answer, why):
    said = verdict(judge, answer)
    assert said.startswith("Not yet.") and why in said


def test_each_export_shows_its_fault_and_only_one_does_on_ordinary_readings():
    original, exports = check.four_exports()

    def wrong_at(spread):
        probe = np.random.default_rng(0).normal(100, spread, (100, 4))
        return {name for name, f in exports.items() if not np.allclose(f(probe), original(probe))}

    assert wrong_at(15) == {"B"} and wrong_at(600) == {"A", "B", "D"}
    assert [name for name, f in exports.items() if f(np.full(4, 900)).max() > 1] == ["D"]
