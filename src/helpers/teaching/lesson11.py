"""Lesson 11's checks: finding the statistics, and saving a zip that is fit to publish."""

import base64
import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecCheckNan, VecEnv, VecNormalize

from helpers.teaching.checks import exercise, expect
from helpers.teaching.envs.cartpole import CARTPOLE_PPO as CARTPOLE_PPO
from helpers.teaching.envs.cartpole import millimetre_cartpole as millimetre_cartpole


def _agent(**settings: Any) -> Any:
    """A PPO model that holds `statistics`, and has no env, as after loading."""
    venv = VecNormalize(make_vec_env("Pendulum-v1"))
    model: Any = PPO("MlpPolicy", venv, device="cpu", **settings)
    keys = ("obs_rms", "ret_rms", "clip_obs", "epsilon")
    model.statistics = {key: getattr(venv, key) for key in keys}
    model.env = model._vec_normalize_env = None
    return model


@exercise
def check_find_statistics(answer: Callable[[PPO, VecEnv], Any]) -> str:
    """`answer(model, eval_env)` must give the model's own `obs_rms`, or else the eval env's."""
    with_own, without, bare = _agent(), _agent(), make_vec_env("Pendulum-v1")
    del without.statistics
    wrapper, own = VecNormalize(bare), with_own.statistics["obs_rms"]
    for model, env, wanted, case in (
        (without, wrapper, wrapper.obs_rms, "no statistics, and a VecNormalize"),
        (without, VecCheckNan(VecCheckNan(wrapper)), wrapper.obs_rms, "a wrapped VecNormalize"),
        (without, bare, None, "no statistics, and a bare env"),
        (with_own, bare, own, "its own statistics, and a bare env"),
        (with_own, wrapper, own, "its own statistics, and a new VecNormalize"),
    ):
        expect(answer(model, env) is wanted, f"It is wrong for a loaded model with {case}.")
    return "It prefers the statistics that were saved with the weights."


@exercise
def check_publish(answer: Callable[[PPO, Path], object]) -> str:
    """`answer(model, path)` must save a zip that plays as the model does, and holds no secret."""
    config: dict[str, Any] = {"rate": 1e-3, "clip": 0.2, "token": "made-up-secret"}
    model = _agent(
        learning_rate=lambda left: left * config["rate"], clip_range=lambda _: config["clip"]
    )
    model.config, model.tensorboard_log = config, "logs/made-up-secret"
    probe = np.random.default_rng(0).normal(size=(8, 3))
    wanted = model.predict(probe, deterministic=True)[0]
    with tempfile.TemporaryDirectory() as folder:
        answer(model, path := Path(folder, "public.zip"))
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        loaded = PPO.load(path, device="cpu")
    leaks = []
    for name, entry in data.items():
        pickled = entry.get(":serialized:", "") if isinstance(entry, dict) else ""
        if b"made-up-secret" in str(entry).encode() + base64.b64decode(pickled):
            leaks.append(name)
    expect(not leaks, f"The secret is still in these entries: {', '.join(sorted(leaks))}.")
    expect(getattr(loaded, "statistics", None), "The zip has lost its statistics.")
    same = np.array_equal(loaded.predict(probe, deterministic=True)[0], wanted)
    expect(same, "The published model takes other actions than the one that you were given.")
    return "The zip plays as before, keeps its statistics, and holds no secret."
