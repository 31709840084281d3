"""What shortens each part of training, for this model's settings. Lesson 04 measures them."""

from collections.abc import Iterator
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv

from helpers.training.sb3.stack import layers

_CHANGES_LEARNING = "This changes learning, so compare returns."


def remedies_for(model: BaseAlgorithm, part: str) -> tuple[str, ...]:
    """The changes that shorten `part`, leaving out those that the model already has."""
    by_part = {
        "env steps": _env_steps,
        "resets": _resets,
        "policy inference": _per_vector_step,
        "gradient updates": _updates,
        "the rest": _per_vector_step,
    }
    return tuple(by_part[part](model))


def _env_steps(model: BaseAlgorithm) -> Iterator[str]:
    assert model.env is not None
    if model.n_envs == 1:
        yield f"Use several envs, since one cannot be shared among cores. {_CHANGES_LEARNING}"
    if isinstance(layers(model.env)[-1], DummyVecEnv):
        yield "Step the envs in worker processes. advise(make_env, n_envs) names the fastest class."
    else:
        yield "Check with advise(make_env, n_envs) that this VecEnv class is the fastest for you."
    yield "Make the env's step quicker, or use a batched version through VectorEnvAdapter."


def _resets(model: BaseAlgorithm) -> Iterator[str]:
    yield "Make reset quicker: load what it needs once, in __init__."
    yield "SubprocVecEnv overlaps resets only if they fall on the same step, as at a time limit."


def _per_vector_step(model: BaseAlgorithm) -> Iterator[str]:
    yield (
        f"Use more than {model.n_envs} env{'s' if model.n_envs > 1 else ''}, since one call of "
        f"the policy and of each VecEnv wrapper serves them all. {_CHANGES_LEARNING}"
    )
    yield from _threads(model)


def _fewer_updates(model: Any) -> str:
    if isinstance(model, OffPolicyAlgorithm):
        if model.gradient_steps < 0:
            return "gradient_steps=-1 makes one for every env step, so set it to 1 and add envs"
        frequency = vars(model)["train_freq"].frequency
        return f"raise train_freq from {frequency}, or add envs and keep gradient_steps"
    if not hasattr(model, "n_epochs"):
        return "raise n_steps or add envs"
    if model.batch_size < model.n_steps * model.n_envs:
        return f"raise batch_size from {model.batch_size}"
    return "a batch is already the whole rollout, so raise n_steps and batch_size together"


def _updates(model: BaseAlgorithm) -> Iterator[str]:
    yield (
        f"Make fewer updates: {_fewer_updates(model)}. Raise learning_rate to make up for them. "
        f"{_CHANGES_LEARNING}"
    )
    if isinstance(model, OffPolicyAlgorithm):
        yield f"Try a smaller net_arch. {_CHANGES_LEARNING}"
    optimizer = getattr(model.policy, "actor", model.policy).optimizer
    if isinstance(optimizer, torch.optim.Adam) and not optimizer.defaults.get("fused"):
        yield (
            "Use fused Adam, which makes the same updates: policy_kwargs=dict(optimizer_kwargs="
            f"dict(fused=True, eps={optimizer.defaults['eps']}))."
        )
    yield from _threads(model)


def _threads(model: BaseAlgorithm) -> Iterator[str]:
    if model.device.type != "cpu":
        yield 'For a small MLP, try device="cpu".'
    elif torch.get_num_threads() > 1:
        yield "For a small network, try torch.set_num_threads(1)."
