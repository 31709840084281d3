"""Faults in the order and the settings of wrappers."""

from collections.abc import Iterator

from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

from helpers.inspection.rules.evidence import parts_of
from helpers.inspection.rules.soundness import normalized_images
from helpers.runtime.findings import Finding, Result, fix
from helpers.runtime.spaces import describe_space
from helpers.training.diagnosis import questions
from helpers.training.diagnosis.case import NEW_MODEL, Case, Role
from helpers.training.sb3.pairing import statistics_of
from helpers.training.sb3.rebuild import as_code, normalizes, steps_of
from helpers.training.sb3.stack import describe, layers, normalizers

_MONITOR = {"name": "VecMonitor"}
SETTINGS = ("norm_obs", "norm_obs_keys", "clip_obs", "epsilon")


def check(case: Case) -> Iterator[Result]:
    """Examine each stack by itself."""
    for role in case.roles:
        yield from _monitor(case, role)
        yield from _missed_freeze(role)
    if case.train and case.train.norm:
        yield from _replay_shape(case, case.train, case.train.norm)
        yield from _truncating_stack(case.train, case.train.norm)
        yield from _images(case, case.train, case.train.norm)
        yield from _gamma(case, case.train)
    if hasattr(case.model.policy, "lstm_actor"):
        yield Finding(
            "recurrent-state",
            "note",
            "predict keeps no state. Unless your loop passes it back, the policy has no memory.",
            fix(
                "Start with state = None, and at every step call:",
                "# action, state = model.predict(obs, state=state, episode_start=dones)",
            ),
        )


def constructor(wrapper: VecNormalize, *more: str) -> str:
    """The code for a new wrapper around `env`, with the settings of this one that are not defaults."""
    defaults = dict(zip(SETTINGS, (True, None, 10.0, 1e-8), strict=True))
    changed = [f"{k}={v!r}" for k in SETTINGS if (v := vars(wrapper).get(k)) != defaults[k]]
    return f"VecNormalize({', '.join(['env', *changed, *more])})"


def _for_training(wrapper: VecNormalize) -> str:
    return constructor(wrapper, "gamma=model.gamma" if wrapper.norm_reward else "norm_reward=False")


def _monitor(case: Case, role: Role) -> Iterator[Finding]:
    stack = layers(role.venv)
    monitors = [layer for layer in stack if isinstance(layer, VecMonitor)]
    scaling = [layer for layer in normalizers(role.venv) if layer.norm_reward]
    if role.is_managed:
        scaling = []
    if monitors and scaling and stack.index(monitors[0]) < stack.index(scaling[-1]):
        steps = [step for step in steps_of(role.venv) if step["name"] != "VecMonitor"]
        lines = role.rebuilt(steps if role.probe.is_wrapped(Monitor) else [_MONITOR, *steps])
        yield Finding(
            "monitor-outside",
            "error",
            f"In {role.name}, {describe(role.venv)}, the monitor adds up rewards that VecNormalize "
            "has scaled. The returns that it reports are not the env's.",
            fix("Put the monitor inside VecNormalize.", *lines),
        )
    elif any(role.probe.ask(questions.monitor_sees_scaled_rewards)):
        yield Finding(
            "monitor-outside",
            "error",
            f"In {role.name}, Monitor lies outside NormalizeReward, so it reports scaled returns.",
            fix(
                "Take NormalizeReward out of make_env, your function for one env. VecNormalize "
                "scales rewards outside the monitor.",
                *role.remake(),
            ),
        )
    elif not monitors and not role.probe.obstacle and not role.probe.is_wrapped(Monitor):
        trains = role is case.train and (case.will_train or case.trained_here)
        if trains or scaling:
            effect = (
                "no episodes are logged, and ep_rew_mean never appears"
                if trains
                else "evaluate_policy adds up the scaled rewards"
            )
            yield Finding(
                "monitor-missing",
                "warning",
                f"There is no monitor in {role.name}, {describe(role.venv)}, so {effect}.",
                fix(
                    "make_vec_env adds a Monitor by itself. Or add one under the other wrappers.",
                    *role.rebuilt([_MONITOR, *steps_of(role.venv)]),
                ),
            )


def _missed_freeze(role: Role) -> Iterator[Finding]:
    wrapper = role.norm
    if wrapper is None or role.is_managed:
        return
    others = [layer for layer in layers(role.venv) if not isinstance(layer, VecNormalize)]
    missed = {
        flag: type(layer).__name__
        for flag in ("training", "norm_reward")
        for layer in others
        if vars(layer).get(flag) is False and getattr(wrapper, flag)
    }
    if wrapper.training and any(role.probe.ask(questions.was_told_to_freeze)):
        missed["training"] = "the envs, by set_attr"
    if missed:
        evidence = ", and ".join(f"{flag}=False on {where}" for flag, where in missed.items())
        yield Finding(
            "freeze-missed",
            "error",
            f"In {role.name}, you set {evidence}. That means nothing there, and VecNormalize "
            "still has True.",
            fix(
                "Set it on the wrapper itself.",
                *(f"{role.find()}.{flag} = False" for flag in missed),
            ),
        )


def _replay_shape(case: Case, role: Role, wrapper: VecNormalize) -> Iterator[Finding]:
    stored, wanted = describe_space(wrapper.observation_space), case.trace.observation_space
    if not (case.trace.off_policy and stored and wanted) or stored.shapes == wanted.shapes:
        return
    steps = sorted(steps_of(role.venv), key=normalizes)
    yield Finding(
        "replay-shape",
        "error" if case.will_train else "note",
        f"The replay buffer takes raw observations from VecNormalize, of shape "
        f"{stored.shapes.get(None, stored.shapes)}, but {describe(role.venv)} gives the model "
        f"{wanted.shapes.get(None, wanted.shapes)}. Learning fails with a broadcast error.",
        fix(
            "For an off-policy model, stack and transpose first, and normalize last.",
            *role.rebuilt(steps, [f"env = {_for_training(wrapper)}"]),
        ),
    )


def _truncating_stack(role: Role, wrapper: VecNormalize) -> Iterator[Finding]:
    stack, stats = layers(role.venv), statistics_of(wrapper)
    is_stacked = any(isinstance(layer, VecFrameStack) for layer in stack[: stack.index(wrapper)])
    parts = parts_of(stats.observation_space) if is_stacked and stats.norm_obs else {}
    if whole := [
        p.dtype for key, p in parts.items() if key in stats.moments and "float" not in p.dtype
    ]:
        yield Finding(
            "stack-truncates",
            "error",
            f"In {describe(role.venv)}, VecFrameStack stores the normalized values as {whole[0]}, "
            "the type of the env's space, so their fractions are lost.",
            fix(
                "Stack first and normalize last, and train again.",
                f"env = {role.bare}",
                *as_code(
                    sorted(steps_of(role.venv), key=normalizes),
                    [f"env = {_for_training(wrapper)}"],
                ),
                NEW_MODEL,
            ),
        )


def _images(case: Case, role: Role, wrapper: VecNormalize) -> Iterator[Finding]:
    stats = statistics_of(wrapper)
    if (images := normalized_images(stats)) and case.model.policy.normalize_images:
        others = [key for key in stats.moments if key not in images]
        yield Finding(
            "image-normalized",
            "warning",
            f"VecNormalize has turned the image keys {images} into floats. The policy no longer "
            "takes them for images, so it flattens them and has no CNN.",
            fix(
                "Leave images out of the normalization. make_env is your function for one env.",
                f"env = {role.new_envs}",
                *(["env = VecTransposeImage(env)"] if case.trace.off_policy else []),
                f"env = VecNormalize(env, norm_obs_keys={others!r}, gamma=model.gamma)",
                NEW_MODEL,
            ),
        )


def _gamma(case: Case, role: Role) -> Iterator[Finding]:
    gamma = getattr(case.model, "gamma", None)
    for wrapper in normalizers(role.venv):
        if gamma and wrapper.norm_reward and abs(gamma - wrapper.gamma) > 1e-9:
            yield Finding(
                "gamma-differs",
                "warning" if wrapper.training else "note",
                f"VecNormalize scales rewards by returns discounted with {wrapper.gamma}, and the "
                f"model discounts with {gamma}.",
                fix("Pass the algorithm's gamma.", f"{role.find(wrapper)}.gamma = model.gamma"),
            )
