import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from helpers.teaching.checks.lesson03 import (
    check_cast,
    check_factory,
    check_faster_class,
    check_speed_up,
)
from helpers.teaching.envs.costly import CostlyEnv

SPEC = EnvSpec("Rig-v0", entry_point=CostlyEnv, max_episode_steps=50)


def cast(observation=np.ndarray.astype, reward=np.float32):
    def wrap(env):
        dtype = env.observation_space.dtype
        env = TransformObservation(env, lambda obs: observation(obs, dtype), None)
        return TransformReward(env, reward)

    return wrap


class StepOnly(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return np.asarray(obs, self.observation_space.dtype), np.float32(reward), *rest


class Whole(StepOnly):
    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        return np.asarray(obs, self.observation_space.dtype), info


class NeverEnds(Whole):
    def step(self, action):
        return *super().step(action)[:2], False, False, {}


def classes(*values):
    return dict(zip("ABC", values, strict=False))


def registers_itself():
    gym.register("Rig-v0", entry_point=CostlyEnv, max_episode_steps=50)
    return gym.make("Rig-v0")


def speed_up(at_once, messages=lambda n: n):
    return lambda step, message, n, cores, waiting: (
        n * step / (n * step / at_once(n, cores, waiting) + messages(n) * message)
    )


def shared(n, cores, waiting):
    return n if waiting else min(n, cores)


@pytest.mark.parametrize(
    ("check", "answer", "message"),
    [
        (check_cast, cast(), "Correct."),
        (check_cast, Whole, "Correct."),
        (check_cast, lambda env: env, "reset returns float64"),
        (check_cast, StepOnly, "reset returns float64"),
        (check_cast, NeverEnds, "pass unchanged"),
        (check_cast, cast(reward=float), "The reward is float64"),
        (check_cast, cast(lambda obs, dtype: np.float32(obs)), "declares uint8"),
        (check_cast, cast(lambda obs, dtype: obs.round(2).astype(dtype)), "other values"),
        (check_faster_class, classes(SubprocVecEnv, DummyVecEnv, SubprocVecEnv), "Correct."),
        (check_faster_class, classes("SubprocVecEnv", "DummyVecEnv", "SubprocVecEnv"), "Correct."),
        (check_faster_class, {"C": "subproc", "B": "dummy", "A": SubprocVecEnv}, "Correct."),
        (check_faster_class, classes(DummyVecEnv, DummyVecEnv, SubprocVecEnv), "does not fit"),
        (check_faster_class, classes(*[SubprocVecEnv] * 3), "does not fit"),
        (check_faster_class, classes(None, None, None), "Choose"),
        (check_faster_class, classes(SubprocVecEnv), "keys"),
        (check_speed_up, speed_up(shared), "Correct."),
        (check_speed_up, speed_up(lambda n, cores, waiting: n), "take turns"),
        (check_speed_up, speed_up(lambda n, cores, waiting: cores), "more than one core"),
        (check_speed_up, speed_up(lambda n, cores, waiting: min(n, cores)), "need no core"),
        (check_speed_up, speed_up(shared, messages=lambda n: 1), "for each env in turn"),
    ],
)
def test_each_answer_gets_its_message(check, answer, message, capsys):
    check(answer)
    shown = capsys.readouterr().out
    assert message in shown
    assert ("Not yet." in shown) == (message != "Correct.")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: gym.make(SPEC), "Correct."),
        (registers_itself, "Correct."),
        (lambda: TimeLimit(CostlyEnv(), 50), "Correct."),
        (lambda: gym.make("CartPole-v1", max_episode_steps=50), "not the env registered"),
        (lambda env=gym.make(SPEC): env, "one env"),  # noqa: B008
        (lambda: gym.make("Rig-v0"), "registry has no Rig-v0"),
        (lambda: gym.make(gym.spec("Rig-v0")), "registry has no Rig-v0"),
        (CostlyEnv, "lost the time limit"),
        (lambda: None, "must return the env"),
    ],
)
def test_a_factory_is_judged_without_the_registry_which_is_then_restored(
    answer, message, capsys, monkeypatch
):
    monkeypatch.setitem(gym.registry, "Rig-v0", SPEC)
    check_factory(answer, "Rig-v0")
    assert message in capsys.readouterr().out
    assert gym.spec("Rig-v0") is SPEC
