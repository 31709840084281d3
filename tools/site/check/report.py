"""What the page runs under Pyodide: it chooses the `vecnorm` command that fits the reader's files.

Nothing is judged here. The results are the command's, laid out as `view.js` reads them.
"""

import json
import shlex
import zipfile
from contextlib import chdir, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from helpers.inspection.check import check_files, check_path
from helpers.inspection.recover import recover_from_zip
from helpers.runtime import stats_format
from helpers.runtime.findings import Report
from helpers.runtime.normalizer import Normalizer

MAX_FEATURES = 400  # rows of one table. The download has them all
Card = dict[str, Any]


def cards(folder: str) -> str:
    """JSON with a card for each model in `folder`, and for each statistics file that has none."""
    with chdir(folder):  # so that messages name the files as the reader does
        given = sorted(Path().iterdir())
        zips = [path for path in given if _is_zip(path)]
        others = [path for path in given if path.is_file() and path not in zips]
        if len(given) == len(others):
            found = [_inspect(path) for path in others]
        elif len(zips) == len(others) == 1 and len(given) == 2:
            found = _check(zips[0], others[0])
        else:
            found = _check(given[0] if len(given) == 1 else Path())
            used = {card.get("statistics") for card in found}
            spare = [path for path in others if path.suffix == ".pkl" and str(path) not in used]
            found += map(_inspect, spare)
    return json.dumps(found)


def _is_zip(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))


def _check(path: Path, stats: Path | None = None) -> list[Card]:
    command = _command("check", path, stats) if stats else _command("check", path)
    try:
        if stats:
            return [_model(command, path, stats, check_files(path, stats))]
        return [
            _model(command, each.model, each.statistics, each.report) | {"verdict": each.verdict}
            for each in check_path(path)
        ]
    except (ValueError, OSError) as error:
        return [{"name": str(path), "command": command, "error": str(error)}]


def _model(command: str, model: Path, stats: Path | None, report: Report) -> Card:
    findings = [
        asdict(each) | {"title": each.title, "entry": each.entry} for each in report.findings
    ]
    card: Card = {"name": str(model), "command": command, "statistics": stats and str(stats)}
    card |= {"summary": report.summary, "findings": findings, "unchecked": report.unchecked}
    if stats:
        with suppress(ValueError):  # the report says what is wrong with the file
            card["table"] = _table(Normalizer.load(stats))
    if report.errors or not stats:
        with suppress(ValueError, OSError):  # most models do not hold their statistics
            recovery = recover_from_zip(model)
            card["recovery"] = {
                "exact": recovery.exact,
                "text": str(recovery),
                "json": stats_format.encode(recovery.normalizer),
            }
    return card


def _inspect(path: Path) -> Card:
    card = {"name": str(path), "command": _command("inspect", path)}
    try:
        return card | {"table": _table(Normalizer.load(path))}
    except ValueError as error:
        return card | {"error": str(error)}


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
    settings = [
        f"{name}={getattr(norm, name)}" for name in (*stats_format.FLAGS, *stats_format.NUMBERS)
    ]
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
