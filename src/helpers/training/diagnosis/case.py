"""The objects under examination, and the names that a fix calls them by."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from helpers import SyncedEvalCallback
from helpers.inspection.rules.evidence import Trace
from helpers.runtime.wrapper import refuse_vector_env
from helpers.training.sb3.pairing import statistics_of
from helpers.training.sb3.private import trace_of, trained_on_its_env
from helpers.training.sb3.probe import Probe
from helpers.training.sb3.rebuild import Recipe, as_code, steps_of
from helpers.training.sb3.stack import layers, local_envs, normalizers

TRAINING = "model.get_env()"
_SCRATCH_FILE = "current_stats.pkl"  # not a name that holds the only copy of anything
NEW_MODEL = "model = type(model)(model.policy_class, env, gamma=model.gamma)  # and your settings"


@dataclass(frozen=True, eq=False)
class Role:
    """A VecEnv, and the job that it has."""

    venv: VecEnv
    code: str
    """The Python expression for it."""
    name: str
    callback: EvalCallback | None = None
    is_plain: bool = False
    """Whether the caller's object is the Gymnasium env inside `venv`."""

    @cached_property
    def probe(self) -> Probe:
        """A safe way to ask its envs questions."""
        return Probe(layers(self.venv)[-1])

    @property
    def norm(self) -> VecNormalize | None:
        """Its `VecNormalize`; if it has several, the one whose observation statistics saw most."""

        def seen(wrapper: VecNormalize) -> float:
            return statistics_of(wrapper).count if wrapper.norm_obs else -1

        return max(normalizers(self.venv), key=seen, default=None)

    @property
    def is_managed(self) -> bool:
        """Whether `SyncedEvalCallback` will wrap, sync and freeze it."""
        return isinstance(self.callback, SyncedEvalCallback)

    @property
    def as_vec_env(self) -> str:
        """The expression for it as a VecEnv."""
        return f"DummyVecEnv([lambda: {self.code}])" if self.is_plain else self.code

    def find(self, wrapper: VecNormalize | None = None) -> str:
        """The expression for one of its `VecNormalize` wrappers; by default, for `norm`."""
        code = f"unwrap_vec_normalize({self.code})"
        if self.code == TRAINING:
            code = "model.get_vec_normalize_env()"
        found = normalizers(self.venv)
        for _ in range(found.index(wrapper or self.norm) if found else 0):  # type: ignore[arg-type]
            code = f"unwrap_vec_normalize({code}.venv)"
        return code

    @property
    def bare(self) -> str:
        """The expression for its VecEnv without any wrapper."""
        return self.as_vec_env if len(layers(self.venv)) == 1 else f"{self.code}.unwrapped"

    @property
    def new_envs(self) -> str:
        """The expression for as many new envs."""
        return f"make_vec_env(make_env, n_envs={self.venv.num_envs})"

    def rebuilt(
        self, steps: Recipe | None = None, normalize: list[str] | None = None, base: str = ""
    ) -> list[str]:
        """The lines that build its stack again, and use the result in its place.

        :param steps: the wrappers; by default, those that it has.
        :param normalize: the lines for the `VecNormalize`; by default, they carry over its own.
        :param base: the expression for the envs; by default, those that it has.
        """
        steps, before = steps_of(self.venv) if steps is None else steps, []
        if normalize is None:
            normalize = [f'env = VecNormalize.load("{_SCRATCH_FILE}", env)']
            if normalize[0] in as_code(steps, normalize):
                before = [f'{self.find()}.save("{_SCRATCH_FILE}")']
        use = "model.set_env(env)" if self.code == TRAINING else f"{self.code} = env"
        return [*before, f"env = {base or self.bare}", *as_code(steps, normalize), use]

    def remake(self) -> list[str]:
        """The lines that swap the envs under its wrappers for new ones."""
        return [f"{self.code} = make_env()"] if self.is_plain else self.rebuilt(base=self.new_envs)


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
        if isinstance(eval_env, gym.Env):
            if not any(env is eval_env for role in evals for env in local_envs(role.venv)):
                venv = DummyVecEnv([lambda: eval_env])
                evals.insert(0, Role(venv, "eval_env", "the eval env", is_plain=True))
        elif isinstance(eval_env, VecEnv):
            if not any(eval_env in layers(role.venv) for role in evals):
                evals.insert(0, Role(eval_env, "eval_env", "the eval env"))
        elif eval_env is not None:
            raise ValueError(
                f"eval_env must be a VecEnv or a Gymnasium env, not {type(eval_env).__name__}."
            )
        trace = trace_of(model)
        train = None if model.env is None else Role(model.env, TRAINING, "the model's env")
        return cls(model, trace, train, evals, callbacks, None if total is None else int(total))

    @property
    def roles(self) -> list[Role]:
        """The model's env, then each eval env that is not that same stack."""
        own = [self.train] if self.train else []
        return own + [role for role in self.evals if not (own and role.venv in layers(own[0].venv))]

    @property
    def will_train(self) -> bool:
        """Whether the caller seems about to call `learn`."""
        return bool(self.total_timesteps or self.callbacks or not self.trace.steps)

    @property
    def trained_here(self) -> bool:
        """Whether the model has learned on the env that it holds now."""
        return trained_on_its_env(self.model)


def _walk(
    value: Any, code: str, every_step: bool, seen: set[int]
) -> Iterator[tuple[str, BaseCallback, bool]]:
    if id(value) in seen:
        return
    if isinstance(value, list | tuple):
        seen.add(id(value))
        for index, item in enumerate(value):
            if isinstance(item, BaseCallback | list | tuple):
                yield from _walk(item, f"{code}[{index}]", every_step, seen)
    elif isinstance(value, BaseCallback):
        seen.add(id(value))
        yield code, value, every_step
        for name, held in vars(value).items():
            if name != "parent":
                yield from _walk(held, f"{code}.{name}", every_step and name == "callbacks", seen)
