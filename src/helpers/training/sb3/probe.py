"""Ask questions of the envs inside a VecEnv, without changing them or killing a worker."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

Question = Callable[[gym.Env[Any, Any]], Any]


class _AsAClass:
    """Poses as a wrapper class, so that `env_is_wrapped` puts a yes-or-no question to each env.

    It is the one request to a `SubprocVecEnv` worker that can look inside the env and cannot fail.
    `get_attr` ends the worker if the name is missing or the value cannot be pickled.
    """

    def __init__(self, question: Question) -> None:
        self.question = question
        self.asked = False

    def __instancecheck__(self, env: Any) -> bool:
        is_outermost, self.asked = not self.asked, True  # each worker has a copy of its own
        return is_outermost and bool(_answer(self.question, env))


def _answer(question: Question, env: gym.Env[Any, Any]) -> Any:
    try:
        return question(env)
    except Exception:  # a user's env can hold anything, and an error would end its worker
        return None


class Probe:
    """Read-only access to the envs of a VecEnv that is not a wrapper."""

    def __init__(self, base: VecEnv) -> None:
        self.base = base
        self.env_map = getattr(type(base), "env_map", None)  # as GroupedVecEnv has
        grouped_workers = self.env_map and vars(base).get("workers")
        self.in_workers = isinstance(base, SubprocVecEnv) or bool(grouped_workers)

    @cached_property
    def closed(self) -> bool:
        """Whether it has had workers, and `close` has stopped them."""
        return self.in_workers and bool(getattr(self.base, "closed", False))

    @cached_property
    def dead(self) -> dict[int, int]:
        """The exit code of each worker that has ended although the VecEnv is open."""
        if self.closed or not self.in_workers:
            return {}
        held = vars(self.base)
        processes = held.get("processes") or [each.process for each in held.get("workers", [])]
        return {i: each.exitcode for i, each in enumerate(processes) if not each.is_alive()}

    @cached_property
    def obstacle(self) -> str | None:
        """Why the envs cannot be asked anything, if they cannot."""
        if not (self.env_map or isinstance(self.base, DummyVecEnv | SubprocVecEnv)):
            return f"they cannot be examined through {type(self.base).__name__}"
        if self.closed or self.dead:
            return "its workers have ended"
        return "a step is under way" if vars(self.base).get("waiting") else None

    @cached_property
    def sees_inside(self) -> bool:
        """Whether `ask` reaches every env. In a `SubprocVecEnv` it needs a wrapper to hold on to."""
        if isinstance(self.base, SubprocVecEnv) and not self.obstacle:
            return all(self.base.env_is_wrapped(gym.Wrapper))
        return not self.obstacle

    def is_wrapped(self, wrapper: type[Any]) -> bool:
        """Whether any env is known to have this Gymnasium wrapper."""
        return not self.obstacle and any(self.base.env_is_wrapped(wrapper))

    def has_wrapper_named(self, name: str) -> bool:
        """Whether an env has a Gymnasium wrapper of this name, or cannot be asked."""

        def has_it(env: Any) -> bool:
            while isinstance(env, gym.Wrapper) and type(env).__name__ != name:
                env = env.env
            return isinstance(env, gym.Wrapper)

        return any(self.ask(has_it) or [True])

    def ask(self, question: Question) -> list[Any]:
        """Each env's answer, which is only true or false from a `SubprocVecEnv`. May be empty."""
        if self.obstacle:
            return []
        if isinstance(self.base, DummyVecEnv):
            return [_answer(question, env) for env in self.base.envs]
        if self.env_map:
            return self.env_map(self.base, lambda env: _answer(question, env))
        asked: Any = _AsAClass(question)
        return self.base.env_is_wrapped(asked)
