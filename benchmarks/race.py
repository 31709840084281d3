"""Race the Train faster recipes at equal CPU time, on tasks that they were not tuned on.

    pip install ".[lessons,mujoco]" Box2D pygame-ce
    python benchmarks/race.py

It takes over three CPU hours. A second start goes on where the first was stopped.
"""

from pathlib import Path
from typing import Any

import numpy as np
from contenders import BASELINE, RECIPE, ZOO
from learning import study_seeds, workers
from record import record
from study import Job, run_jobs, whole_seeds
from timed_run import timed_run

from helpers.teaching.figures import COLOURS, figure, use_style

SEEDS = study_seeds(10)[5:]
SCORES, EPISODES = 12, 5
SECONDS = {"PPO": 240, "SAC": 60}
RACES = {
    **{
        ("PPO", env_id): {"Defaults": BASELINE, "Recipe": RECIPE["PPO"], "RL Zoo": zoo}
        for env_id, zoo in ZOO.items()
    },
    ("SAC", "InvertedPendulum-v5"): {"Defaults": BASELINE, "Recipe": RECIPE["SAC"]},
}
FIGURE = Path(__file__).parents[1] / "book" / "figures" / "race.png"
LINES = {"Defaults": "reference", "Recipe": "blue", "RL Zoo": "orange"}

Curves = dict[str, np.ndarray]
"""By set-up, with shape (seeds, scores, 3): env steps, CPU seconds and return."""


def outcome(curves: Curves) -> dict[str, Any]:
    """The last returns, and when the recipe's mean first reached the defaults' last mean."""
    final = {name: runs[:, -1, 2] for name, runs in curves.items()}
    ahead = np.flatnonzero(curves["Recipe"][:, :, 2].mean(axis=0) >= final["Defaults"].mean())
    return {
        "seeds": len(final["Recipe"]),
        "last_returns": {name: each.tolist() for name, each in final.items()},
        "steps": {name: round(runs[:, -1, 0].mean()) for name, runs in curves.items()},
        "share_of_time": (int(ahead[0]) + 1) / SCORES if len(ahead) else None,
    }


def tables(results: dict[str, dict[str, Any]]) -> dict[str, list[list[str]]]:
    def spread(values: list[float]) -> str:
        return f"{np.mean(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"

    returns = [["Task", "Seeds", *LINES]]
    pace = [["Task", "Seconds", *(f"{name}, steps" for name in LINES)]]
    for task, each in results.items():
        last, steps, share = each["last_returns"], each["steps"], each["share_of_time"]
        cells = (spread(last[name]) if name in last else "–" for name in LINES)
        returns.append([task, str(each["seeds"]), *cells])
        cells = (f"{steps[name]:,}" if name in steps else "–" for name in LINES)
        seconds = SECONDS[task.partition(",")[0]]
        pace.append([task, f"{share * seconds:.0f} of {seconds}" if share else "never", *cells])
    return {
        "Mean return at the end, with the lowest and the highest seed": returns,
        "Seconds until the recipe has the defaults' last return, and each run's env steps": pace,
    }


def draw(races: dict[str, Curves]) -> None:
    use_style()
    title = "Return against env steps, and against CPU seconds"
    fig, axes = figure(title, len(races), 2, 1 + 1.9 * len(races), sharey="row", squeeze=False)
    for row, (task, curves) in zip(axes, races.items(), strict=True):
        for name, runs in curves.items():
            colour = COLOURS[LINES[name]]
            for ax, x in zip(row, (runs[:, :, 0] / 1000, runs[:, :, 1]), strict=True):
                ax.plot(x.T, runs[:, :, 2].T, color=colour, lw=0.6, alpha=0.5)
                ax.plot(x.mean(axis=0), runs[:, :, 2].mean(axis=0), color=colour, label=name)
                ax.update_datalim([(0, runs[0, 0, 2])])
        row[0].set_title(task, loc="left", fontsize=11)
        row[0].set_ylabel("return")
    axes[-1, 0].set_xlabel("env steps (thousands)")
    axes[-1, 1].set_xlabel("CPU seconds")
    fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    FIGURE.parent.mkdir(exist_ok=True)
    fig.savefig(FIGURE, dpi=130)


def main() -> None:
    jobs = [
        dict(algorithm=algorithm, env_id=env_id, setup=setup, seed=seed)
        | dict(budget=SECONDS[algorithm], unit="seconds", scores=SCORES, episodes=EPISODES)
        for seed in SEEDS
        for (algorithm, env_id), setups in RACES.items()
        for setup in setups.values()
    ]
    done, races = run_jobs("race", timed_run, jobs, workers(__doc__)), {}

    def of_race(some: list[Job], key: tuple[str, str]) -> list[Job]:
        return [each for each in some if (each["algorithm"], each["env_id"]) == key]

    for key, setups in RACES.items():
        if runs := whole_seeds(of_race(done, key), of_race(jobs, key)):
            races[", ".join(key)] = {
                name: np.array([run["curve"] for run in runs if run["setup"] == setup])
                for name, setup in setups.items()
            }
    if not races:
        raise SystemExit("No task has a whole seed yet, so there is nothing to record.")
    results = {task: outcome(curves) for task, curves in races.items()}
    record("race", {"tables": tables(results), "recipe": RECIPE, "tasks": results})
    draw(races)


if __name__ == "__main__":
    main()
