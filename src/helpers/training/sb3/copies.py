"""Copies of a stack of wrappers or of a model, to work on without touching the original."""

import io
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from helpers.training.sb3.private import borrowing
from helpers.training.sb3.settings import unread
from helpers.training.sb3.stack import layers, normalizers

Layer = TypeVar("Layer", bound=VecEnv)


@contextmanager
def preserved_random_state() -> Iterator[None]:
    """Put Python's, NumPy's and torch's global generators back after the block."""
    python, numpy = random.getstate(), np.random.get_state()
    in_use = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=in_use):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def copy_with(layer: Layer, fields: Mapping[str, Any]) -> Layer:
    """A shallow copy of a wrapper, with other fields. `copy.copy` would drop a VecNormalize's env."""
    copy = object.__new__(type(layer))
    vars(copy).update({**vars(layer), **fields})
    return copy


def with_inner(outer: list[VecEnv], inner: VecEnv) -> VecEnv:
    """Copies of the wrappers `outer`, outermost first, around `inner`."""
    for layer in reversed(outer):
        inner = copy_with(layer, {"venv": inner})
    return inner


def without_normalizers(venv: VecEnv) -> VecEnv:
    """The same envs under the same wrappers, but for `VecNormalize`."""
    if not normalizers(venv):  # the caller's own wrappers, such as a recorder, see the steps
        return venv
    *wrappers, base = layers(venv)
    return with_inner([each for each in wrappers if not isinstance(each, VecNormalize)], base)


def copy_stack(venv: VecEnv) -> VecEnv:
    """Copy each wrapper, and the envs too where they live in this process and can be copied.

    Other envs are shared with `venv`. Do not close the copy.
    """
    *wrappers, base = layers(venv)
    twin = _copy_or_share(base) if isinstance(base, DummyVecEnv) else base
    for layer in reversed(wrappers):
        names = vars(layer).keys() - {"venv", "class_attributes"}
        fields = {name: _copy_or_share(vars(layer)[name]) for name in names}
        twin = copy_with(layer, fields | {"venv": twin, "results_writer": None})  # VecMonitor's log
    return twin


def _copy_or_share(value: Any) -> Any:
    try:
        return deepcopy(value)
    except Exception:  # it holds a file, a socket or a simulator
        return value


@contextmanager
def scratch_copy(model: BaseAlgorithm) -> Iterator[BaseAlgorithm]:
    """A silent copy of `model` on a copy of its env."""
    assert model.env is not None
    venv, saved = copy_stack(model.env), io.BytesIO()
    model.save(saved, exclude=unread(model))
    silent = {"verbose": 0, "tensorboard_log": None, "seed": None}
    with preserved_random_state(), borrowing(model, venv):
        yield type(model).load(saved, venv, model.device, custom_objects=silent)
