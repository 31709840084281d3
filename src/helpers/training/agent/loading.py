"""`load_agent`: a model, with its statistics and wrappers put back on an env."""

import io
import math
import pickle
import warnings
from typing import Any

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.inspection.locate import AgentFiles, open_agent
from helpers.inspection.rules.evidence import could_feed
from helpers.inspection.rules.verdict import Answer
from helpers.inspection.saved.stats_file import StatsFile
from helpers.runtime.files import StrPath
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.spaces import describe_space
from helpers.runtime.vec_normalize import refuse_normalized
from helpers.training.sb3 import pairing
from helpers.training.sb3.inside import GYMNASIUM, inner_wrapper
from helpers.training.sb3.loading import Algorithm, restore_model
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.rebuild import as_vec_env, missing_wrappers, rebuild, steps_of
from helpers.training.sb3.stack import normalizers


def load_agent(
    path: StrPath,
    venv: VecEnv,
    stats: Any = None,
    algorithm: Algorithm = None,
    training: bool = False,
    *,
    device: str = "auto",
    custom_objects: dict[str, Any] | None = None,
    trust: bool = False,
) -> tuple[Any, VecEnv]:
    """Load a model together with its statistics, and return `(model, venv)`.

    No code in the zip is run, unless you pass `trust=True`.

    For a zip, it searches the nearby files and prints which one it takes. It refuses statistics
    that are not the model's own, and a model whose statistics are missing. A SAC, TD3 or DQN zip
    may not show that it needs any, and then there is a warning.
    The result is a VecEnv, which resets itself: for a real machine, use `FrozenNormalize`.

    :param path: a folder from `save_agent`, RL Zoo or the Hub, or a model zip. Files from the
        `gym` era work too.
    :param venv: your env, without `VecNormalize`. Frame stacking is put back if `save_agent`,
        `package_agent` or RL Zoo recorded it. For a plain zip, add `VecFrameStack` yourself: the
        statistics go inside or outside it, wherever they fit.
        Its seed is left as you set it. If the agent trained under Gymnasium's
        `NormalizeObservation` and your env has one, the saved statistics are put into it.
    :param stats: a file or a `Normalizer` to use in place of the statistics beside the model, or
        `False` for none.
    :param algorithm: a class or its name. Needed only for your own subclass.
    :param training: `False` freezes the statistics and leaves rewards raw, for evaluation.
        `True` keeps them live for resuming, and loads the replay buffer that `save_agent`,
        `CheckpointCallback` or RL Zoo saved.
    :param custom_objects: settings or spaces to replace, as in SB3's `load`.
    """
    venv = as_vec_env(venv)
    if normalizers(venv):
        refuse_normalized(venv)
    files = open_agent(path, replay_buffer=training)
    norm, verdict = pairing.choose_with_verdict(None, stats, None, files)
    if norm is None and stats is None and inner_wrapper(venv) == GYMNASIUM:
        warnings.warn(
            f"No statistics were saved with {files.path}, so the env's {GYMNASIUM} starts anew.",
            stacklevel=2,
        )
    missing = missing_wrappers(venv, files.wrappers, files.zoo.env_wrappers)
    advice = missing or _missing_stack(files, venv, norm)
    try:
        venv = as_model_sees(
            rebuild(venv, files.wrappers, norm, training, _subclass(files, training))
        )
        if any("inside" in step for step in files.wrappers):
            custom_objects = {"observation_space": venv.observation_space, **(custom_objects or {})}
        model = restore_model(files, venv, algorithm, training, device, custom_objects, trust=trust)
    except ValueError as error:
        if advice:
            raise ValueError(f"{error} {advice}") from None
        raise
    if missing:
        warnings.warn(missing, stacklevel=2)
    if verdict.answer is Answer.OWN or (norm is None and files.known is False):
        pairing.remember(model, norm)
    if training and isinstance(model, OffPolicyAlgorithm):
        _load_replay_buffer(model, files, venv)
    return model, venv


def _missing_stack(files: AgentFiles, venv: VecEnv, norm: Normalizer | None) -> str:
    """Advice for a model whose input is several of the env's frames, with no stack on record."""
    seen, raw = files.about.trace().observation_space, describe_space(venv.observation_space)
    has_stack = any("n_stack" in step for step in files.wrappers + steps_of(venv))
    if files.is_complete or has_stack or not (seen and raw and could_feed(raw.shapes, seen)):
        return ""
    frames = sum(map(math.prod, seen.shapes.values())) // sum(map(math.prod, raw.shapes.values()))
    if frames < 2:
        return ""
    stack = f"VecFrameStack(venv, n_stack={frames})"
    advice = f"A zip does not record frame stacking. If the model trained with it, pass {stack}."
    if not (norm and norm.norm_obs):
        return advice
    inside = f"VecFrameStack(VecNormalize(venv), n_stack={frames})"
    order = inside if norm.fits(raw) else f"VecNormalize({stack})"
    return f"{advice} load_agent then builds the order that the statistics fit: {order}."


def _subclass(files: AgentFiles, training: bool) -> VecNormalize | None:
    """The saved wrapper itself, where a plain `VecNormalize` would not do the same."""
    steps = [step for step in files.wrappers if "subclass" in step]
    if not steps or not (training or "custom" in steps[0]):
        return None
    if not isinstance(files.stats_file, StatsFile):
        return None
    try:
        wrapper: VecNormalize = pickle.loads(files.stats_file.content)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"This agent trained under {steps[0]['subclass']}, a subclass of VecNormalize. "
            f"Define or import that class first ({error})."
        ) from None
    return wrapper


def _load_replay_buffer(model: OffPolicyAlgorithm, files: AgentFiles, venv: VecEnv) -> None:
    empty = model.replay_buffer
    if files.replay_buffer:
        inside = next((step["inside"] for step in files.wrappers if "inside" in step), None)
        if inside and not inner_wrapper(venv):
            raise ValueError(
                f"The replay buffer is normalized already. Resume with {inside} in your env."
            )
        _fill(model, io.BytesIO(files.replay_buffer), venv)
    elif path := files.replay_file:
        try:
            _fill(model, path, venv)
        except Exception as error:  # unpickling has no one error, and the model is of use without
            model.replay_buffer = empty
            warnings.warn(
                f"Resuming with an empty replay buffer, not {path}: {error}", stacklevel=3
            )
    if model.replay_buffer is empty and isinstance(empty, HerReplayBuffer):
        warnings.warn(
            "No replay buffer was loaded, and HER cannot sample from an empty one. Call learn with "
            "reset_num_timesteps=True, so that learning_starts fills it first.",
            stacklevel=3,
        )


def _fill(model: OffPolicyAlgorithm, source: Any, venv: VecEnv) -> None:
    model.load_replay_buffer(source)
    if model.replay_buffer is not None and model.replay_buffer.n_envs != venv.num_envs:
        raise ValueError(
            f"The replay buffer was filled by {model.replay_buffer.n_envs} envs, not "
            f"{venv.num_envs}. Resume with as many as that."
        )
