"""Turn a model zip of any age into a live model, without running its code."""

import io
import json
import warnings
import zipfile
from importlib import import_module
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.agent_files import AgentFiles
from helpers.runtime.extras import needs_extra
from helpers.runtime.statistics import SPACES
from helpers.training.sb3.settings import LeftOut, for_training, read_settings
from helpers.training.sb3.shared_layers import unshare
from helpers.training.sb3.spaces import require_space, to_gymnasium

Algorithm = type[BaseAlgorithm] | str | None
_LIBRARIES = {
    **dict.fromkeys(("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3"), "stable_baselines3"),
    **dict.fromkeys(("ARS", "CrossQ", "MaskablePPO", "QRDQN", "RecurrentPPO"), "sb3_contrib"),
    **dict.fromkeys(("TQC", "TRPO"), "sb3_contrib"),
}
_NO_REPLAY_BUFFER: dict[str, Any] = {
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "buffer_size": 1,
    "optimize_memory_usage": False,
    "n_steps": 1,
}


def restore_model(
    files: AgentFiles,
    venv: VecEnv | None = None,
    algorithm: Algorithm = None,
    training: bool = False,
    device: str = "cpu",
    custom_objects: dict[str, Any] | None = None,
    *,
    trust: bool = False,
) -> BaseAlgorithm:
    """Load the weights, on `venv` if one is given. The arguments are those of `load_agent`."""
    cls, about, given = _algorithm_class(files, algorithm), files.about, dict(custom_objects or {})
    if damage := about.damaged_weights():
        raise ValueError(f"Cannot load {files.path}: {damage}. Copy or download it again.")
    for name in SPACES:
        saved = about.space(name)
        if venv is not None:
            # Gymnasium has since corrected the observation bounds of several of gym's envs.
            is_corrected = about.from_gym and name == "observation_space"
            require_space(name, saved, venv, bounds=name not in given and not is_corrected)
            given[name] = getattr(venv, name)
        elif saved is not None:
            given.setdefault(name, to_gymnasium(saved))
    values, left_out = read_settings(files, cls, given, training, trust)
    unknown = {*left_out, *about.record.get("left_out", ())} - set(given)
    cannot_train = not for_training(cls).isdisjoint(unknown)
    no_buffer = "buffer_size" in values and (venv is None or cannot_train)  # HER's needs an env
    # With its seed, SB3 would reseed the caller's env.
    for_now = {"seed": None} | (_NO_REPLAY_BUFFER if no_buffer else {})

    with zipfile.ZipFile(io.BytesIO(about.content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name.endswith(".pth")}
    if about.from_gym and unshare(members, values["policy_kwargs"]) and training:
        warnings.warn(
            f"{files.path} shares layers between actor and critic, which SB3 no longer does. "
            "Each gets its own copy, and the optimizer starts anew.",
            stacklevel=3,
        )
    model = _load(cls, members, values | for_now, venv, device, files)
    vars(model).update({name: values[name] for name in for_now if name in values}, **left_out)
    if no_buffer or cannot_train:
        model.lr_schedule = LeftOut()
    if about.algorithm == "ARS":  # it trains a copy of the weights, which its load leaves at zero
        weights = model.policy.parameters_to_vector()
        vars(model)["weights"] = torch.tensor(weights, device=model.device)
    return model


def _load(
    cls: type[BaseAlgorithm],
    members: dict[str, bytes],
    values: dict[str, Any],
    venv: VecEnv | None,
    device: str,
    files: AgentFiles,
) -> BaseAlgorithm:
    """SB3's `load`, on a zip that names the settings but holds none, so that it unpickles nothing."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("data", json.dumps(dict.fromkeys(values)))
        for name, content in members.items():
            archive.writestr(name, content)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You are probably loading a")  # SB3 has converted it
        warnings.filterwarnings("ignore", ".*is ignored.*`NStepReplayBuffer`")  # it is in use
        try:
            return cls.load(packed, venv, device, values)
        except Exception as error:  # torch has no one error for damage
            raise ValueError(
                f"Cannot load the model in {files.path} ({type(error).__name__}: {error})."
            ) from error


def _algorithm_class(files: AgentFiles, algorithm: Algorithm) -> type[BaseAlgorithm]:
    """The class to load with: `algorithm` if it is given, or else the one that wrote the zip."""
    written_by, from_sbx = files.about.algorithm, files.about.from_sbx
    if isinstance(algorithm, type):
        cls = algorithm
    else:
        wanted = str(algorithm or written_by).lower().replace("ppo_lstm", "recurrentppo")
        if not (name := next((name for name in _LIBRARIES if name.lower() == wanted), None)):
            raise ValueError(f"Unknown algorithm for {files.path}. Pass its class as algorithm=.")
        with needs_extra(name):
            cls = getattr(import_module("sbx" if from_sbx else _LIBRARIES[name]), name)
    if from_sbx != any(base.__module__.startswith("sbx.") for base in cls.__mro__):
        library = "SBX" if from_sbx else "SB3"
        raise ValueError(f"{files.path} was saved by {library}. Pass the algorithm from there.")
    names = {cls.__name__, written_by or cls.__name__}
    if cls.__name__ in _LIBRARIES and len(names) > 1 and names != {"TD3", "DDPG"}:
        raise ValueError(f"{files.path} was saved by {written_by}, not by {cls.__name__}.")
    return cls
