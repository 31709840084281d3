"""GroupedVecEnv's workers fail loudly and leave nothing behind. Time limits here detect hangs."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import gymnasium as gym
import numpy as np
import pytest

from helpers import GroupedVecEnv
from helpers.training.vec_envs import env_worker
from tests.training.vec_envs.starting import START


class SimulatorFault(Exception):
    def __init__(self, code, text):
        super().__init__(f"{text} ({code})")
        self.code, self.connection = code, threading.Lock()


class Obedient(gym.Env):
    """Action 1 raises, 2 hangs, 3 kills the process and 4 interrupts it."""

    observation_space = gym.spaces.Box(0, 1000, (1,))
    action_space = gym.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1), {}

    def step(self, action):
        self.steps += 1
        if action == 1:
            raise SimulatorFault(7, "the arm is stuck")
        if action == 2:
            time.sleep(600)
        if action == 3:
            os._exit(9)
        if action == 4:
            raise KeyboardInterrupt
        return np.array([self.steps]), 0.0, False, False, {"steps": self.steps}


@pytest.fixture
def venv(monkeypatch):
    monkeypatch.setattr(env_worker, "STEP_SECONDS", 1)
    venv = GroupedVecEnv([Obedient] * 3, 2, START)
    venv.reset()
    yield venv
    venv.close()
    assert not any(worker.process.is_alive() for worker in venv.workers)


@pytest.mark.parametrize("index", [0, 1, 2])
def test_exception_arrives_whole_and_the_envs_go_on(venv, index):
    with pytest.raises(SimulatorFault) as caught:
        venv.step(np.eye(3, dtype=int)[index])
    error, printed = caught.value, "".join(traceback.format_exception(caught.value))
    assert type(error) is SimulatorFault and error.args == ("the arm is stuck (7)",)
    assert (error.code, error.env_index) == (7, index)
    assert f"Env {index} raised SimulatorFault" in printed and "raise SimulatorFault(7" in printed
    venv.reset()
    assert [info["steps"] for info in venv.step([0, 0, 0])[3]] == [1, 1, 1]


@pytest.mark.parametrize("kind", [OSError, KeyError, StopIteration])
def test_failure_to_make_an_env_names_it_and_ends_the_workers(kind):
    def broken():
        raise kind("no licence")

    before = multiprocessing.active_children()
    with pytest.raises(kind, match="Env 2 raised .*no licence"):
        GroupedVecEnv([Obedient, Obedient, broken], 2, START)
    assert set(multiprocessing.active_children()) <= set(before)


def test_a_death_is_reported_every_time(venv):
    for actions in ([0, 0, 3], [0, 0, 0]):
        with pytest.raises(RuntimeError, match="envs 2 to 2 exited with code 9"):
            venv.step(actions)


def test_close_ends_a_stuck_worker_and_no_other(venv):
    venv.step_async([0, 2, 0])
    with pytest.warns(UserWarning, match="envs 1 to 1 was stuck"):
        venv.close()
    assert [worker.process.exitcode == 0 for worker in venv.workers] == [False, True]


def test_an_os_error_keeps_its_fields(venv):
    with pytest.raises(FileNotFoundError) as caught:
        venv.env_map(lambda env: open("no/such.log"), indices=2)
    assert (caught.value.errno, caught.value.filename) == (2, "no/such.log")


def test_close_waits_for_envs_that_are_still_writing(tmp_path):
    class Recorder(Obedient):
        def close(self):
            time.sleep(0.4)
            (tmp_path / f"{os.getpid()}-{id(self)}").touch()

    venv = GroupedVecEnv([Recorder] * 7, 1, START)
    with pytest.raises(SimulatorFault):  # which leaves the worker's reply unread
        venv.reset(), venv.step(np.eye(7, dtype=int)[0])
    venv.close()
    assert len(list(tmp_path.iterdir())) == 7


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_death_is_reported_although_the_workers_child_lives(venv):
    def start_simulator(env):
        if not (pid := os.fork()):
            time.sleep(60)
            os._exit(0)
        return pid

    (simulator,) = venv.env_map(start_simulator, indices=1)
    venv.workers[0].process.kill()
    with pytest.raises(RuntimeError, match="killed"):
        venv.step(np.zeros((3, 100_000)))
    os.kill(simulator, signal.SIGKILL)


def test_step_async_starts_the_workers_and_a_call_before_step_wait_loses_nothing(venv):
    venv.step_async([0, 0, 0])
    assert venv.get_attr("steps") == [0, 1, 1]
    assert [info["steps"] for info in venv.step_wait()[3]] == [1, 1, 1]
    assert [info["steps"] for info in venv.step([0, 0, 0])[3]] == [2, 2, 2]


def test_a_pipe_that_raises_from_poll_as_on_windows_names_the_death(venv, monkeypatch):
    def poll(_seconds):
        raise BrokenPipeError(109, "The pipe has been ended")

    monkeypatch.setattr(venv.workers[0].inbox, "poll", poll)
    with pytest.raises(RuntimeError, match="envs 1 to 1"):
        venv.step([0, 3, 0])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_it_goes_on_after_an_interrupt_as_in_a_notebook(venv):
    os.kill(venv.workers[0].process.pid, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        venv.step([4, 0, 0])
    obs, _, _, infos = venv.step([0, 0, 0])
    assert obs.ravel().tolist() == [info["steps"] for info in infos] == [2, 2, 2]


def test_dropping_it_ends_the_workers():
    venv = GroupedVecEnv([Obedient] * 2, 1, START)
    process = venv.workers[0].process
    del venv
    gc.collect()
    assert process.exitcode == 0


SCRIPT = """
import os, sys
import gymnasium as gym

if __name__ == "__main__":
    from helpers import GroupedVecEnv
    venv = GroupedVecEnv([lambda: gym.make("CartPole-v1")] * 3, 2, sys.argv[1])
    os._exit(7)
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", sorted({START, "spawn"}))
def test_no_worker_outlives_a_parent_that_dies(tmp_path, method):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "train.py", method]
    # This returns only when every process has let go of the output's pipe.
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == 7


STUCK = """
import os, time
import gymnasium as gym
from helpers import GroupedVecEnv
from helpers.training.vec_envs import env_worker

env_worker.CLOSE_SECONDS = 0.1
venv = GroupedVecEnv([lambda: gym.make("CartPole-v1")] * 2, 1, "fork")
main = os.getpid()
venv.env_map(lambda env: os._exit(7) if os.getpid() == main else time.sleep(600))
"""


@pytest.mark.slow
@pytest.mark.skipif(START != "fork", reason="the worker must inherit a shorter wait")
def test_a_stuck_worker_does_not_outlive_it_either():
    done = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, timeout=120)
    assert done.returncode == 7


@pytest.mark.slow
def test_missing_main_guard_is_named(tmp_path):
    script = SCRIPT.replace('__name__ == "__main__"', "True").replace("3, 2", "2, 1")
    (tmp_path / "train.py").write_text(script)
    command = [sys.executable, tmp_path / "train.py", "spawn"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert '__name__ == "__main__"' in done.stderr.splitlines()[-1]
