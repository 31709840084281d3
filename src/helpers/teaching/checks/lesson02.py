"""Checks for lesson 02."""

import itertools
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from stable_baselines3 import PPO

from helpers.teaching.checks import exercise, expect

_KEYS = ("n_steps", "batch_size", "gradient_steps", "train_freq", "eval_freq", "save_freq")
_ONE_ENV = ((1024, 64, 2, 4, 5000, 20), (2048, 128, 1, 1, 999, 100_000), (5, 5, 3, 8, 64, 7))


@exercise
def check_inherited_run(n_envs: int, n_steps: int, save_freq: int) -> str:
    """The settings of `mystery.inherited_run`, and the `save_freq` for every 3,000 env steps."""
    expect(
        all(isinstance(each, Real) for each in (n_envs, n_steps, save_freq)), "Give three numbers."
    )
    expect(
        n_envs == 6,
        f"With n_envs={n_envs}, the first checkpoint would be rl_model_{10 * n_envs}_steps.zip.",
    )
    expect(
        n_steps == 32,
        f"With n_steps={n_steps}, one iteration would log total_timesteps={n_envs * n_steps}.",
    )
    expect(
        save_freq == 500,
        f"save_freq={save_freq} would save every {n_envs * save_freq:,} env steps, not every 3,000.",
    )
    return "The log and the file names count env steps, and the settings count vector steps."


@exercise
def check_rescale(
    rescale: Callable[[dict[str, int], int], Mapping[str, int]], min_n_steps: int = 1
) -> str:
    """`rescale(settings, n_envs)` keeps the schedule that `settings` gave with one env.

    :param min_n_steps: the answer must not lower `n_steps` below this.
    """
    for values, n_envs in itertools.product(_ONE_ENV, (4, 1, 7, 32, 100)):
        old = dict(zip(_KEYS, values, strict=True))
        given = dict(old)
        new = rescale(given, n_envs)
        expect(
            isinstance(new, Mapping) and set(new) == set(old),
            "Return a dict with the same keys as settings.",
        )
        expect(given == old, "You changed the caller's dict.")
        for name, value in new.items():
            expect(isinstance(value, Integral), f"{name} is {value}, not an int.")
            expect(value >= 1, f"With {n_envs} envs, {name} is {value}. Keep it at 1 or more.")
        floors = {"n_steps": min(old["n_steps"], min_n_steps), "eval_freq": 1, "save_freq": 1}
        expect(
            new["n_steps"] >= floors["n_steps"],
            f"With {n_envs} envs, n_steps falls from {old['n_steps']} to {new['n_steps']}, "
            "which is too short.",
        )
        expect(
            new["n_steps"] <= old["n_steps"],
            f"With {n_envs} envs, n_steps rises from {old['n_steps']} to {new['n_steps']}.",
        )
        for name, floor in floors.items():
            expect(
                abs(new[name] - max(old[name] / n_envs, floor)) < 1,  # round it either way
                f"With {n_envs} envs, {name}={new[name]} means {new[name] * n_envs:,} env steps. "
                f"With one env, {name}={old[name]} meant {old[name]:,}.",
            )
        expect(new["batch_size"] == old["batch_size"], "batch_size counts samples, not steps.")
        updates = new["gradient_steps"] / (new["train_freq"] * n_envs)
        wanted = old["gradient_steps"] / old["train_freq"]
        expect(
            np.isclose(updates, wanted),
            f"With {n_envs} envs you make {updates:.3g} gradient steps per env step, not {wanted:g}.",
        )
    return "The rollout, the updates per env step and the callbacks keep their schedule."


def _count_passes(model: PPO) -> list[None]:
    """A list that grows by one item each time that the model's policy network runs."""
    passes: list[None] = []
    model.policy.mlp_extractor.policy_net.register_forward_hook(lambda *_: passes.append(None))
    return passes


@exercise
def check_act(act: Callable[[Any, list[np.ndarray]], np.ndarray]) -> str:
    """`act(model, observations)` gives every observation's action from one call of the model."""
    rng = np.random.default_rng(0)
    for task, count, features in (
        ("Pendulum-v1", 5, 3),
        ("MountainCarContinuous-v0", 1, 2),
        ("CartPole-v1", 40, 4),
    ):
        observations = rng.normal(size=(count, features)).astype(np.float32)
        model = PPO("MlpPolicy", task, device="cpu")
        wanted = model.predict(observations, deterministic=True)[0]
        passes = _count_passes(model)
        actions: Any = act(model, list(observations))
        expect(
            not (isinstance(actions, tuple) and actions[-1] is None),
            "predict returns (actions, state), and so do you.",
        )
        expect(
            np.shape(actions) == wanted.shape,
            f"The actions should have shape {wanted.shape}, not {np.shape(actions)}.",
        )
        expect(len(passes) == 1, f"The network ran {len(passes)} times. Once is enough.")
        expect(
            np.allclose(actions, wanted, atol=1e-6),
            "The actions differ from the loop's. Are they in order, and still deterministic?",
        )
    return "One call of the network serves every observation."
