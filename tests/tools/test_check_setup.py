"""The set-up check sends a system without wheels to Colab."""

from types import SimpleNamespace

import pytest

from tools import check_setup


@pytest.mark.parametrize(
    "python, system, machine, version, cause",
    [
        (11, "Linux", "x86_64", "2.28", ""),
        (14, "Linux", "aarch64", "2.39", ""),
        (13, "Darwin", "arm64", "14.0", ""),
        (13, "Darwin", "arm64", "26.1.1", ""),
        (12, "Windows", "win-amd64", "", ""),
        (10, "Linux", "x86_64", "2.36", "3.11 to 3.14"),
        (15, "Linux", "x86_64", "2.36", "3.11 to 3.14"),
        (12, "Linux", "x86_64", "2.17", "glibc"),
        (12, "Linux", "x86_64", "", "glibc"),
        (12, "Darwin", "x86_64", "15.1", "Apple silicon"),
        (12, "Darwin", "arm64", "13.6.1", "macOS 14"),
        (12, "Windows", "win-arm64", "", "Intel or AMD"),
    ],
)
def test_supported_systems(python, system, machine, version, cause, monkeypatch, capsys):
    platform = SimpleNamespace(
        system=lambda: system,
        machine=lambda: machine,
        mac_ver=lambda: (version,),
        libc_ver=lambda: ("glibc" if version else "", version),
    )
    interpreter = SimpleNamespace(version_info=(3, python, 0), version="3", executable="python")
    monkeypatch.setattr(check_setup, "platform", platform)
    monkeypatch.setattr(check_setup, "sys", interpreter)
    monkeypatch.setattr(check_setup, "sysconfig", SimpleNamespace(get_platform=lambda: machine))
    monkeypatch.setattr(check_setup, "missing_libraries", lambda: ["Missing: torch"])
    assert check_setup.main() == 1
    text = capsys.readouterr().out
    assert (cause or "Run the pip command") in text and ("Colab" in text) == bool(cause)
