"""`diagnose`: look for the faults that raise no error."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from helpers.runtime.findings import Report, Result
from helpers.training.diagnosis import arithmetic, envs, evaluating, playing, statistics, wrappers
from helpers.training.diagnosis.case import Case


def diagnose(
    model: BaseAlgorithm,
    eval_env: Any = None,
    callback: Any = None,
    total_timesteps: int | None = None,
    *,
    steps: int = 0,
) -> Report:
    """Examine a set-up, and report each fault with its evidence and a fix in plain SB3.

    It changes no statistics, random generator or env, and steps no env unless `steps` is set.

    :param model: any SB3 or sb3-contrib model, with or without an env.
    :param eval_env: the VecEnv or Gymnasium env that you evaluate or deploy on.
    :param callback: what you pass to `learn`: a callback or a list, nested to any depth.
    :param total_timesteps: what you pass to `learn`, if you are about to train.
    :param steps: also play this many env steps, to compare observations and returns with training,
        and to find unscaled features, a dtype that truncates, global randomness, and the false
        transitions of a home-made vector env adapter. It plays on a copy of the eval env, or of the
        model's env if there is none. Envs that live in workers or cannot be copied are reset and
        stepped for real.
    :return: a report with `findings`, `errors`, `problems` and `unchecked`.
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(
            f"diagnose needs an SB3 model first, not {type(model).__name__}. "
            "For files, run: vecnorm check MODEL STATS"
        )
    if total_timesteps is not None and not (
        isinstance(total_timesteps, Real) and 1 <= total_timesteps < np.inf
    ):
        raise ValueError(f"total_timesteps must be 1 or more, not {total_timesteps!r}.")
    if not isinstance(steps, int) or steps < 0:
        raise ValueError(f"steps must be a whole number from 0 up, not {steps!r}.")
    with np.errstate(all="ignore"):
        return Report.of(_examine(Case.of(model, eval_env, callback, total_timesteps), steps))


def _examine(case: Case, steps: int) -> Iterator[Result | None]:
    if dead := list(envs.dead_workers(case)):
        yield from dead
        yield "Everything else, until the workers run again."
        return
    for check in (envs, statistics, wrappers, evaluating, arithmetic):
        yield from check.check(case)
    yield from playing.check(case, steps)
    if case.train is None:
        yield "The training env: the model has none."
    if not case.evals:
        yield "The eval env: pass eval_env or callback."
    yield (
        "Your own code: an export that leaves out normalization, a reset() unpacked into obs and "
        "info, or env functions made in a loop that all share its last value."
    )
