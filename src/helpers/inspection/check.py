"""`vecnorm check`: what model zips and statistics files reveal, without running any of them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from helpers.inspection.locate import AgentFiles, listed, open_agent, with_zip
from helpers.inspection.rules.evidence import Statistics
from helpers.inspection.rules.soundness import constant_features, damage, normalized_images
from helpers.inspection.rules.verdict import Answer, Verdict, judge
from helpers.inspection.saved.folder import written_folder
from helpers.inspection.saved.model_zip import ModelZip, is_unzipped_model, models_in, visible
from helpers.inspection.saved.stats_file import StatsFile
from helpers.runtime.files import StrPath
from helpers.runtime.findings import RECOVER, VARY_IT, Finding, Report, Result, fix

MAX_DEPTH = 3  # RL Zoo's models lie in logs/<algorithm>/<run>/
MAX_FOLDERS, MAX_MODELS = 2000, 200
_IN_ORDER = fix("Give the zip from model.save first, then the file from VecNormalize.save.")
_NOT_IN_FILES = (
    "Whether the weights hold NaN, or score well: that takes loading the model.",
    "Wrappers, the eval env, callbacks and seeds: pass the live objects to diagnose.",
)
_WHERE = "the statistics file"


@dataclass(frozen=True)
class Checked:
    """One model, the statistics that go with it, and the report on them."""

    model: Path
    statistics: Path | None
    verdict: str
    report: Report


def check_files(model_path: StrPath, stats_path: StrPath) -> Report:
    """Check that a saved model and its statistics are sound and belong together.

    It needs NumPy alone and runs none of the files' code, so it suits files from anyone.
    `vecnorm check MODEL STATS` prints this report.

    :param model_path: a zip from `model.save`, with or without `.zip`, or an agent's folder.
    :param stats_path: a file from `VecNormalize.save`, of any age, or from `Normalizer.save`.
    :return: a report. A file that is damaged or of the wrong kind is an error in it.
    :raises FileNotFoundError: if either file does not exist.
    """
    return _check(with_zip(model_path), stats_path).report


def check_path(path: StrPath) -> list[Checked]:
    """Find the statistics of a model, or of each model in a project folder, and check each pair."""
    path = with_zip(path)
    if not path.is_dir():
        return [_check(path, None)]
    folders = list(islice(_walk(path, MAX_DEPTH), MAX_FOLDERS + 1))
    models = [model for folder in folders[:MAX_FOLDERS] for model in _models(folder)]
    if len(folders) > MAX_FOLDERS or len(models) > MAX_MODELS:
        raise ValueError(
            f"{path} is over the limit of {MAX_FOLDERS:,} folders or {MAX_MODELS} models. "
            "Name a folder in it, or one model."
        )
    if not models:
        raise FileNotFoundError(f"There is no model zip in {path}, or {MAX_DEPTH} folders down.")
    return [_check(model, None) for model in models]


def as_text(results: list[Checked]) -> str:
    """Which statistics go with which model, each with its report. Shared caveats are said once."""
    parts = []
    for each in results:
        own = [line for line in each.report.unchecked if line not in _NOT_IN_FILES]
        report = replace(each.report, unchecked=own)
        parts.append(
            f"{each.model}\n  Statistics: {each.statistics or 'none'} ({each.verdict})\n  {report}"
        )
    return "\n\n".join([*parts, "\n  - ".join(["Files cannot show:", *_NOT_IN_FILES])])


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    yield folder
    for path in visible(folder) if depth else []:
        if path.is_dir() and not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            yield from _walk(path, depth - 1)


def _models(folder: Path) -> list[Path]:
    """The folder itself stands for a model that is unzipped, or that a killed save left waiting."""
    return models_in(folder) or (
        [folder] if is_unzipped_model(folder) or written_folder(folder) else []
    )


def _check(model: Path, stats_path: StrPath | None) -> Checked:
    results: list[Result | None] = []
    files = file = None
    try:
        # Two files that are named are judged by their content, whatever a manifest says of them.
        is_pair = stats_path is not None and not model.is_dir()
        files = AgentFiles(model, ModelZip.read(model)) if is_pair else open_agent(model)
        files.about.trace()
        if problem := files.about.damaged_weights():
            raise ValueError(f"Cannot read a model from {files.path}: {problem}.")
    except ValueError as error:
        files = None
        results.append(_wrong_file(error, stats_path))
    verdict = Verdict(Answer.CANNOT_TELL, "Whether the files belong together: one is unusable.")
    try:
        if stats_path is not None:
            file = StatsFile.read(stats_path)
        elif files:
            file = files.choice.file
        with np.errstate(all="ignore"):
            results += _alone(file, files) if file else []
            is_sound = not Report.of(results).errors and "stats-outlier" not in _codes(results)
            if files and is_sound:
                verdict = files.verdict if stats_path is None else _judge(files, file)
                verdict = _with_consequence(verdict, files, is_search=stats_path is None)
                if file and verdict.answer is not Answer.NOT_OWN:
                    results += _settings(files.about, file.statistics)
    except (ValueError, FileNotFoundError) as error:
        if isinstance(error, FileNotFoundError) and stats_path is not None:
            raise
        results.append(_wrong_file(error, stats_path))
    results.append(verdict.result(_way_out(files, file, verdict) if files and verdict.code else ""))
    path = file.path if file else None
    return Checked(model, path, verdict.answer, Report.of([*results, *_NOT_IN_FILES]))


def _with_consequence(verdict: Verdict, files: AgentFiles, is_search: bool) -> Verdict:
    """Say what `load_agent` does, where the severity and the exit code suggest otherwise."""
    is_error = verdict.severity == "error"
    is_saved_so = is_search and files.is_complete  # its writer was given these on purpose
    is_refused = verdict.answer in (Answer.NOT_OWN, Answer.MISSING) and not is_saved_so
    if (is_refused and not is_error) or (is_search and files.choice.is_unclear):
        note = "This is not counted as an error, but load_agent refuses unless you pass stats=."
    elif verdict.answer is Answer.DOUBTFUL and is_error:
        note = "load_agent still uses them, with a warning."
    else:
        return verdict
    return replace(verdict, reason=f"{verdict.reason} {note}")


def _codes(results: list[Result | None]) -> set[str]:
    return {each.code for each in results if isinstance(each, Finding)}


def _wrong_file(error: Exception, stats_path: StrPath | None) -> Finding:
    again = fix("Download or copy the file again.")
    return Finding("wrong-file", "error", str(error), again if stats_path is None else _IN_ORDER)


def _judge(files: AgentFiles, file: StatsFile | None) -> Verdict:
    return judge(files.about.trace(), file.statistics if file else None, _WHERE, files.known)


def _way_out(files: AgentFiles, file: StatsFile | None, verdict: Verdict) -> str:
    """What someone can do whose run has finished."""
    if verdict.code == "stats-unexpected":
        return fix("Load this model without statistics.")
    others: list[Path] = []
    with suppress(ValueError, FileNotFoundError):
        found = files.choice
        others = (
            [found.file.path]
            if found.file and (not file or found.file.content != file.content)
            else []
        )
        others += [path for path in found.others if not (file and path.samefile(file.path))]
    nearby = f"Try {listed(others)}. " if others else ""
    if file is None:
        return fix(f"{nearby}{RECOVER}")
    load = [
        f"env = VecNormalize.load({str(file.path)!r}, env)",
        "env.training = env.norm_reward = False",
    ]
    if not file.content.startswith(b"\x80"):
        load = [f"env = Normalizer.load({str(file.path)!r}).wrap(env)"]
    return fix(
        f"{nearby}To see whether it matters, score this pair, and compare with the training log. "
        "make_env is your function for one env.",
        "env = make_vec_env(make_env)",
        *load,
        f"model = {files.about.algorithm or 'YourAlgorithm'}.load({str(files.path)!r})",
        "print(evaluate_policy(model, env))",
    )


def _alone(file: StatsFile, files: AgentFiles | None) -> Iterator[Finding]:
    stats, path = file.statistics, file.path
    if damaged := damage(stats, files.about.trace().raw if files else {}, _WHERE):
        advice = (
            "Go back to a checkpoint from before the bad value, with the statistics of its step."
        )
        yield replace(damaged, fix=fix(advice))
        return
    for finding in constant_features(stats, {}, _WHERE):
        yield replace(finding, fix=VARY_IT)
    if not stats.training:
        load = f"env = VecNormalize.load({str(path)!r}, env)"
        if str(path).endswith(".json"):
            load = "# env is a VecNormalize with these statistics"
        yield Finding(
            "stats-frozen",
            "note",
            "The file was saved with training=False, and loads that way. That is right for "
            "evaluation. Training resumed from it would never update the statistics.",
            fix("To resume training, unfreeze it after loading.", load, "env.training = True"),
        )


def _settings(about: ModelZip, stats: Statistics) -> Iterator[Finding]:
    gamma = about.data.get("gamma")
    if stats.training and stats.norm_reward and stats.stepped:
        if isinstance(gamma, float) and abs(gamma - stats.gamma) > 1e-9:
            yield Finding(
                "gamma-differs",
                "warning",
                f"The statistics scale rewards with gamma={stats.gamma}, and the model discounts "
                f"with {gamma}. It matters only if you train on.",
                fix(
                    "If you resume, give the loaded VecNormalize the algorithm's gamma.",
                    "model.get_vec_normalize_env().gamma = model.gamma",
                ),
            )
    if (images := normalized_images(stats)) and "normalize_images" not in str(
        about.data.get("policy_kwargs")
    ):
        others = [key for key in stats.moments if key not in images]
        yield Finding(
            "image-normalized",
            "warning",
            f"The image keys {images} are normalized, so the policy flattens them and has no CNN.",
            fix(
                "Leave images out of the normalization, and train again.",
                f"env = VecNormalize(env, norm_obs_keys={others!r})",
            ),
        )
