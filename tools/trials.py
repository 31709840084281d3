"""Try the project as its users would: `python -m tools.trials {install,colab,oldest,rerun} [NUMBER...]`.

Each downloads libraries into a temporary folder or runs every lesson, so none is part of `make test`.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nbformat

from tools.copies import address_with_hash, build_wheel, standalone
from tools.execute import LessonFailed, run_notebook
from tools.paths import ROOT, lesson_numbered, lessons_numbered
from tools.tidy import read

# From the list in googlecolab/backend-info, at commit 003ff57 of autumn 2026.
# Its torch, 2.11, and its Python, 3.13, are not matched.
COLAB = [
    "ipywidgets==7.7.1",
    "ipython==7.34.0",
    "gymnasium==1.4.0",
    "numpy==2.1.3",
    "matplotlib==3.10.0",
    "pillow==11.3.0",
    "protobuf==6.33.6",
    "tensorflow==2.21.0",
    "tensorboard==2.21.0",
    "gym==0.25.2",
    "gym-notices==0.1.0",
]
AS_IN_COLAB = """
import sys, types
import gymnasium, ipywidgets, matplotlib, numpy
sys.modules["google.colab"] = colab = types.ModuleType("google.colab")
colab.files = types.SimpleNamespace(download=lambda path: None)
"""
NOTHING_HEAVY = 'assert not {"tensorflow", "gym"} & set(sys.modules)'
SAMPLES = ROOT / "tests" / "samples"


def pinned(*names: str) -> list[str]:
    """The lines of `requirements.txt` for these libraries."""
    lines = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    return [next(line for line in lines if line.startswith(f"{name}==")) for name in names]


def run(*command: object, cwd: Path | None = None) -> str:
    """Run a command that cannot see the checkout, and return what it printed."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(
            f"Failed: {' '.join(map(str, command))}\n{done.stdout[-20000:]}{done.stderr[-3000:]}"
        )
    return done.stdout


def environment(folder: Path, *requirements: object) -> Path:
    """Make a virtual environment, and return its Python."""
    print("Installing", *requirements, flush=True)
    run(sys.executable, "-m", "venv", folder)
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    run(python, "-m", "pip", "install", *requirements)
    return python


def versions(python: Path) -> dict[str, str]:
    """What an environment holds."""
    listed = json.loads(run(python, "-m", "pip", "list", "--format=json"))
    return {each["name"].lower().replace("_", "-"): each["version"] for each in listed}


def run_all(
    notebooks: Mapping[Path, nbformat.NotebookNode],
    python: Path | str = sys.executable,
    env: Mapping[str, str] = {},
) -> list[nbformat.NotebookNode]:
    """Write and run each notebook. If any fails, stop after the last."""
    done, failed = [], []
    for path, notebook in notebooks.items():
        nbformat.write(notebook, path)
        try:
            done.append(run_notebook(path, python, env))
        except LessonFailed as failure:
            print(failure, flush=True)
            failed.append(path.stem)
            continue
        took = done[-1].metadata["run"]
        print(f"{path.stem:<28}{took['seconds']:5.0f} s {took['peak_mib']:6.0f} MiB", flush=True)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")
    return done


def install(scratch: Path) -> None:
    """From a wheel and from a git URL: the runtime with NumPy alone, then a lesson with the extras."""
    clone = ROOT.as_uri().replace("file://", "git+file://localhost", 1)  # older pips need a host
    sources = build_wheel(scratch / "dist").as_uri(), clone
    for number, source in enumerate(sources):
        python = environment(scratch / f"env{number}", f"vecenv-book @ {source}")
        assert set(versions(python)) - {"pip", "setuptools"} == {"numpy", "vecenv-book"}
        table = run(
            python.with_name("vecnorm"),
            "inspect",
            SAMPLES / "agent_v1/vecnormalize.pkl",
            cwd=scratch,
        )
        assert "clips below" in table
        code = "import sys, helpers; print(helpers.Policy.load(sys.argv[1])([9, 9, 9]).shape)"
        assert run(python, "-c", code, SAMPLES / "policy_v1.npz", cwd=scratch).strip() == "(2,)"
        check = subprocess.run(
            [python, ROOT / "tools/check_setup.py"], capture_output=True, text=True
        )
        assert check.returncode and "stable-baselines3" in check.stdout
        run(
            python,
            "-m",
            "pip",
            "install",
            f"vecenv-book[lessons] @ {source}",
            *pinned("torch", "nbmake"),
        )
        lesson = lesson_numbered(
            4 if number else 1
        )  # lesson 04 reads the results that the package ships
        run_notebook(lesson, python)
        print(f"vecnorm, Policy and {lesson.stem} work.", flush=True)


def colab(scratch: Path, chosen: list[Path]) -> None:
    """Every lesson with Colab's libraries, installing through its set-up cell from a local server."""
    python = environment(scratch / "env", *COLAB, "ipykernel<7", *pinned("torch", "nbmake"))
    before, wheel = versions(python), build_wheel(scratch / "site")
    assert not {"stable-baselines3", "vecenv-book"} & set(before)
    handler = partial(SimpleHTTPRequestHandler, directory=str(wheel.parent))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}/"
        notebooks = {}
        for lesson in reversed(chosen):  # no lesson may lean on an earlier one
            notebook = standalone(lesson, site, address_with_hash(wheel, site), claims=True)
            notebook.cells.insert(0, nbformat.v4.new_code_cell(AS_IN_COLAB))
            notebook.cells.append(nbformat.v4.new_code_cell(NOTHING_HEAVY))
            notebooks[scratch / lesson.name] = notebook
        try:
            done = run_all(notebooks, python, {"no_proxy": "127.0.0.1"})
        finally:
            server.shutdown()
    for text in map(nbformat.writes, done):
        assert "explore(" not in text or '"application/vnd.jupyter.widget-view+json"' in text
    after = versions(python)
    if changed := {
        name: (old, after.get(name)) for name, old in before.items() if after.get(name) != old
    }:
        sys.exit(f"The set-up cells changed installed libraries: {changed}")
    print("Every lesson ran, and no installed library was changed.")


def oldest(scratch: Path) -> None:
    """The package's unit tests, on the oldest SB3, Gymnasium and NumPy that the ranges allow."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    ranges = " ".join(sum(project["optional-dependencies"].values(), project["dependencies"]))
    floors = re.findall(r"\b(stable-baselines3|sb3-contrib|gymnasium|numpy)>=([\d.]+)", ranges)
    python = environment(
        scratch / "env",
        f"{build_wheel(scratch / 'dist')}[lessons,onnx]",
        *(f"{name}=={floor}" for name, floor in floors),
        *pinned("torch", "pytest", "hypothesis", "psutil", "nbformat"),
        *pinned("huggingface-hub", "markdown-it-py"),
    )
    tests = [
        f"tests/{name}" for name in ("runtime", "inspection", "training", "teaching", "test_cli.py")
    ]
    print(run(python, "-m", "pytest", "-q", "--tb=short", *tests, cwd=ROOT).splitlines()[-1])


def rerun(scratch: Path, chosen: list[Path]) -> None:
    """Run all, then go back and run each cell again in the same kernel, claims included."""
    notebooks = {scratch / lesson.name: read(lesson) for lesson in chosen}
    for notebook in notebooks.values():
        code = [cell for cell in notebook.cells if cell.cell_type == "code"]
        notebook.cells += [nbformat.v4.new_code_cell(cell.source) for cell in code]
    run_all(notebooks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["install", "colab", "oldest", "rerun"])
    parser.add_argument("numbers", nargs="*", type=int, help="lessons for colab and rerun")
    args = parser.parse_args()
    chosen = lessons_numbered(args.numbers)
    trials: dict[str, Callable[[Path], None]] = {
        "install": install,
        "colab": partial(colab, chosen=chosen),
        "oldest": oldest,
        "rerun": partial(rerun, chosen=chosen),
    }
    with tempfile.TemporaryDirectory() as folder:
        trials[args.trial](Path(folder))


if __name__ == "__main__":
    main()
