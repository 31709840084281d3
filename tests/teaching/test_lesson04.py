import time

import pytest

from helpers.teaching.lesson04 import check_remedies, check_steps_per_second, slow_run


def remedies(*values):
    return dict(zip("ABC", values, strict=False))


def benchmark(starts_after="reset", envs=None, own_clock=None):
    def steps_per_second(make_venv, steps, clock):
        clock = own_clock or clock
        marks = {"nothing": clock()}
        venv = make_venv()
        marks["make"] = clock()
        venv.reset()
        marks["reset"] = clock()
        for _ in range(steps):
            venv.step([0] * venv.num_envs)
        return steps * (envs or venv.num_envs) / (clock() - marks[starts_after])

    return steps_per_second


def times_each_step(make_venv, steps, clock):
    venv, times = make_venv(), []
    obs = venv.reset()
    for _ in range(steps):
        began = clock()
        venv.step([1] * len(obs))
        times.append(clock() - began)
    return round(len(obs) * steps / sum(times))


@pytest.mark.parametrize(
    ("check", "answer", "message"),
    [
        (check_remedies, remedies("More envs", "Quicker reset", "larger batch size"), "Correct."),
        (
            check_remedies,
            {"c": "larger batch_size", "b": "quicker reset ", "a": "more_envs"},
            "Correct.",
        ),
        (check_remedies, remedies(*["more envs"] * 3), "does not fit"),
        (check_remedies, remedies("more envs", "SubprocVecEnv", "larger batch_size"), "not fit"),
        (check_remedies, remedies("policy inference", "resets", "gradient updates"), "one of"),
        (check_remedies, remedies("more envs", "quicker reset", "smaller batch_size"), "one of"),
        (check_remedies, remedies("more envs"), "keys"),
        (check_steps_per_second, benchmark(), "Correct."),
        (check_steps_per_second, times_each_step, "Correct."),
        (check_steps_per_second, benchmark(envs=1), "You got 100."),
        (check_steps_per_second, benchmark(envs=4), "a VecEnv of 1"),
        (check_steps_per_second, benchmark(starts_after="nothing"), "slow to start"),
        (check_steps_per_second, benchmark(starts_after="make"), "slow to start"),
        (check_steps_per_second, benchmark(own_clock=time.time_ns), "given clock"),
        (check_steps_per_second, lambda *_: None, "Return a number"),
    ],
)
def test_each_answer_gets_its_message(check, answer, message, verdict):
    shown = verdict(check, answer)
    assert message in shown
    assert shown.startswith("Not yet.") == (message != "Correct.")


def test_an_unknown_run_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="'A', 'B', 'C'"):
        slow_run("a")
