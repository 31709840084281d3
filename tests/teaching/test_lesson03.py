import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from helpers.teaching.lesson03 import CostlyEnv, check_factory, check_faster_class, timeline

SPEC = EnvSpec("Rig-v0", entry_point=CostlyEnv, max_episode_steps=50)


def registers_itself():
    gym.register("Rig-v0", entry_point=CostlyEnv, max_episode_steps=50)
    return gym.make("Rig-v0")


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ([SubprocVecEnv, DummyVecEnv, SubprocVecEnv], "Correct."),
        (["subproc", "dummy", "SubprocVecEnv"], "Correct."),
        ([DummyVecEnv, DummyVecEnv, SubprocVecEnv], "does not fit"),
        ([None, None, None], "Choose"),
        ([SubprocVecEnv], "keys"),
    ],
)
def test_faster_class(verdict, classes, message):
    assert message in verdict(check_faster_class, dict(zip("ABC", classes, strict=False)))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: gym.make(SPEC), "Correct."),
        (registers_itself, "Correct."),
        (lambda: TimeLimit(CostlyEnv(), 50), "Correct."),
        (lambda: gym.make("CartPole-v1", max_episode_steps=50), "does not start where"),
        (lambda env=gym.make(SPEC): env, "one env"),  # noqa: B008
        (lambda: gym.make("Rig-v0"), "registry has no Rig-v0"),
        (lambda: gym.make(gym.spec("Rig-v0")), "registry has no Rig-v0"),
        (CostlyEnv, "On step 50, truncated is False"),
        (lambda: TimeLimit(CostlyEnv(), 20), "On step 20, truncated is True"),
        (lambda: None, "must return the env"),
    ],
)
def test_a_factory_is_judged_without_the_registry_which_is_then_restored(
    verdict, answer, message, monkeypatch
):
    monkeypatch.setitem(gym.registry, "Rig-v0", SPEC)
    assert message in verdict(lambda make: check_factory(make, "Rig-v0"), answer)
    assert gym.spec("Rig-v0") is SPEC


@pytest.mark.parametrize(
    ("dummy", "subproc", "words"), [(1, 3, "DummyVecEnv is 3.0"), (4, 2, "SubprocVecEnv is 2.0")]
)
def test_the_timeline_names_the_class_that_took_less_time(dummy, subproc, words):
    fig = timeline([([0, seconds], [[("step", 0, seconds)]]) for seconds in (dummy, subproc)])
    assert words in " ".join(fig.get_suptitle().split())
