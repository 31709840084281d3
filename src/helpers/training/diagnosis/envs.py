"""Faults inside the envs: dead workers, misplaced wrappers, hidden attributes and shared seeds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor

from helpers.runtime.findings import Finding, Result, fix
from helpers.training.diagnosis import fixes
from helpers.training.diagnosis.case import Case, Role
from helpers.training.sb3.private import pending_seeds
from helpers.training.sb3.stack import env_wrappers, is_wrapped, layers, local_envs


def check(case: Case) -> Iterator[Result]:
    """Examine the envs of each VecEnv."""
    for role in case.roles:
        if not (names := env_wrappers(role.venv)):
            yield f"The envs inside {role.name}: its {type(role.base).__name__} cannot be asked."
            continue
        yield from _order(case, role, names)
        yield from _stray_attributes(role, names)
        yield from _same_seeds(role, _seeds(role))


def dead_workers(case: Case) -> Iterator[Finding]:
    """Look for these first, since a question to a `SubprocVecEnv` that lacks a worker can hang."""
    for role in case.roles:
        held = {} if getattr(role.base, "closed", False) else vars(role.base)
        workers = held.get("workers", []) if hasattr(role.base, "env_map") else []
        processes = held["processes"] if "remotes" in held else [each.process for each in workers]
        if codes := [each.exitcode for each in processes if not each.is_alive()]:
            message = f"In {role.name}, workers have ended, with the exit codes {codes}."
            advice = "A worker's traceback goes to the terminal. To see it here, use no workers."
            yield Finding("worker-dead", "error", message, fix(advice, *fixes.remade(role)))


def _ask(role: Role, question: Callable[[Any], Any]) -> list[Any]:
    """Each env's answer. Empty where the envs are out of reach, as in a `SubprocVecEnv`."""
    if env_map := getattr(role.base, "env_map", None):
        return list(env_map(question))
    return [question(env) for env in local_envs(role.venv)]


def _order(case: Case, role: Role, names: list[str]) -> Iterator[Result]:
    inside = names[names.index("Monitor") :] if "Monitor" in names else []
    outside = names[: -len(inside)]
    has_vec_monitor = any(isinstance(layer, VecMonitor) for layer in layers(role.venv))
    if "NormalizeReward" in inside:
        message = (
            f"In {role.name}, Monitor lies outside NormalizeReward, and reports scaled returns."
        )
        advice = (
            "Take NormalizeReward out of make_env. VecNormalize scales rewards outside Monitor."
        )
        yield Finding("monitor-outside", "error", message, fix(advice, *fixes.remade(role)))
    if "TimeLimit" in outside and not has_vec_monitor:
        cuts_short = _ask(role, _outer_limit_is_shorter) if "TimeLimit" in inside else [True]
        if any(cuts_short):
            message = (
                f"In {role.name}, TimeLimit lies outside Monitor, which never sees it end an episode. "
                "Those episodes are not logged, and evaluate_policy can wait for them for ever."
            )
            advice = "Add the TimeLimit in make_env, and not through wrapper_class."
            yield Finding("time-limit-outside", "error", message, fix(advice, *fixes.remade(role)))
        elif not cuts_short:
            yield f"Whether the TimeLimit outside Monitor in {role.name} cuts its episodes short."
    if is_wrapped(role.venv, gym.wrappers.NormalizeObservation):
        message = (
            f"The envs in {role.name} use Gymnasium's NormalizeObservation. Each keeps its own "
            "statistics, which SB3 never saves, syncs or clips."
        )
        lines = fixes.remade(role)
        if role is case.train:
            lines = fixes.normalized_last(role, base=fixes.new_envs(role))
        advice = "Take it out of make_env, and use the statistics of one VecNormalize."
        yield Finding("gym-normalizer", "warning", message, fix(advice, *lines))


def _outer_limit_is_shorter(env: Any) -> bool:
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return bool(limits) and limits[0] < min(limits[1:], default=np.inf)


def _stray_attributes(role: Role, names: list[str]) -> Iterator[Finding]:
    """`set_attr` writes to the outermost wrapper. If that is a library's, its own names are known."""
    stray: set[str] = set()
    if names[0] in ("Monitor", "TimeLimit", "OrderEnforcing"):
        listed = {name for each in role.base.env_method("__dir__") for name in each}
        known = {*dir(Monitor(gym.Env())), *dir(gym.wrappers.OrderEnforcing)}
        stray = {name for name in listed - known if name[0] != "_"}
    if role.norm and not role.is_managed:
        on_wrappers = [
            name for layer in layers(role.venv) for name, on in vars(layer).items() if on is False
        ]
        for flag in ("training", "norm_reward"):
            if getattr(role.norm, flag) and flag in (*on_wrappers, *stray):
                message = (
                    f"In {role.name}, {flag} is set on another layer. VecNormalize still has True."
                )
                line = f"{role.norm_code}.{flag} = False"
                yield Finding(
                    "freeze-missed", "error", message, fix("Set it on the wrapper.", line)
                )
    for name in sorted(stray - {"training", "norm_reward"}):
        hides = _ask(role, partial(_hides_a_value, name))
        if hides and not any(hides):
            continue
        yield Finding(
            "attribute-shadowed",
            "error" if hides else "warning",
            f"In {role.name}, {name!r} is set on an env's outermost wrapper, which is where "
            "set_attr writes. It reads back, but the env inside does not see it.",
            fix(
                "Set it on the layer that owns it, and remove the stray copy.",
                f"venv = DummyVecEnv([lambda: {role.code}])"
                if role.is_plain
                else f"venv = {role.code}",
                f"for index, value in enumerate(venv.get_attr({name!r})):",
                f"    venv.set_attr({name!r}, value, index)",
                f'    venv.env_method("__delattr__", {name!r}, indices=index)',
                f'    venv.env_method("set_wrapper_attr", {name!r}, value, indices=index)',
            ),
        )


def _hides_a_value(name: str, env: Any) -> bool:
    is_doubled = name in vars(env) and hasattr(env, "env") and env.env.has_wrapper_attr(name)
    return is_doubled and repr(env.env.get_wrapper_attr(name)) != repr(vars(env)[name])


def _seeds(role: Role) -> list[int]:
    """The seeds that the envs will run on: those waiting for the next reset, or else their last."""
    seeds = pending_seeds(role.base)
    if None in seeds:  # the public property makes a seed up for an env that has none
        seeds = _ask(role, lambda env: env.unwrapped._np_random_seed)
        if isinstance(role.base, SubprocVecEnv):
            seeds = role.base.get_attr("np_random_seed")
    return [seed for seed in seeds if seed not in (None, -1)]  # -1 is Gymnasium's "unknown"


def _same_seeds(role: Role, seeds: list[int]) -> Iterator[Finding]:
    if len(set(seeds)) < len(seeds):
        message = (
            f"The envs in {role.name} have the seeds {seeds}, so some play the same episodes. "
            "Functions made in a loop do this, since they all read its last value."
        )
        advice = "Let the VecEnv hand out the seeds, and do not seed inside the env."
        yield Finding(
            "seeds-shared", "warning", message, fix(advice, f"{role.code}.seed({seeds[0]})")
        )
    states = [state for state in _ask(role, _own_generators) if state]
    if len(set(states)) < len(states):
        message = f"Some envs in {role.name} hold generators of their own, in the same state."
        advice = "Draw from self.np_random in your env."
        yield Finding("seeds-shared", "warning", message, fix(advice, *fixes.remade(role)))


def _own_generators(env: Any) -> str:
    held = [value for name, value in vars(env.unwrapped).items() if name != "_np_random"]
    states = [each.bit_generator.state for each in held if isinstance(each, np.random.Generator)]
    states += [each.get_state() for each in held if isinstance(each, np.random.RandomState)]
    return repr(states) if states else ""
