"""Before SB3 1.8, an actor and a critic could share hidden layers. Give each its own copy."""

import io
from typing import Any

import torch

_NET, _WEIGHTS, _OPTIMIZER = "mlp_extractor.", "policy.pth", "policy.optimizer.pth"


def unshare(members: dict[str, bytes], policy_kwargs: dict[str, Any]) -> bool:
    """Change a zip's members and its `policy_kwargs` in place. Returns whether a layer was shared."""
    if f"{_NET}shared_net.".encode() not in members.get(_WEIGHTS, b""):
        return False
    old, optimizer = (
        torch.load(io.BytesIO(members[name]), "cpu", weights_only=True)
        for name in (_WEIGHTS, _OPTIMIZER)
    )
    shared = [name for name in old if name.startswith(f"{_NET}shared_net.")]
    if not shared:
        return False
    new = {name: tensor for name, tensor in old.items() if not name.startswith(_NET)}
    for name in old.keys() - new.keys():
        net, position, kind = name.removeprefix(_NET).split(".")
        # A layer is two entries, weight and bias, and two positions, linear and activation.
        moved = int(position) + (0 if name in shared else len(shared))
        for branch in ("policy_net", "value_net") if name in shared else (net,):
            new[f"{_NET}{branch}.{moved}.{kind}"] = old[name]
    group = optimizer["param_groups"][0]
    group["params"] = list(range(len(group["params"]) + len(shared)))
    for name, content in ((_WEIGHTS, new), (_OPTIMIZER, {"state": {}, "param_groups": [group]})):
        torch.save(content, packed := io.BytesIO())
        members[name] = packed.getvalue()
    sizes = [size for size in policy_kwargs["net_arch"] if isinstance(size, int)]
    own = next((part for part in policy_kwargs["net_arch"] if isinstance(part, dict)), {})
    policy_kwargs["net_arch"] = {branch: sizes + own.get(branch, []) for branch in ("pi", "vf")}
    return True
