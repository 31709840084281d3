"""Write a benchmark's result to `benchmarks/results`, with the machine that produced it."""

import json
import os
import platform
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
LIBRARIES = (
    "stable-baselines3 gymnasium torch numpy mujoco onnxruntime envpool ale-py sbx-rl jax".split()
)


def machine() -> dict[str, Any]:
    """The hardware and the versions of the libraries that are installed."""
    cpu = platform.processor()
    if (info := Path("/proc/cpuinfo")).exists():
        names = (line for line in info.read_text().splitlines() if line.startswith("model name"))
        cpu = next(names, cpu).split(": ")[-1]
    versions = {"python": platform.python_version()}
    for library in LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue
    return {"cpu": cpu, "cores": os.cpu_count(), "system": platform.system(), "versions": versions}


def record(name: str, result: dict[str, Any]) -> Path:
    """Save `result` as `results/<name>.json`."""
    path = RESULTS / f"{name}.json"
    whole = {"format_version": 1, "date": str(date.today()), "machine": machine(), **result}
    path.write_text(json.dumps(whole, indent=1) + "\n")
    print(f"Recorded in {path}")
    return path
