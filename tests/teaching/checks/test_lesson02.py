import math
from functools import partial

import numpy as np
import pytest
import torch

from helpers.teaching.checks.lesson02 import check_act, check_inherited_run, check_rescale
from helpers.teaching.envs.mystery import inherited_run

check_with_floor = partial(check_rescale, min_n_steps=16)


def check_run(answer):
    check_inherited_run(*answer)


def rescale_but(**changes):
    def rescale(old, n):
        new = old | {key: max(old[key] // n, 1) for key in ("n_steps", "eval_freq", "save_freq")}
        new["gradient_steps"] *= n
        return new | {key: change(old[key], n) for key, change in changes.items()}

    return rescale


def floored(value, n):
    return max(value // n, min(value, 16))


def rounds_up(old, n):
    new = {key: math.ceil(old[key] / n) for key in ("n_steps", "eval_freq", "save_freq")}
    if new["n_steps"] < 16:
        new["n_steps"] = min(16, old["n_steps"])
    shared = math.gcd(old["train_freq"], n)
    new["train_freq"] = old["train_freq"] // shared
    return old | new | {"gradient_steps": old["gradient_steps"] * n // shared}


def to_nearest(old, n):
    new = {
        key: np.maximum(1, np.round(old[key] / n)).astype(int) for key in ("eval_freq", "save_freq")
    }
    return rescale_but(n_steps=floored)(old, n) | new


@torch.no_grad()
def through_the_policy(model, observations):
    batch, _ = model.policy.obs_to_tensor(np.array(observations))
    return model.policy.get_distribution(batch).mode().numpy()


def predict(model, observations):
    return model.predict(observations, deterministic=True)


@pytest.mark.parametrize(
    ("check", "answer", "message"),
    [
        (check_run, np.array([6, 32, 500]), "Correct."),
        (check_run, (60 / 10, 192 / 6, 3000 / 6), "Correct."),
        (check_run, (60, 3.2, 50), "rl_model_600_steps.zip"),
        (check_run, (6, 192, 500), "total_timesteps=1152"),
        (check_run, (6, 32, 18_000), "every 108,000 env steps"),
        (check_run, (None, None, None), "three numbers"),
        (check_with_floor, rescale_but(n_steps=floored), "Correct."),
        (check_with_floor, rounds_up, "Correct."),
        (check_with_floor, to_nearest, "Correct."),
        (check_with_floor, rescale_but(), "from 1024 to 10, which is too short"),
        (check_with_floor, rescale_but(n_steps=lambda v, n: max(v // n, 16)), "rises from 5"),
        (check_with_floor, rescale_but(n_steps=lambda v, n: v), "n_steps=1024 means 4,096"),
        (check_rescale, rescale_but(), "Correct."),
        (check_rescale, rescale_but(eval_freq=lambda v, n: v), "eval_freq=5000 means 20,000"),
        (check_rescale, rescale_but(n_steps=lambda v, n: v / n), "not an int"),
        (check_rescale, rescale_but(save_freq=lambda v, n: v // n), "1 or more"),
        (check_rescale, rescale_but(batch_size=lambda v, n: v * n), "counts samples"),
        (check_rescale, rescale_but(gradient_steps=lambda v, n: n), "gradient steps per env step"),
        (check_rescale, rescale_but(gradient_steps=lambda v, n: 2 * n), "steps per env step"),
        (check_rescale, lambda old, n: old.update(n_steps=1) or old, "caller's dict"),
        (check_rescale, lambda old, n: None, "Return a dict"),
        (check_act, lambda m, obs: predict(m, np.stack(obs))[0].tolist(), "Correct."),
        (check_act, through_the_policy, "Correct."),
        (check_act, lambda m, obs: tuple(m.predict(obs, None, None, True)[0]), "Correct."),
        (check_act, lambda m, obs: [predict(m, each)[0] for each in obs], "5 times"),
        (check_act, predict, "(actions, state)"),
        (check_act, lambda m, obs: predict(m, np.concatenate(obs))[0], "shape (15,)"),
        (check_act, lambda m, obs: [predict(m, obs[0])[0]] * len(obs), "in order"),
        (check_act, lambda m, obs: m.predict(np.array(obs))[0], "deterministic"),
    ],
)
def test_each_answer_gets_its_message(check, answer, message, verdict):
    shown = verdict(check, answer)
    assert message in shown
    assert shown.startswith("Not yet.") == (message != "Correct.")


def test_the_inherited_run_prints_what_its_check_expects(capsys):
    inherited_run()
    printed = " ".join(capsys.readouterr().out.split())
    assert "total_timesteps | 192" in printed
    assert printed.endswith(" ".join(f"rl_model_{n}_steps.zip" for n in (60, 120, 180)))
