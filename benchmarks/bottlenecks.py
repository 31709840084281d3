"""The timings that lessons 02 to 04 plot: batching, SubprocVecEnv's crossover, and updates.

    pip install ".[lessons]"
    python benchmarks/bottlenecks.py [PART...]

It takes about five minutes, and needs an idle machine. Name some of `PARTS` to measure those again
and keep the rest. Whatever is compared takes turns, so that a slow moment hits every candidate.
Linux only: workers are forked, so that all share one calibration of `CostlyEnv`'s loop.
"""

import gc
import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from record import RESULTS, record
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from helpers import GroupedVecEnv, profile_training
from helpers.teaching.envs.costly import CostlyEnv

TURNS = 7
N_ENVS = 4  # wherever the number of envs is not what varies
DEFAULT_THREADS = torch.get_num_threads()
IMAGES = {
    "thumbnail": (16, 16, 4),
    "Atari stack": (84, 84, 4),
    "Atari screen": (210, 160, 3),
    "camera": (480, 640, 3),
}


def take_turns(calls: Mapping[Any, Callable[[], Any]], turns: int = TURNS) -> dict[Any, list[Any]]:
    """Make each call in order, `turns` times over, and return each one's results."""
    results: dict[Any, list[Any]] = {name: [] for name in calls}
    for _ in range(turns):
        for name, call in calls.items():
            results[name].append(call())
    return results


def milliseconds(call: Callable[[], Any], repeats: int = 1) -> float:
    """The mean time of one call."""
    began = perf_counter()
    for _ in range(repeats):
        call()
    return 1000 * (perf_counter() - began) / repeats


def stepper(venv: VecEnv) -> Callable[[], Any]:
    """A call that makes one vector step."""
    return partial(venv.step, np.zeros(venv.num_envs, int))


def batching() -> list[dict[str, Any]]:
    """One call of PPO's default policy, and one step of a DummyVecEnv, for as many CartPoles."""
    model, calls = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu"), {}
    sizes = [1, 4, 16, 64, 256]
    for n_envs in sizes:
        venv = make_vec_env("CartPole-v1", n_envs, seed=0)
        predict = partial(model.predict, np.asarray(venv.reset()))
        calls["policy", n_envs] = partial(milliseconds, predict, 40)
        calls["envs", n_envs] = partial(milliseconds, stepper(venv), 20)
    times = {name: median(turns) for name, turns in take_turns(calls, 15).items()}
    return [
        {"n_envs": n, "policy_ms": times["policy", n], "envs_ms": times["envs", n]} for n in sizes
    ]


@contextmanager
def both_classes(make_env: Callable[[], Any], n_envs: int) -> Iterator[dict[str, VecEnv]]:
    """The same envs, with the same seeds, under each class."""
    dummy = DummyVecEnv([make_env] * n_envs)
    with closing(SubprocVecEnv([make_env] * n_envs, start_method="fork")) as subproc:
        for venv in (dummy, subproc):
            venv.seed(0)
            venv.reset()
        yield {"Dummy": dummy, "Subproc": subproc}


def race(n_envs: int, steps: int, turns: int = TURNS, **costs: Any) -> dict[str, Any]:
    """Milliseconds for a vector step of `CostlyEnv(**costs)`, in each turn of `steps` steps."""
    with both_classes(partial(CostlyEnv, **costs), n_envs) as venvs:
        calls = {name: partial(milliseconds, stepper(venv), steps) for name, venv in venvs.items()}
        return {"n_envs": n_envs, **costs, "ms": take_turns(calls, turns)}


def step_cost() -> list[dict[str, Any]]:
    """Steps from almost free to slow, computing or waiting."""
    return [
        race(
            N_ENVS, steps=math.ceil(8 / (step_ms + 0.3)), turns=21, step_ms=step_ms, waiting=waiting
        )
        for waiting in (False, True)
        for step_ms in (0.01, 0.03, 0.1, 0.3, 1, 3, 10)
    ]


def reset_cost() -> list[dict[str, Any]]:
    """Free steps, and resets that wait. Both classes meet the same resets in each turn."""
    costs: dict[str, Any] = dict(reset_ms=30, waiting=True, episode_steps=20)
    return [
        race(n_envs, steps=20, turns=5, random_ends=random_ends, **costs)
        for random_ends in (False, True)
        for n_envs in (2, 4, 8, 16, 32)
    ]


def observation_size() -> list[dict[str, Any]]:
    """A step that waits for 1 ms, with ever larger images."""
    return [
        {"name": name, **race(N_ENVS, steps=12, step_ms=1, waiting=True, obs_shape=shape)}
        for name, shape in IMAGES.items()
    ]


class Stamped(gym.Wrapper[Any, Any, Any, Any]):
    """Notes when each step and reset began and ended, on the clock that all processes share."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.spans: list[tuple[str, float, float]] = []

    def step(self, action: Any) -> Any:
        return self._stamp("step", partial(self.env.step, action))

    def reset(self, **kwargs: Any) -> Any:
        return self._stamp("reset", partial(self.env.reset, **kwargs))

    def _stamp(self, kind: str, call: Callable[[], Any]) -> Any:
        began, result = perf_counter(), call()
        self.spans.append((kind, began, perf_counter()))
        return result


def three_steps(venv: VecEnv, costs: dict[str, Any]) -> tuple[list[float], list[Any]]:
    """The seconds at which each vector step ended, and each env's spans, from a common start."""
    venv.env_method("set_costs")
    venv.reset()
    venv.env_method("set_costs", **costs)
    if "reset_ms" in costs:
        venv.env_method("set_wrapper_attr", "episode_steps", 2, indices=1)
    began, ticks = perf_counter(), [0.0]
    for _ in range(3):
        stepper(venv)()
        ticks.append(round(perf_counter() - began, 6))
    return ticks, [
        [(kind, round(a - began, 6), round(b - began, 6)) for kind, a, b in spans if a > began]
        for spans in venv.get_attr("spans")
    ]


def timelines() -> dict[str, Any]:
    """For each scene and class, the turn of median length."""
    scenes: dict[str, dict[str, Any]] = {
        "waiting": dict(step_ms=5, waiting=True),
        "computing": dict(step_ms=5),
        "almost free steps": {},
        "one slow reset": dict(step_ms=5, reset_ms=30, waiting=True),
    }
    result = {}
    for scene, costs in scenes.items():
        with both_classes(lambda: Stamped(CostlyEnv()), N_ENVS) as venvs:
            turns = take_turns({name: partial(three_steps, venvs[name], costs) for name in venvs})
        result[scene] = [
            sorted(each, key=lambda turn: turn[0][-1])[TURNS // 2] for each in turns.values()
        ]
    return result


def start_up() -> dict[str, float]:
    """Seconds until one CartPole worker has replied."""

    def seconds(method: str) -> float:
        began = perf_counter()
        with closing(SubprocVecEnv([partial(gym.make, "CartPole-v1")], start_method=method)):
            return perf_counter() - began

    calls = {method: partial(seconds, method) for method in ("fork", "forkserver", "spawn")}
    return {method: median(turns) for method, turns in take_turns(calls, 3).items()}


def time_split() -> dict[str, Any]:
    """`profile_training`'s seconds by part and steps, added up over three turns."""

    def ppo(env: Any = "CartPole-v1", **settings: Any) -> PPO:
        return PPO("MlpPolicy", make_vec_env(env, 8), n_steps=16, seed=0, device="cpu", **settings)

    def sac(n_envs: int, **settings: Any) -> SAC:
        venv = make_vec_env("Pendulum-v1", n_envs)
        return SAC("MlpPolicy", venv, buffer_size=10_000, seed=0, device="cpu", **settings)

    models: dict[str, BaseAlgorithm] = {"PPO, 8 CartPoles": ppo(), "SAC, 1 Pendulum": sac(1)}
    for n_epochs in (2, 10, 30):
        for step_ms in (1, 0.25):
            env = partial(CostlyEnv, step_ms=step_ms)
            models[f"PPO, {step_ms} ms, n_epochs={n_epochs}"] = ppo(env, n_epochs=n_epochs)
    for train_freq, gradient_steps in ((32, 1), (1, 1), (1, 8)):
        name = f"SAC, {gradient_steps} in {8 * train_freq} steps"
        models[name] = sac(8, train_freq=train_freq, gradient_steps=gradient_steps)
    calls = {name: partial(profile_training, model, seconds=0.6) for name, model in models.items()}
    return {
        name: {
            "steps": sum(turn.steps for turn in turns),
            "seconds": {part: sum(t.seconds[part] for t in turns) for part in turns[0].seconds},
        }
        for name, turns in take_turns(calls, 3).items()
    }


def trainer(
    algorithm: str,
    threads: int = DEFAULT_THREADS,
    validate: bool = True,
    vec_env: Any = DummyVecEnv,
    compiled: bool = False,
    **settings: Any,
) -> Callable[[], float]:
    """A call that trains on for a moment, and returns env steps a second."""
    model: Any
    if algorithm == "PPO":
        venv, steps = make_vec_env("CartPole-v1", 8, vec_env_cls=vec_env), 512
        model = PPO("MlpPolicy", venv, n_steps=64, seed=0, device="cpu", **settings)
    else:
        venv, steps = make_vec_env("Pendulum-v1"), 20
        model = SAC("MlpPolicy", venv, learning_starts=0, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    if compiled:  # the networks. The distributions and the optimizer stay as they are
        for network in (
            [model.policy.mlp_extractor]
            if algorithm == "PPO"
            else [model.actor.latent_pi, model.critic, model.critic_target]
        ):
            network.compile()

    def rate() -> float:
        torch.set_num_threads(threads)
        torch.distributions.Distribution.set_default_validate_args(validate)
        spent = milliseconds(partial(model.learn, steps, reset_num_timesteps=False))
        torch.set_num_threads(1)
        torch.distributions.Distribution.set_default_validate_args(True)
        return 1000 * steps / spent

    return rate


def updates() -> dict[str, Any]:
    """Training speed after each change, alone and together. The first turn is a warm-up."""
    own_changes: dict[str, dict[str, dict[str, Any]]] = {
        "PPO": {
            "SubprocVecEnv": dict(vec_env=partial(SubprocVecEnv, start_method="fork")),
            "GroupedVecEnv": dict(vec_env=partial(GroupedVecEnv, start_method="fork")),
            "n_epochs=5": dict(n_epochs=5),
            "batch_size=256": dict(batch_size=256),
        },
        "SAC": {
            "net_arch=[64, 64]": dict(policy_kwargs=dict(net_arch=[64, 64])),
            "train_freq=4": dict(train_freq=4),
        },
    }
    result, compile_seconds = {}, {}
    for algorithm in own_changes:
        adam = dict(fused=True, eps=1e-5 if algorithm == "PPO" else 1e-8)  # eps as SB3 sets it
        changes: dict[str, dict[str, Any]] = {
            "defaults": {},
            "one thread": dict(threads=1),
            "no validation": dict(validate=False),
            "fused Adam": dict(policy_kwargs=dict(optimizer_kwargs=adam)),
            "all three": dict(threads=1, validate=False, policy_kwargs=dict(optimizer_kwargs=adam)),
            "torch.compile": dict(compiled=True),
            **own_changes[algorithm],
        }
        calls = {name: trainer(algorithm, **change) for name, change in changes.items()}
        compile_seconds[algorithm] = milliseconds(calls["torch.compile"]) / 1000
        result[algorithm] = {name: turns[1:] for name, turns in take_turns(calls, 10).items()}
    return {"default_threads": DEFAULT_THREADS, "compile_seconds": compile_seconds, "rates": result}


PARTS: dict[str, Callable[[], Any]] = {
    part.__name__: part
    for part in (
        batching,
        timelines,
        step_cost,
        reset_cost,
        observation_size,
        start_up,
        time_split,
        updates,
    )
}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(PARTS):
        sys.exit(f"No part is called {', '.join(sorted(unknown))}. Choose from {', '.join(PARTS)}.")
    torch.set_num_threads(1)
    CostlyEnv(step_ms=1)  # calibrates its loop before any worker is forked
    gc.freeze()
    path = RESULTS / "bottlenecks.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    result = {name: earlier[name] for name in PARTS if name in earlier}
    for name in names or PARTS:
        began = perf_counter()
        result[name] = PARTS[name]()
        print(f"{name}: {perf_counter() - began:.0f} s", flush=True)
        record("bottlenecks", result)


if __name__ == "__main__":
    main(sys.argv[1:])
