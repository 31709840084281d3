"""Faults inside the envs: dead workers, shared seeds, hidden attributes, their own normalizers."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv

from helpers.runtime.findings import Finding, Result, fix
from helpers.training.diagnosis import questions
from helpers.training.diagnosis.case import NEW_MODEL, Case, Role
from helpers.training.sb3.private import pending_seeds
from helpers.training.sb3.stack import share_envs


def check(case: Case) -> Iterator[Result]:
    """Examine the envs of each VecEnv."""
    used: set[int] = set()
    for role in case.roles:
        probe = role.probe
        if probe.dead:
            yield Finding(
                "worker-dead",
                "error",
                f"In {role.name}, workers {list(probe.dead)} have ended, with exit codes "
                f"{list(probe.dead.values())}. The next step raises EOFError or BrokenPipeError.",
                fix(
                    "A worker's traceback goes to the terminal that started Python. To get it "
                    "here, run the envs in this process. make_env is your function for one env.",
                    *role.remake(),
                ),
            )
        if not probe.sees_inside:
            cause = probe.obstacle or "its workers hold envs with no wrapper, such as Monitor"
            yield f"The envs inside {role.name}: {cause}."
        yield from _own_normalizer(case, role)
        yield from _shadowed(role)
        yield from _global_random(role)
        seeds = _seeds(role)
        yield from _same_seeds(role, seeds)
        if role is case.train:
            used = {seed for seed in seeds if seed is not None}
        elif case.train and (both := used & set(seeds)):
            if not share_envs(role.venv, case.train.venv):
                yield Finding(
                    "seeds-shared",
                    "note",
                    f"Env i gets seed + i, so training and {role.name} share the seeds "
                    f"{sorted(both)}, and start from the same episodes.",
                    fix("Leave a wide gap between seeds.", _reseed(role, max(used) + 10_000)),
                )


def _own_normalizer(case: Case, role: Role) -> Iterator[Finding]:
    if not role.probe.is_wrapped(gym.wrappers.NormalizeObservation):
        return
    advice = "Take NormalizeObservation out of make_env, your function for one env, and "
    if role is case.train:
        envs = role.new_envs
        lines = [f"env = VecNormalize({envs}, gamma=model.gamma)", NEW_MODEL]
        advice += "train under one VecNormalize."
    else:
        lines, advice = role.remake(), advice + "give this env the training statistics."
    yield Finding(
        "gym-normalizer",
        "warning",
        f"The envs in {role.name} use Gymnasium's NormalizeObservation. Each keeps its own "
        "statistics, which SB3 never saves, syncs or clips.",
        fix(advice, *lines),
    )


def _shadowed(role: Role) -> Iterator[Finding]:
    probe = role.probe
    for index, names in enumerate(probe.ask(questions.shadowed)):
        if names is True:  # a worker can only say yes or no, so go through its names
            names = [
                name
                for name in probe.base.env_method("__dir__", indices=index)[0]
                if name[0] != "_" and probe.ask(partial(questions.shadowed, only=name))[index]
            ]
        for name in names or []:
            yield Finding(
                "attribute-shadowed",
                "error",
                f"In {role.name}, {name!r} is set on an env's outermost wrapper, which is where "
                "set_attr writes. It reads back, but the env inside still uses its old value.",
                fix(
                    "Set it on the layer that owns it, and remove the stray copy.",
                    f"venv = {role.as_vec_env}",
                    f"for index, value in enumerate(venv.get_attr({name!r})):",
                    f"    venv.set_attr({name!r}, value, index)",
                    f'    venv.env_method("__delattr__", {name!r}, indices=index)',
                    f'    venv.env_method("set_wrapper_attr", {name!r}, value, indices=index)',
                ),
            )
        if names:
            return


def _global_random(role: Role) -> Iterator[Finding]:
    if draw := next(filter(None, role.probe.ask(questions.global_draw)), None):
        effect = (
            "Seeds do not reach that generator in a worker, and forked workers all draw the same "
            "numbers."
            if role.probe.in_workers
            else "An env's seed does not control it, and forked workers would all draw the same "
            "numbers."
        )
        what = "an env calls np.random or random" if draw is True else draw
        yield Finding(
            "global-random",
            "warning" if role.probe.in_workers or role.venv.num_envs > 1 else "note",
            f"In {role.name}, {what}, which is a global generator. {effect}",
            fix(
                "In your env, call super().reset(seed=seed) and draw from self.np_random. Then "
                "make the envs again with make_env, your function for one env.",
                *role.remake(),
            ),
        )


def _seeds(role: Role) -> list[int | None]:
    """The seed that each env will run on: the one waiting for its next reset, or else its last."""
    base, last = role.probe.base, role.probe.ask(questions.seed_of)
    if isinstance(base, SubprocVecEnv):
        known = role.probe.sees_inside and all(role.probe.ask(questions.has_seed))
        last = base.get_attr("np_random_seed") if known else []
    last = last or [None] * base.num_envs
    pairs = zip(pending_seeds(base), last, strict=True)
    seeds = [old if new is None else new for new, old in pairs]
    return [None if seed == -1 else seed for seed in seeds]  # Gymnasium's mark for "unknown"


def _same_seeds(role: Role, seeds: list[int | None]) -> Iterator[Finding]:
    known = [seed for seed in seeds if seed is not None]
    if len(set(known)) < len(known):
        yield Finding(
            "seeds-shared",
            "warning",
            f"The envs in {role.name} have the seeds {seeds}, so some play the same episodes. "
            "Functions made in a loop do this, since they all read its last value.",
            fix(
                "Let the VecEnv hand out the seeds, and do not seed inside the env.",
                _reseed(role, known[0]),
            ),
        )
    states = [each for each in role.probe.ask(questions.own_generators) if isinstance(each, str)]
    if len(set(filter(None, states))) < len(list(filter(None, states))):
        yield Finding(
            "seeds-shared",
            "warning",
            f"Some envs in {role.name} hold generators of their own in the same state, so they "
            "draw the same numbers.",
            fix(
                "Draw from self.np_random in your env. Then make the envs again with make_env, "
                "your function for one env.",
                *role.remake(),
            ),
        )


def _reseed(role: Role, seed: int) -> str:
    return f"{role.code}.reset(seed={seed})" if role.is_plain else f"{role.code}.seed({seed})"
