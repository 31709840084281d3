"""Run a long study's jobs so that it can be stopped and started again."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from helpers.teaching.evidence import interval, iqm

FOLDER = Path(__file__).parent / "finished"
Job = dict[str, Any]


def run_jobs(
    name: str, run: Callable[..., Job], jobs: Sequence[Job], workers: int = 1
) -> list[Job]:
    """Call `run(**job)` for each job that is not done, and return every job with its result.

    Each finished job is a line of `finished/<name>.jsonl`. Put each setting that matters into the
    job, so that changing it runs the job again. No workers means run nothing, and return what is done.
    """
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / f"{name}.jsonl").open("a+") as file:
        file.seek(0)
        done = {_key(line["job"]): line["result"] for line in map(json.loads, file)}
        if workers:
            waiting = [job for job in jobs if _key(job) not in done]
            results = Parallel(workers, return_as="generator", batch_size=1)(
                delayed(run)(**job) for job in waiting
            )
            for job, result in zip(waiting, results, strict=True):
                done[_key(job)] = result
                print(json.dumps({"job": job, "result": result}), file=file, flush=True)
                print(
                    f"{name}: {sum(_key(each) in done for each in jobs)} of {len(jobs)}", flush=True
                )
    return [job | done[_key(job)] for job in jobs if _key(job) in done]


def whole_seeds(runs: Sequence[Job], jobs: Sequence[Job]) -> list[Job]:
    """The runs of those seeds whose jobs are all done, so that a stopped study is balanced."""
    planned, done = (Counter(each["seed"] for each in some) for some in (jobs, runs))
    return [run for run in runs if done[run["seed"]] == planned[run["seed"]]]


def summary(scores: Sequence[float]) -> str:
    """A table's cell: the interquartile mean, and its 95% bootstrap interval."""
    if not scores:
        return "not run"
    low, high = interval(scores)
    return f"{iqm(scores):,.0f} ({low:,.0f} to {high:,.0f})"


def _key(job: Job) -> str:
    return json.dumps(job, sort_keys=True)
