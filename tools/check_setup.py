"""Is this computer ready for the lessons? Run `python check_setup.py`. It takes under a minute.

This file needs nothing but Python, so that it can say what is missing.
"""

from __future__ import annotations

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
import time
from importlib import metadata
from pathlib import Path

NEEDS = {
    "every lesson": "vecenv-book numpy torch gymnasium stable-baselines3 sb3-contrib matplotlib "
    "ipywidgets joblib tqdm jupyterlab",
    "lesson 10": "onnx onnxruntime onnxscript",
}
TRIAL = """
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize
from helpers import save_agent
from helpers.teaching.figures import figure, image_tag

venv = VecNormalize(make_vec_env("CartPole-v1", 1, vec_env_cls=SubprocVecEnv))
save_agent(PPO("MlpPolicy", venv, n_steps=64, device="cpu").learn(64), "agent")
venv.close()
image_tag(figure("A test")[0], "A test")
"""
TRIAL_SECONDS = 50


def unsupported() -> str:
    """Why the pinned libraries have no wheels for this Python or system. Empty if they have."""
    if not (3, 11) <= tuple(sys.version_info[:2]) <= (3, 14):
        return "The book supports Python 3.11 to 3.14. Install one of those, or use Colab."
    system, machine = platform.system(), platform.machine()
    if system == "Darwin":
        fits = machine == "arm64" and _version(platform.mac_ver()[0]) >= (14,)
        needs = "On a Mac, the book needs Apple silicon and macOS 14 or newer."
    elif system == "Windows":
        fits = sysconfig.get_platform() == "win-amd64"
        needs = "On Windows, the book needs a 64-bit Python for Intel or AMD."
    else:
        name, version = platform.libc_ver()
        fits = machine in ("x86_64", "aarch64") and name == "glibc" and _version(version) >= (2, 28)
        needs = (
            "On Linux, the book needs a 64-bit Intel, AMD or ARM system with glibc 2.28 or newer."
        )
    return "" if fits else f"{needs} Use Colab instead."


def _version(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split("."))


def missing_libraries() -> list[str]:
    """A line for each group of libraries that is incomplete."""
    lines = []
    for user, names in NEEDS.items():
        absent = [name for name in names.split() if not any(metadata.distributions(name=name))]
        if absent:
            lines.append(f"Missing for {user}: {', '.join(absent)}")
    return lines


def hidden_package() -> list[str]:
    """A line for a file of the reader's that Python would import in place of the book's package."""
    own = [path for path in (Path("helpers.py"), Path("helpers/__init__.py")) if path.exists()]
    return [
        f"Your own {path} hides the book's package, which is also named helpers." for path in own
    ]


def trial() -> list[str]:
    """Train, start a worker, save and draw, in the folder where the lessons will write."""
    try:
        with tempfile.TemporaryDirectory(dir=".") as folder, tempfile.TemporaryFile() as log:
            command = [sys.executable, "-c", TRIAL]
            done = subprocess.run(
                command, cwd=folder, stdout=log, stderr=log, timeout=TRIAL_SECONDS
            )
            log.seek(0)
            ending = log.read().decode(errors="replace")[-600:]
    except subprocess.TimeoutExpired:
        return [
            f"A short training run took over {TRIAL_SECONDS} s. A first import is slow: try again."
        ]
    except OSError as error:
        return [f"Cannot write to this folder: {error}"]
    return [f"A short training run failed:\n{ending}"] if done.returncode else []


def main() -> int:
    began = time.monotonic()
    print(
        f"Python {sys.version.split()[0]} at {sys.executable}, {os.cpu_count()} cores", flush=True
    )
    if problems := hidden_package():
        problems.append("Rename it, or work in another folder.")
    elif problems := missing_libraries():
        problems.append(
            unsupported() or "Run the pip command on the book's set-up page, with this Python."
        )
    else:
        print("The libraries are installed. Trying a short training run...", flush=True)
        problems = trial()
    verdict = "Not ready" if problems else "Ready"
    print(*problems, f"{verdict}. The check took {time.monotonic() - began:.0f} s.", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
