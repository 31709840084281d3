"""What the page runs under Pyodide: it chooses the `vecnorm` command that fits the reader's files.

Nothing is judged here. The results are the command's, laid out as `view.js` reads them.
"""

import base64
import json
import shlex
from contextlib import chdir, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from helpers.inspection import summary
from helpers.inspection.agent_files import open_agent
from helpers.inspection.check import Checked, check_alone, check_files, check_path
from helpers.inspection.fixes import to_load
from helpers.inspection.nearby import list_folder
from helpers.inspection.recover import recover_from_zip
from helpers.runtime import stats_format
from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import FLAGS, NUMBERS, Statistics
from helpers.runtime.trace import read_statistics
from tools.site.check.downloads import as_pickle, with_statistics_inside

MAX_FEATURES = 400  # rows of one table. The download has them all
RECOVERED = "recovered.pkl"
Card = dict[str, Any]


def report(folder: str) -> str:
    """JSON with a card for each model in `folder`, and for each statistics file that has none."""
    with chdir(folder):  # so that messages name the files as the reader does
        try:
            results, skipped = _results()
        except (ValueError, OSError) as error:
            return json.dumps({"error": str(error), "cards": []})
        checked = [result for result, _ in results]
        is_project = len({each.model for each in checked} - {None}) > 1
        return json.dumps(
            {
                "headline": is_project and summary.headline([c for c in checked if c.model]),
                "cards": [_card(result, _command("check", *paths)) for result, paths in results],
                "skipped": list(map(str, skipped)),
            }
        )


def zip_with_statistics(folder: str, model: str, stats: str) -> str:
    """JSON with the zip of a proved pair, in base64, with its statistics inside."""
    with chdir(folder):
        content = with_statistics_inside(open_agent(model), Normalizer.of(read_statistics(stats)))
    return json.dumps(base64.b64encode(content).decode())


def _results() -> tuple[list[tuple[Checked, list[Path]]], list[Path]]:
    """Each result with the command's arguments, and what was left out."""
    found, given = list_folder(Path()), sorted(Path().iterdir())
    others = [path for path in given if path.is_file() and path not in found.models]
    if len(others) == len(given):
        return [(check_path(path)[0][0], [path]) for path in others], []
    stats = found.statistics or [path for path in others if path.suffix == ".pkl"]
    if len(found.models) == 1 and stats and not found.folders:
        pairs = [[found.models[0], path] for path in stats]
        return [(check_files(*pair), pair) for pair in pairs], [p for p in others if p not in stats]
    top = given[0] if len(given) == 1 else Path()
    checked, skipped = check_path(top)
    used = {each.statistics for each in checked}
    spare = [(check_alone(path), [path]) for path in found.statistics if path not in used]
    return [(each, [top]) for each in checked] + spare, skipped


def _card(result: Checked, command: str) -> Card:
    model, stats = result.model, result.statistics
    findings = [asdict(f) | {"title": f.title, "entry": f.entry} for f in result.findings]
    card = {name: getattr(result, name) for name in ("verdict", "state", "reason", "advice")}
    card |= {"model": model and str(model), "statistics": stats and str(stats)}
    card |= {"findings": findings, "command": command}
    if model and result.advice:
        card["code"] = summary.code_note(result.code)
    if stats:
        with suppress(ValueError):  # the verdict says what is wrong with the file
            norm = Normalizer.of(read_statistics(stats))
            card["table"] = _table(norm)
            card["canPutInside"] = result.state == "proved" and stats != model
    if model and result.state == "refused":
        with suppress(ValueError, OSError):  # most models do not give their statistics back
            card["recovery"] = _recovery(model)
    return card


def _recovery(model: Path) -> Card:
    recovery = recover_from_zip(model)
    stats = Statistics(recovery.normalizer.moments, path=Path(RECOVERED))
    return {
        "exact": recovery.exact,
        "text": str(recovery),
        "name": RECOVERED,
        "base64": base64.b64encode(as_pickle(recovery.normalizer)).decode(),
        "advice": to_load(open_agent(model), stats, "Load the download with the model."),
    }


def _command(name: str, *paths: Path) -> str:
    words = (f"./{path}" if str(path).startswith("-") else str(path) for path in paths)
    return shlex.join(["vecnorm", name, *words])


def _table(norm: Normalizer) -> dict[str, Any]:
    features = (
        {
            "name": _feature_name(key, moments.names, index),
            "mean": float(moments.mean[index]),
            "std": float(np.sqrt(moments.var[index])),
        }
        for key, moments in norm.moments.items()
        for index in np.ndindex(moments.mean.shape)
    )
    settings = [f"{name}={getattr(norm, name)}" for name in (*FLAGS, *NUMBERS)]
    return {
        "features": list(islice(features, MAX_FEATURES)),
        "size": sum(moments.mean.size for moments in norm.moments.values()),
        "count": max((moments.count for moments in norm.moments.values()), default=0),
        "settings": ", ".join(settings),
        "json": stats_format.encode(norm),
    }


def _feature_name(key: str | None, names: Any, index: tuple[int, ...]) -> str:
    name = names[index[0]] if names else ",".join(map(str, index)) or "0"
    return name if key is None else f"{key}[{name}]"
