"""Checks for lesson 10: the steps after and before the network."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels

Controller = Callable[[np.ndarray], np.ndarray]


@exercise
def check_to_env_action(answer: Callable[[np.ndarray, np.ndarray, np.ndarray], Any]) -> str:
    """`answer(squashed, low, high)` must map -1 to `low` and 1 to `high`, in a straight line."""
    rng = np.random.default_rng(0)
    valve = np.array([0.0]), np.array([100.0])
    cases = [(np.array([value]), *valve) for value in (-1.0, 1.0, 0.0, 0.5)]
    for size in (2, 3, 5):
        bottom = rng.uniform(-20, 20, size).round()
        cases.append((rng.uniform(-1, 1, size).round(2), bottom, bottom + rng.integers(1, 9, size)))
    for squashed, low, high in cases:
        got = np.asarray(answer(squashed.copy(), low.copy(), high.copy()))
        wanted = low + (squashed + 1) / 2 * (high - low)
        expect(
            got.shape == wanted.shape and np.allclose(got, wanted, atol=1e-5),
            f"For actions from {low} to {high}, predict turns {squashed} into {wanted}. "
            f"You give {got}.",
        )
    return "Every value lands where predict puts it."


@exercise
def check_fold(answer: Callable[..., tuple[np.ndarray, np.ndarray]]) -> str:
    """`answer(weight, bias, mean, std)` must give a layer that takes raw observations."""
    rng = np.random.default_rng(0)
    for units, features, offset, message in (
        (5, 3, 0, "The results differ even when every mean is 0."),
        (5, 3, 100, "It is right when every mean is 0, and wrong otherwise."),
        (4, 4, 100, "It is wrong for a layer with as many units as features."),
    ):
        weight, bias = rng.normal(size=(units, features)), rng.normal(size=units)
        mean, std = offset * rng.normal(size=features), rng.uniform(0.1, 50, features)
        raw = rng.normal(mean, std, (9, features))
        got = answer(weight.copy(), bias.copy(), mean.copy(), std.copy())
        expect(isinstance(got, tuple | list) and len(got) == 2, "Return the weight and the bias.")
        new_weight, new_bias = map(np.asarray, got)
        expect(
            (new_weight.shape, new_bias.shape) == (weight.shape, bias.shape),
            "The weight and the bias must keep their shapes.",
        )
        wanted = (raw - mean) / std @ weight.T + bias
        expect(np.allclose(raw @ new_weight.T + new_bias, wanted, atol=1e-3), message)
    return "The layer takes raw readings."


_LEFT_OUT = {"A": "observation clip", "B": "normalization", "C": "nothing", "D": "action clip"}
_WEIGHT = np.array([[0.06, -0.05, 0.2, 0.0], [-0.04, 0.07, 0.0, 0.2]])


def _controller(raw: np.ndarray, left_out: str) -> np.ndarray:
    x = np.asarray(raw, float)
    if left_out != "normalization":
        x = (x - 100) / 20
        if left_out != "observation clip":
            x = x.clip(-10, 10)
    action: np.ndarray = x @ _WEIGHT.T
    return action if left_out == "action clip" else action.clip(-1, 1)


def four_exports() -> tuple[Controller, dict[str, Controller]]:
    """An agent whose four readings trained at 100 ± 20, and four exports of it."""
    exports: dict[str, Controller] = {
        name: partial(_controller, left_out=step) for name, step in _LEFT_OUT.items()
    }
    return partial(_controller, left_out="nothing"), exports


@exercise
def check_exports(left_out: Mapping[str, str]) -> str:
    """`left_out` must say what each of `four_exports` lacks."""
    expect_labels(
        left_out,
        _LEFT_OUT,
        _LEFT_OUT.values(),
        "On which readings would each step change anything? Does your test have those?",
    )
    return "Two of the faults show only on readings that a test of ordinary ones never has."
