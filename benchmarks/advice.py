"""Is the advice within 10% of the best candidate? Ten workloads.

    pip install ".[lessons,mujoco]"
    python benchmarks/advice.py [SECONDS]

`advise` gets SECONDS for each workload. Then every candidate is made anew and timed again, with
other seeds and actions, and the choice is scored against the best of that second measurement.
"""

import sys
from contextlib import ExitStack, closing
from functools import partial
from time import perf_counter
from typing import Any

import joblib
import numpy as np
from record import record

from helpers import advise
from helpers.teaching.envs.costly import CostlyEnv
from helpers.training.advice.entrants import entrants

WORKLOADS: dict[str, tuple[Any, int]] = {
    "CartPole": ("CartPole-v1", 16),
    "Pendulum": ("Pendulum-v1", 2),
    "Acrobot": ("Acrobot-v1", 8),
    "HalfCheetah": ("HalfCheetah-v5", 16),
    "No work": (CostlyEnv, 4),
    "2 ms of CPU": (partial(CostlyEnv, step_ms=2), 8),
    "2 ms of waiting": (partial(CostlyEnv, step_ms=2, waiting=True), 16),
    "Resets of 10 ms of CPU": (partial(CostlyEnv, reset_ms=10, episode_steps=50), 8),
    "Resets that wait 20 ms": (partial(CostlyEnv, reset_ms=20, waiting=True, episode_steps=50), 8),
    "210×160×3 images": (partial(CostlyEnv, step_ms=0.2, obs_shape=(210, 160, 3)), 8),
}


def score(name: str, seconds: float) -> dict[str, Any]:
    env_fn, n_envs = WORKLOADS[name]
    began = perf_counter()
    advice = advise(env_fn, n_envs, seconds=seconds, progress=False)
    took = perf_counter() - began
    timed = {timing.candidate for timing in advice.timings}
    with ExitStack() as stack:
        venvs = {
            each.name: stack.enter_context(closing(each.make()))
            for each in entrants(env_fn, n_envs, joblib.cpu_count(), "fork")
            if each.name in timed or each.n_workers
        }
        space = next(iter(venvs.values())).action_space
        space.seed(1)
        actions = np.array([[space.sample() for _ in range(n_envs)] for _ in range(50)])
        for venv in venvs.values():
            venv.seed(1000)
            venv.reset()
        spent = dict.fromkeys(venvs, 0.0)
        while sum(spent.values()) < 6:
            for candidate, venv in venvs.items():
                began = perf_counter()
                for action in actions:
                    venv.step(action)
                spent[candidate] += perf_counter() - began
    best, chosen = min(spent, key=spent.__getitem__), advice.candidate
    result = {"workload": name, "n_envs": n_envs, "advised": chosen, "best": best}
    result |= {"share": spent[best] / spent[chosen], "seconds": took}
    print(result, flush=True)
    return result


def main(seconds: float = 30) -> None:
    results = [score(name, seconds) for name in WORKLOADS]
    hits = sum(result["share"] >= 0.9 for result in results)
    caption = f"Within 10% of the best on {hits} of {len(results)}, with a budget of {seconds:g} s"
    rows = [
        [r["workload"], str(r["n_envs"]), r["advised"], f"{r['share']:.0%}", f"{r['seconds']:.0f}"]
        for r in results
    ]
    header = ["Workload", "Envs", "Advice", "Share of the best speed", "Seconds"]
    record("advice", {"tables": {caption: [header, *rows]}, "hits": hits, "results": results})


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
