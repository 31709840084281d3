"""What someone who downloads an agent must write to get the same env."""

import ast
import pkgutil
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from helpers.training.sb3.stack import env_wrappers, local_envs


@dataclass
class PublicEnv:
    """What is published of an env."""

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Each Gymnasium wrapper's dotted path and arguments, innermost first."""
    withheld: list[str] = field(default_factory=list)
    """The names of the arguments whose values are not published."""

    @property
    def slug(self) -> str:
        """The id as RL Zoo spells it in file names. It also fits the Hub's pattern for a dataset."""
        name = self.id.partition(":")[2] if self.id.count(":") == 1 else self.id
        return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:80].strip("-.") or "custom-env"

    def make(self) -> gym.Env[Any, Any]:
        """The env, as RL Zoo would make it from these facts."""
        is_from_a_script = any(path.startswith("__main__.") for path, _ in self.wrappers)
        if self.withheld or is_from_a_script or self.id.rpartition(":")[2] not in gym.registry:
            raise ValueError(f"{self.id} cannot be made from what is published.")
        env: gym.Env[Any, Any] = Monitor(gym.make(self.id, **self.kwargs))
        for path, kwargs in self.wrappers:
            env = pkgutil.resolve_name(path)(env, **kwargs)
        return env

    def publish(self, arguments: dict[str, Any], include: set[str]) -> dict[str, Any]:
        """The arguments that the caller has named and that are literals. The rest are withheld."""
        public = {}
        for name in sorted(arguments.keys() & include):
            value = arguments[name]
            with suppress(ValueError, SyntaxError):
                plain = value.item() if isinstance(value, np.generic) else value
                public[name] = ast.literal_eval(repr(plain))
        self.withheld += sorted(arguments.keys() - public.keys())
        return public


def recreate(venv: VecEnv, env_id: str | None, include: set[str]) -> PublicEnv:
    """Read the first env's spec. A worker tells only its id, since a spec may not pickle."""
    envs = local_envs(venv)
    if not envs or not (spec := envs[0].spec):
        name = type(envs[0].unwrapped).__name__ if envs else "custom-env"
        known = [each for each in env_wrappers(venv) if each in gym.registry]
        return PublicEnv(str(env_id or (known[0] if known else name)))
    env, usual = PublicEnv(str(env_id or spec.id)), gym.registry.get(spec.id, spec)
    changed = {k: v for k, v in spec.kwargs.items() if repr(v) != repr(usual.kwargs.get(k))}
    env.kwargs = env.publish({k: v for k, v in changed.items() if k != "render_mode"}, include)
    if spec.max_episode_steps != usual.max_episode_steps:
        env.kwargs["max_episode_steps"] = int(spec.max_episode_steps or -1)
    is_atari = any(each.name == "AtariWrapper" for each in spec.additional_wrappers)
    for each in spec.additional_wrappers:
        is_part = (
            is_atari and ".atari_wrappers:" in each.entry_point and each.name != "AtariWrapper"
        )
        if each.name != "Monitor" and not is_part:
            path = each.entry_point.replace(":", ".")
            env.wrappers.append((path, env.publish(each.kwargs or {}, include)))
    return env
