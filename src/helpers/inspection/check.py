"""`vecnorm check`: what model zips and statistics files reveal, without running any of them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from helpers.inspection import fixes
from helpers.inspection.agent_files import AgentFiles, open_agent, with_zip
from helpers.inspection.decision import Decision, Row, decide, decide_pair, if_usable
from helpers.inspection.evidence import need
from helpers.inspection.manifest import Manifest
from helpers.inspection.nearby import Nearby, kind_of
from helpers.inspection.recover import recover_from_zip
from helpers.inspection.soundness import constant_features, damage
from helpers.runtime.files import StrPath
from helpers.runtime.findings import VARY_IT, Finding, Report, fix
from helpers.runtime.model_zip import is_unzipped_model
from helpers.runtime.statistics import Statistics
from helpers.runtime.trace import read_statistics

_VERDICTS = {
    Row.INSIDE: "The statistics are inside the model.",
    Row.PROVED: "They belong together.",
    Row.RAW: "The model needs no statistics.",
    Row.LIKELY: "Cannot tell whether they belong together.",
    Row.AGAINST: "They do not belong together.",
    Row.UNKNOWN: "Cannot tell which statistics the model needs, if any.",
}
_BY_CODE = {
    "wrong-file": "A file cannot be used.",
    "stats-not-finite": "The statistics are ruined.",
}
_NOT_IN_FILES = [
    "Whether the weights hold NaN, or score well: that takes loading the model.",
    "Wrappers, the eval env, callbacks and seeds: pass the live objects to diagnose.",
]


@dataclass(frozen=True, repr=False)
class Checked(Report):
    """The verdict on one model and its statistics. A refusal is the first of the findings."""

    verdict: str
    state: Literal["proved", "open", "refused"]
    reason: str
    advice: str
    """What to do, as Python with comments."""
    model: Path | None
    statistics: Path | None
    code: dict[str, str] = field(default_factory=dict)
    """The zip's entries that hold code."""


def check_files(model_path: StrPath, stats_path: StrPath) -> Checked:
    """Check that a saved model and a statistics file are sound and belong together.

    :raises FileNotFoundError: if either does not exist. A damaged file is a verdict.
    """
    return _check(with_zip(model_path), Nearby(), stats_path)


def check_path(path: StrPath) -> tuple[list[Checked], list[Path]]:
    """Check one file, or each model in a project with the statistics that loading would take.

    :return: the results, faults first, and the folders and zips that were left out.
    """
    path, nearby = with_zip(path), Nearby()
    if not path.exists():
        raise FileNotFoundError(f"There is no model file at {path}. Check the path.")
    if path.is_file():
        is_model = kind_of(path) in ("model", "zip")
        return [_check(path, nearby) if is_model else check_alone(path)], []
    models, skipped, folders = [], [], [path]
    for folder in folders:  # which grows as we go
        found = nearby.listing(folder)
        models += found.models
        if not found.models and folder not in found.skipped and _stands_for_model(folder):
            models.append(folder)
        skipped += found.skipped
        for below in found.folders:
            is_foreign = below.is_symlink() or os.path.exists(below / "pyvenv.cfg")
            (skipped if is_foreign else folders).append(below)
    if not models:
        raise FileNotFoundError(f"There is no model zip in {path}, or in any folder below it.")
    results = [_check(model, nearby) for model in sorted(models)]
    results.sort(key=lambda each: (each.state != "refused", each.state != "open", each.verdict))
    return results, skipped


def check_alone(path: Path) -> Checked:
    """Check a statistics file that comes with no model."""
    try:
        stats = read_statistics(path)
    except ValueError as error:
        return _result(Decision(Row.AGAINST, None, str(error), "wrong-file"), None, stats=path)
    reason = "The file can be read, but only its model can show whether it is the right one."
    if stats.untouched:
        reason = "Every mean is 0 and every variance is 1: they are a new wrapper's."
    result = _result(decision := if_usable(Decision(Row.LIKELY, stats, reason)), None)
    return result if decision.refused else replace(result, verdict="Cannot tell without the model.")


def _stands_for_model(folder: Path) -> bool:
    """Whether a folder with no zip is an unzipped model, or an agent that lacks its zip."""
    try:
        return is_unzipped_model(folder) or Manifest.of(folder) is not None
    except (ValueError, OSError):
        return True  # checking it says what is wrong


def _check(model: Path, nearby: Nearby, stats_path: StrPath | None = None) -> Checked:
    try:
        files = open_agent(model, nearby)
        if problem := files.about.damaged_weights():
            raise ValueError(f"Cannot read a model from {files.path}: {problem}. Copy it again.")
        with np.errstate(all="ignore"):
            decision = decide(files) if stats_path is None else decide_pair(files, stats_path)
            return _result(decision, files)
    except (ValueError, OSError) as error:
        if isinstance(error, FileNotFoundError) and stats_path is not None:
            raise
        return _result(Decision(Row.AGAINST, None, str(error), "wrong-file"), None, model)


def _result(
    decision: Decision,
    files: AgentFiles | None,
    model: Path | None = None,
    stats: Path | None = None,
) -> Checked:
    verdict = _BY_CODE.get(decision.code, _VERDICTS[decision.row])
    advice = fixes.for_decision(decision, files)
    if files and decision.row is Row.UNKNOWN and not decision.candidates:
        trace, is_recoverable = files.trace, _is_recoverable(files)
        if is_recoverable or need(trace).code or (trace.on_policy and trace.steps):
            verdict = "The statistics are missing."
        if is_recoverable:
            decision = replace(
                decision,
                reason="The model's last inputs were normalized, and no file nearby fits them.",
            )
            advice = fix("Look for their file, or get them back exactly with vecnorm recover.")
    findings = []
    if decision.refused:
        findings = [Finding(decision.code, "error", decision.reason, advice)]
    elif decision.statistics:
        findings = list(_remarks(decision.statistics, files))
    return Checked(
        findings,
        _NOT_IN_FILES,
        verdict,
        "refused" if decision.refused else "open" if decision.row is Row.LIKELY else "proved",
        decision.reason,
        advice,
        files.path if files else model,
        decision.statistics.path if decision.statistics else stats,
        files.about.code if files else {},
    )


def _is_recoverable(files: AgentFiles) -> bool:
    try:
        return recover_from_zip(files.path, files.about.content).exact
    except ValueError:
        return False


def _remarks(stats: Statistics, files: AgentFiles | None) -> Iterator[Finding]:
    """What is worth knowing about statistics that loading accepts."""
    if outlier := damage(stats, files.trace.raw if files else {}, "the statistics"):
        yield replace(outlier, fix=fix("Go back to a checkpoint from before the bad value."))
    for finding in constant_features(stats, {}, "the statistics"):
        yield replace(finding, fix=VARY_IT)
