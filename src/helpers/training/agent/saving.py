"""`save_agent`: weights and statistics, written as one unit."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.saved.folder import MODEL, REPLAY, AgentFolder
from helpers.runtime.files import StrPath, as_path
from helpers.training.sb3 import pairing
from helpers.training.sb3.inside import inner_wrapper
from helpers.training.sb3.private import trained_on_its_env
from helpers.training.sb3.rebuild import as_vec_env, rebuild, recipe_of, require_spaces
from helpers.training.sb3.stack import normalizers
from helpers.training.sb3.stats_file import write_sb3_file


def save_agent(
    model: BaseAlgorithm,
    folder: StrPath,
    env: VecEnv | None = None,
    *,
    stats: Any = None,
    replay_buffer: bool = False,
    without_stats: bool = False,
    score: float | None = None,
) -> Path:
    """Save `model.zip` and `vecnormalize.pkl`, which plain SB3 opens, and `agent.json` to tie them.

    A kill or a full disk leaves the previous pair or the new one, never a mixture. Other files in
    the folder are left alone. Statistics that are not the model's own are refused.

    :param env: the env that holds the statistics. By default, the model's own. Those of
        Gymnasium's `NormalizeObservation` are merged across the envs, which is exact for one env.
    :param stats: a file or a `Normalizer` to save in place of those, or `False` for none.
    :param replay_buffer: also save an off-policy model's replay buffer, for resuming.
    :param without_stats: the same as `stats=False`, if the env has none.
    :param score: a mean return to note in `agent.json`.
    :return: the folder.
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(f"save_agent needs an SB3 model first, not {type(model).__name__}.")
    target = AgentFolder(as_path(folder))
    venv = model.get_env() if env is None else as_vec_env(env)
    if venv is not None and env is not None:
        require_spaces(model, venv, ("observation_space",))
    if stats is None and not (venv is not None and pairing.normalizer_on(venv)):
        if without_stats:
            stats = False
        elif not trained_on_its_env(model) and target.STATS in target.manifest()["files"]:
            raise ValueError(
                f"The agent in {folder} has statistics, and this model has none at hand, so they "
                "would be lost. Pass env= with its VecNormalize, or without_stats=True."
            )
    write_agent(model, target, venv, stats, replay_buffer, score)
    return target.path


def write_agent(
    model: BaseAlgorithm,
    target: AgentFolder,
    venv: VecEnv | None,
    stats: Any = None,
    replay_buffer: bool = False,
    score: float | None = None,
    keep_better: bool = False,
) -> bool:
    """Judge the pair and write it. Returns `False` if `keep_better` kept the folder's own agent."""
    norm, verdict = pairing.choose_with_verdict(model, stats, venv)
    writers: dict[str, Callable[[Path], Any]] = {MODEL: model.save}
    if norm and venv is not None and stats is None and not inner_wrapper(venv):
        wrapper = normalizers(venv)[0]  # its own pickle keeps its class and its last observation
        writers[target.STATS] = lambda path: wrapper.save(str(path))
    elif norm:
        writers[target.STATS] = partial(write_sb3_file, norm)
        if venv is not None and not pairing.statistics_on(venv):
            venv = rebuild(venv, [], norm, training=False)  # to record where they belong
    if replay_buffer:
        if not isinstance(model, OffPolicyAlgorithm):
            raise ValueError(f"{type(model).__name__} has no replay buffer to save.")
        writers[REPLAY] = model.save_replay_buffer
    facts = {
        "algorithm": type(model).__name__,
        "steps": int(model.num_timesteps),
        "score": None if score is None else float(score),
        "verdict": verdict.answer,
        "wrappers": [] if venv is None else recipe_of(venv),
    }
    target.path.mkdir(parents=True, exist_ok=True)
    with FileLock(target.lock):
        best = target.manifest().get("score")
        if keep_better and score is not None and isinstance(best, int | float) and best > score:
            return False
        target.check_writable(writers)
        target.write(writers, facts)
    return True
