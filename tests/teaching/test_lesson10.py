import numpy as np
import pytest

from helpers.teaching import lesson10

LEFT_OUT = {"A": "observation clip", "B": "normalization", "C": "nothing", "D": "action clip"}


@pytest.mark.parametrize(
    "judge, answer",
    [
        (lesson10.check_to_env_action, lambda x, low, high: (high + low + x * (high - low)) / 2),
        (lesson10.check_to_env_action, lambda x, lo, hi: list((1 - x) / 2 * lo + (1 + x) / 2 * hi)),
        (lesson10.check_exports, LEFT_OUT | {"B": "normalisation", "C": "Nothing"}),
        (lesson10.check_exports, LEFT_OUT | {"A": "Observation clipping", "D": "action_clip"}),
    ],
)
def test_right(verdict, judge, answer):
    assert verdict(judge, answer).startswith("Correct.")


@pytest.mark.parametrize(
    "judge, answer, why",
    [
        (lesson10.check_to_env_action, lambda x, low, high: np.where(x > 0, high, low), "You give"),
        (lesson10.check_to_env_action, lambda x, low, high: (x + 1) / 2 * high, "You give"),
        (
            lesson10.check_to_env_action,
            lambda x, low, high: np.clip(x * high, low, high),
            "You give",
        ),
        (lesson10.check_to_env_action, lambda x, low, high: 50 * x + 50, "You give"),
        (lesson10.check_exports, LEFT_OUT | {"A": "nothing"}, "does not fit"),
        (
            lesson10.check_exports,
            LEFT_OUT | {"A": "action clip", "D": "observation clip"},
            "not fit",
        ),
        (lesson10.check_exports, list(LEFT_OUT.values()), "dict"),
        (lesson10.check_exports, dict.fromkeys("ABCD", "normalization"), "does not fit"),
        (lesson10.check_exports, LEFT_OUT | {"C": "no"}, "one of"),
    ],
)
def test_wrong(verdict, judge, answer, why):
    said = verdict(judge, answer)
    assert said.startswith("Not yet.") and why in said


def test_each_export_shows_its_fault_and_only_one_does_on_ordinary_readings():
    original, exports = lesson10.four_exports()

    def wrong_at(spread):
        probe = np.random.default_rng(0).normal(100, spread, (100, 4))
        return {name for name, f in exports.items() if not np.allclose(f(probe), original(probe))}

    assert wrong_at(15) == {"B"} and wrong_at(600) == {"A", "B", "D"}
    assert [name for name, f in exports.items() if f(np.full(4, 900)).max() > 1] == ["D"]
