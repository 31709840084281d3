"""What someone who downloads an agent must write to get the same class of model and the same env."""

import ast
import pickle
import re
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from helpers.training.sb3.probe import Probe
from helpers.training.sb3.stack import local_envs


def library_class(model: BaseAlgorithm) -> type[BaseAlgorithm]:
    """The model's class, or for a user's subclass the library class that it extends."""
    libraries = ("stable_baselines3.", "sb3_contrib.", "sbx.")
    return next(cls for cls in type(model).__mro__ if cls.__module__.startswith(libraries))


@dataclass(frozen=True)
class EnvFacts:
    """How to make one env."""

    id: str
    kwargs: dict[str, Any] | None = None
    """The arguments of `gym.make`, or `None` if the id and plain values are not enough."""
    wrappers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Each Gymnasium wrapper's dotted path and known arguments, innermost first."""

    @property
    def slug(self) -> str:
        """The id as RL Zoo spells it in file names. It also fits the Hub's pattern for a dataset."""
        name = self.id.partition(":")[2] if self.id.count(":") == 1 else self.id
        return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:80].strip("-.") or "custom-env"

    @property
    def make(self) -> str | None:
        """The arguments of `make_vec_env`, or `None` if the reader must supply a function."""
        if self.kwargs is None or self.wrappers:
            return None
        return f"{self.id!r}, env_kwargs={self.kwargs!r}" if self.kwargs else repr(self.id)


def recreate(base: VecEnv) -> EnvFacts:
    """Read the first env's spec."""
    try:
        spec = base.get_attr("spec", 0)[0] if _is_safe_to_ask(base) else None
    except AttributeError:
        spec = None
    if spec is None:
        envs = local_envs(base)
        return EnvFacts(type(envs[0].unwrapped).__name__ if envs else "custom-env")
    added = [each for each in spec.additional_wrappers if each.name != "Monitor"]
    if atari := [each for each in added if each.name == "AtariWrapper"]:  # it lists its parts too
        added = [
            each for each in added if ".atari_wrappers:" not in each.entry_point or each in atari
        ]
    wrappers = [
        (each.entry_point.replace(":", "."), each.kwargs if _is_plain(each.kwargs or None) else {})
        for each in added
    ]
    if not (known := gym.registry.get(spec.id)):
        return EnvFacts(spec.id, None, wrappers)
    kwargs = {k: v for k, v in spec.kwargs.items() if k != "render_mode"}
    kwargs = {k: v for k, v in kwargs.items() if repr(v) != repr(known.kwargs.get(k))}
    if spec.max_episode_steps != known.max_episode_steps:
        kwargs["max_episode_steps"] = spec.max_episode_steps or -1
    return EnvFacts(spec.id, kwargs if _is_plain(kwargs) else None, wrappers)


def _is_plain(arguments: dict[str, Any] | None) -> bool:
    """Whether the arguments can be written as literals."""
    try:
        return isinstance(ast.literal_eval(repr(arguments)), dict)
    except (ValueError, SyntaxError):
        return False


def _is_safe_to_ask(base: VecEnv) -> bool:
    """A spec that cannot be pickled would end the worker that was asked for it."""
    return isinstance(base, DummyVecEnv) or all(Probe(base).ask(_spec_pickles) or [False])


def _spec_pickles(env: gym.Env[Any, Any]) -> bool:
    return bool(pickle.dumps(env.spec))
