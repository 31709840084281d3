"""`package_agent`: a folder for the Hugging Face Hub that reproduces its own score."""

import json
import shutil
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.inspection.saved.folder import JSON_STATS, AgentFolder, HubFolder
from helpers.runtime.files import StrPath, as_path
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.vec_normalize import refuse_normalized
from helpers.training.export import CannotExport, export_policy
from helpers.training.hub.card import Facts, write_card
from helpers.training.hub.recreating import library_class, recreate
from helpers.training.hub.zoo import write_zoo_files
from helpers.training.sb3 import pairing
from helpers.training.sb3.copies import copy_stack, preserved_random_state
from helpers.training.sb3.inside import inner_wrapper
from helpers.training.sb3.loading import NO_REPLAY_BUFFER
from helpers.training.sb3.playing import Player
from helpers.training.sb3.private import force_reset
from helpers.training.sb3.rebuild import (
    as_vec_env,
    missing_wrappers,
    rebuild,
    recipe_of,
    require_spaces,
    with_inner,
    wrap_like,
)
from helpers.training.sb3.stack import layers, normalizers, share_envs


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
) -> Path:
    """Write the model, its statistics, an export and a model card to `folder`. Nothing is uploaded.

    The files have the names that `huggingface_sb3` and RL Zoo use. The card's score comes from loading them
    again and playing on a copy of `eval_env`, whose statistics and flags stay as they were. Envs
    that live in workers or cannot be copied are seeded and stepped for real. A kill leaves the
    earlier package or the new one.

    :param model: an SB3, sb3-contrib or SBX model, with or without an env.
    :param eval_env: the env to score on, with the model's `VecNormalize` if it had one.
    :param folder: where to write. An earlier package there is replaced; other files stay.
    :param stats: a `Normalizer`, a file or a normalized VecEnv to use in place of the statistics
        on `eval_env`, or `False` to confirm that the model needs none.
    :param env_id: the env's name on the card. By default, its Gymnasium id or its class.
    :param n_eval_episodes: episodes to score, with deterministic actions.
    :param seed: the first env's seed for those episodes.
    :param overwrite: replace files of the same names that this function did not write.
    :return: the folder.
    :raises ValueError: if the model needs statistics, and they are missing or not its own.
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(f"package_agent needs an SB3 model first, not {type(model).__name__}.")
    if not isinstance(n_eval_episodes, int) or n_eval_episodes < 1:
        raise ValueError(f"n_eval_episodes must be 1 or more, not {n_eval_episodes!r}.")
    target, venv, seed = HubFolder(as_path(folder)), as_vec_env(eval_env), int(seed)
    source = _source_of_statistics(model, venv, stats)
    norm, verdict = pairing.choose_with_verdict(model, stats, source, env_name="eval_env")
    env, algorithm = recreate(layers(venv)[-1]), library_class(model)
    env = replace(env, id=str(env_id or env.id))
    name = f"{algorithm.__name__.lower()}-{env.slug}.zip"
    if not overwrite:
        target.check_writable([name, "README.md", JSON_STATS])
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch)
        with preserved_random_state():
            twin = _with_written_statistics(model, venv, norm, draft)
            model.save(draft / name)
            written = type(model).load(draft / name, None, "cpu", NO_REPLAY_BUFFER)
            pairing.remember(written, norm)  # the export need not ask again
            export = _export(written, twin, draft, norm is not None)
            try:
                returns = _play(written, twin, n_eval_episodes, seed)
            finally:
                if model.env is not None and share_envs(twin, model.env):
                    force_reset(model)  # its envs have moved on from its last observation
        her = isinstance(getattr(model, "replay_buffer", None), HerReplayBuffer)
        facts = Facts(algorithm, name, env, twin, seed, returns, model.num_timesteps, her, *export)
        write_card(facts, draft, write_zoo_files(facts, draft))
        results: dict[str, Any] = {"mean_reward": np.mean(returns), "std_reward": np.std(returns)}
        results |= {"is_deterministic": True, "n_eval_episodes": n_eval_episodes}
        (draft / "results.json").write_text(json.dumps(results) + "\n", encoding="utf-8")
        about: dict[str, Any] = {
            "model": name,
            "verdict": verdict.answer,
            "wrappers": recipe_of(twin),
        }
        if norm and source is not venv:  # its space has the inner wrapper's bounds
            about["wrappers"][0]["inside"] = inner_wrapper(source)
        _publish(draft, target, about, overwrite)
    return target.path


def _publish(draft: Path, target: HubFolder, about: dict[str, Any], overwrite: bool) -> None:
    writers = {path.name: partial(shutil.copyfile, path) for path in sorted(draft.iterdir())}
    if (agent := AgentFolder(target.path)).exists():
        about["written_after"] = agent.manifest()["files"]
    target.path.mkdir(parents=True, exist_ok=True)
    with FileLock(target.lock):
        if not overwrite:
            target.check_writable(writers)
        target.write(writers, about)


def _source_of_statistics(model: BaseAlgorithm, venv: VecEnv, stats: Any) -> VecEnv:
    """The eval env; or the model's own, if that normalizes inside each env."""
    if stats is False:
        if normalizers(venv):
            refuse_normalized(venv)
        return venv
    own = model.get_env()
    if own is not None and (steps := [step for step in recipe_of(own) if "in_env" in step]):
        raise ValueError(
            f"The model trains with {steps[0]['name']} in each env, for which no VecNormalize can "
            "stand in. Pass an eval env like that with stats=False, and share its code yourself."
        )
    if name := inner_wrapper(venv):
        raise ValueError(
            f"The eval env is normalized by {name}, whose statistics the Hub's users cannot load. "
            "Pass the env without it. The model's own env, or stats=, gives the statistics."
        )
    return own if own is not None and inner_wrapper(own) and not normalizers(venv) else venv


def _with_written_statistics(
    model: BaseAlgorithm, venv: VecEnv, norm: Normalizer | None, draft: Path
) -> VecEnv:
    """Write the statistics, and return a copy of `venv` that has read them back."""
    twin, own = copy_stack(venv), model.get_env()
    recipe = [] if own is None else recipe_of(own)
    if missing := missing_wrappers(twin, recipe):
        warnings.warn(missing, stacklevel=3)
    twin = rebuild(
        twin, recipe, None if normalizers(twin) else norm, False, model.get_vec_normalize_env()
    )
    if norm is not None:
        old, stack, path = normalizers(twin)[0], layers(twin), str(draft / HubFolder.STATS)
        wrap_like(None if type(old) is VecNormalize else old, norm, old.venv, False).save(path)
        replace(norm, training=False).save(draft / JSON_STATS)
        twin = with_inner(stack[: stack.index(old)], VecNormalize.load(path, old.venv))
    require_spaces(model, twin)
    return twin


def _export(model: BaseAlgorithm, venv: VecEnv, draft: Path, normalized: bool) -> tuple[str, str]:
    """The name of the first kind of export that can hold the policy, or the reason why none can."""
    if library_class(model).__module__.startswith("sbx."):
        return "", "SBX policies cannot be exported."
    stats, reason = draft / JSON_STATS if normalized else False, ""
    for name in ("policy.npz", *["policy.onnx"] * all(map(find_spec, ("onnx", "onnxruntime")))):
        try:
            return export_policy(model, draft / name, stats, env=venv).name, ""
        except CannotExport as refusal:
            reason = str(refusal)
    return "", reason


def _play(model: BaseAlgorithm, venv: VecEnv, episodes: int, seed: int) -> list[float]:
    venv.seed(seed)
    returns, _ = evaluate_policy(
        Player(model, venv), venv, episodes, return_episode_rewards=True, warn=False
    )
    assert isinstance(returns, list)
    return [float(each) for each in returns]
