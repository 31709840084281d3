"""`package_agent`: a folder for the Hugging Face Hub that reproduces its own score."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Collection
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from helpers.inspection.manifest import AGENT, PACKAGE
from helpers.runtime.files import StrPath
from helpers.runtime.model_zip import is_hidden
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import own_formula
from helpers.training.agent.folder import Folder, drafting
from helpers.training.agent.loading import load_agent
from helpers.training.agent.record import whole_agent
from helpers.training.export import CannotExport, export_policy
from helpers.training.hub.card import JSON_STATS, STATS, Facts, write_card
from helpers.training.hub.public_model import library_class, write_public_model
from helpers.training.hub.recreating import recreate
from helpers.training.hub.zoo import write_zoo_files
from helpers.training.sb3.copies import copy_with, preserved_random_state, without_normalizers
from helpers.training.sb3.inside import inner_wrapper
from helpers.training.sb3.playing import play
from helpers.training.sb3.private import borrowing
from helpers.training.sb3.stack import as_vec_env


def package_agent(
    model: BaseAlgorithm,
    eval_env: Any,
    folder: StrPath,
    *,
    stats: Any = None,
    env_id: str | None = None,
    n_eval_episodes: int = 10,
    seed: int = 0,
    overwrite: bool = False,
    include: Collection[str] = (),
    without: Collection[str] = (),
) -> Path:
    """Write the model, its statistics, an export and a model card to `folder`. Nothing is uploaded.

    The files have the names that `huggingface_sb3` and RL Zoo use, and hold only what playing needs:
    no code, log folder, recorded observation, attribute of your own or argument of the env. The
    card's score comes from loading them again and playing on `eval_env`, which is seeded and stepped.
    Its statistics and flags stay as they were. A kill leaves the earlier model or the new one.

    :param model: an SB3, sb3-contrib or SBX model, with or without an env.
    :param eval_env: the env to score on. Its `VecNormalize` gives the statistics for a model that
        has neither just trained nor has them inside.
    :param folder: where to write. An earlier package there is replaced; other files stay. A folder
        that holds any other model zip is refused, since an upload would publish all that is in it.
    :param stats: a `Normalizer`, a file or a normalized VecEnv to use in place of those, or `False`
        to confirm that the model needs none.
    :param env_id: the env's name on the card. By default, its Gymnasium id or its class.
    :param n_eval_episodes: episodes to score, with deterministic actions.
    :param seed: the first env's seed for those episodes.
    :param overwrite: replace files of the same names that this function did not write.
    :param include: what else to publish, by name: arguments of the env and of its wrappers, which
        can be read only from an env in this process, and attributes of the model.
    :param without: names of training's own wrappers that `eval_env` lacks on purpose.
    :return: the folder.
    :raises ValueError: if the model needs statistics, and they are missing or not its own.
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(f"package_agent needs an SB3 model first, not {type(model).__name__}.")
    if not isinstance(n_eval_episodes, int) or n_eval_episodes < 1:
        raise ValueError(f"n_eval_episodes must be 1 or more, not {n_eval_episodes!r}.")
    target, venv = Folder(folder, PACKAGE), as_vec_env(eval_env)
    if stats is not False and (inner := inner_wrapper(venv)):
        raise ValueError(
            f"The eval env is normalized by {inner}, whose statistics the Hub's users cannot load. "
            "Pass the env without it, or pass stats=False and share its code yourself."
        )
    include = {include} if isinstance(include, str) else set(include)
    agent = whole_agent(model, stats, venv, without)[0]
    env, algorithm = recreate(venv, env_id, include), library_class(model)
    name = f"{algorithm.__name__.lower()}-{env.slug}.zip"

    real = target.path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    # All of the folder gets uploaded, so the lock and, if it can, the draft lie outside it.
    place = real.parent if os.access(real.parent, os.W_OK) and not real.is_mount() else real
    lock = Path(tempfile.gettempdir(), f"{hashlib.sha256(bytes(real)).hexdigest()}.lock")
    with FileLock(lock), drafting(place / f".{real.name}-draft") as draft, preserved_random_state():
        written = write_public_model(agent, draft / name, include)
        load = partial(load_agent, draft / name, algorithm=algorithm, trust=True)  # it is ours
        loaded, stack = load(without_normalizers(venv))
        _write_deployables(loaded, stack, draft)
        with borrowing(model, venv):
            returns = play(loaded, stack, n_eval_episodes, int(seed), warn=False)[0]
        # The published arguments describe the env only if they give the same episodes again.
        is_rebuilt = False
        with suppress(Exception), closing(DummyVecEnv([env.make] * venv.num_envs)) as again:
            repeated = play(*load(again), n_eval_episodes, int(seed), warn=False)[0]
            is_rebuilt = np.allclose(repeated, returns, atol=1e-4)
        facts = Facts(loaded, name, written, env, is_rebuilt, stack, int(seed), returns)
        write_zoo_files(facts, draft)
        write_card(facts, draft)

        outdated = [STATS, *target.manifest()["files"]]
        at_stake = {*os.listdir(draft), *outdated, PACKAGE.name}
        if private := target.foreign(_model_zips(target.path) - at_stake):
            raise ValueError(
                f"{target.path / private[0]} may hold your paths, code and secrets, and would be "
                "uploaded with the folder. Give the package a folder of its own."
            )
        if not overwrite and (foreign := target.foreign(at_stake)):
            raise ValueError(
                f"{target.path / foreign[0]} was not written by package_agent, or has changed since, "
                "and would be lost. Move it, choose another folder, or pass overwrite=True."
            )
        about = {"model": name, "wrappers": written.record["wrappers"]}
        about["written_after"] = Folder(folder, AGENT).manifest()["files"]
        target.path.mkdir(exist_ok=True)
        target.seal(draft, about, {})
        target.commit(draft, outdated)
    if env.withheld:
        print(f"The env's arguments are not published. To publish them: include={env.withheld}")
    return target.path


def _model_zips(folder: Path) -> set[str]:
    """The model zips in `folder`, at any depth, but for those in hidden drafts."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if zipfile.is_zipfile(path))
    shown = (name for name in names if not any(map(is_hidden, name.parts)))
    return {str(name) for name in shown if zipfile.Path(folder / name, "policy.pth").exists()}


def _write_deployables(model: BaseAlgorithm, venv: VecEnv, draft: Path) -> None:
    """Write the statistics, and the first kind of export that can hold the policy."""
    if wrapper := model.get_vec_normalize_env():
        copy_with(wrapper, {"metadata": {}}).save(str(draft / STATS))
        if not own_formula(type(wrapper)):
            Normalizer.from_vec_env(wrapper).save(draft / JSON_STATS)
    for name in ("policy.npz", "policy.onnx"):
        try:
            export_policy(model, draft / name, env=venv)
            return
        except (CannotExport, ModuleNotFoundError) as refusal:
            reason = str(refusal)
    print(f"The package has no export. {reason}")  # not on the card: it may quote code and paths
