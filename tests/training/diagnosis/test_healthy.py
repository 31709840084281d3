"""Healthy set-ups give no error and no warning, and `diagnose` changes nothing."""

import pickle
import random
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TQC, TRPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback, EveryNTimesteps
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
)

from helpers import (
    FrozenNormalize,
    Normalizer,
    SyncedEvalCallback,
    diagnose,
    load_agent,
    save_agent,
)
from helpers.inspection.check import check_files
from tests.agents import small
from tests.envs import RandomEnv
from tests.training.diagnosis.setups import (
    CAMERA,
    DICT,
    IMAGE,
    OPEN,
    attach,
    envs,
    examine,
    frozen,
    limited,
    loaded,
    reading,
    saved,
)
from tests.training.vec_envs.starting import START


def discrete():
    return RandomEnv(None, spaces.Discrete(3))


def training(
    wrap=VecNormalize, eval_wrap=frozen, make=RandomEnv, algorithm=PPO, kind="dummy", steps=0
):
    callback = [
        EvalCallback(eval_wrap(envs(make, 1)), eval_freq=8, verbose=0),
        CheckpointCallback(16, ".", save_vecnormalize=True),
    ]
    model = small(algorithm, wrap(envs(make, kind=kind)), steps, callback=callback)
    return dict(model=model, callback=callback, total_timesteps=10_000)


def deployed(algorithm=PPO, make=RandomEnv, n=1, **settings):
    saved(algorithm, make, **settings)
    return dict(model=algorithm.load("model.zip"), eval_env=loaded(envs(make, n)), steps=200)


def resumed(algorithm, then=0, restart=False):
    saved(algorithm)
    model = algorithm.load("model.zip", loaded(envs(), training=True))
    if then:
        model.learn(then, reset_num_timesteps=restart)
    return dict(model=model, total_timesteps=10_000)


def through_load_agent():
    saved()
    model, venv = load_agent("model.zip", envs())
    return dict(model=model, eval_env=venv)


def precomputed():
    norm = Normalizer.fit(np.random.default_rng(0).uniform(5, 50, (500, 3)))
    return dict(
        model=small(PPO, norm.wrap(envs())), eval_env=norm.wrap(envs()), total_timesteps=9999
    )


def rewards_only_on_a_bare_env():
    venv = VecNormalize(envs("CartPole-v1", 8), norm_obs=False)
    model = small(PPO, venv, 0)
    model.statistics = dict(norm_obs=False, ret_rms=venv.ret_rms, clip_obs=10.0, epsilon=1e-8)
    model.learn(32).save("model.zip")
    return dict(model=PPO.load("model.zip"), eval_env=gym.make("CartPole-v1"))


def without_normalization(algorithm, env=None):
    small(algorithm, envs()).save("model")
    return dict(model=algorithm.load("model", env), eval_env=RandomEnv())


def through_save_agent(training):
    save_agent(saved(), "agent")
    model, venv = load_agent("agent", envs(), training=training)
    if training:
        return dict(model=model.learn(32), total_timesteps=9999)
    return dict(model=model, eval_env=venv, steps=20)


def in_workers_without_a_time_limit():
    OPEN.append(SubprocVecEnv([lambda: gym.wrappers.OrderEnforcing(RandomEnv())], START))
    return dict(model=small(PPO, VecMonitor(OPEN[-1]), 0))


def stacked(wrap):
    return lambda venv: wrap(VecFrameStack(venv, 2))


HEALTHY = {
    "PPO before training": training,
    "PPO after training": lambda: training(steps=64),
    "A2C in workers": lambda: training(algorithm=A2C, kind="subproc", steps=32),
    "TRPO grouped": lambda: training(algorithm=TRPO, kind="grouped", steps=32),
    "DQN": lambda: training(make=discrete, algorithm=DQN, steps=64),
    "SAC on stacked frames": lambda: training(
        stacked(VecNormalize), stacked(frozen), algorithm=SAC, steps=32
    ),
    "frames stacked outside": lambda: training(
        lambda v: VecFrameStack(VecNormalize(v), 2), lambda v: VecFrameStack(frozen(v), 2), steps=32
    ),
    "Dict": lambda: training(make=DICT, steps=32),
    "no normalization": lambda: training(lambda v: v, lambda v: v, steps=32),
    "images": lambda: training(lambda v: v, VecTransposeImage, IMAGE),
    "camera and state": lambda: training(
        lambda v: VecNormalize(v, norm_obs_keys=["state"]),
        lambda v: VecTransposeImage(frozen(v, norm_obs_keys=["state"])),
        CAMERA,
    ),
    "VecMonitor inside": lambda: dict(
        model=small(PPO, VecNormalize(VecMonitor(DummyVecEnv([RandomEnv] * 2))))
    ),
    "VecMonitor outside raw rewards": lambda: dict(
        model=small(PPO, VecMonitor(VecNormalize(envs(), norm_reward=False)))
    ),
    "SyncedEvalCallback": lambda: dict(
        model=small(PPO, VecFrameStack(VecNormalize(envs(), clip_obs=5), 2), 0),
        callback=SyncedEvalCallback(RandomEnv(), 100, "best"),
        total_timesteps=1000,
    ),
    "checkpoint by event": lambda: dict(
        model=small(PPO, envs(n=8), 0),
        callback=EveryNTimesteps(500, CheckpointCallback(1, ".")),
        total_timesteps=5000,
    ),
    "SAC with its updates scaled": lambda: dict(model=small(SAC, envs(n=8), 0, gradient_steps=-1)),
    "precomputed statistics": precomputed,
    "PPO deployed": deployed,
    "LSTM deployed": lambda: deployed(RecurrentPPO, steps=64),
    "SAC deployed on Dict": lambda: deployed(SAC, DICT, 3),
    "TD3 deployed": lambda: deployed(TD3, clip_obs=2),
    "TQC deployed": lambda: deployed(TQC),
    "rewards only": lambda: deployed(norm_obs=False),
    "rewards only, on a bare env": rewards_only_on_a_bare_env,
    "FrozenNormalize": lambda: dict(
        model=saved(), eval_env=FrozenNormalize(RandomEnv(), Normalizer.load("vecnormalize.pkl"))
    ),
    "load_agent": through_load_agent,
    "PPO loaded, never normalized": lambda: without_normalization(PPO),
    "SAC loaded, never normalized": lambda: without_normalization(SAC),
    "statistics inside, and stock callbacks": lambda: dict(
        model=attach(small(PPO, VecNormalize(envs()), 0)).learn(32),
        callback=[
            CheckpointCallback(8, "."),
            EvalCallback(frozen(envs()), best_model_save_path="."),
        ],
    ),
    "large features, normalized": lambda: dict(
        model=small(PPO, VecNormalize(envs(reading(lambda obs: obs * 1e4)))), steps=20
    ),
    "whole numbers in an integer space": lambda: dict(
        model=small(PPO, envs(spaces.Box(0, 9, (3,), np.int32)), 0), steps=20
    ),
    "a longer time limit outside Monitor": lambda: dict(
        model=small(PPO, limited(RandomEnv, 9, 5), 0)
    ),
    "a time limit under VecMonitor": lambda: dict(
        model=small(PPO, VecMonitor(limited(RandomEnv, 3)), 0)
    ),
    "SAC loaded onto an env, never normalized": lambda: without_normalization(SAC, envs()),
    "save_agent, then played": lambda: through_save_agent(False),
    "save_agent, then trained on": lambda: through_save_agent(True),
    "Gymnasium's wrapper outermost in a worker": in_workers_without_a_time_limit,
    "PPO about to resume": lambda: resumed(PPO),
    "SAC about to resume": lambda: resumed(SAC),
    "PPO resumed": lambda: resumed(PPO, 64),
    "PPO resumed with a new step count": lambda: resumed(PPO, 64, restart=True),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_set_up(name):
    report = examine(HEALTHY[name]())
    assert not report.problems and "it raised" not in " ".join(report.unchecked), report


def test_the_report_names_what_it_could_not_check_until_it_can():
    def unchecked(**arguments):
        return " ".join(diagnose(**arguments).unchecked)

    saved()
    model, env = PPO.load("model.zip"), loaded(envs())
    for words in ("pass eval_env", "pass steps=", "pass total_timesteps", "the model has none"):
        assert words in unchecked(model=model)
        full = dict(model=PPO.load("model.zip", loaded(envs())), eval_env=env, steps=8)
        assert words not in unchecked(**full, total_timesteps=9999)
    assert "right statistics" not in unchecked(model=model, eval_env=env)
    env.reset()  # forgets the last observation of training, which was the proof
    assert "right statistics" in unchecked(model=model, eval_env=env)


def test_zoo_agents_are_healthy_with_their_statistics_and_not_without(zoo):
    models = sorted(zoo.rglob("*.zip"))
    assert len(models) == 7
    for path in models:
        model, venv = load_agent(path, make_vec_env(path.stem, seed=0))
        for report in (
            diagnose(model),
            diagnose(model, venv, steps=500),
            check_files(path, path.with_suffix("") / "vecnormalize.pkl"),
        ):
            assert not report.problems, f"{path}\n{report}"
        assert "stats-missing" in str(diagnose(model, make_vec_env(path.stem)).errors)


class Machine(RandomEnv):
    """Counts its moves, and holds something that cannot be pickled."""

    moves = 0

    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def step(self, action):
        self.moves += 1
        return super().step(action)

    def reset(self, **kwargs):
        self.moves += 1
        return super().reset(**kwargs)

    def state(self):
        return self.moves, self._np_random and self._np_random.bit_generator.state


@pytest.mark.parametrize("kind", ["dummy", "subproc", "grouped", "no wrapper"])
def test_nothing_changes_and_no_worker_dies(kind):
    base = SubprocVecEnv([Machine] * 2, START) if kind == "no wrapper" else envs(Machine, kind=kind)
    model, eval_env = small(PPO, VecNormalize(base)), VecNormalize(envs(Machine))
    base.set_attr("lock", 0)

    def state():
        held = model.env, eval_env, base.env_method("state"), eval_env.env_method("state")
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
        return [pickle.dumps(each) for each in (*held, *generators, model._last_obs)]

    before = state()
    assert diagnose(model, eval_env, EvalCallback(eval_env), 1000).problems
    assert state() == before
    base.close()
    assert "worker-dead" not in str(diagnose(model))


def test_playing_uses_a_copy():
    model, eval_env = saved(), loaded(envs(), training=True)
    before = pickle.dumps((eval_env, eval_env.venv.envs, np.random.get_state()))
    diagnose(model, eval_env, steps=50)
    assert pickle.dumps((eval_env, eval_env.venv.envs, np.random.get_state())) == before


def test_a_users_key_stays_text_in_the_report():
    space = spaces.Dict({"<img src=x>": IMAGE, "state": spaces.Box(0, 1)})
    html = diagnose(small(PPO, VecNormalize(envs(space)), 0))._repr_html_()
    assert "&lt;img" in html and "<img" not in html


@pytest.mark.parametrize(
    "name, value",
    [
        ("model", "a.zip"),
        ("eval_env", "CartPole-v1"),
        ("callback", 5),
        ("total_timesteps", 0),
        ("steps", -1),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        examine({"model": small(PPO, envs(), 0), name: value})
