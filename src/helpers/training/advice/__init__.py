"""`advise`: time the candidate VecEnvs on the reader's own env, within a budget."""

import math
import multiprocessing
import sys
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Integral, Real
from time import perf_counter
from typing import Any

import gymnasium as gym
import joblib
from tqdm.auto import tqdm

from helpers.runtime.wrapper import refuse_vector_env
from helpers.training.advice.candidates import (
    Candidate,
    EnvMaker,
    Runner,
    adapted,
    candidates,
    running,
)
from helpers.training.advice.report import SHORT_OF_TIME, Advice, Timing
from helpers.training.sb3.copies import preserved_random_state

_DUMMY = Candidate("DummyVecEnv")
_START_SECONDS = {"fork": 0.05, "forkserver": 3.0, "spawn": 3.0}  # a guess, for each worker


@dataclass(frozen=True)
class _Pilot:
    """What one env costs, in seconds, and its registration if it was given as an id."""

    start: float
    step: float
    episode_steps: float
    spec: gym.envs.registration.EnvSpec | None


def advise(
    env_fn: EnvMaker,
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
    :param seconds: the budget. A candidate that cannot start and step within it is left out, and
        the report says so.
    :param start_method: how workers start. By default "fork" on Linux, which starts at once, and
        "spawn" elsewhere, which takes seconds for each worker.
    :param progress: show a progress bar.
    """
    refuse_vector_env(env_fn)
    if isinstance(env_fn, gym.Env) or not (callable(env_fn) or isinstance(env_fn, str)):
        raise ValueError(
            f"advise needs an env id or a function that makes an env, not {type(env_fn).__name__}."
        )
    if not (isinstance(n_envs, Integral) and n_envs >= 1):
        raise ValueError(f"n_envs must be a whole number from 1 up, not {n_envs!r}.")
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ValueError(f"seconds must be a positive number, not {seconds!r}.")
    method = start_method or ("fork" if sys.platform == "linux" else "spawn")
    if method not in (methods := multiprocessing.get_all_start_methods()):
        raise ValueError(f"start_method must be one of {methods}, not {start_method!r}.")

    began, cores, notes = perf_counter(), joblib.cpu_count(), []
    with ExitStack() as stack:
        stack.enter_context(preserved_random_state())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*render_mode")  # make_vec_env asks every env for one
        shape = "Timing VecEnvs {percentage:3.0f}% {bar}"
        bar = stack.enter_context(
            tqdm(total=1, bar_format=shape, leave=False, disable=not progress)
        )

        def left() -> float:
            """The seconds that are left, keeping a little for closing the workers."""
            spent = (perf_counter() - began) / seconds
            bar.update(min(spent, 1) - bar.n)
            return (0.95 - spent) * seconds

        pilot = _pilot(env_fn, method, seconds / 20)
        runners: dict[Candidate, Runner] = {}
        pace: dict[Candidate, float] = {}  # seconds for a vector step

        def enter(candidate: Candidate) -> str:
            """Add the candidate to the race, or return the first line of its error."""
            try:
                with ExitStack() as own:
                    venv = own.enter_context(running(candidate.make(env_fn, n_envs, method)))
                    runner = Runner(venv)
                    runners[candidate], pace[candidate] = runner, runner.time(1)[1]
                    stack.push(own.pop_all())
            except Exception as error:
                return str(error).partition("\n")[0] or repr(error)
            return ""

        failed = False
        for candidate in candidates(n_envs, cores):
            side_by_side = min(candidate.n_workers + 1, n_envs)
            least = n_envs / side_by_side * (pilot.start + 2 * pilot.step)
            least += candidate.n_workers / cores * _START_SECONDS[method]
            if failed or least + sum(pace.values()) > left() * (
                0.4 if candidate == _DUMMY else 0.8
            ):
                cause = "other workers failed" if failed else SHORT_OF_TIME
                notes.append(f"{candidate} was not timed: {cause}.")
                continue
            if cause := enter(candidate):
                failed = True  # SubprocVecEnv comes last, because it would hang on the same fault
                notes.append(f"{candidate} failed: {cause}")

        # These come last, because no worker should be forked once they have started threads.
        for candidate in adapted(pilot.spec) if pilot.spec else []:
            if _DUMMY not in runners or sum(pace.values()) > left() * 0.8:
                notes.append(f"{candidate} was not timed: {SHORT_OF_TIME}.")
            elif cause := enter(candidate):
                notes.append(f"{candidate} does not apply: {cause}")

        rounds: dict[Candidate, list[float]] = {candidate: [] for candidate in runners}
        for candidate, runner in runners.items():  # a first step is slow, so take a few more
            steps = min(10, int(left() / 10 / sum(pace.values())))
            pace[candidate] = runner.time(steps)[1] / steps if steps else pace[candidate]
        if runners:
            steps = _round_steps(left() / sum(pace.values()), pilot.episode_steps)
            order, took = list(runners), 0.0
            while not took or took < left():
                took = 0.0
                for candidate in order:
                    done, spent = runners[candidate].time(steps, limit=max(left(), seconds / 20))
                    rounds[candidate].append(done * n_envs / spent)
                    took += spent
                order.reverse()
        if not any(runner.episodes for runner in runners.values()):
            notes.append("No episode ended in that time, so the cost of resets is left out.")

    if _DUMMY not in rounds:
        notes.insert(1, "Its figure in the table is the speed of a single env.")
        rounds = {_DUMMY: [1 / pilot.step], **rounds}
    name = getattr(env_fn, "__name__", "")
    env = repr(env_fn) if isinstance(env_fn, str) else name if name.isidentifier() else "make_env"
    timings = tuple(Timing(candidate, tuple(rates)) for candidate, rates in rounds.items())
    return Advice(env, n_envs, cores, method, timings, tuple(notes))


def _pilot(env_fn: EnvMaker, method: str, seconds: float) -> _Pilot:
    """Run one env in this process, so that its own errors arrive as they are."""

    def checked() -> Any:
        assert callable(env_fn)
        refuse_vector_env(env := env_fn())
        return env

    began = perf_counter()
    try:
        venv = _DUMMY.make(env_fn if isinstance(env_fn, str) else checked, 1, method)
    except (gym.error.Error, ModuleNotFoundError) as error:
        raise ValueError(f"Cannot make the env {env_fn!r}: {error}") from error
    with running(venv):
        spec = venv.get_attr("spec")[0] if isinstance(env_fn, str) else None
        runner = Runner(venv)
        start = perf_counter() - began
        steps, spent = runner.time(2000, limit=seconds)
    began = perf_counter()
    if start < 10 * seconds:  # the first env also paid for imports
        with running(_DUMMY.make(env_fn, 1, method)) as second:
            second.reset()
            start = perf_counter() - began
    episode_steps = steps / runner.episodes if runner.episodes else math.inf
    return _Pilot(start, spent / steps, episode_steps, spec)


def _round_steps(affordable: float, episode_steps: float) -> int:
    """Aim for ten rounds, of whole episodes where three fit, so that each has its share of resets."""
    if 3 * episode_steps > affordable:
        return max(1, int(affordable / 10))
    return math.ceil(max(1, affordable / 10 // episode_steps) * episode_steps)
