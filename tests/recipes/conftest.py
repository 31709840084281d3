import shutil
from functools import cache

import pytest

from tests.recipes.own_env import own
from tests.scripts import run


@pytest.fixture(scope="session")
def trained_on(tmp_path_factory):
    """For each project, a folder in which the training recipe has run."""

    @cache
    def train(project):
        folder = tmp_path_factory.mktemp("trained")
        run(own("train", project), folder)
        return folder

    return train


@pytest.fixture
def project():
    return "PPO"


@pytest.fixture
def folder(trained_on, project, tmp_path):
    """A copy of that folder, for one test."""
    return shutil.copytree(trained_on(project), tmp_path / "work")
