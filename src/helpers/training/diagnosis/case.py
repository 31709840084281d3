"""The objects under examination, and the names that a fix calls them by."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from helpers.runtime.trace import Trace
from helpers.runtime.wrapper import refuse_vector_env
from helpers.training.agent.eval_callback import SyncedEvalCallback
from helpers.training.sb3.stack import layers, local_envs, normalizers

TRAINING = "model.get_env()"


@dataclass(frozen=True, eq=False)
class Role:
    """A VecEnv, the Python expression for it, and its name in a sentence."""

    venv: VecEnv
    code: str
    name: str
    callback: EvalCallback | None = None
    is_plain: bool = False  # the caller's object is the Gymnasium env inside `venv`

    @property
    def base(self) -> VecEnv:
        """The VecEnv under all wrappers."""
        return layers(self.venv)[-1]

    @property
    def norm(self) -> VecNormalize | None:
        """Its outermost `VecNormalize`."""
        return next(iter(normalizers(self.venv)), None)

    @property
    def norm_code(self) -> str:
        """The expression for `norm`."""
        return f"unwrap_vec_normalize({self.code})"

    @property
    def is_managed(self) -> bool:
        """Whether `SyncedEvalCallback` will wrap, sync and freeze it."""
        return isinstance(self.callback, SyncedEvalCallback)


@dataclass(frozen=True, eq=False)
class Case:
    """Everything that `diagnose` was given."""

    model: BaseAlgorithm
    trace: Trace
    train: Role | None
    evals: list[Role]
    callbacks: list[tuple[str, BaseCallback, bool]]
    """Each callback's expression, itself, and whether it is called on every step."""
    total_timesteps: int | None

    @classmethod
    def of(cls, model: BaseAlgorithm, eval_env: Any, callback: Any, total: int | None) -> "Case":
        """Check the arguments, and find the eval envs that the callbacks hold."""
        given = callback if isinstance(callback, list | tuple) else [callback]
        if not all(c is None or callable(c) or isinstance(c, BaseCallback | list) for c in given):
            raise ValueError(f"callback must be a callback or a list of them, not {callback!r}.")
        callbacks = list(_walk(callback, "callback", True, set()))
        evals = [
            Role(each.eval_env, f"{code}.eval_env", f"{type(each).__name__}'s env", each)
            for code, each, _ in callbacks
            if isinstance(each, EvalCallback)
        ]
        refuse_vector_env(eval_env)
        if not isinstance(eval_env, gym.Env | VecEnv | None):
            raise ValueError(f"eval_env must be a VecEnv or a Gymnasium env, not {eval_env!r}.")
        held = [each for role in evals for each in (*layers(role.venv), *local_envs(role.venv))]
        if eval_env is not None and eval_env not in held:
            venv = eval_env if isinstance(eval_env, VecEnv) else DummyVecEnv([lambda: eval_env])
            evals.insert(0, Role(venv, "eval_env", "the eval env", is_plain=venv is not eval_env))
        train = None if model.env is None else Role(model.env, TRAINING, "the model's env")
        return cls(model, Trace.of(model), train, evals, callbacks, total and int(total))

    @property
    def roles(self) -> list[Role]:
        """The model's env, then each eval env that is not that same stack."""
        own = [self.train] if self.train else []
        return own + [role for role in self.evals if not (own and role.venv in layers(own[0].venv))]

    @property
    def will_train(self) -> bool:
        """Whether the caller seems about to call `learn`."""
        return bool(self.total_timesteps or self.callbacks or not self.trace.steps)


def _walk(
    value: Any, code: str, every_step: bool, seen: set[int]
) -> Iterator[tuple[str, BaseCallback, bool]]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            if isinstance(item, BaseCallback | list | tuple) and item is not value:
                yield from _walk(item, f"{code}[{index}]", every_step, seen)
    elif isinstance(value, BaseCallback) and id(value) not in seen:
        seen.add(id(value))
        yield code, value, every_step
        for name, held in vars(value).items():
            if name != "parent":
                yield from _walk(held, f"{code}.{name}", every_step and name == "callbacks", seen)
