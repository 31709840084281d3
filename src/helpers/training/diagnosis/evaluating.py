"""Faults between the model's env and an eval env."""

from collections.abc import Iterator
from itertools import zip_longest

from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.inspection.evidence import unequal_settings
from helpers.runtime.findings import Finding, Result, Severity, fix
from helpers.runtime.spaces import describe_space
from helpers.runtime.statistics import Statistics
from helpers.training.diagnosis.case import Case, Role
from helpers.training.diagnosis.fixes import like_training, new_envs
from helpers.training.sb3.playing import takes_masks
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.stack import describe, layers, share_envs


def check(case: Case) -> Iterator[Result]:
    """Examine each eval env beside the model's."""
    train = case.train
    for role in case.evals:
        norm, callback = role.norm, role.callback
        if (
            callback
            and type(callback)._on_step is EvalCallback._on_step
            and takes_masks(case.model)
        ):
            code, folder = role.code.removesuffix(".eval_env"), callback.best_model_save_path
            options = (
                f"eval_freq={callback.eval_freq}, best_model_save_path={folder and str(folder)!r}"
            )
            message = (
                "EvalCallback plays MaskablePPO without its masks, and scores illegal actions."
            )
            line = f"{code} = MaskableEvalCallback({role.code}, {options})"
            yield Finding(
                "masks-dropped", "error", message, fix("Use sb3-contrib's callback.", line)
            )
        if train and share_envs(train.venv, role.venv):
            if callback or (norm and norm.training):
                effect = "cuts its episodes short" if callback else "changes its statistics"
                message = f"Evaluating on {role.name} {effect}, since it is the training env."
                separate = fix("Make a separate one.", *like_training(train, role, new_envs(role)))
                severity: Severity = "error" if callback else "warning"
                yield Finding("eval-is-training", severity, message, separate)
        elif not role.is_managed:
            yield from _updating(train, role)
            yield from _differences(case, role)


def _updating(train: Role | None, role: Role) -> Iterator[Finding]:
    if (norm := role.norm) and norm.training and norm.norm_obs:
        is_shared = train and train.norm and vars(train.norm).get("obs_rms") is norm.obs_rms
        message = f"In {role.name}, VecNormalize has training=True, so its statistics drift."
        if is_shared:
            message += " They are the training env's own object, so those drift too."
        lines = f"norm = {role.norm_code}", "norm.training = norm.norm_reward = False"
        freeze = fix("Freeze it, and leave its rewards raw.", *lines)
        yield Finding("eval-updating", "error" if is_shared else "warning", message, freeze)


def _differences(case: Case, role: Role) -> Iterator[Result]:
    train, wanted = case.train, case.trace.observation_space
    given = describe_space(as_model_sees(role.venv).observation_space)
    lines = like_training(train, role) if train else []
    alike = fix("Give it the wrappers and the settings of training, in the same order.", *lines)
    if train and train.norm and role.callback and not _can_sync(train, role):
        message = (
            f"Training has {describe(train.venv)}, and {role.name} is {describe(role.venv)}. The "
            "callback syncs them layer by layer, so its first evaluation raises an AssertionError. "
            "SB3 adds VecTransposeImage by itself."
        )
        yield Finding("eval-stack", "error", message, alike)
    elif wanted and given and wanted.shapes != given.shapes:
        ours, theirs = (space.shapes.get(None, space.shapes) for space in (wanted, given))
        message = f"The model takes observations of shape {ours}, and {role.name} gives {theirs}."
        yield Finding("eval-stack", "error", message, alike)
    if train and train.norm and role.norm and (role.callback or not case.trace.steps):
        if unequal := unequal_settings(
            Statistics.of(train.norm), Statistics.of(role.norm), role.name
        ):
            yield Finding("eval-settings", "error", f"{unequal} Syncing copies no setting.", alike)
    elif role.norm and not (train or case.trace.inside):
        yield "Whether clip_obs and epsilon are as in training: the model does not record them."
    if train and role.callback and type(train.base) is not type(role.base):
        message = (
            f"Training runs in a {type(train.base).__name__}, and evaluation in a "
            f"{type(role.base).__name__}, and SB3 may warn of that. They give the same data only if "
            "the env returns its space's dtype, to which SubprocVecEnv does not cast."
        )
        hide = fix(
            "To hide the warning:", 'filterwarnings("ignore", "Training and eval env are not")'
        )
        yield Finding("eval-class", "note", message, hide)


def _can_sync(train: Role, role: Role) -> bool:
    for ours, theirs in zip_longest(layers(train.venv)[:-1], layers(role.venv)[:-1]):
        if ours and not isinstance(
            theirs, VecNormalize if isinstance(ours, VecNormalize) else VecEnv
        ):
            return False
    return True
