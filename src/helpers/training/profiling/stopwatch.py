"""Attribute the wall time of `model.learn` to its parts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median
from time import perf_counter
from typing import Any
from unittest import mock

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv

from helpers.training.sb3.stack import layers

PARTS = ("env steps", "resets", "policy inference", "gradient updates", "the rest")


class Stopwatch:
    """Seconds by part of training, added up over every `watching` block."""

    def __init__(self) -> None:
        self._spent = dict.fromkeys(("wall", "env", "resets", "inference", "updates"), 0.0)
        self._waits: dict[bool, list[float]] = {False: [], True: []}  # by "an episode ended"
        self._running: str | None = None

    @contextmanager
    def watching(self, model: BaseAlgorithm) -> Iterator[None]:
        """Time `model` inside the block. Do not save it there: the timers would be pickled."""
        assert model.env is not None
        base = layers(model.env)[-1]
        with ExitStack() as undo:

            def patch(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
                undo.enter_context(mock.patch.object(owner, name, wrap(getattr(owner, name))))

            patch(model, "train", self._timer("updates"))
            patch(model, "predict", self._timer("inference"))  # off-policy algorithms
            patch(model.policy, "forward", self._timer("inference"))  # on-policy algorithms
            if hasattr(model.policy, "predict_values"):
                patch(model.policy, "predict_values", self._timer("inference"))
            patch(base, "step_async", self._timer("env"))
            patch(base, "step_wait", self._timer("env"))
            if isinstance(base, DummyVecEnv):
                patch(base, "reset", self._timer("env"))
                for env in base.envs:
                    patch(env, "reset", self._timer("resets", inside="env"))
            else:
                patch(base, "step_wait", self._note_waits)
            began = perf_counter()
            try:
                yield
            finally:
                self._spent["wall"] += perf_counter() - began

    def seconds(self) -> dict[str, float]:
        """Seconds for each of `PARTS`. They add up to the wall time."""
        spent = self._spent
        resets = spent["resets"]
        if self._waits[False]:
            # A worker resets inside its step, so count what those steps took beyond the usual.
            usual = median(self._waits[False])
            resets = max(0.0, sum(wait - usual for wait in self._waits[True]))
        rest = spent["wall"] - spent["env"] - spent["inference"] - spent["updates"]
        values = (spent["env"] - resets, resets, spent["inference"], spent["updates"], rest)
        return dict(zip(PARTS, values, strict=True))

    def _timer(self, part: str, inside: str | None = None) -> Callable[[Any], Any]:
        def wrap(call: Callable[..., Any]) -> Callable[..., Any]:
            def timed(*args: Any, **kwargs: Any) -> Any:
                if self._running != inside:  # such as a forward pass during an update
                    return call(*args, **kwargs)
                self._running, start = part, perf_counter()
                try:
                    return call(*args, **kwargs)
                finally:
                    self._spent[part] += perf_counter() - start
                    self._running = inside

            return timed

        return wrap

    def _note_waits(self, step_wait: Callable[[], Any]) -> Callable[[], Any]:
        def noted() -> Any:
            start = perf_counter()
            result = step_wait()
            self._waits[bool(result[2].any())].append(perf_counter() - start)
            return result

        return noted
