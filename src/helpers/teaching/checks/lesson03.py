"""Checks for lesson 03."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit, TransformObservation

from helpers.teaching.checks import WrongAnswer, exercise, expect
from helpers.teaching.checks.labels import expect_labels

Env = gym.Env[Any, Any]


_FASTER = {"A": "SubprocVecEnv", "B": "DummyVecEnv", "C": "SubprocVecEnv"}


@exercise
def check_faster_class(faster: Mapping[str, Any]) -> str:
    """`faster` gives the faster class, or its name, for each of `mystery.simulator`'s envs."""
    expect_labels(
        faster,
        _FASTER,
        ("DummyVecEnv", "SubprocVecEnv"),
        "Did you time both classes, and did each timing include everything that a long run does?",
    )
    return "C has slow steps. A has slow resets that coincide, which a short race never meets."


def _careless_pendulum(dtype: Any) -> Env:
    """Declares observations of `dtype`, returns float64, and ends after three steps."""
    env = TimeLimit(gym.make("Pendulum-v1"), 3)
    space = gym.spaces.Box(0, 255, (3,), dtype)
    return TransformObservation(env, lambda obs: obs.astype(np.float64) * 10 / 3 + 50, space)


def _expect_cast(method: str, got: Any, uncast: np.ndarray, dtype: Any) -> None:
    returned = np.asarray(got).dtype
    expect(
        returned == dtype, f"{method} returns {returned}, and the space declares {np.dtype(dtype)}."
    )
    expect(
        np.array_equal(got, uncast.astype(dtype)),
        f"The observation from {method} has other values than DummyVecEnv would store.",
    )


@exercise
def check_cast(wrap: Callable[[Env], Env]) -> str:
    """`wrap(env)` returns the dtypes that `DummyVecEnv` would cast to, with the same values."""
    for seed, dtype in enumerate((np.float32, np.uint8, np.float64)):
        plain, env = _careless_pendulum(dtype), wrap(_careless_pendulum(dtype))
        first, uncast_first = env.reset(seed=seed)[0], plain.reset(seed=seed)[0]
        _expect_cast("reset", first, uncast_first, dtype)
        for action in np.array([[1], [-2], [0.5]], np.float32):
            obs, reward, *rest = env.step(action)
            uncast, wanted_reward, *wanted_rest = plain.step(action)
            _expect_cast("step", obs, uncast, dtype)
            returned = np.asarray(reward).dtype
            expect(
                returned == np.float32, f"The reward is {returned}, which DummyVecEnv would cast."
            )
            expect(reward == np.float32(float(wanted_reward)), "The reward has another value.")
            expect(rest == wanted_rest, "terminated, truncated and info should pass unchanged.")
    return "There is nothing left for DummyVecEnv to cast, so both classes give the same data."


@exercise
def check_speed_up(speed_up: Callable[[float, float, int, int, bool], float]) -> str:
    """For downloaded copies: `speed_up(step_ms, message_ms, n_envs, cores, waiting)` is right."""
    cases = [
        (
            (5.0, 0.0, 4, 4, False),
            4.0,
            "With a core each and free messages, all envs step at once.",
        ),
        ((5.0, 0.0, 8, 2, False), 2.0, "Envs that compute must take turns on the cores."),
        ((5.0, 0.0, 2, 8, False), 2.0, "One env cannot use more than one core."),
        ((5.0, 0.0, 8, 2, True), 8.0, "Envs that wait need no core, so they all wait at once."),
        ((0.1, 0.1, 4, 4, False), 0.8, "The main process pays message_ms for each env in turn."),
        ((1.0, 0.25, 8, 2, True), 8 / 3, "Waiting envs send messages too."),
    ]
    for arguments, wanted, reason in cases:
        got = speed_up(*arguments)
        expect(isinstance(got, Real), "Return a number: Dummy's time divided by Subproc's.")
        expect(
            np.isclose(got, wanted),
            f"speed_up{arguments} should be {wanted:.3g}, not {got:.3g}. {reason}",
        )
    return "Try it with your own env's step time, and the message cost measured above."


@exercise
def check_factory(make_env: Callable[[], Env], env_id: str) -> str:
    """`make_env()` makes the env `env_id` in a process where nobody has registered it."""
    spec = gym.spec(env_id)
    envs = []
    try:
        for _ in range(2):
            gym.registry.pop(env_id, None)
            envs.append(make_env())
    except gym.error.UnregisteredEnv:
        raise WrongAnswer(
            f"A new worker's registry has no {env_id}, so the look-up fails."
        ) from None
    finally:
        gym.registry[env_id] = spec
    env, other = envs
    expect(isinstance(env, gym.Env), "The function must return the env.")
    expect(
        type(env.unwrapped) is type(gym.make(spec).unwrapped),
        f"That is a {type(env.unwrapped).__name__}, and not the env registered as {env_id}.",
    )
    expect(env.unwrapped is not other.unwrapped, "Two calls gave one env. Each needs a new one.")
    if limit := spec.max_episode_steps:
        env.reset(seed=0)
        truncated = [env.step(env.action_space.sample())[3] for _ in range(limit)]
        expect(
            truncated[-1] and not any(truncated[:-1]),
            "The env has lost the time limit that it was registered with.",
        )
    return "The function carries all that a worker needs."
