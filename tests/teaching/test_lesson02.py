import math

import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from helpers.teaching.lesson02 import THERMOSTAT_PPO, Thermostat, check_one_env, check_rescale


@pytest.mark.slow
@pytest.mark.parametrize(
    ("episode_steps", "changes", "because", "message"),
    [
        (16, {}, "b", "Correct."),
        (32, {}, "B ", "Correct."),
        (1000, {}, "b", "°C off"),
        (1000, {"n_epochs": 20}, "a", "°C off"),
        (16, {}, "a", "as many gradient steps"),
        (16, {}, None, "Now choose"),
    ],
)
def test_one_env(verdict, episode_steps, changes, because, message):
    settings = THERMOSTAT_PPO | changes
    model = PPO("MlpPolicy", Thermostat(episode_steps), n_steps=160, seed=0, **settings).learn(960)
    assert message in verdict(lambda answer: check_one_env(answer, because), model)


@pytest.mark.parametrize(("n_envs", "steps", "message"), [(10, 0, "on 10"), (1, 1600, "1,600")])
def test_more_envs_or_more_steps_are_no_answer(verdict, n_envs, steps, message):
    model = PPO("MlpPolicy", make_vec_env(Thermostat, n_envs), n_steps=160, **THERMOSTAT_PPO)
    model.num_timesteps = steps
    assert message in verdict(lambda answer: check_one_env(answer, "b"), model)


def rescale(**changes):
    rules = {
        "n_steps": lambda value, n: max(value // n, 16),
        "gradient_steps": lambda value, n: value * n,
        "eval_freq": lambda value, n: max(value // n, 1),
    } | changes
    return lambda old, n: old | {name: rule(old[name], n) for name, rule in rules.items()}


def updates_more_often(old, n):
    shared = math.gcd(old["train_freq"], n)
    return rescale(
        train_freq=lambda value, n: value // shared,
        gradient_steps=lambda value, n: value * n // shared,
    )(old, n)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (rescale(), "Correct."),
        (rescale(eval_freq=lambda value, n: math.ceil(value / n)), "Correct."),
        (updates_more_often, "Correct."),
        (lambda old, n: None, "Return a dict"),
        (rescale(n_steps=lambda value, n: value / n), "must be an int"),
        (rescale(n_steps=lambda value, n: value // n), "1024 samples in a rollout"),
        (rescale(eval_freq=lambda value, n: value // n), "eval_freq is 0"),
        (rescale(eval_freq=lambda value, n: value), "between evaluations"),
        (rescale(gradient_steps=lambda value, n: value), "for each gradient step"),
        (rescale(batch_size=lambda value, n: value * n), "samples in a batch"),
    ],
)
def test_rescale(verdict, answer, message):
    assert message in verdict(check_rescale, answer)
