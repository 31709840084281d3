"""What shortens each part of training, for this model's settings. Lesson 04 measures them."""

from typing import Any

import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

_CHANGES_LEARNING = "This changes learning, so compare returns."
_MORE_ENVS = f"Use more envs, since one call of the policy serves them all. {_CHANGES_LEARNING}"
_REMEDIES = {
    "env steps": [
        "Step the envs in worker processes. advise(make_env, n_envs) names the fastest class.",
        "Make the env's step quicker, or use a batched version through VectorEnvAdapter.",
    ],
    "resets": ["Make reset quicker: load what it needs once, in __init__."],
    "policy inference": [_MORE_ENVS],
    "the rest": [_MORE_ENVS],
}


def remedies_for(model: Any, part: str) -> tuple[str, ...]:
    """The changes that shorten `part`, with the largest likely gain first."""
    if part != "gradient updates":
        return tuple(_REMEDIES[part])
    if isinstance(model, OffPolicyAlgorithm):
        fewer = "lower gradient_steps, raise train_freq, or add envs with gradient_steps=1"
    else:
        fewer = (
            "raise batch_size, and n_steps with it" if hasattr(model, "n_epochs") else "add envs"
        )
    found = [f"Take fewer gradient steps, at a higher learning rate: {fewer}. {_CHANGES_LEARNING}"]
    optimizer = getattr(model.policy, "actor", model.policy).optimizer
    if isinstance(optimizer, torch.optim.Adam) and not optimizer.defaults.get("fused"):
        options = f"dict(optimizer_kwargs=dict(fused=True, eps={optimizer.defaults['eps']}))"
        found.append(f"Use fused Adam, which makes the same updates: policy_kwargs={options}.")
    if model.device.type != "cpu" or torch.get_num_threads() > 1:
        found.append('For a small network, try device="cpu" and torch.set_num_threads(1).')
    return tuple(found)
