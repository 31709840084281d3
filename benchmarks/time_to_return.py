"""How long until the agent reaches a fixed return? SB3's defaults, a recipe, RL Zoo and SBX.

    pip install ".[lessons,mujoco]" sbx-rl
    python benchmarks/time_to_return.py

It needs an idle machine, with a core for each worker: every run has one thread. The set-ups take
turns, seed by seed. A second start goes on where the first was stopped.
"""

import importlib
import math
import os
from copy import deepcopy
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from contenders import RECIPE, SINGLE_CHANGES, SINGLE_CHANGES_TASK, TASKS, Setup, contenders
from learning import EVAL_EPISODES, EVAL_SEED, FAST_ADAM, study_seeds, workers
from record import record
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from study import Job, run_jobs, summary

SEEDS = study_seeds(10)[5:]  # the first five were seen while the recipe was chosen
ZOO_STEPS = 100_000  # the Zoo's schedules span this many, although the callback ends a run sooner
TO_THE_END = ("defaults", "recipe")  # the others stop at the target
RIVALS = ("defaults", "RL Zoo", "SBX")
# SBX keeps its compiled code, so at most one seed pays for compiling, and the median does not.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parents[1] / "_build" / "jax")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"


class Finished(Exception):
    """Leaves `learn` straight after an update."""


class Scorer(BaseCallback):
    """Scores the deterministic policy at intervals, on a clock that stops while it does."""

    def __init__(self, eval_env: VecEnv, every: int, steps: int, enough: float) -> None:
        super().__init__()
        self.eval_env, self.every, self.steps, self.enough = eval_env, every, steps, enough
        self.curve: list[tuple[int, float, float]] = []  # env steps, seconds, return
        self.began = perf_counter()

    def _on_rollout_start(self) -> None:
        done = self.model.num_timesteps
        if done < (len(self.curve) + 1) * self.every:
            return
        seconds, venv = perf_counter() - self.began, self.eval_env
        venv.seed(EVAL_SEED)
        if trained := self.model.get_vec_normalize_env():
            venv = VecNormalize(venv, training=False, norm_reward=False)
            venv.obs_rms = trained.obs_rms
        returns, _ = evaluate_policy(self.model, venv, venv.num_envs, return_episode_rewards=True)
        self.curve.append((done, round(seconds, 2), round(float(np.mean(returns)), 1)))
        if done >= self.steps or self.curve[-1][2] >= self.enough:
            raise Finished
        self.began = perf_counter() - seconds

    def _on_step(self) -> bool:
        return True


def build(algorithm: str, env_id: str, setup: Setup, seed: int) -> Any:
    """The model of one set-up, with its envs."""
    settings = deepcopy(setup)
    library = importlib.import_module(settings.pop("library", "stable_baselines3"))
    venv = make_vec_env(env_id, settings.pop("n_envs", 1))
    if settings.pop("normalize", False):
        venv = VecNormalize(venv, gamma=settings.get("gamma", 0.99))
    tuned_torch = settings.pop("tuned_torch", False)
    torch.distributions.Distribution.set_default_validate_args(not tuned_torch)
    if tuned_torch:
        settings.setdefault("policy_kwargs", {})["optimizer_kwargs"] = FAST_ADAM[algorithm]
    for name, value in settings.items():
        if isinstance(value, str):
            settings[name] = LinearSchedule(float(value.removeprefix("lin_")), 0, 1)
    if name := settings.get("policy_kwargs", {}).get("activation_fn"):
        settings["policy_kwargs"]["activation_fn"] = getattr(torch.nn, name)
    return getattr(library, algorithm)("MlpPolicy", venv, seed=seed, device="cpu", **settings)


def race(name: str, contender: str, task: tuple[Any, ...], setup: Setup, seed: int) -> Job:
    """One run's curve. The clock includes making the model, but no import."""
    algorithm, env_id, target, steps, every = task
    torch.set_num_threads(1)
    # Import before the clock starts. Making torch's first optimizer would import torch._dynamo.
    importlib.import_module(setup.get("library", "torch._dynamo"))
    episodes = 4 if "Cheetah" in env_id else EVAL_EPISODES  # its episodes are long, and alike
    enough = math.inf if contender in TO_THE_END else target
    scorer = Scorer(make_vec_env(env_id, episodes), every, steps, enough)
    planned = ZOO_STEPS if contender == "RL Zoo" else steps + 1  # so that the last update is scored
    try:
        build(algorithm, env_id, setup, seed).learn(planned, scorer)
    except Finished:
        pass
    return {"curve": scorer.curve}


def outcome(runs: list[Job], target: float) -> dict[str, Any]:
    """Each seed's time to the target. A run that never got there has its whole time: a floor."""
    ends = [
        next((point for point in run["curve"] if point[2] >= target), run["curve"][-1])
        for run in runs
    ]
    reached = [score >= target for *_, score in ends]
    seconds = [spent for _, spent, _ in ends]
    middle = median(seconds)
    return {
        "seconds": seconds,
        "steps": [steps for steps, *_ in ends],
        "reached": reached,
        "median": middle,
        "is_floor": any(not ok and s <= middle for s, ok in zip(seconds, reached, strict=True)),
        "last_returns": [run["curve"][-1][2] for run in runs],
    }


def time_cell(result: dict[str, Any]) -> str:
    count = f"{sum(result['reached'])} of {len(result['reached'])}"
    return f"{'over ' * result['is_floor']}{result['median']:.1f} ({count})"


def ratio_cell(slow: dict[str, Any], fast: dict[str, Any]) -> str:
    if fast["is_floor"]:
        return "–"
    return f"{'over ' * slow['is_floor']}{slow['median'] / fast['median']:.1f} ×"


def tables(results: dict[str, dict[str, Any]]) -> dict[str, list[list[str]]]:
    columns = ("recipe", *RIVALS)
    times = [["Task", "Target", *(name[0].upper() + name[1:] for name in columns)]]
    ratios = [["Task", *(f"Over {name}" for name in RIVALS)]]
    finals = [["Task", "Steps", *(name.capitalize() for name in TO_THE_END)]]
    for task, by in results.items():
        _, _, target, steps, _ = TASKS[task]
        times.append([task, str(target), *(time_cell(by[name]) for name in columns)])
        ratios.append([task, *(ratio_cell(by[name], by["recipe"]) for name in RIVALS)])
        finals.append([task, f"{steps:,}", *(summary(by[n]["last_returns"]) for n in TO_THE_END)])
    by = results[SINGLE_CHANGES_TASK]
    single = [["Change", "Env steps a second", "Seconds to the target", "Speed-up"]] + [
        [
            name,
            f"{median(np.divide(by[name]['steps'], by[name]['seconds'])):,.0f}",
            time_cell(by[name]),
            ratio_cell(by["defaults"], by[name]),
        ]
        for name in ("defaults", *SINGLE_CHANGES)
    ]
    return {
        "Median seconds to the target, and the seeds that reached it": times,
        "The recipe's speed-up": ratios,
        "Final return, after equal steps": finals,
        f"One change at a time: {SINGLE_CHANGES_TASK}": single,
    }


def main() -> None:
    jobs = [
        dict(name=name, contender=contender, task=task, setup=setup, seed=seed)
        for seed in SEEDS
        for name, task in TASKS.items()
        for contender, setup in contenders(name).items()
    ]
    runs = run_jobs("time_to_return", race, jobs, workers(__doc__))
    results = {
        name: {
            contender: outcome(
                [run for run in runs if (run["name"], run["contender"]) == (name, contender)],
                target=task[2],
            )
            for contender in contenders(name)
        }
        for name, task in TASKS.items()
    }
    targets = {name: task[2] for name, task in TASKS.items()}
    whole = {"tables": tables(results), "recipe": RECIPE, "targets": targets, "tasks": results}
    record("time_to_return", whole)


if __name__ == "__main__":
    main()
