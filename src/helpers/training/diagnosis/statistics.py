"""Does each env give the model the statistics that it trained with, once, and undamaged?"""

from collections.abc import Iterator
from dataclasses import replace

from stable_baselines3.common.callbacks import CheckpointCallback

from helpers.inspection.evidence import Answer, Own, Verdict, need, weigh
from helpers.inspection.soundness import constant_features, damage
from helpers.runtime.findings import RECOVER, VARY_IT, Finding, Result, Undecided, fix
from helpers.runtime.staleness import why_stale
from helpers.runtime.statistics import Statistics
from helpers.training.diagnosis import fixes
from helpers.training.diagnosis.case import Case, Role
from helpers.training.sb3.inside import inner_wrapper
from helpers.training.sb3.pairing import is_new, statistics_on
from helpers.training.sb3.private import trained_on_its_env
from helpers.training.sb3.stack import describe, normalizers


def check(case: Case) -> Iterator[Result]:
    """Examine the statistics of each env, starting with the model's own, and then the model's."""
    own: Own = None  # what the model trained with, as far as its env tells
    is_settled = trained_on_its_env(case.model) or is_new(case.model)
    for role in case.roles:
        yield from _doubled(role)
        try:
            stats = statistics_on(role.venv)
        except ValueError as error:  # Gymnasium's wrapper holds NaN
            yield Undecided(f"Whether the right statistics are in {role.name}: {error}")
            continue
        if stats and (damaged := damage(stats, case.trace.raw, role.name)):
            advice = "Go back to a checkpoint from before the bad value, and find it in the env."
            lines = ['model.set_parameters("model.zip")', *load(case, role, from_file=True)]
            yield replace(damaged, fix=fix(advice, *lines))
            if damaged.severity != "note":
                continue
        for finding in constant_features(stats, stats.latest, role.name) if stats else []:
            if not own or finding.severity != "note":  # the note on the model's env is enough
                yield replace(finding, fix=VARY_IT)
        if stats and role.norm:
            yield from _history(case, role, stats)
        if stats is None and inner_wrapper(role.venv):
            yield Undecided(f"Whether the right statistics are in {role.name}: its envs' differ.")
        elif role is case.train and is_settled:
            own = stats or False
        elif not (role.is_managed or (role.callback and role.norm and own)):  # which are synced
            results = list(_belonging(case, role, stats, own))
            yield from results
            if role is case.train and not any(isinstance(each, Finding) for each in results):
                own = stats
    yield from _inside_the_model(case)


def load(case: Case, role: Role, from_file: bool = False) -> list[str]:
    """The lines that give `role` the model's saved statistics, in place of any that it has."""
    source = 'env = VecNormalize.load("vecnormalize.pkl", env)'
    if case.trace.inside and not case.trace.stale and not from_file:
        source = 'env = VecNormalize(env, norm_obs_keys=model.statistics.get("norm_obs_keys"))'
        source += "\nvars(env).update(model.statistics)"
    flags = "env.training = True  # False to evaluate" if role is case.train else fixes.FREEZE
    wrappers = fixes.wrappers_of(role)
    if not role.norm:
        wrappers.insert(1 if wrappers[:1] == [fixes.MONITOR] else 0, fixes.NORMALIZE)
    base = fixes.new_envs(role) if inner_wrapper(role.venv) else ""
    return fixes.rebuilt(role, wrappers, f"{source}\n{flags}", base)


def _doubled(role: Role) -> Iterator[Finding]:
    found, inner = normalizers(role.venv), inner_wrapper(role.venv)
    if sum(each.norm_obs for each in found) > 1 or sum(each.norm_reward for each in found) > 1:
        message = (
            f"{describe(role.venv)}, which is {role.name}, normalizes twice. VecNormalize.load "
            "adds a wrapper; it does not fill one that is there."
        )
        lines = fixes.rebuilt(role, fixes.wrappers_of(role))
        yield Finding("stats-doubled", "error", message, fix("Keep the outer one.", *lines))
    elif inner and any(each.norm_obs for each in found):
        message = f"In {role.name}, {inner} normalizes each env, and VecNormalize does it again."
        advice = f"Take {inner} out of make_env."
        yield Finding("stats-doubled", "error", message, fix(advice, *fixes.remade(role)))


def _belonging(case: Case, role: Role, stats: Statistics | None, own: Own) -> Iterator[Result]:
    """The verdict on the statistics that this env has, or on its having none."""
    trace, train = case.trace, case.train
    if stats and own and own.untouched:
        yield f"Whether {role.name} will get the training statistics: pass the callback too."
        return
    if stats:
        verdict = weigh(trace, stats, own)
    elif own and own.norm_obs:
        verdict = Verdict(Answer.AGAINST, "The model's env normalizes them.", "stats-missing")
    elif own is None and not (trace.inside and not trace.inside.norm_obs):
        verdict = need(trace)
    else:
        return
    may_be_missing = verdict.answer is Answer.OPEN and not stats and trace.on_policy and trace.steps
    if verdict.answer is Answer.OPEN and not may_be_missing:
        yield Undecided(f"Whether the right statistics are in {role.name}. {verdict.reason}")
    elif verdict.answer is not Answer.PROVED:
        advice = f"Load the statistics that were saved with these weights. {RECOVER}"
        lines = load(case, role)
        if verdict.code == "stats-unexpected":
            others = [line for line in fixes.wrappers_of(role) if line != fixes.NORMALIZE]
            advice = "Give the model raw observations, as in training."
            lines = fixes.rebuilt(role, others) if role.norm else fixes.remade(role)
        elif own and train and train.norm and not inner_wrapper(role.venv):
            advice = "Give it a frozen copy of the training statistics."
            lines = fixes.like_training(train, role)
        what = "statistics do not fit the model" if stats else "observations are not normalized"
        message = f"In {role.name}, the {what}. {verdict.reason}"
        code = verdict.code or "stats-missing"
        yield Finding(code, "warning" if may_be_missing else "error", message, fix(advice, *lines))


def _history(case: Case, role: Role, stats: Statistics) -> Iterator[Finding]:
    """Compare how long the statistics have run with how long the model has."""
    trace, seen, trained_here = case.trace, stats.returns.count, trained_on_its_env(case.model)
    is_played = role is not case.train or not stats.training
    if is_played and seen >= 1 and is_new(case.model):
        if not (case.total_timesteps or case.callbacks):
            message = (
                f"The model has trained for 0 steps, and the statistics in {role.name} for "
                f"{seen:,.0f}. model.load(path) leaves a model as it is: it returns a new one."
            )
            line = f'model = {type(case.model).__name__}.load("model.zip")'
            yield Finding("model-untrained", "warning", message, fix("Keep the result.", line))
    if role is not case.train:
        return
    if trained_here and stats.norm_obs and (behind := why_stale(trace.get, stats)):
        message = f"Training went on under a new VecNormalize, or an earlier one: {behind}."
        advice = "Unless you meant that, go back to the saved pair."
        lines = ['model = type(model).load("model.zip", model.get_env())', *load(case, role, True)]
        yield Finding("stats-new", "warning", message, fix(advice, *lines))
    if not stats.training and (stats.norm_obs or stats.norm_reward):
        by_mistake = case.will_train and trace.steps > 0
        on_purpose = not stats.gathered or (trace.inside and not trace.inside.training)
        yield Finding(
            "stats-frozen",
            "warning" if stats.untouched or (by_mistake and not on_purpose) else "note",
            f"In {role.name}, VecNormalize has training=False, so learning does not update it. That "
            "is right for evaluation and for precomputed statistics. A file saved frozen loads frozen.",
            fix(
                "To train on, unfreeze it. Restore norm_reward too, if it was on in training.",
                f"{role.norm_code}.training = True",
            ),
        )


def _inside_the_model(case: Case) -> Iterator[Finding]:
    """Will each zip hold the statistics of its own step?"""
    norm, trace = case.train.norm if case.train else None, case.trace
    line = (
        "venv = model.get_vec_normalize_env()\n"
        'names = "obs_rms ret_rms clip_obs epsilon norm_obs norm_obs_keys norm_reward gamma"\n'
        "model.statistics = {name: vars(venv).get(name) for name in names.split()}"
    )
    attach = fix("Point it at the VecNormalize that the model trains under.", line)
    if trace.stale:
        if not norm:
            attach = fix("Drop it, and use the file saved with the model.", "del model.statistics")
        yield Finding("stats-stale", "error", f"model.statistics is stale: {trace.stale}.", attach)
    elif norm and norm.training and trace.inside:
        if case.will_train and trace.get("statistics")["ret_rms"] is not norm.ret_rms:
            message = "model.statistics holds other objects than its env's, so it will go stale."
            yield Finding("stats-stale", "warning", message, attach)
    elif norm and norm.training and norm.norm_obs:
        managed = [role.callback for role in case.evals if role.is_managed]
        for _, each, _ in case.callbacks:
            if isinstance(each, CheckpointCallback):
                saves_alone = not each.save_vecnormalize
            else:
                saves_best = getattr(each, "best_model_save_path", None) is not None
                saves_alone = saves_best and not getattr(each, "callback_on_new_best", None)
            if saves_alone and each not in managed:
                message = (
                    f"{type(each).__name__} saves weights without the statistics of their step."
                )
                yield Finding(
                    "stats-not-saved", "warning", message, fix("Put them in each zip.", line)
                )
