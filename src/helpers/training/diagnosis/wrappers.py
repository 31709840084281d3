"""Faults in the order and the settings of wrappers."""

from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

from helpers.runtime.findings import Finding, Result, fix
from helpers.runtime.spaces import describe_space
from helpers.runtime.trace import parts_of
from helpers.training.diagnosis import fixes
from helpers.training.diagnosis.case import Case, Role
from helpers.training.sb3.private import trained_on_its_env
from helpers.training.sb3.stack import describe, env_wrappers, is_wrapped, layers, normalizers


def check(case: Case) -> Iterator[Result]:
    """Examine each stack by itself."""
    for role in case.roles:
        yield from _monitor(case, role)
    if case.train and case.train.norm:
        yield from _normalizer(case, case.train, case.train.norm)
    if hasattr(case.model.policy, "lstm_actor"):
        message = (
            "predict keeps no state. Unless your loop passes it back, the policy has no memory."
        )
        line = "# action, state = model.predict(obs, state=state, episode_start=dones)"
        yield Finding("recurrent-state", "note", message, fix("Start with state = None.", line))


def _monitor(case: Case, role: Role) -> Iterator[Finding]:
    stack, has_own = layers(role.venv), is_wrapped(role.venv, Monitor)
    monitors = [i for i, layer in enumerate(stack) if isinstance(layer, VecMonitor)]
    scaling = [stack.index(each) for each in normalizers(role.venv) if each.norm_reward]
    if role.is_managed:
        scaling = []
    others = [line for line in fixes.wrappers_of(role) if line != fixes.MONITOR]
    lines = fixes.rebuilt(role, others if has_own else [fixes.MONITOR, *others])
    innermost = fix("Put the monitor under the other wrappers, as make_vec_env does.", *lines)
    if monitors and scaling and monitors[0] < scaling[-1]:
        message = (
            f"In {role.name}, {describe(role.venv)}, the monitor adds up rewards that VecNormalize "
            "has scaled. The returns that it reports are not the env's."
        )
        yield Finding("monitor-outside", "error", message, innermost)
    elif not monitors and not has_own and env_wrappers(role.venv):
        trains = role is case.train and (case.will_train or trained_on_its_env(case.model))
        if trains or scaling:
            effect = (
                "no episodes are logged" if trains else "evaluate_policy adds up scaled rewards"
            )
            message = f"There is no monitor in {role.name}, {describe(role.venv)}, so {effect}."
            yield Finding("monitor-missing", "warning", message, innermost)


def _normalizer(case: Case, role: Role, norm: VecNormalize) -> Iterator[Finding]:
    """Is the training env's `VecNormalize` in the right place, with the right settings?"""
    model, stack = case.model, layers(role.venv)
    stored, wanted = describe_space(norm.observation_space), case.trace.observation_space
    last = fix("Stack and transpose first, and normalize last.", *fixes.normalized_last(role))
    if case.trace.off_policy and stored and wanted and stored.shapes != wanted.shapes:
        message = (
            "The replay buffer takes raw observations from VecNormalize, of shape "
            f"{stored.shapes.get(None, stored.shapes)}, but {describe(role.venv)} gives the model "
            f"{wanted.shapes.get(None, wanted.shapes)}. Learning fails with a broadcast error."
        )
        yield Finding("replay-shape", "error" if case.will_train else "note", message, last)

    keys: list[Any] = list(norm.norm_obs_keys or ()) or [None]
    parts = {key: part for key, part in parts_of(stored).items() if norm.norm_obs and key in keys}
    is_stacked = any(isinstance(layer, VecFrameStack) for layer in stack[: stack.index(norm)])
    if is_stacked and (whole := [p.dtype for p in parts.values() if "float" not in p.dtype]):
        message = (
            f"In {describe(role.venv)}, VecFrameStack stores the normalized values as {whole[0]}, "
            "the type of the env's space, so their fractions are lost."
        )
        yield Finding("stack-truncates", "error", message, last)

    images = [
        k for k, p in parts.items() if k and len(p.shape) == 3 and p.high.max() == norm.clip_obs
    ]
    if images and model.policy.normalize_images:
        message = (
            f"VecNormalize has turned the image keys {images} into floats. The policy no longer "
            "takes them for images, so it flattens them and has no CNN."
        )
        transpose = "\nenv = VecTransposeImage(env)" if case.trace.off_policy else ""
        others = [key for key in keys if key not in images]
        lines = fixes.normalized_last(role, others, fixes.new_envs(role) + transpose)
        yield Finding("image-normalized", "warning", message, fix("Leave images out.", *lines))

    gamma = getattr(model, "gamma", None)
    if gamma and norm.norm_reward and abs(gamma - norm.gamma) > 1e-9:
        message = f"VecNormalize scales rewards by returns with gamma={norm.gamma}, not {gamma}."
        same = fix("Pass the algorithm's gamma.", f"{role.norm_code}.gamma = model.gamma")
        yield Finding("gamma-differs", "warning" if norm.training else "note", message, same)
