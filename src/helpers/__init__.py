"""The package beside *Vectorize, Normalize, Deploy*.

Each name is imported on first use, so `import helpers` loads neither torch nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from helpers.runtime.extras import needs_extra

if TYPE_CHECKING:
    from helpers.runtime.normalizer import Normalizer as Normalizer
    from helpers.runtime.policy import Policy as Policy
    from helpers.runtime.wrapper import FrozenNormalize as FrozenNormalize
    from helpers.training.advice import advise as advise
    from helpers.training.agent.eval_callback import SyncedEvalCallback as SyncedEvalCallback
    from helpers.training.agent.loading import load_agent as load_agent
    from helpers.training.agent.saving import save_agent as save_agent
    from helpers.training.diagnosis import diagnose as diagnose
    from helpers.training.export import export_policy as export_policy
    from helpers.training.hub import package_agent as package_agent
    from helpers.training.profiling import profile_training as profile_training
    from helpers.training.recovery import recover_statistics as recover_statistics
    from helpers.training.vec_envs.adapter import VectorEnvAdapter as VectorEnvAdapter
    from helpers.training.vec_envs.grouped import GroupedVecEnv as GroupedVecEnv

__version__ = "0.3.0"

_MODULES = {
    "Normalizer": "runtime.normalizer",
    "FrozenNormalize": "runtime.wrapper",
    "Policy": "runtime.policy",
    "save_agent": "training.agent.saving",
    "load_agent": "training.agent.loading",
    "SyncedEvalCallback": "training.agent.eval_callback",
    "export_policy": "training.export",
    "package_agent": "training.hub",
    "diagnose": "training.diagnosis",
    "recover_statistics": "training.recovery",
    "profile_training": "training.profiling",
    "advise": "training.advice",
    "GroupedVecEnv": "training.vec_envs.grouped",
    "VectorEnvAdapter": "training.vec_envs.adapter",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'helpers' has no attribute {name!r}")
    with needs_extra(name):
        value = getattr(import_module(f"helpers.{_MODULES[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
