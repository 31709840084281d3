from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer
from tests.agents import bare, small

APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(99)


@pytest.fixture(scope="session")
def contents(tmp_path_factory):
    """Capitals are models, and the same word in lower case is that model's statistics.

    A and B are runs of one length, and EARLY is a step of A. INSIDE is A with its statistics
    inside, and STALE is A with EARLY's inside.
    """
    file, found = tmp_path_factory.mktemp("contents") / "file.x", {}

    def keep(name, save):
        save(file)
        found[name] = file.read_bytes()

    for name, seed in (("B", 50), ("A", 0)):
        model = small(PPO, venv := VecNormalize(bare()), 32, seed, n_epochs=1)
        keep("EARLY", model.save), keep("early", venv.save)
        early = dict(obs_rms=venv.obs_rms.copy(), ret_rms=venv.ret_rms.copy())
        keep(name, model.learn(32, reset_num_timesteps=False).save), keep(name.lower(), venv.save)
        keep(f"{name.lower()}-json", Normalizer.from_vec_env(venv).save)  # which proves nothing
    model.statistics = dict(obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, clip_obs=10, epsilon=1e-8)
    keep("INSIDE", model.save)
    model.statistics |= early
    keep("STALE", model.save)
    rows = np.random.default_rng(0).normal(size=(50, 3))
    keep("fitted", Normalizer.fit(rows * venv.obs_rms.var**0.5 + venv.obs_rms.mean).save)
    keep("far", Normalizer.fit(rows - 1e6).save)
    keep("wide", Normalizer.fit(np.hstack([rows, rows])).save)
    keep("new", VecNormalize(bare()).save)
    venv.obs_rms.var = venv.obs_rms.mean.copy()
    keep("mean-as-var", venv.save)
    venv.obs_rms.var[1] = np.nan
    keep("nan", venv.save)
    keep("RAW", small(PPO, bare(), 16, n_epochs=1).save)
    found["CUT"] = found["A"][:3000]
    return found | {"junk": APPLE_DOUBLE, "config": b"n_timesteps: 64\nnormalize: true\n"}


@pytest.fixture
def lay_out(contents, tmp_path, monkeypatch):
    """Write files such as "model.zip=A stats.pkl=a" into an empty working folder."""
    (project := tmp_path / "home" / "project").mkdir(parents=True)
    monkeypatch.chdir(project)

    def write(layout):
        paths = []
        for entry in layout.split():
            path, content = entry.split("=")
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(contents[content])
            paths.append(path)
        return paths

    return write
