"""Execute the lessons with nbmake: `python -m tools.execute [NUMBER...]`.

Each runs alone in an empty folder, and its outputs are kept in `_build/executed` for both the tests
and the site. A lesson runs again only when its fingerprint has changed.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import nbformat
import psutil
from nbformat import NotebookNode

from tools.fingerprint import code_of, fingerprint, modules_used
from tools.paths import EXECUTED, ROOT, lessons_numbered
from tools.tidy import read

_LIST_MODULES = """
import sys
print(*(module.__name__ for name, module in list(sys.modules.items()) if name.startswith("helpers.")))
"""
# On a machine with a GPU, SB3 picks it for a small on-policy network and then warns of that choice.
_AS_WITH_A_GPU = """
def _as_with_a_gpu():
    import warnings
    from stable_baselines3.common.base_class import BaseAlgorithm

    def init(self, *args, __init=BaseAlgorithm.__init__, **kwargs):
        __init(self, *args, **kwargs)
        if kwargs.get("device") == "auto" and self.policy_class.__name__ == "ActorCriticPolicy":
            warnings.warn('With a GPU, SB3 would warn about the device. Pass device="cpu".')

    BaseAlgorithm.__init__ = init

_as_with_a_gpu()
"""


class LessonFailed(Exception):
    """A lesson raised an error or printed a warning."""


def run_notebook(
    lesson: Path,
    python: Path | str = sys.executable,
    env: Mapping[str, str] = {},
    first: str = "",
) -> NotebookNode:
    """Run `lesson` in an empty folder, and return it with outputs, and what the run took.

    :param first: code to run in the kernel before the lesson.
    """
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        staged, notebook = Path(scratch) / lesson.name, read(lesson)
        notebook.cells.insert(0, nbformat.v4.new_code_cell(first))
        notebook.cells.append(nbformat.v4.new_code_cell(_LIST_MODULES))
        nbformat.write(notebook, staged)
        command = [str(python), "-m", "pytest", "--nbmake", "--overwrite", "--nbmake-timeout=900"]
        command += ["-q", "-p", "no:cacheprovider", staged.name]
        path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
        began, peak = time.monotonic(), 0
        process = psutil.Popen(
            command, cwd=scratch, env={**os.environ, "PATH": path, **env}, stdout=log, stderr=log
        )
        while process.poll() is None:
            peak = max(peak, _memory(process))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(1)
        if process.returncode:
            log.seek(0)
            raise LessonFailed(f"{lesson.name} failed:\n{log.read()[-6000:]}")
        notebook = read(staged)
    del notebook.cells[0]
    loaded = notebook.cells.pop().outputs[-1].text.split()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                raise LessonFailed(
                    f"{lesson.name} printed a warning:\n{output.text}\nin the cell:\n{cell.source}"
                )
    seconds = time.monotonic() - began
    notebook.metadata["run"] = {"seconds": seconds, "peak_mib": peak / 2**20, "modules": loaded}
    return notebook


def require_seen(loaded: list[str], lesson: Path, root: Path) -> None:
    """Fail if the lesson loaded a module whose changes its fingerprint would miss."""
    source = root / "src"
    seen = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for path in modules_used(code_of(lesson), source)
    }
    if missed := sorted(set(loaded) - seen):
        raise LessonFailed(
            f"{lesson.name} loads {', '.join(missed)}, which tools/fingerprint.py does not see. "
            "Import each by its full name."
        )


def _memory(process: psutil.Process) -> int:
    """Bytes that the kernel and its workers hold, with shared pages counted once where possible."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for child in process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                info = child.memory_full_info()
                total += getattr(info, "pss", info.rss)
    return total


def execute(lesson: Path, folder: Path = EXECUTED, root: Path = ROOT, force: bool = False) -> bool:
    """Bring the executed copy of `lesson` up to date, and say whether that took a run."""
    target, mark = folder / lesson.name, fingerprint(lesson, root)
    done = read(target) if target.exists() else None
    ran = done is None or force or done.metadata["run"]["fingerprint"] != mark
    if done is None or ran:
        target.unlink(missing_ok=True)
        first = _AS_WITH_A_GPU if "stable_baselines3" in code_of(lesson) else ""
        done = run_notebook(lesson, env={"BOOK_STATIC": "1"}, first=first)
        require_seen(done.metadata["run"]["modules"], lesson, root)
    notebook = read(lesson)  # its prose may be newer than the outputs
    code = ([cell for cell in each.cells if cell.cell_type == "code"] for each in (notebook, done))
    for cell, executed in zip(*code, strict=True):
        cell.outputs, cell.execution_count = executed.outputs, executed.execution_count
        cell.metadata["execution"] = executed.metadata.get("execution", {})
    notebook.metadata["run"] = {**done.metadata["run"], "fingerprint": mark}
    folder.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, target.with_suffix(".tmp"))
    target.with_suffix(".tmp").replace(target)
    return ran


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="lessons to run; all by default")
    parser.add_argument("--force", action="store_true", help="run even what has not changed")
    parser.add_argument(
        "--into", type=Path, default=EXECUTED, help="folder for the executed copies"
    )
    args = parser.parse_args()
    chosen = lessons_numbered(args.numbers)
    total, failures = 0.0, []
    for position, lesson in enumerate(chosen, 1):
        print(f"[{position:2}/{len(chosen)}] {lesson.stem:<28}", end="", flush=True)
        try:
            ran = execute(lesson, args.into, force=args.force)
        except LessonFailed as failure:
            print(f"FAILED\n{failure}", flush=True)
            failures.append(lesson.stem)
            continue
        run = read(args.into / lesson.name).metadata["run"]
        total += run["seconds"]
        print(
            f"{run['seconds']:5.0f} s {run['peak_mib']:6.0f} MiB{'' if ran else '  (unchanged)'}",
            flush=True,
        )
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")
    print(f"The lessons take {total / 60:.1f} minutes together.")


if __name__ == "__main__":
    main()
