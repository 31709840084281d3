"""In Colab, the set-up cell keeps TensorFlow and the old gym out of a lesson and its workers."""

import os
import subprocess
import sys

import pytest

from tools.tidy import install_code

REPORT = """
import subprocess
for name in ("tensorflow", "gym"):
    try:
        print(__import__(name).__name__)
    except ImportError as error:
        print(error)
os.chdir("/")
print(subprocess.run([sys.executable, "-c", "import gym"], capture_output=True).returncode)
"""


@pytest.mark.parametrize("in_colab", [True, False])
def test_they_are_hidden_in_colab_alone(in_colab, tmp_path):
    (installed := tmp_path / "installed").mkdir()
    for name in ("tensorflow", "gym"):
        (installed / f"{name}.py").touch()
    code = "import sys; sys.modules['google.colab'] = sys\n" if in_colab else ""
    code += 2 * install_code(("lessons",)) + REPORT
    env = os.environ | {"PYTHONPATH": str(installed)}
    text = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    if in_colab:
        assert text.count("the lesson's set-up cell hides it") == 2 and text.endswith("1\n")
    else:
        assert text.split() == ["tensorflow", "gym", "0"]
