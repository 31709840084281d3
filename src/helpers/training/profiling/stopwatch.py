"""Attribute the wall time of `model.learn` to its parts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any
from unittest import mock

from stable_baselines3.common.vec_env import DummyVecEnv

from helpers.training.sb3.stack import layers

STEPS, RESETS, REST = "env steps", "resets", "the rest"
INFERENCE, UPDATES = "policy inference", "gradient updates"


@contextmanager
def timing(model: Any) -> Iterator[dict[str, float]]:
    """The block's seconds by part, once it ends. A save inside it would pickle the timers."""
    spent, running = dict.fromkeys((STEPS, RESETS, INFERENCE, UPDATES, REST), 0.0), [REST]
    waits: dict[bool, list[float]] = {False: [], True: []}  # for a step, by "an episode ended"

    def timed(part: str, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        running.append(part)
        start = perf_counter()
        result = call(*args, **kwargs)
        took = perf_counter() - start
        running.pop()
        if UPDATES not in running:  # a forward pass during an update is part of the update
            spent[part] += took
            spent[running[-1]] -= took
        if part == STEPS and result is not None:
            waits[bool(result[2].any())].append(took)
        return result

    base = layers(model.env)[-1]
    calls = [(model, "train", UPDATES), (base, "step_async", STEPS), (base, "step_wait", STEPS)]
    calls += [(model, "predict", INFERENCE), (model.policy, "forward", INFERENCE)]
    if hasattr(model.policy, "predict_values"):
        calls.append((model.policy, "predict_values", INFERENCE))
    if isinstance(base, DummyVecEnv):
        calls += [(env, "reset", RESETS) for env in base.envs]
    with ExitStack() as undo:
        for owner, name, part in calls:
            timer = partial(timed, part, getattr(owner, name))
            undo.enter_context(mock.patch.object(owner, name, timer))
        began = perf_counter()
        yield spent
        spent[REST] += perf_counter() - began
    if waits[False] and not isinstance(base, DummyVecEnv):
        # A worker resets inside its step, so count what those steps took beyond the usual.
        spent[RESETS] = max(0.0, sum(waits[True]) - len(waits[True]) * median(waits[False]))
        spent[STEPS] -= spent[RESETS]
