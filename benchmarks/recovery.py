"""How much of their skill does `recover_statistics` give back to RL Zoo's agents?

    python benchmarks/recovery.py FOLDER...

The folders are those of `wrong_statistics.py`, whose recorded result gives the scale of skill and
the re-estimated scores. Each agent gets one search, from its zip and eight envs, and the two that
are hardest get three. The result then plays that study's 20 episodes, which the search never saw.
A stopped run resumes.
"""

from typing import Any

import numpy as np
import zoo
from record import record
from study import run_jobs

from helpers import Normalizer, recover_statistics
from helpers.teaching import recorded

ENVS = 8
SETTINGS = {"max_steps": 500_000, "envs": ENVS, "seed": 2000}
FALLING, MORE_SEEDS = ["PPO Hopper", "PPO Walker2d"], [3000, 4000]
TUNED_ON = ["A2C BipedalWalker", "PPO BipedalWalker", "PPO HalfCheetah", *FALLING]


def search(agent: zoo.Agent, max_steps: int, envs: int, seed: int) -> dict[str, Any]:
    model = agent.model()
    result = recover_statistics(
        agent.zip, agent.envs(envs, seed), max_steps, seed=seed, progress=False
    )
    right, found = Normalizer.load(agent.statistics), result.normalizer
    errors = np.abs(found.mean - right.mean) / np.sqrt(right.var + right.epsilon)
    return {
        "returns": zoo.play_frozen(agent, model, found),
        "steps": result.steps,
        "score": result.score,
        "training_score": result.training_score,
        "median_error_of_means": float(np.median(errors)),  # in true standard deviations
    }


def main() -> None:
    agents, workers = zoo.command_line(__doc__)
    jobs = [{"name": name, **SETTINGS} for name in agents]
    jobs += [job | {"seed": seed} for job in jobs if job["name"] in FALLING for seed in MORE_SEEDS]
    runs = run_jobs("recovery", lambda name, **rest: search(agents[name], **rest), jobs, workers)
    runs.sort(key=lambda run: run["name"])

    known = {each["name"]: each["returns"] for each in recorded("wrong_statistics")["agents"]}
    by_agent = [["Agent", "Right", "Re-estimated", "Recovered", "Skill", "Env steps"]]
    for result in runs:
        right, random, updating = (
            known[result["name"]][key] for key in ("right", "random", "re-estimated")
        )
        result["skill"] = {
            "re-estimated": zoo.skill(updating, right, random),
            "recovered": zoo.skill(result["returns"], right, random),
        }
        means = (f"{round(np.mean(each)):,}" for each in (right, updating, result["returns"]))
        name = result["name"] + (" (tuned on)" if result["name"] in TUNED_ON else "")
        if result["seed"] in MORE_SEEDS:
            name = f"{result['name']}, search {MORE_SEEDS.index(result['seed']) + 2}"
        by_agent.append(
            [name, *means, f"{result['skill']['recovered']:.0%}", f"{result['steps']:,}"]
        )
    results = [run for run in runs if run["seed"] not in MORE_SEEDS]
    not_run = sorted(set(agents) - {result["name"] for result in results})
    by_agent += [[name, "", "", "not run", "", ""] for name in not_run]
    summary = {
        key: zoo.summarize([result["skill"][key] for result in results])
        for key in ("re-estimated", "recovered")
    }
    tables = {
        "Skill after recovery": zoo.summary_table(summary, len(results)),
        "Mean return of each agent, before and after": by_agent,
    }
    record(
        "recovery",
        {
            "tables": tables,
            "tuned_on": TUNED_ON,
            "not_run": not_run,
            "summary": summary,
            "agents": results,
            "more_seeds": [run for run in runs if run["seed"] in MORE_SEEDS],
        },
    )


if __name__ == "__main__":
    main()
