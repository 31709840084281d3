"""Which of its settings make the PPO recipe fast? Put each back to SB3's default, one at a time.

    python benchmarks/ablation.py

Every run of a task takes the same env steps. A second start goes on where the first was stopped.
"""

from statistics import median
from typing import Any

import numpy as np
from contenders import BASELINE, RECIPE, TRAIN_AND_SAVE, UNDONE
from learning import study_seeds, workers
from record import record
from study import Job, run_jobs, whole_seeds
from timed_run import timed_run

SEEDS = study_seeds(10)[5:]
# The return to reach, the env steps, and how often the policy is scored.
TASKS = {"CartPole-v1": (475, 20_480, 10), "Pendulum-v1": (-250, 49_152, 12)}
EPISODES = 10
SETUPS = {
    "Train faster": RECIPE["PPO"],
    **{f"with {name}": RECIPE["PPO"] | change for name, change in UNDONE.items()},
    "Train and save": TRAIN_AND_SAVE,
    "Defaults under VecNormalize": BASELINE,
    "Defaults": {},
}


def outcome(runs: list[Job], target: float) -> dict[str, Any]:
    """Each seed's time to the target. A run that never got there has its whole time: a floor."""
    curves = [run["curve"] for run in runs]
    ends = [next((point for point in curve if point[2] >= target), curve[-1]) for curve in curves]
    reached = [score >= target for *_, score in ends]
    seconds = [spent for _, spent, _ in ends]
    middle = median(seconds)
    return {
        "seconds": seconds,
        "reached": reached,
        "median": middle,
        "is_floor": any(not ok and s <= middle for s, ok in zip(seconds, reached, strict=True)),
        "steps_per_second": median(curve[-1][0] / curve[-1][1] for curve in curves),
        "last_returns": [curve[-1][2] for curve in curves],
    }


def table(results: dict[str, dict[str, Any]]) -> list[list[str]]:
    rows = [["Set-up", "Steps a second", "Seconds to the target", "Reached it", "Last return"]]
    for name, each in results.items():
        last = each["last_returns"]
        rows.append(
            [
                name,
                f"{each['steps_per_second']:,.0f}",
                f"{'≥ ' if each['is_floor'] else ''}{each['median']:.1f}",
                f"{sum(each['reached'])} of {len(last)}",
                f"{np.mean(last):,.0f} ({min(last):,.0f} to {max(last):,.0f})",
            ]
        )
    return rows


def main() -> None:
    jobs = [
        dict(algorithm="PPO", env_id=env_id, setup=setup, seed=seed)
        | dict(budget=steps, unit="steps", scores=scores, episodes=EPISODES)
        for seed in SEEDS
        for env_id, (_, steps, scores) in TASKS.items()
        for setup in SETUPS.values()
    ]
    runs = whole_seeds(run_jobs("ablation", timed_run, jobs, workers(__doc__)), jobs)
    results, tables = {}, {}
    for env_id, (target, steps, _) in TASKS.items():
        mine = [run for run in runs if run["env_id"] == env_id]
        results[env_id] = {
            name: outcome([run for run in mine if run["setup"] == setup], target)
            for name, setup in SETUPS.items()
        }
        tables[f"{env_id}: {steps:,} steps, and a target of {target}"] = table(results[env_id])
    record("ablation", {"tables": tables, "setups": SETUPS, "tasks": results})


if __name__ == "__main__":
    main()
