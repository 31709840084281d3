"""The results of `check` as text: the verdict first, and each repeated remark once."""

import textwrap
from collections import Counter, defaultdict
from pathlib import Path

from helpers.inspection.agent_files import listed
from helpers.inspection.check import Checked
from helpers.runtime.findings import Finding, wrapped

MAX_ALIKE = 3  # more models than this in one folder, with one verdict, share a row


def headline(results: list[Checked]) -> str:
    """A project's verdict."""
    counts: Counter[str] = Counter(each.state for each in results)
    names = {"refused": "refused by loading", "open": "not proved", "proved": "proved right"}
    parts = ", ".join(f"{counts[state]:,} {name}" for state, name in names.items() if counts[state])
    return f"{len(results):,} models: {parts}."


def code_note(code: dict[str, str]) -> str:
    """Whether a zip holds code, and where."""
    if not code:
        return "The zip holds no code, only data and library classes."
    places = listed([repr(name) for name in code], ", ")
    return (
        f"The zip holds code, in {places}. SB3's load runs it. load_agent does not, and asks for "
        "trust=True only if the job needs it."
    )


def one_model(result: Checked) -> str:
    """The verdict and its evidence, then what to do, then any remarks."""
    files = {"Model": result.model, "Statistics": result.statistics}
    if result.statistics == result.model:
        del files["Statistics"]
    lines = [result.verdict, *(f"  {name}: {path}" for name, path in files.items() if path)]
    parts = ["\n".join([*lines, wrapped(result.reason, "  ")])]
    if result.advice:
        parts.append(f"What to do:\n{textwrap.indent(result.advice, '    ')}")
    for each in result.findings:
        parts.append(f"See {each.link or each.entry}" if each.severity == "error" else str(each))
    if result.model and result.advice:
        parts.append(wrapped(code_note(result.code), ""))
    return "\n\n".join(parts)


def project(results: list[Checked], skipped: list[Path]) -> str:
    """A table of the models, faults first, then the first case of each kind of finding."""
    parts = [one_model(results[0])]
    if len(results) > 1:
        parts = [headline(results), _table(results), *_findings(results)]
        if with_code := [each for each in results if each.code]:
            entries = sorted({repr(name) for each in with_code for name in each.code})
            parts.append(f"{len(with_code):,} of the zips hold code, in {listed(entries, ', ')}.")
        parts.append("Load each model with its statistics. For the lines: vecnorm check MODEL")
    if skipped:
        parts.append(wrapped(f"Left out: {listed(skipped, ', ')}.", ""))
    return "\n\n".join(parts)


def _table(results: list[Checked]) -> str:
    alike: dict[tuple[str, Path | None], list[Checked]] = defaultdict(list)
    for each in results:
        alike[each.verdict, each.model and each.model.parent].append(each)
    lines, last = [], None
    for (verdict, folder), group in alike.items():
        if verdict != last:
            lines.append(last := verdict)
        if len(group) > MAX_ALIKE:
            lines.append(f"  {len(group):,} models in {folder}, such as {_pair(group[0])}")
        else:
            lines += (f"  {_pair(each)}" for each in group)
    return "\n".join(lines)


def _pair(result: Checked) -> str:
    if not result.model or not result.statistics or result.statistics == result.model:
        return str(result.model)
    folder, stats = result.model.parent, result.statistics
    return (
        f"{result.model}  +  {stats.relative_to(folder) if stats.is_relative_to(folder) else stats}"
    )


def _findings(results: list[Checked]) -> list[str]:
    kinds: dict[str, list[tuple[Checked, Finding]]] = defaultdict(list)
    for result in results:
        for finding in result.findings:
            # Each unusable file has a cause of its own.
            kind = finding.message if finding.code == "wrong-file" else finding.code
            kinds[kind].append((result, finding))
    parts = []
    for (result, finding), *others in kinds.values():
        more = f", and likewise {len(others):,} more" if others else ""
        parts.append(f"For {result.model}{more}:\n{finding}")
    return parts
