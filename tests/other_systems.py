"""`pytest --as-on windows`, or `macos`: take away what that system lacks, and run the tests here.

This shows that our code does not need those things. It is no test of the system itself.
"""

import builtins
import multiprocessing
import os
import select
import signal
from multiprocessing.process import BaseProcess

from tools.paths import ROOT

LINUX_ONLY = [(os, "sched_getaffinity"), (os, "sched_setaffinity"), (os, "posix_fallocate")]
POSIX_ONLY = [
    (select, "poll"),
    *((os, name) for name in ("fork", "killpg", "mkfifo", "sched_yield", "O_DIRECTORY")),
    *((signal, name) for name in ("SIGKILL", "SIGSTOP", "SIGALRM", "SIGXFSZ", "alarm")),
]
POSIX_MODULES = {"resource", "fcntl", "pwd", "grp", "termios", "pty"}
OURS = tuple(str(ROOT / folder) for folder in ("src", "tests", "tools", "book", "benchmarks"))


def simulate(system):
    import psutil  # these two choose their Linux code while they are imported
    import stable_baselines3  # noqa: F401

    for owner, name in [*LINUX_ONLY, (psutil.Process, "cpu_affinity")]:
        delattr(owner, name)
    multiprocessing.set_start_method("spawn", force=True)
    if system == "windows":
        for owner, name in POSIX_ONLY:
            delattr(owner, name)
        _leave_only_spawn()
        BaseProcess.kill = BaseProcess.terminate  # as on Windows, which needs no SIGKILL for it
        _hide_posix_modules()


def _leave_only_spawn():
    for name in ("fork", "forkserver"):
        del multiprocessing.context._concrete_contexts[name]
    multiprocessing.get_all_start_methods = lambda: ["spawn"]


def _hide_posix_modules():
    real_import = builtins.__import__

    def guarded(name, globals=None, *args, **kwargs):
        if name in POSIX_MODULES and str((globals or {}).get("__file__")).startswith(OURS):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return real_import(name, globals, *args, **kwargs)

    builtins.__import__ = guarded
