"""GroupedVecEnv beside DummyVecEnv, SubprocVecEnv, Gymnasium's AsyncVectorEnv and EnvPool.

    pip install ".[lessons,mujoco,envpool,atari]" psutil opencv-python-headless
    python benchmarks/vec_envs.py

The VecEnvs take turns in one run, and a figure is the median of the turns. Linux only: workers are
forked, since 160 of any other kind would not fit in memory.

"Halves" shows what the two cores can give at that moment: two processes each step half of the envs
and exchange nothing, and the slower one sets the pace. "Adapter" is EnvPool in `VectorEnvAdapter`.
"""

import contextlib
import gc
import multiprocessing
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
import torch
from record import record
from stable_baselines3 import PPO
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from helpers import GroupedVecEnv, VectorEnvAdapter
from helpers.teaching.envs.costly import CostlyEnv

EnvFn = Callable[[], Any]
LIGHT = ("CartPole-v1", "Acrobot-v1", "HalfCheetah-v5")
ENVS: dict[str, EnvFn] = {
    **{name: partial(gym.make, name) for name in LIGHT},
    "Atari Breakout": lambda: AtariWrapper(gym.make("ale_py:BreakoutNoFrameskip-v4")),
    "5 ms of CPU": partial(CostlyEnv, step_ms=5),
    "84×84×4 images": partial(CostlyEnv, obs_shape=(84, 84, 4)),
    "5 ms of waiting": partial(CostlyEnv, step_ms=5, waiting=True),
    "No work": CostlyEnv,
}
CLASSES: dict[str, Any] = {
    "Dummy": DummyVecEnv,
    "Subproc": partial(SubprocVecEnv, start_method="fork"),
    "Async": partial(gym.vector.AsyncVectorEnv, context="fork"),
    "Grouped": partial(GroupedVecEnv, start_method="fork"),
}
MAIN_THREE = ["Dummy", "Subproc", "Grouped"]
TURNS, TURN_SECONDS = 21, 0.15


def rate_of(venv: Any, actions: np.ndarray) -> float:
    """Env steps a second in one turn."""
    venv.step(actions[0])
    began, steps = perf_counter(), 0
    while perf_counter() - began < TURN_SECONDS:
        venv.step(actions[steps % len(actions)])
        steps += 1
    return steps * actions.shape[1] / (perf_counter() - began)


def random_actions(name: str, n_envs: int) -> np.ndarray:
    space = ENVS[name]().action_space
    space.seed(0)
    return np.array([[space.sample() for _ in range(n_envs)] for _ in range(61)])


def leads_of(rates: dict[str, list[float]]) -> list[float]:
    """Grouped's speed over that of the faster SB3 class, in each turn."""
    better = max(rates["Dummy"], rates["Subproc"], key=median)
    return sorted(np.divide(rates["Grouped"], better).tolist())


def _half(env_fn: EnvFn, actions: np.ndarray, pipe: Any) -> None:
    venv = DummyVecEnv([env_fn] * actions.shape[1])
    venv.reset()
    while pipe.recv():
        pipe.send(rate_of(venv, actions))


def step_rates(name: str, n_envs: int) -> dict[str, Any]:
    """Env steps a second for each class, and the median of Grouped's lead within a turn."""
    actions = random_actions(name, n_envs)
    venvs = {label: make([ENVS[name]] * n_envs) for label, make in CLASSES.items()}
    if name in LIGHT:
        import envpool  # not at the top, where it would add to the memory of every worker

        venvs["EnvPool"] = envpool.make_gymnasium(name, num_envs=n_envs)
        venvs["Adapter"] = VectorEnvAdapter(envpool.make_gymnasium(name, num_envs=n_envs))
    rates: dict[str, list[float]] = {label: [] for label in [*venvs, "Halves"]}
    halves, half = actions[:, : n_envs // 2], DummyVecEnv([ENVS[name]] * (n_envs // 2))
    pipe, theirs = multiprocessing.Pipe()
    other = multiprocessing.get_context("fork").Process(
        target=_half, args=(ENVS[name], halves, theirs)
    )
    other.start()
    for venv in (*venvs.values(), half):
        venv.reset()
    for _ in range(TURNS):
        for label, venv in venvs.items():
            rates[label].append(rate_of(venv, actions))
        pipe.send(True)
        rates["Halves"].append(2 * min(rate_of(half, halves), pipe.recv()))
    pipe.send(False)
    other.join()
    for venv in venvs.values():
        venv.close()
    leads, medians = leads_of(rates), {label: median(values) for label, values in rates.items()}
    over_dummy = {label: median(np.divide(rates[label], rates["Dummy"])) for label in rates}
    result = {"env": name, "n_envs": n_envs, "rates": medians, "over_dummy": over_dummy}
    return result | {"lead": median(leads), "leads": leads}


def busy_rates(name: str) -> dict[str, Any]:
    """The race of 16 envs again, beside one process that computes all the time."""
    actions = random_actions(name, 16)
    with contextlib.ExitStack() as stack:
        venvs = {label: CLASSES[label]([ENVS[name]] * 16) for label in MAIN_THREE}
        for venv in venvs.values():
            stack.callback(venv.close)
            venv.reset()
        busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        stack.callback(busy.kill)
        turns = [[rate_of(venv, actions) for venv in venvs.values()] for _ in range(TURNS)]
    rates = dict(zip(venvs, np.transpose(turns).tolist(), strict=True))
    medians = {label: median(values) for label, values in rates.items()}
    return {"env": name, "rates": medians, "lead": median(leads_of(rates))}


def added_mib(cls: Any, method: str) -> float:
    """Memory in the workers of 16 CartPoles, with shared pages counted by their share."""
    venv = make_vec_env("CartPole-v1", 16, vec_env_cls=cls, vec_env_kwargs={"start_method": method})
    venv.reset()
    workers = [psutil.Process(child.pid) for child in multiprocessing.active_children()]
    with contextlib.closing(venv):
        return float(sum(worker.memory_full_info().pss for worker in workers) / 2**20)


def ppo_rates(name: str, threads: int) -> dict[str, Any]:
    """Env steps a second through `PPO.learn`: 16 envs, rollouts of 2,048, minibatches of 256."""
    models = {
        label: PPO(
            "MlpPolicy",
            make_vec_env(ENVS[name], 16, vec_env_cls=CLASSES[label]),
            n_steps=128,
            batch_size=256,
            seed=0,
        )
        for label in MAIN_THREE
    }
    torch.set_num_threads(threads)
    rates: dict[str, list[float]] = {label: [] for label in models}
    for _ in range(7):
        for label, model in models.items():
            began = perf_counter()
            model.learn(2048, reset_num_timesteps=False)
            rates[label].append(2048 / (perf_counter() - began))
    torch.set_num_threads(1)
    for model in models.values():
        assert model.env is not None
        model.env.close()
    rates = {label: values[1:] for label, values in rates.items()}  # the first turn warms up
    medians = {label: median(values) for label, values in rates.items()}
    return {"env": name, "threads": threads, "rates": medians, "lead": median(leads_of(rates))}


def cells(result: dict[str, Any], labels: list[str]) -> list[str]:
    rates = result["rates"]
    row = [f"{rates[label]:,.0f}" for label in labels]
    print(result["env"], row, f"{result['lead']:.2f}", flush=True)
    return [*row, f"{result['lead']:.2f} ×"]


def main() -> None:
    torch.set_num_threads(1)
    gc.freeze()
    cases = [(name, 16) for name in ENVS] + [("CartPole-v1", 160), ("HalfCheetah-v5", 160)]
    stepping = [step_rates(*case) for case in [*cases, ("CartPole-v1", 2)]]
    busy = [busy_rates(name) for name in LIGHT]
    training = [ppo_rates(name, n) for name in ("CartPole-v1", "HalfCheetah-v5") for n in (1, 2)]
    memory = {
        cls.__name__: {method: added_mib(cls, method) for method in ("fork", "forkserver")}
        for cls in (SubprocVecEnv, GroupedVecEnv)
    }
    labels, lead = [*CLASSES, "Halves"], "Grouped's speed-up"
    pools = [
        [each["env"], str(each["n_envs"])]
        + [f"{each['over_dummy'][label]:.1f} ×" for label in ("EnvPool", "Adapter")]
        for each in stepping
        if "EnvPool" in each["rates"]
    ]
    tables = {
        "Env steps a second": [["Env", "Envs", *CLASSES, "Two independent processes", lead]]
        + [[each["env"], str(each["n_envs"]), *cells(each, labels)] for each in stepping],
        "Beside one busy process: env steps a second with 16 envs": [["Env", *MAIN_THREE, lead]]
        + [[each["env"], *cells(each, MAIN_THREE)] for each in busy],
        "EnvPool's speed over DummyVecEnv's": [["Env", "Envs", "Bare", "In VectorEnvAdapter"]]
        + pools,
        "PPO end to end, in env steps a second": [["Env", "torch threads", *MAIN_THREE, lead]]
        + [[each["env"], str(each["threads"]), *cells(each, MAIN_THREE)] for each in training],
        "Memory in the workers of 16 CartPoles, in MiB": [["Class", "fork", "forkserver"]]
        + [[name, *(f"{mib:,.0f}" for mib in by.values())] for name, by in memory.items()],
    }
    parts = {"stepping": stepping, "busy": busy, "training": training, "memory": memory}
    record("vec_envs", {"tables": tables, **parts})


if __name__ == "__main__":
    main()
