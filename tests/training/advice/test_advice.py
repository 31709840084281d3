"""The advice follows its evidence. Whether it is right on real workloads is a benchmark."""

import multiprocessing
import os
import time

import gymnasium as gym
import numpy as np
import pytest

from helpers import advise
from helpers.training.advice.candidates import Adapted, Candidate, candidates
from helpers.training.advice.report import Advice, Timing
from tests.envs import RandomEnv


def advice_for(*rates, env="'CartPole-v1'"):
    pairs = zip(candidates(4, 2), rates, strict=True)
    return Advice(env, 4, 2, "fork", tuple(Timing(c, (0.99 * r, 1.01 * r)) for c, r in pairs))


@pytest.mark.parametrize(
    ("rates", "vec_env", "n_workers"),
    [
        ((100, 102, 50, 20), "DummyVecEnv", 0),
        ((100, 180, 182, 20), "GroupedVecEnv", 1),
        ((100, 200, 400, 300), "GroupedVecEnv", 3),
        ((100, 200, 400, 395), "SubprocVecEnv", 4),
    ],
)
def test_picks_the_plainest_of_the_fastest_and_its_code_runs(rates, vec_env, n_workers):
    advice = advice_for(*rates)
    assert (advice.vec_env, advice.n_workers) == (vec_env, n_workers)
    exec(advice.code, names := {"__name__": "__main__"})
    assert type(names["venv"]).__name__ == vec_env and names["venv"].reset().shape == (4, 4)
    assert getattr(names["venv"], "n_workers", n_workers) == n_workers
    names["venv"].close()
    assert advice.code in str(advice) and "n_steps=512" in str(advice)


def test_noise_and_escaping():
    timing = Timing(Candidate("DummyVecEnv"), (100, 300))
    assert (timing.rate, timing.noise) == pytest.approx((150, 1))
    advice = advice_for(100, 102, 50, 20, env="'<b>'")
    assert "Within the noise of this choice: GroupedVecEnv, 1 worker." in str(advice)
    assert "&lt;b&gt;" in advice._repr_html_() and "'<b>'" not in advice._repr_html_()


def test_a_real_run_counts_usable_cores_and_leaves_nothing():
    cores, before = os.sched_getaffinity(0), set(multiprocessing.active_children())
    state = np.random.get_state()[1].copy()
    os.sched_setaffinity(0, {min(cores)})
    try:
        advice = advise(RandomEnv, 2, seconds=2, progress=False)
    finally:
        os.sched_setaffinity(0, cores)
    assert advice.cores == 1 and "make_vec_env(" in advice.code and "RandomEnv" in advice.code
    assert advice.timings[0].rate > 0
    for candidate in candidates(2, 1):
        assert str(candidate) in str(advice)
    assert set(multiprocessing.active_children()) <= before
    assert np.array_equal(np.random.get_state()[1], state)


def test_an_env_that_fails_in_workers_gets_dummy():
    main = os.getpid()

    def make():
        assert os.getpid() == main, "one licence only"
        return RandomEnv()

    advice = advise(make, 2, seconds=2, progress=False)
    assert advice.vec_env == "DummyVecEnv" and "one licence only" in str(advice)


def test_an_env_too_slow_for_the_budget_says_so():
    class Slow(RandomEnv):
        def step(self, action):
            time.sleep(0.2)
            return super().step(action)

    advice = advise(Slow, seconds=0.1, progress=False)
    assert len(advice.timings) == 1 and "needs more seconds" in str(advice)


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


def test_a_single_round_is_provisional_and_calls_no_gap_noise():
    timings = (
        Timing(Candidate("DummyVecEnv"), (5.0,)),
        Timing(Candidate("GroupedVecEnv", 3), (20.0,)),
    )
    text = str(Advice("make_env", 4, 2, "fork", timings))
    assert "provisional" in text and "Within the noise" not in text and "your function" in text


def batched(num_envs, space=None, **kwargs):
    return gym.vector.SyncVectorEnv([lambda: RandomEnv(space)] * num_envs)


@pytest.fixture
def register():
    yield lambda make: gym.register("Batched-v0", RandomEnv, vector_entry_point=make)
    del gym.registry["Batched-v0"]


def test_a_batched_version_is_timed_behind_the_adapter(register):
    register(batched)
    advice = advise("Batched-v0", 1, seconds=3, progress=False)
    assert "VectorEnvAdapter, Gymnasium" in [str(each.candidate) for each in advice.timings]


def test_a_batched_version_with_other_observations_is_left_out(register):
    register(lambda num_envs, **kwargs: batched(num_envs, gym.spaces.Box(0, 1, (7,))))
    advice = advise("Batched-v0", 1, seconds=3, progress=False)
    assert len(advice.timings) == 1 and "another shape" in advice.notes[0]


@pytest.mark.parametrize("library", ["Gymnasium", "EnvPool"])
def test_the_adapter_is_chosen_only_with_a_lead_and_its_code_runs(library, register):
    register(batched)
    if library == "EnvPool":
        pytest.importorskip("envpool")
    adapter = Adapted(
        library=library, env_id="Acrobot-v1" if library == "EnvPool" else "Batched-v0"
    )

    def advice(rate):
        timings = Timing(Candidate("DummyVecEnv"), (100,)), Timing(adapter, (rate,))
        return Advice(repr(adapter.env_id), 4, 2, "fork", timings)

    assert advice(102).vec_env == "DummyVecEnv"
    assert "another implementation" in str(advice(500))
    exec(advice(500).code, names := {})
    assert type(names["venv"].venv).__name__ == advice(500).vec_env
    assert len(names["venv"].reset()) == len(adapter.make(adapter.env_id, 4, "fork").reset()) == 4
