import itertools

import numpy as np
import pytest

from helpers.teaching.lesson15 import check_all_reduce, check_seed_for

COUNTER = itertools.count(step=10_000)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda process, n_envs: np.int64(process) * n_envs, "Correct."),
        (lambda process, n_envs: 42 + process * (n_envs + 7), "Correct."),
        (lambda process, n_envs: np.random.default_rng(process).integers(2**31), "Correct."),
        (lambda process, n_envs: process, "With n_envs=4, processes 0 and 1"),
        (lambda process, n_envs: process + n_envs, "With n_envs=4"),
        (lambda process, n_envs: 4 * process, "With n_envs=16"),
        (lambda process, n_envs: 1000 * process, "With n_envs=4096"),
        (lambda process, n_envs: next(COUNTER), "cannot be repeated"),
        (lambda process, n_envs: None, "whole number"),
    ],
)
def test_seed_for(verdict, answer, message):
    assert message in verdict(check_seed_for, answer)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda g, n: np.repeat(g, n, axis=0).mean(axis=0).tolist(), "Correct."),
        (
            lambda g, n: list(sum(row * size for row, size in zip(g, n, strict=True)) / sum(n)),
            "Correct.",
        ),
        (lambda g, n: g.mean(axis=0), "[8, 64, 200]"),
        (lambda g, n: n @ g, "another gradient"),
        (lambda g, n: (g * n[:, None]).mean(axis=0), "another gradient"),
        (lambda g, n: g[n.argmax()], "another gradient"),
        (lambda g, n: g.mean(), "each of the 2 weights"),
    ],
)
def test_all_reduce(verdict, answer, message):
    assert message in verdict(check_all_reduce, answer)
