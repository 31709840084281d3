import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.other_systems import simulate

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--as-on", choices=["windows", "macos"], help="simulate another system")


def pytest_configure(config):
    if system := config.getoption("--as-on"):
        simulate(system)


@pytest.fixture(scope="session")
def zoo():
    folder = Path(__file__).resolve().parents[2] / "shared" / "zoo"
    if not folder.is_dir():
        pytest.skip("RL Zoo's files are not in ../shared/zoo")
    return folder
