"""The package's floors, and what importing it costs."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

import helpers
from tools.paths import ROOT, SOURCE

MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (SOURCE / "helpers").rglob("*.py")
}
# A folder imports only from floors below its own. The other features of training share the top one.
FLOORS = [
    "runtime",
    "inspection",
    "training.sb3",
    "training.vec_envs",
    "training.agent",
    "training.export",
]


def imports(path):
    """The modules that a file imports when it runs, even inside a function."""
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                if node.module == "helpers" and alias.name in helpers.__all__:
                    yield f"helpers.{helpers._MODULES[alias.name]}"
                else:
                    yield name if name in MODULES else node.module


def folder_of(module):
    parts = module.split(".")[1:]
    return ".".join(parts[:2] if parts[:1] == ["training"] else parts[:1])


def floor_of(folder):
    return FLOORS.index(folder) if folder in FLOORS else len(FLOORS)


def test_a_folder_imports_only_what_is_below_it():
    for name, path in MODULES.items():
        own = folder_of(name)
        if own not in ("", "cli", "teaching"):
            for other in {folder_of(each) for each in imports(path) if each in MODULES} - {own}:
                assert floor_of(other) < floor_of(own), f"{name} imports helpers.{other}"


def test_there_is_no_import_circle():
    graph = {name: set(imports(path)) & set(MODULES) for name, path in MODULES.items()}
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_reading_and_checking_files_loads_no_heavy_library():
    loaded = python(
        "import sys, helpers.cli; from helpers import Normalizer, Policy; print(*sys.modules)"
    ).stdout.split()
    assert "numpy" in loaded and not {"torch", "matplotlib", "gymnasium"} & set(loaded)


@pytest.mark.parametrize(
    "statement, extra",
    [
        ("from helpers import FrozenNormalize", "gym"),
        ("from helpers import diagnose", "sb3"),
        ("from helpers import GroupedVecEnv", "sb3"),
        ("from helpers.teaching import explore", "lessons"),
    ],
)
def test_a_missing_extra_is_named(statement, extra):
    absent = (
        "torch gymnasium stable_baselines3 matplotlib ipywidgets IPython joblib cloudpickle".split()
    )
    error = python(f"import sys; sys.modules.update(dict.fromkeys({absent}))\n{statement}").stderr
    assert f"'{extra}' extra" in error.splitlines()[-1]


@pytest.mark.slow
def test_the_tests_can_be_collected_without_what_windows_lacks():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "--as-on", "windows"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert not done.returncode, done.stdout[-3000:]
