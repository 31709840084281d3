import contextlib
import warnings

import pytest


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    from tests.training.diagnosis.setups import OPEN  # not at the top, which runs before --as-on

    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("ignore", UserWarning)  # SB3's, about some of these set-ups
    yield
    while OPEN:
        with contextlib.suppress(OSError, EOFError):
            OPEN.pop().close()
