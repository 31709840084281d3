import pytest


@pytest.fixture
def verdict(monkeypatch):
    shown = []
    monkeypatch.setattr("helpers.teaching.checks.show_html", lambda _, text: shown.append(text))

    def run(check, answer):
        check(answer)
        return shown.pop()

    return run
