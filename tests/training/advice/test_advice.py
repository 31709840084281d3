"""The advice follows its evidence. Whether it is right on real workloads is a benchmark."""

import multiprocessing
import os

import gymnasium as gym
import numpy as np
import pytest

from helpers import advise
from helpers.training import advice as module
from tests.envs import RandomEnv


@pytest.fixture
def scripted(monkeypatch):
    """Give the candidates these rates, on two cores. They start and step for real."""

    def run(env, n_envs, *rates):
        def race(venvs, *_):
            return dict(zip(venvs, rates, strict=True)), 1

        monkeypatch.setattr(module, "_race", race)
        monkeypatch.setattr(module.joblib, "cpu_count", lambda: 2)
        return advise(env, n_envs, seconds=600)

    return run


@pytest.mark.parametrize(
    ("rates", "vec_env", "n_workers"),
    [
        ((100, 102, 20), "DummyVecEnv", 0),
        ((100, 180, 20), "GroupedVecEnv", 1),
        ((100, 200, 198), "SubprocVecEnv", 2),
    ],
)
def test_picks_the_plainest_of_the_fastest_and_its_code_runs(scripted, rates, vec_env, n_workers):
    advice = scripted("Pendulum-v1", 2, *rates)
    assert (advice.vec_env, advice.n_workers) == (vec_env, n_workers)
    exec(advice.code, names := {"__name__": "__main__"})
    assert type(names["venv"]).__name__ == vec_env and names["venv"].reset().shape == (2, 3)
    names["venv"].close()
    assert advice.code in str(advice) and f"{rates[1] / 100:.2f} ×" in str(advice)


def test_a_real_race_times_every_step_and_leaves_nothing_behind(monkeypatch):
    class Ticking(RandomEnv):
        def step(self, action):
            clock[0] += 0.01
            return super().step(action)

    clock, state = [0.0], np.random.get_state()[1].copy()
    monkeypatch.setattr(module, "perf_counter", lambda: clock[0])
    before = set(multiprocessing.active_children())
    advice = advise(Ticking, 1, seconds=2, progress=False)
    assert advice.timings[0].rate == pytest.approx(100) and 1.5 < clock[0] <= 2
    assert "make_vec_env(Ticking, 1)" in advice.code and "No episode" not in str(advice)
    assert set(multiprocessing.active_children()) <= before
    assert np.array_equal(np.random.get_state()[1], state)


def test_an_env_that_fails_in_workers_gets_dummy(scripted):
    main = os.getpid()

    def make():
        assert os.getpid() == main, "one licence only"
        return RandomEnv()

    advice = scripted(make, 2, 100)
    assert advice.vec_env == "DummyVecEnv" and "one licence only" in str(advice)


def test_a_budget_that_is_too_short_is_named():
    advice = advise("Pendulum-v1", 2, seconds=1e-6, progress=False)
    assert len(advice.timings) == 1
    assert "needs more seconds" in str(advice) and "No episode ended" in str(advice)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (RandomEnv(), {}, "function that makes"),
        ("CartPoll-v1", {}, "CartPoll"),
        (RandomEnv, {"n_envs": 0}, "n_envs"),
        (RandomEnv, {"seconds": -1}, "seconds"),
        (RandomEnv, {"start_method": "x"}, "start_method"),
    ],
)
def test_refusals(env, options, message):
    with pytest.raises(ValueError, match=message):
        advise(env, progress=False, **options)


@pytest.fixture
def register():
    def batched(space):
        def make(num_envs, **kwargs):
            return gym.vector.SyncVectorEnv([lambda: RandomEnv(space)] * num_envs)

        gym.register("Batched-v0", RandomEnv, vector_entry_point=make)

    yield batched
    del gym.registry["Batched-v0"]


def test_a_batched_version_is_chosen_only_with_a_lead_and_its_code_runs(scripted, register):
    register(None)
    assert scripted("Batched-v0", 1, 100, 102).vec_env == "DummyVecEnv"
    advice = scripted("Batched-v0", 1, 100, 500)
    exec(advice.code, names := {})
    assert type(names["venv"].venv).__name__ == advice.vec_env == "VectorEnvAdapter"


def test_a_batched_version_with_other_observations_is_left_out(scripted, register):
    register(gym.spaces.Box(0, 1, (7,)))
    assert "another shape" in str(scripted("Batched-v0", 1, 100))
