"""`load_agent`: a model, with its statistics and wrappers put back on an env."""

import hashlib
import io
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.inspection.agent_files import AgentFiles, open_agent
from helpers.inspection.manifest import MODEL, REPLAY
from helpers.runtime.files import StrPath
from helpers.runtime.staleness import RECORD
from helpers.runtime.statistics import Statistics
from helpers.runtime.vec_normalize import refuse_normalized
from helpers.training.agent.record import attach, own_zips
from helpers.training.sb3.inside import GYMNASIUM, inner_wrapper
from helpers.training.sb3.loading import Algorithm, restore_model
from helpers.training.sb3.pairing import choose, plain_formula
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.rebuild import lacking, rebuild, subclass_like
from helpers.training.sb3.recipe import recipe_of
from helpers.training.sb3.stack import as_vec_env, env_wrappers, normalizers
from helpers.training.sb3.stats_file import as_wrapper
from helpers.training.sb3.unpickling import unpickle


def load_agent(
    path: StrPath,
    venv: VecEnv | gym.Env[Any, Any],
    stats: Any = None,
    algorithm: Algorithm = None,
    training: bool = False,
    *,
    device: str | None = None,
    custom_objects: dict[str, Any] | None = None,
    trust: bool = False,
    without: Collection[str] = (),
) -> tuple[Any, VecEnv]:
    """Load a model together with its statistics, and return `(model, venv)`.

    It takes the statistics inside the zip, or else a nearby file, whose name it prints. Stale,
    foreign, missing and doubtful statistics are refused, with the `stats=` that gets past that.
    No code in the files is run. The result resets itself: for a real machine, use `FrozenNormalize`.

    :param path: a model zip, or a folder from `save_agent`, RL Zoo or the Hub, of any age.
    :param venv: your env, without `VecNormalize`. Its seed is left as you set it. Frame stacking is
        put back if this package or RL Zoo recorded it. For a plain zip, add `VecFrameStack`
        yourself: the statistics go inside or outside it, wherever they fit. If the agent trained
        under Gymnasium's `NormalizeObservation` and your env has one, they are put into that.
    :param stats: a file or a `Normalizer` to use in place of the model's, or `False` for none.
    :param algorithm: a class or its name. Needed only for your own subclass.
    :param training: `False` freezes the statistics and leaves rewards raw, for evaluation. `True`
        is for resuming: they stay live unless the zip says that they trained frozen, every later
        `model.save` holds them, and the replay buffer in or beside the zip is loaded.
    :param device: by default the CPU for playing, and SB3's choice for training.
    :param custom_objects: settings or spaces to replace, as in SB3's `load`.
    :param trust: run the code in the files, as SB3's `load` does. Without it, a custom class must be
        imported first, and a schedule that is a function must be passed in `custom_objects`.
    :param without: what to go without on purpose: names of wrappers, or `"replay_buffer"`.
    """
    venv = as_vec_env(venv)
    if normalizers(venv):
        refuse_normalized(venv)
    files, inner = open_agent(path), inner_wrapper(venv)
    chosen, recipe, given = choose(files, stats, None), files.wrappers, dict(custom_objects or {})
    if chosen is None and stats is None and inner == GYMNASIUM:
        raise ValueError(
            f"No statistics were saved with {files.path}, so the env's {GYMNASIUM} would start "
            "anew. Pass stats=False if that is what you want."
        )
    for name in files.zoo.env_wrappers:
        if (present := env_wrappers(venv)) and name not in present and name not in without:
            raise lacking(name)

    norm, was_inside = plain_formula(chosen), any("inside" in step for step in recipe)
    if chosen and norm and chosen.path != files.path and not was_inside:
        norm = replace(norm, training=True)  # people freeze a wrapper to save it
    like = _subclass(files, chosen, training, trust, without) if chosen else None
    venv = as_model_sees(rebuild(venv, recipe, norm, like, training, without))
    if was_inside:  # that wrapper had replaced the env's bounds
        given.setdefault("observation_space", venv.observation_space)
    device = device or ("auto" if training else "cpu")
    model = restore_model(files, venv, algorithm, training, device, given, trust=trust)

    wrapper = model.get_vec_normalize_env()
    attach(model, recipe_of(venv), norm, as_wrapper(norm) if norm and inner else wrapper)
    own_zips(model).add(hashlib.sha256(files.about.content).hexdigest())
    if training:
        vars(model)[RECORD].pop("left_out", None)  # the caller has given each of them
        if isinstance(model, OffPolicyAlgorithm) and "replay_buffer" not in without:
            _load_replay_buffer(model, files, venv, trust)
    return model, venv


def _subclass(
    files: AgentFiles, stats: Statistics, training: bool, trust: bool, without: Collection[str]
) -> VecNormalize | None:
    """The saved wrapper's class and fields, where a plain `VecNormalize` would not do the same."""
    step = next((step for step in files.wrappers if "subclass" in step), None)
    name = step["subclass"] if step else stats.subclass.rpartition(".")[2]
    if not name or name in without or (step and "custom" not in step and not training):
        return None
    subclass_like(name, {})  # a missing class is the first thing to say
    is_pickle = stats.path and stats.path.suffix not in (".json", ".zip", files.path.suffix)
    content = stats.path.read_bytes() if stats.path and is_pickle else b""
    content = content or files.about.pickled("statistics")
    try:
        saved = unpickle(io.BytesIO(content), trust) if content else {}
    except ValueError as error:
        raise ValueError(f"Cannot load the fields of {name}: {error}. Pass trust=True.") from None
    return subclass_like(name, saved if isinstance(saved, dict) else vars(saved))


def _replay_file(files: AgentFiles) -> Path | None:
    """A checkpoint's, or the usual name beside `model.zip`, a Zoo run's or a folder's only model."""
    usual, models = files.path.with_name(REPLAY), files.nearby.listing(files.path.parent).models
    is_zoos = files.zoo.folder == files.path.with_suffix("")
    is_its = usual.is_file() and (files.path.name == MODEL or is_zoos or len(models) == 1)
    path = files.checkpoint_file("replay_buffer") or (usual if is_its else None)
    if path is None and (other := min(files.path.parent.glob("*replay_buffer*.pkl"), default=None)):
        raise ValueError(
            f"Cannot tell whether {other} is the buffer of {files.path}. Pass "
            'without=["replay_buffer"], and then call model.load_replay_buffer if it has one.'
        )
    return path


def _load_replay_buffer(
    model: OffPolicyAlgorithm, files: AgentFiles, venv: VecEnv, trust: bool
) -> None:
    member = zipfile.Path(io.BytesIO(files.about.content), "buffer")  # the long-run recipe's
    if (path := files.path if member.exists() else _replay_file(files)) is None:
        return
    try:
        inside = next((step["inside"] for step in files.wrappers if "inside" in step), None)
        if inside and not inner_wrapper(venv):
            raise ValueError(f"it is normalized already, so your env needs its {inside}")
        with member.open("rb") if member.exists() else path.open("rb") as file:
            buffer = unpickle(file, trust)
        empty = model.replay_buffer
        if not isinstance(buffer, ReplayBuffer) or not empty or buffer.obs_shape != empty.obs_shape:
            raise ValueError("it is no replay buffer of this model's observations")
        if buffer.n_envs != venv.num_envs:
            raise ValueError(f"it was filled by {buffer.n_envs} envs, not {venv.num_envs}")
    except ValueError as error:
        raise ValueError(
            f"Cannot resume with the buffer in {path}: {error}. Put that right, or pass "
            'without=["replay_buffer"] to start with an empty one. If it holds code of your own, '
            "pass trust=True."
        ) from None
    model.replay_buffer, buffer.device = buffer, model.device
    if isinstance(buffer, HerReplayBuffer):
        buffer.set_env(venv)
        buffer.truncate_last_trajectory()
