"""`advise`: time the candidate VecEnvs on the reader's own env, within a budget."""

import math
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from numbers import Integral, Real
from time import perf_counter
from typing import Any

import gymnasium as gym
import joblib
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from tqdm import tqdm

from helpers.runtime.wrapper import refuse_vector_env
from helpers.training.advice.entrants import Entrant, entrants
from helpers.training.sb3.copies import preserved_random_state

CLOSE_ENOUGH = 0.97  # one of SB3's own classes is preferred if it comes this near to the fastest
IMPORT_SECONDS = 3.0  # what a worker takes to start, unless it is forked


@dataclass(frozen=True)
class Timing:
    """A candidate's name, and its env steps a second, resets included."""

    candidate: str
    rate: float


@dataclass(frozen=True, repr=False)
class Advice:
    """The VecEnv to use, code that makes it, and the evidence."""

    candidate: str
    n_workers: int
    code: str
    timings: tuple[Timing, ...]
    notes: tuple[str, ...]

    @property
    def vec_env(self) -> str:
        """The name of the class to use."""
        return self.candidate.partition(",")[0]

    def __repr__(self) -> str:
        table = [f"  {'Candidate':<28}{'Steps/s':>10}{'Against Dummy':>15}"]
        for each in self.timings:
            ratio = each.rate / self.timings[0].rate
            table.append(f"  {each.candidate:<28}{each.rate:>10,.0f}{ratio:>13.2f} ×")
        return "\n".join([f"Use {self.candidate}.", *table, *self.notes, "", self.code])


def advise(
    env_fn: Callable[[], Any] | str,
    n_envs: int = 16,
    *,
    seconds: float = 30.0,
    start_method: str | None = None,
    progress: bool = True,
) -> Advice:
    """Time `DummyVecEnv`, `SubprocVecEnv` and `GroupedVecEnv` on your env, and name the one to use.

    For an env id, it also times `VectorEnvAdapter` around a batched version of the env, where
    Gymnasium has one or EnvPool is installed and has one.
    The candidates take turns at the same random actions, so a busy moment hits them alike. Each
    holds `n_envs` envs throughout: never give this a real machine. The result has `vec_env`,
    `n_workers`, `timings` and `code`, and prints as a report.

    :param env_fn: a function that makes one env, or a Gymnasium id.
    :param n_envs: how many envs you will train with.
    :param seconds: the budget. `DummyVecEnv` is always timed. Another candidate that cannot start
        and step within it is left out, and the report says so.
    :param start_method: how workers start. By default "fork" on Linux, which starts at once, and
        "spawn" elsewhere, which takes seconds for each worker.
    :param progress: show a progress bar.
    """
    refuse_vector_env(env_fn)
    if not (callable(env_fn) or isinstance(env_fn, str)):
        raise ValueError(f"advise needs an env id or a function that makes an env, not {env_fn}.")
    if not (isinstance(n_envs, Integral) and n_envs >= 1):
        raise ValueError(f"n_envs must be a whole number from 1 up, not {n_envs!r}.")
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ValueError(f"seconds must be a positive number, not {seconds!r}.")
    methods = multiprocessing.get_all_start_methods()
    method = start_method or ("fork" if sys.platform == "linux" and "fork" in methods else "spawn")
    if method not in methods:
        raise ValueError(f"start_method must be one of {methods}, not {start_method!r}.")

    deadline = perf_counter() + 0.95 * seconds  # the rest is for closing the workers
    with preserved_random_state(), warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", ".*render_mode")  # make_vec_env asks every env for one
        warnings.filterwarnings("ignore", "EnvPool seeds")
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # torch hangs in a forked child that uses its parent's threads
        try:
            with gym.make(env_fn) if isinstance(env_fn, str) else closing(env_fn()) as env:
                refuse_vector_env(env)
        except (gym.error.Error, ModuleNotFoundError) as error:
            raise ValueError(f"Cannot make the env {env_fn!r}: {error}") from error
        venvs, notes = _start(env_fn, n_envs, method, deadline, stack)
        rates, episodes = _race(venvs, deadline, progress)
    if not episodes:
        notes.append("No episode ended in that time, so the cost of resets is left out.")
    notes.append(
        "These are env steps alone. profile_training says what share of training they are."
    )
    fast = [each for each in rates if rates[each] >= CLOSE_ENOUGH * max(rates.values())]
    best = min(fast, key=lambda each: not each.name.startswith(("Dummy", "Subproc")))
    timings = tuple(Timing(each.name, rate) for each, rate in rates.items())
    return Advice(best.name, best.n_workers, best.code, timings, tuple(notes))


def _start(
    env_fn: Any, n_envs: int, method: str, deadline: float, stack: ExitStack
) -> tuple[dict[Entrant, VecEnv], list[str]]:
    """The VecEnvs that start and step in time, and a note on each of the others."""
    venvs: dict[Entrant, VecEnv] = {}
    notes, cores, cost, workers_fail = [], joblib.cpu_count(), 0.0, False
    for each in entrants(env_fn, n_envs, cores, method):
        began = perf_counter()
        imports = 0 if method == "fork" else IMPORT_SECONDS * each.n_workers / cores
        if each.n_workers and workers_fail:  # SubprocVecEnv would hang on the same fault
            continue
        if venvs and began + 3 * cost + imports > deadline:
            notes.append(f"{each.name} was not timed: it needs more seconds.")
            continue
        try:
            stack.callback(_close, venv := each.make())
            shapes = {other.observation_space.shape for other in venvs.values()}
            if shapes - {venv.observation_space.shape}:
                raise ValueError("its observations have another shape than this env's.")
            venv.reset()
            venv.step(np.array([venv.action_space.sample()] * n_envs))
        except Exception as error:
            if not venvs:
                raise
            workers_fail = workers_fail or each.n_workers > 0
            notes.append(f"{each.name} does not apply: {str(error).partition('. ')[0]}")
            continue
        venvs[each], cost = venv, cost or perf_counter() - began  # what DummyVecEnv took
    return venvs, notes


def _race(
    venvs: dict[Any, VecEnv], deadline: float, progress: bool
) -> tuple[dict[Any, float], int]:
    """Give each the same steps, in turns. Return their env steps a second, and the episodes."""
    first = next(iter(venvs.values()))
    sample = first.action_space.sample
    actions = [np.array([sample() for _ in range(first.num_envs)]) for _ in range(61)]
    spent, done, episodes, turn, took = dict.fromkeys(venvs, 0.0), 0, 0, 1, 0.0
    for venv in venvs.values():
        venv.seed(0)
        venv.reset()
    budget = max(deadline - perf_counter(), 1e-3)
    with tqdm(total=1, bar_format="Timing VecEnvs {bar}", leave=False, disable=not progress) as bar:
        while not done or perf_counter() + took < deadline:
            for each, venv in venvs.items():
                began = perf_counter()
                for step in range(done, done + turn):
                    episodes += venv.step(actions[step % len(actions)])[2].sum()
                spent[each] += perf_counter() - began
            done += turn
            pace = sum(spent.values()) / done
            turn = max(1, min(done, int(budget / 20 / pace)))  # grows to a twentieth of the budget
            took = turn * pace
            bar.update(min(1, done * pace / budget) - bar.n)
    return {each: done * first.num_envs / seconds for each, seconds in spent.items()}, episodes


def _close(venv: VecEnv) -> None:
    """`SubprocVecEnv.close` can hang after an error in a step, so end its workers then."""
    if getattr(venv, "waiting", False):
        for process in vars(venv)["processes"]:
            process.kill()
    else:
        venv.close()
