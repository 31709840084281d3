"""Which statistics go with a model? `decide` answers for loading, saving, exporting and `check`."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from os import PathLike
from pathlib import Path
from typing import Any

from helpers.inspection.agent_files import AgentFiles, listed
from helpers.inspection.evidence import Answer, Own, need, weigh
from helpers.inspection.manifest import Manifest
from helpers.inspection.nearby import above
from helpers.inspection.soundness import damage
from helpers.inspection.zoo_run import ZooConfig
from helpers.runtime.files import StrPath
from helpers.runtime.findings import RECOVER
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import SAME_STATISTICS, Statistics
from helpers.runtime.trace import Trace, read_statistics


class Row(Enum):
    """The cases, in the order in which they are tried."""

    GIVEN = auto()  # the caller passed stats=
    INSIDE = auto()  # they are in the model, and current
    PROVED = auto()  # a manifest lists them, or they reproduce the model's last input
    RAW = auto()  # the model shows that it needs none
    LIKELY = auto()  # they are in the one place for them, with nothing against them
    AGAINST = auto()
    UNKNOWN = auto()  # none is found, several could be, or the model may need none


@dataclass(frozen=True)
class Decision:
    """The case that applies, with its evidence."""

    row: Row
    statistics: Statistics | None
    """Those to use, or under `AGAINST` those that were refused."""
    reason: str
    code: str = ""
    """The code of the finding, where something is wrong."""
    candidates: tuple[Path, ...] = ()

    @property
    def refused(self) -> bool:
        """Whether loading stops here."""
        return self.row in (Row.AGAINST, Row.UNKNOWN)

    @property
    def way_out(self) -> str:
        """The `stats=` that gets past a refusal."""
        if self.code in ("stats-not-finite", "wrong-file"):
            return "Pass stats= with sound statistics, such as those of an earlier checkpoint."
        if self.statistics:
            those = repr(str(self.statistics.path)) if self.statistics.path else "env"
            if self.code == "stats-stale" and not self.statistics.path:
                return "Pass stats=env with the VecNormalize that the model last trained under."
            return f"Pass stats= with the model's own file, or stats={those} to use these anyway."
        files = listed([f"stats={str(path)!r}" for path in self.candidates])
        return (
            f"Pass {files or 'stats= with its file'} if that is its own, or stats=False if its "
            f"observations were not normalized. {RECOVER}"
        )

    def accept(self) -> Statistics | None:
        """Act on the decision: return the statistics to use, or raise the refusal."""
        if self.refused:
            is_absent = self.code == "stats-missing" and self.row is Row.UNKNOWN
            raise (Missing if is_absent else ValueError)(f"{self.reason} {self.way_out}")
        if self.row is Row.GIVEN and self.code:
            warnings.warn(f"{self.reason} Going on, as stats= asks: score it.", stacklevel=4)
        elif self.row in (Row.PROVED, Row.LIKELY) and self.statistics and self.statistics.path:
            print(f"Using {self.statistics.where}")
        return self.statistics


class Missing(FileNotFoundError, ValueError):
    """No statistics were found for a model that may need them, whether it is saved or live."""


def decide(
    model: Any, stats: Any = None, on_env: Statistics | None = None, trained_there: bool = False
) -> Decision:
    """Decide by the first `Row` that applies.

    :param model: `AgentFiles`, or a live model.
    :param stats: the caller's choice: a file, a `Normalizer`, `Statistics`, or `False` for none.
    :param on_env: the statistics of the env at hand, which are a candidate like any other.
    :param trained_there: the model has just trained on that env, so `on_env` is the truth.
    """
    files = model if isinstance(model, AgentFiles) else None
    trace = files.trace if files else Trace.of(model)
    if stats is not None:
        decision = _given(trace, stats, (on_env or False) if trained_there else _listed(files))
    elif trained_there:
        row = Row.INSIDE if on_env else Row.RAW
        decision = Decision(row, on_env, "The model has just trained on this env.")
    else:
        decision = _recorded(trace, files) or _found(trace, files, on_env)
    return if_usable(decision)


def decide_pair(files: AgentFiles, path: StrPath) -> Decision:
    """Two files that are named get the row that they would get as each other's only candidate."""
    stats = read_statistics(path)
    if stats.path == files.path:
        return decide(files)
    return if_usable(_weighed(files.trace, stats, _listed(files)))


def if_usable(decision: Decision) -> Decision:
    """`decision`, or a refusal if its statistics are ruined or have impossible settings."""
    if stats := decision.statistics:
        if (ruin := damage(stats, {}, stats.where)) and ruin.code == "stats-not-finite":
            return Decision(Row.AGAINST, stats, ruin.message, ruin.code)
        try:
            Normalizer.of(replace(stats, subclass=""))  # the caller may bring the subclass
        except ValueError as error:
            return Decision(Row.AGAINST, stats, str(error), "wrong-file")
    return decision


def _recorded(trace: Trace, files: AgentFiles | None) -> Decision | None:
    """The rows that rest on what was saved with the model."""
    if trace.inside and not trace.stale and files and not files.about.record:
        # A plain zip does not record its wrapper's class, but a pickle of the same statistics does.
        for each in files.nearby.around(files.path.parent, trace.steps):
            if each.subclass and each.distance(trace.inside) < SAME_STATISTICS:
                return Decision(Row.PROVED, each, "They equal those inside the model.")
    if trace.inside and not trace.objection:
        return Decision(Row.INSIDE, trace.inside, "They have kept up with its training.")
    return _by_manifest(files.manifest) if files and files.manifest else None


def _found(trace: Trace, files: AgentFiles | None, expected: Statistics | None) -> Decision:
    """The rows that rest on evidence. `expected` are the statistics in the one place for them."""
    zoo = files.zoo_if_readable if files else ZooConfig()
    try:
        if files and not expected and (path := _expected_file(files, zoo)):
            expected = files.nearby.read(path)
    except ValueError as error:
        return Decision(Row.AGAINST, None, str(error), "wrong-file")
    for each in filter(None, [expected, *(_around(files) if files else [])]):
        if trace.is_reproduced_by(each) and (found := _weighed(trace, each)).row is Row.PROVED:
            return found

    without = need(trace)
    if without.answer is Answer.PROVED and not zoo.normalizes:
        return Decision(Row.RAW, None, without.reason)
    if zoo.normalizes is False and without.answer is Answer.OPEN and not expected:
        return Decision(Row.RAW, None, "RL Zoo's config.yml says that it trained without them.")

    candidates = _candidates(files) if files else []
    if files and len(candidates) == 1 and len(files.nearby.listing(files.path.parent).models) <= 1:
        expected = expected or candidates[0]
    if expected and not ((found := _weighed(trace, expected)).refused and trace.objection):
        return found
    if trace.objection:
        code = "stats-stale" if trace.stale or trace.steps else "stats-new"
        return Decision(Row.AGAINST, trace.inside, trace.objection, code)
    return _unknown(trace, files, candidates, without.reason)


def _weighed(trace: Trace, stats: Statistics, own: Own = None) -> Decision:
    verdict = weigh(trace, stats, own)
    rows = {Answer.PROVED: Row.PROVED, Answer.OPEN: Row.LIKELY, Answer.AGAINST: Row.AGAINST}
    return Decision(rows[verdict.answer], stats, verdict.reason, verdict.code)


def _listed(files: AgentFiles | None) -> Own:
    """What an older folder's manifest proves that the model trained with."""
    if files and files.manifest:
        with suppress(ValueError, FileNotFoundError):  # stats= is the way past a damaged file
            decision = _by_manifest(files.manifest)
            if decision and decision.row is not Row.LIKELY:
                return decision.statistics or False
    return None


def _given(trace: Trace, stats: Any, own: Own) -> Decision:
    if stats is False:
        verdict = need(trace)
        if own and own.norm_obs:
            return Decision(Row.GIVEN, None, "The model trained with statistics.", "stats-missing")
        return Decision(Row.GIVEN, None, verdict.reason, verdict.code)
    if isinstance(stats, str | PathLike):
        stats = read_statistics(stats)
    elif not isinstance(stats, Statistics):
        raise ValueError(
            f"There are no statistics in this {type(stats).__name__}. Pass stats= with a "
            "Normalizer, a file, or the env with the model's VecNormalize."
        )
    return replace(_weighed(trace, stats, own), row=Row.GIVEN)


def _by_manifest(manifest: Manifest) -> Decision | None:
    verdict = manifest.fields.get("verdict", "its own")  # what was concluded when it was saved
    name, stats_name = manifest.kind.name, manifest.kind.stats_name
    if stats_name in manifest.fields["files"]:
        stats = read_statistics(manifest.verified(stats_name))
        if verdict == "its own":
            return Decision(Row.PROVED, stats, f"{name} lists both with their checksums.")
        return Decision(Row.LIKELY, stats, "They were saved with the model, but without proof.")
    if verdict == "none found, and it may need them":
        return None
    return Decision(Row.RAW, None, f"{name} says that it was saved without any.")


def _expected_file(files: AgentFiles, zoo: ZooConfig) -> Path | None:
    """The file that `CheckpointCallback` or RL Zoo writes for this zip."""
    places = [files.path.with_suffix("") / "vecnormalize.pkl"]
    if zoo.folder:
        places += [zoo.folder / "vecnormalize.pkl", zoo.folder / "vec_normalize.pkl"]
    return files.checkpoint_file("vecnormalize") or next(filter(Path.is_file, places), None)


def _around(files: AgentFiles) -> list[Statistics]:
    home, steps = files.path.parent, files.trace.steps
    return files.nearby.around(home, steps) + files.nearby.around(above(home), steps)


def _candidates(files: AgentFiles) -> list[Statistics]:
    """The distinct statistics beside the model, or else further off with the model's own count."""
    home, steps, nearby = files.path.parent, files.trace.steps, files.nearby
    found = nearby.around(home, steps)
    if not nearby.paths(home) and not nearby.listing(above(home)).models:
        found = [each for each in _around(files) if abs(each.returns.count - steps) < 0.5]
    found.sort(key=lambda each: not each.latest)  # a pickle has more evidence than its JSON copy
    return found[:1] + [each for each in found[1:] if each.distance(found[0]) >= SAME_STATISTICS]


def _unknown(
    trace: Trace, files: AgentFiles | None, candidates: list[Statistics], need: str
) -> Decision:
    for path in files.nearby.paths(files.path.parent) if files and not candidates else []:
        try:
            read_statistics(path)
        except ValueError as error:
            return Decision(Row.AGAINST, None, str(error), "wrong-file")
    possible = [each for each in candidates if weigh(trace, each).answer is not Answer.AGAINST]
    if possible:
        found = "The files nearby may be its own, but none is proved to be."
    elif candidates:
        found = f"The evidence is against {listed([each.path for each in candidates], ' and ')}."
    else:
        found = f"Its statistics are missing from {'the files nearby' if files else 'its env'}."
    paths = tuple(each.path for each in possible if each.path)
    return Decision(Row.UNKNOWN, None, f"{need} {found}", "stats-missing", paths)
