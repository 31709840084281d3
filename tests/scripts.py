"""Run a reader's script as a process of its own, in which `helpers` cannot be imported.

Importing torch takes seconds, so on Linux one process does that, and each script is forked from it.
"""

import contextlib
import multiprocessing
import os
import re
import runpy
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

RECIPES = Path(__file__).resolve().parents[1] / "book" / "recipes"
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
TIMEOUT = 600


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


def recipe(name, **settings):
    """A recipe's text, with other values for its settings, or for a function such as `make_env`."""
    text = (RECIPES / f"{name}.py").read_text("utf-8")
    assert all(_definition(key, text) for key in settings), f"{name} lacks one of {list(settings)}"
    return with_settings(text, **settings)


def with_settings(text, **settings):
    """`text`, with those of the settings that it has. Each value is Python source or a number."""
    for key, value in settings.items():
        if found := _definition(key, text):
            text = f"{text[: found.end()]}{key} = {value}\n{text[found.end() :]}"
    return text


def _definition(key, text):
    constant = rf"^(?:[A-Z_]+, )*{key}(?:, [A-Z_]+)* = .*\n"
    function = rf"^def {key}\(.*\n(?:\n?    .*\n)+"
    return re.search(f"{constant}|{function}", text, re.M)


def contents(folder):
    """Every file under `folder`, with its bytes."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def attempt(text, folder, send=None, after=0.0):
    """Run `text` as a script with `folder` as its working directory.

    With `send`, the script gets that signal `after` seconds from its first output.
    """
    return _parent().submit(_start, text, folder, START_METHOD, send, after).result()


def run(text, folder):
    """What `text` prints. It must succeed."""
    outcome = attempt(text, folder)
    assert outcome.code == 0, outcome.err
    return outcome.out


@cache
def _parent():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import_libraries)


def _import_libraries():
    assert "helpers" not in sys.modules
    os.environ["OMP_NUM_THREADS"] = "1"
    import sb3_contrib  # noqa: F401
    import torch._dynamo  # noqa: F401  (the first optimizer would import it)

    with contextlib.suppress(ModuleNotFoundError):
        import onnxscript.function_libs.torch_lib.ops  # noqa: F401  (and every export this)


def _start(text, folder, method, send, after):
    with tempfile.TemporaryDirectory() as name:
        script, out, err = (Path(name, each) for each in ("script.py", "out", "err"))
        script.write_text(text, "utf-8")
        out.touch()
        child = multiprocessing.get_context(method).Process(
            target=_be_the_script, args=(script, folder, out, err)
        )
        child.start()
        if send:
            while child.is_alive() and not out.stat().st_size:
                time.sleep(0.005)
            child.join(after)
            while child.is_alive():  # Python ignores a Ctrl-C that arrives in a destructor
                os.kill(child.pid, send)
                child.join(5)
        child.join(TIMEOUT)
        child.kill()
        child.join()
        return Outcome(child.exitcode, out.read_text("utf-8"), err.read_text("utf-8"))


def _be_the_script(script, folder, out, err):
    import numpy as np
    import torch

    sys.modules["helpers"] = None  # importing it now raises ModuleNotFoundError
    np.random.seed()  # a fork inherits its parent's generators
    torch.seed()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    for descriptor, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    runpy.run_path(str(script), run_name="__main__")
