"""Choose the statistics for a model, and act on the verdict in the same way at every entry point."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any
from weakref import WeakKeyDictionary

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.inspection.locate import AgentFiles, listed
from helpers.inspection.rules.evidence import Statistics, as_batch
from helpers.inspection.rules.verdict import Answer, Known, Verdict, judge
from helpers.inspection.saved.stats_file import StatsFile
from helpers.runtime import stats_format
from helpers.runtime.findings import RECOVER
from helpers.runtime.normalizer import Normalizer
from helpers.training.sb3.inside import inner_statistics, inner_wrapper
from helpers.training.sb3.private import trace_of, trained_on_its_env
from helpers.training.sb3.stack import layers, normalizers

# Loading erases the evidence in a model, so what its files proved is kept here until it trains on.
_PROVED: WeakKeyDictionary[BaseAlgorithm, tuple[int, Known]] = WeakKeyDictionary()


def choose_statistics(
    model: BaseAlgorithm | None, stats: Any, venv: VecEnv | None, files: AgentFiles | None = None
) -> Normalizer | None:
    """The statistics to use: `stats` if it is given, else those on `venv`, else those of `files`.

    :param files: the files of a saved model, which stand in for `model`.
    :raises ValueError: if the verdict refuses; `FileNotFoundError` if a file is missing.
    """
    return choose_with_verdict(model, stats, venv, files)[0]


def choose_with_verdict(
    model: BaseAlgorithm | None,
    stats: Any,
    venv: VecEnv | None,
    files: AgentFiles | None = None,
    env_name: str = "the env",
) -> tuple[Normalizer | None, Verdict]:
    """`choose_statistics`, with the verdict that it acted on. Messages call `venv` `env_name`."""
    if stats is False:
        return None, Verdict(Answer.CANNOT_TELL)
    if stats is not None:
        norm, evidence, where = _read(stats)
        source = stats if isinstance(stats, VecEnv) else None
    else:
        norm, evidence, where = _on_env(venv, env_name)
        source = venv

    on_purpose, nearby = stats is not None, ""
    if files is None:
        assert model is not None
        verdict = judge_model(model, evidence, where, source)
    elif norm is not None:
        verdict = judge(files.about.trace(), evidence, where, files.known)
    else:
        choice, verdict = files.choice, files.verdict
        if choice.is_unclear:
            raise ValueError(
                f"Cannot tell {verdict.reason[0].lower()}{verdict.reason[1:]} Pass stats= with one."
            )
        norm = choice.file.normalizer if choice.file else None
        on_purpose = files.is_complete  # its writer has put this pair through the verdict
        nearby = f" Not taken: {listed(choice.others)}." if choice.others else ""
        if choice.file and not files.is_complete and verdict.answer is not Answer.NOT_OWN:
            print(f"Using the statistics in {choice.file.path}")

    reason = verdict.reason + nearby
    if verdict.answer is Answer.MISSING:
        if model and model.env and statistics_on(model.env) and known_statistics(model):
            raise ValueError(f"{reason} Pass stats=model.get_env() to use those of its own env.")
        raise (ValueError if files is None else FileNotFoundError)(
            f"{reason} Pass stats= with the statistics file, or stats=False if only the rewards "
            f"were normalized. {RECOVER}"
        )
    if verdict.answer is Answer.NOT_OWN and not on_purpose:
        raise ValueError(
            f"{reason} Pass stats= with the statistics that were saved with the model, or with "
            "these to use them anyway, or stats=False for none."
        )
    if verdict.answer is Answer.MAYBE_MISSING:
        advice = "Pass stats= with its statistics file, or stats=False if it trained without any."
        warnings.warn(f"Cannot tell w{reason[1:]} {advice}", stacklevel=4)
    elif verdict.answer in (Answer.NOT_OWN, Answer.DOUBTFUL):
        warnings.warn(f"{reason} These statistics are used anyway: score the pair.", stacklevel=4)
    return norm, verdict


def judge_model(
    model: BaseAlgorithm, stats: Statistics | None, where: str, venv: VecEnv | None
) -> Verdict:
    """The verdict for a live model.

    :param venv: the env that `stats` come from, if they come from one.
    """
    is_own_env = venv is not None and model.env is not None and _same_statistics(venv, model.env)
    in_use = is_own_env and trained_on_its_env(model)
    known = known_statistics(model, ask_its_env=not is_own_env)
    if stats is None and known is None and is_new(model):
        known = False  # its weights have not adapted to anything
    trace = trace_of(model)
    if stats is None and in_use and not trace.off_policy:
        trace = replace(trace, seen={})  # it is raw now, and says nothing of the earlier training
    verdict = judge(trace, stats, where, known, in_use)
    if verdict.answer is Answer.OWN and known and not known_statistics(model, ask_its_env=False):
        # They match the env that the model was loaded onto, and are no surer than that env's.
        return Verdict(judge(trace, known, where).answer)
    return verdict


def known_statistics(model: BaseAlgorithm, ask_its_env: bool = True) -> Known:
    """What the model trained with, if it has just trained, or was loaded with its statistics."""
    trace, own = trace_of(model), None if model.env is None else statistics_on(model.env)
    if trained_on_its_env(model):
        was_normalized = trace.raw and not trace.off_policy  # before it resumed on this env
        is_opaque = model.env is not None and inner_wrapper(model.env)
        return own or (None if was_normalized or is_opaque else False)
    steps, proved = _PROVED.get(model, (None, None))
    if steps == model.num_timesteps:
        return proved
    if own and ask_its_env and judge(trace, own, "").answer in (Answer.OWN, Answer.CANNOT_TELL):
        return own
    return None


def remember(model: BaseAlgorithm, norm: Normalizer | None) -> None:
    """Note that `norm` is the model's own, or that it needs none."""
    _PROVED[model] = model.num_timesteps, Statistics.of(norm) if norm else False


def is_new(model: BaseAlgorithm) -> bool:
    """Whether the model has never been updated. `set_parameters` brings an optimizer's state along."""
    parameters = {} if model.num_timesteps else model.get_parameters()
    return not model.num_timesteps and not any(each.get("state") for each in parameters.values())


def statistics_of(wrapper: VecNormalize) -> Statistics:
    """A copy of what `wrapper` holds, damaged or not."""
    fields = vars(wrapper)
    found = stats_format.from_attributes(fields)
    found["norm_reward"] = bool(wrapper.norm_reward)
    return Statistics(**found, latest=as_batch(fields.get("old_obs")))


def statistics_on(venv: VecEnv) -> Statistics | None:
    """What normalizes the observations of `venv`, damaged or not. Of several, what saw the most."""
    found = [statistics_of(wrapper) for wrapper in normalizers(venv)]
    if inner := inner_statistics(venv):
        found.append(Statistics.of(inner))
    return max(found, key=lambda stats: stats.count if stats.norm_obs else -1, default=None)


def normalizer_on(venv: VecEnv) -> Normalizer | None:
    """The statistics of `venv`, ready for use. Damaged or doubled ones are refused."""
    outer = Normalizer.from_vec_env(venv) if normalizers(venv) else None
    if not (inner := inner_statistics(venv)) or not outer:
        return outer or inner
    if outer.norm_obs:
        raise ValueError(
            f"{inner_wrapper(venv)} normalizes each env, and VecNormalize does it again. Keep one."
        )
    rewards = ("returns", "norm_reward", "clip_reward", "gamma")
    return replace(inner, **{name: getattr(outer, name) for name in rewards})


def _on_env(venv: VecEnv | None, name: str) -> tuple[Normalizer | None, Statistics | None, str]:
    if venv is None:
        return None, None, "the model, which has no env"
    return normalizer_on(venv), statistics_on(venv), name


def _read(stats: Any) -> tuple[Normalizer | None, Statistics | None, str]:
    """What a `stats` argument means: a Normalizer, a file or a normalized VecEnv."""
    if isinstance(stats, Normalizer):
        return stats, Statistics.of(stats), "the Normalizer"
    if isinstance(stats, str | PathLike):
        file = StatsFile.read(stats)
        return file.normalizer, file.statistics, str(file.path)
    if isinstance(stats, VecEnv) and statistics_on(stats):
        return _on_env(stats, "the env")
    raise ValueError(
        f"There are no statistics in this {type(stats).__name__}. Pass stats= with a Normalizer, "
        "a file, or the env with the model's VecNormalize."
    )


def _same_statistics(first: VecEnv, second: VecEnv) -> bool:
    same_envs = layers(first)[-1] is layers(second)[-1]
    return same_envs and normalizers(first) == normalizers(second)
