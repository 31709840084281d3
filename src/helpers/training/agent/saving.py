"""`save_agent`: one zip that is the whole agent, with SB3's usual files beside it."""

import warnings
from pathlib import Path
from typing import Any

from filelock import FileLock
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.manifest import AGENT, MODEL, REPLAY
from helpers.runtime.files import StrPath, sha256
from helpers.runtime.model_zip import ModelZip
from helpers.runtime.staleness import RECORD
from helpers.training.agent.folder import Folder, drafting
from helpers.training.agent.record import own_zips, whole_agent
from helpers.training.sb3.private import updates_of
from helpers.training.sb3.spaces import require_spaces
from helpers.training.sb3.stack import as_vec_env

STATS = AGENT.stats_name


def save_agent(
    model: BaseAlgorithm,
    folder: StrPath,
    env: VecEnv | None = None,
    *,
    stats: Any = None,
    replay_buffer: bool = False,
    score: float | None = None,
) -> Path:
    """Save `model.zip`, with its statistics and wrappers inside, and `vecnormalize.pkl` beside it.

    Plain SB3 opens both. A kill or a full disk leaves the previous agent or the new one. Only a zip
    that this model object saved here, or that `load_agent` made it from, is replaced: anything else
    under these names is moved to a subfolder, whose name is printed. Statistics that are missing or
    not the model's own are refused.

    :param env: the env that holds the statistics, for a model that has neither just trained nor
        has them inside. Those of Gymnasium's `NormalizeObservation` are merged across the envs.
    :param stats: a file or a `Normalizer` to save in place of those, or `False` for none.
    :param replay_buffer: also save an off-policy model's replay buffer, for resuming. Without it,
        the buffer of this model's earlier save stays. A fuller buffer is never replaced.
    :param score: a mean return to note in `agent.json`.
    :return: the folder.
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(f"save_agent needs an SB3 model first, not {type(model).__name__}.")
    if replay_buffer and not isinstance(model, OffPolicyAlgorithm):
        raise ValueError(f"{type(model).__name__} has no replay buffer to save.")
    target, venv = Folder(folder, AGENT), None if env is None else as_vec_env(env)
    if venv is not None:
        require_spaces(model, venv)
    agent, wrapper = whole_agent(model, stats, venv)
    if stats is None and wrapper and _hides_reward_scaling(model):
        warnings.warn(
            "The model's VecNormalize is set to evaluate, so it does not show whether training scaled "
            f"rewards. Resuming will have norm_reward={wrapper.norm_reward}. If training had "
            "another value, set venv.training = True and venv.norm_reward, and save again.",
            stacklevel=2,
        )
    facts = {
        "algorithm": type(model).__name__,
        "steps": int(model.num_timesteps),
        "updates": updates_of(model),
        "score": None if score is None else float(score),
        "wrappers": vars(agent)[RECORD]["wrappers"],
    }
    target.path.mkdir(parents=True, exist_ok=True)
    with FileLock(target.path / ".agent-lock"), drafting(target.path / ".agent-draft") as draft:
        agent.save(draft / MODEL)
        ModelZip.read(draft / MODEL)  # never replace an agent by one that cannot be read
        if wrapper:
            wrapper.save(str(draft / STATS))
        if replay_buffer and isinstance(model, OffPolicyAlgorithm) and model.replay_buffer:
            model.save_replay_buffer(draft / REPLAY)
            facts["transitions"] = model.replay_buffer.size() * model.replay_buffer.n_envs
        _replace(target, draft, facts, own_zips(model))
    return target.path


def _hides_reward_scaling(model: BaseAlgorithm) -> bool:
    """Whether its wrapper was frozen after training, with `norm_reward` off and recorded nowhere."""
    live, held = model.get_vec_normalize_env(), vars(model).get("statistics")
    if not live or live.training or (isinstance(held, dict) and "norm_reward" in held):
        return False
    return not live.norm_reward and live.ret_rms.count >= model.num_timesteps > 0


def _replace(target: Folder, draft: Path, facts: dict[str, Any], own: set[str | None]) -> None:
    """Commit the draft, after setting aside whatever it would destroy that is not its own past."""
    old, has_buffer = target.manifest(), (draft / REPLAY).exists()
    is_past = not own.isdisjoint({old["files"].get(MODEL), sha256(target.path / MODEL)})
    own.add(sha256(draft / MODEL))
    keeps_buffer = is_past and not has_buffer
    facts.setdefault("transitions", old.get("transitions", 0) if keeps_buffer else 0)
    loses_buffer = facts["transitions"] < old.get("transitions", 0)
    loses_statistics = STATS in old["files"] and not (draft / STATS).exists()
    kept = {name: old["files"][name] for name in old["files"] if keeps_buffer and name == REPLAY}
    target.seal(draft, facts, kept)
    names = [MODEL, STATS, AGENT.name]
    is_foreign = target.foreign([*names, REPLAY] if has_buffer else names)
    if is_foreign or loses_buffer or loses_statistics or (old["files"] and not is_past):
        aside = target.set_aside(names if keeps_buffer else [*names, REPLAY])
        print(f"{target.path} held other work, which is now in {aside}")
    target.commit(draft, [STATS])
