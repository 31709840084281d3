"""Parts for building set-ups for real. A set-up is a dict of `diagnose`'s arguments."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from helpers import GroupedVecEnv, diagnose
from tests.agents import small
from tests.envs import RandomEnv
from tests.training.vec_envs.starting import START

IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)
CAMERA = spaces.Dict({"image": IMAGE, "state": spaces.Box(5, 50, (3,))})
DICT = spaces.Dict({"a": spaces.Box(5, 50, (3,)), "b": spaces.Box(100, 900, (2,))})
CLASSES = {"dummy": DummyVecEnv, "subproc": SubprocVecEnv, "grouped": GroupedVecEnv}
OPEN = []


def envs(make=RandomEnv, n=2, kind="dummy", seed=1000):
    if isinstance(space := make, spaces.Space):

        def make():
            return RandomEnv(space)

    options = {
        "subproc": {"start_method": START},
        "grouped": {"start_method": START, "n_workers": 1},
    }
    OPEN.append(
        make_vec_env(make, n, seed, vec_env_cls=CLASSES[kind], vec_env_kwargs=options.get(kind))
    )
    return OPEN[-1]


def frozen(venv, **settings):
    return VecNormalize(venv, training=False, norm_reward=False, **settings)


def saved(algorithm=PPO, make=RandomEnv, steps=256, seed=0, **settings):
    """Train, and write model.zip and vecnormalize.pkl to the current folder."""
    venv = VecNormalize(envs(make), **settings)
    quick = {"n_epochs": 1} if issubclass(algorithm, PPO) else {}
    if hasattr(algorithm, "load_replay_buffer"):
        quick = {"train_freq": 16, "gradient_steps": 2}
    model = small(algorithm, venv, steps, seed, **quick)
    model.save("model.zip")
    venv.save("vecnormalize.pkl")
    return model


def loaded(venv, path="vecnormalize.pkl", training=False):
    venv = VecNormalize.load(path, venv)
    venv.training = venv.norm_reward = training
    return venv


def examine(setup):
    names = ("model", "eval_env", "callback", "total_timesteps", "steps")
    return diagnose(**{name: setup[name] for name in names if name in setup})


def reading(function):
    """An env whose observations pass through `function`."""
    space = spaces.Box(-np.inf, np.inf, (3,))
    return lambda: gym.wrappers.TransformObservation(
        RandomEnv(), lambda obs: np.float32(function(obs)), space
    )


def attach(model):
    """The book's one line, which puts the statistics inside every zip."""
    names = ("obs_rms", "ret_rms", "clip_obs", "epsilon")
    model.statistics = {name: getattr(model.get_vec_normalize_env(), name) for name in names}
    return model


def limited(env, outside, inside=None, kind="dummy"):
    """Envs with a time limit outside their Monitor, and perhaps one inside it."""

    def make():
        return TimeLimit(Monitor(TimeLimit(env(), inside) if inside else env()), outside)

    options = {"start_method": START} if kind != "dummy" else {}
    OPEN.append(CLASSES[kind]([make] * 2, **options))
    return OPEN[-1]
