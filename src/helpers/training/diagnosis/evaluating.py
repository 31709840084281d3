"""Faults between the model's env and an eval env, and in what the callbacks save."""

from collections.abc import Iterator
from itertools import zip_longest

from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.vec_env import VecNormalize

from helpers.inspection.rules.evidence import unequal_settings
from helpers.runtime.findings import Finding, Result, fix
from helpers.runtime.spaces import describe_space
from helpers.training.diagnosis.case import Case, Role
from helpers.training.diagnosis.wrappers import constructor
from helpers.training.sb3.pairing import statistics_of
from helpers.training.sb3.playing import takes_masks
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.rebuild import steps_of
from helpers.training.sb3.stack import describe, layers, normalizers, share_envs


def check(case: Case) -> Iterator[Result]:
    """Examine each eval env beside the model's."""
    train = case.train
    yield from _masks(case)
    for role in case.evals:
        if train and share_envs(train.venv, role.venv):
            yield from _is_training_env(case, train, role)
            continue
        if role.is_managed:
            continue
        yield from _updating(train, role)
        yield from _stack(case, role)
        if train and train.norm and role.norm:
            yield from _settings(train, role)
        elif role.norm:
            yield "Whether clip_obs and epsilon are as in training: the model does not record them."
        if train and role.callback and type(train.probe.base) is not type(role.probe.base):
            yield Finding(
                "eval-class",
                "note",
                f"Training runs in a {type(train.probe.base).__name__}, and evaluation in a "
                f"{type(role.probe.base).__name__}. SB3 may warn of that. It is harmless.",
                fix("To hide it:", 'filterwarnings("ignore", "Training and eval env are not")'),
            )
    if train and train.norm and train.norm.norm_obs and train.norm.training:
        yield from _unsaved(case)


def _like_training(train: Role, role: Role, inside: str) -> list[str]:
    """The lines that give `role` the training env's wrappers, around `inside`."""
    steps, normalize = steps_of(train.venv), []
    if train.norm:
        normalize = [f"env = {constructor(train.norm, 'training=False', 'norm_reward=False')}"]
    *lines, use = role.rebuilt(steps, normalize, inside)
    return (
        [*lines, f"sync_envs_normalization({train.code}, env)", use]
        if train.norm
        else [*lines, use]
    )


def _is_training_env(case: Case, train: Role, role: Role) -> Iterator[Finding]:
    updating = any(wrapper.training for wrapper in normalizers(role.venv))
    if role.callback or updating:
        effects = ["cuts its episodes short"] if role.callback else []
        if updating:
            effects.append("changes its statistics")
        yield Finding(
            "eval-is-training",
            "error" if role.callback else "warning",
            f"{role.name[0].upper()}{role.name[1:]} is the training env. Evaluating "
            f"{' and '.join(effects)}.",
            fix(
                "Make a separate one. make_env is your function for one env.",
                *_like_training(train, role, "make_vec_env(make_env)"),
            ),
        )


def _updating(train: Role | None, role: Role) -> Iterator[Finding]:
    wrapper = role.norm
    if wrapper is None or not (wrapper.training and wrapper.norm_obs):
        return
    shared = train and train.norm and vars(train.norm).get("obs_rms") is wrapper.obs_rms
    yield Finding(
        "eval-updating",
        "error" if shared else "warning",
        f"In {role.name}, VecNormalize has training=True, so its statistics drift as you evaluate"
        + (". They are the training env's own object, so those drift too." if shared else "."),
        fix(
            "Freeze it, and leave its rewards raw.",
            f"norm = {role.find()}",
            "norm.training = norm.norm_reward = False",
        ),
    )


def _stack(case: Case, role: Role) -> Iterator[Finding]:
    train, problem = case.train, None
    wanted = case.trace.observation_space
    given = describe_space(as_model_sees(role.venv).observation_space)
    if role.callback and train and train.norm:
        for ours, theirs in zip_longest(layers(train.venv)[:-1], layers(role.venv)[:-1]):
            if ours and (
                not theirs or isinstance(ours, VecNormalize) > isinstance(theirs, VecNormalize)
            ):
                problem = (
                    f"Training has {describe(train.venv)}, and {role.name} is "
                    f"{describe(role.venv)}. The callback syncs them layer by layer, so its first "
                    "evaluation raises an AssertionError. SB3 adds VecTransposeImage by itself."
                )
    if not problem and wanted and given and wanted.shapes != given.shapes:
        ours, theirs = (space.shapes.get(None, space.shapes) for space in (wanted, given))
        problem = f"The model takes observations of shape {ours}, and {role.name} gives {theirs}."
    if problem:
        lines = _like_training(train, role, role.bare) if train else []
        advice = "Give it the same wrappers as in training, in the same order."
        yield Finding("eval-stack", "error", problem, fix(advice, *lines))


def _settings(train: Role, role: Role) -> Iterator[Finding]:
    assert train.norm and role.norm
    if unequal := unequal_settings(statistics_of(train.norm), statistics_of(role.norm), role.name):
        lines = _like_training(train, role, role.bare)
        yield Finding(
            "eval-settings", "error", unequal, fix("Make it with the same settings.", *lines)
        )


def _masks(case: Case) -> Iterator[Finding]:
    for code, callback, _ in case.callbacks:
        is_plain = type(callback)._on_step is EvalCallback._on_step
        if is_plain and isinstance(callback, EvalCallback) and takes_masks(case.model):
            folder = callback.best_model_save_path
            options = [f"eval_freq={callback.eval_freq}"]
            if folder is not None:
                options.append(f"best_model_save_path={str(folder)!r}")
            yield Finding(
                "masks-dropped",
                "error",
                "EvalCallback plays MaskablePPO without its action masks, so it scores illegal "
                "actions, and picks the best model by that score.",
                fix(
                    "Use sb3-contrib's callback, with your other arguments as before.",
                    f"{code} = MaskableEvalCallback({code}.eval_env, {', '.join(options)})",
                ),
            )


def _unsaved(case: Case) -> Iterator[Finding]:
    for code, callback, _ in case.callbacks:
        if isinstance(callback, CheckpointCallback) and not callback.save_vecnormalize:
            yield Finding(
                "stats-not-saved",
                "warning",
                "CheckpointCallback saves weights alone, so no checkpoint can be resumed or "
                "scored with the statistics of its step.",
                fix("Pass save_vecnormalize=True.", f"{code}.save_vecnormalize = True"),
            )
        if isinstance(callback, EvalCallback) and callback.best_model_save_path is not None:
            if callback.callback_on_new_best is None:
                yield Finding(
                    "stats-not-saved",
                    "warning",
                    "EvalCallback saves best_model.zip without the statistics of that moment, so "
                    "its score cannot be reproduced.",
                    fix(
                        "Pass a callback_on_new_best that saves both files.",
                        f"{code}.callback_on_new_best = CheckpointCallback(",
                        f"    1, {code}.best_model_save_path, save_vecnormalize=True",
                        ")",
                    ),
                )
