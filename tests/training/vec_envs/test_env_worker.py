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
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import psutil
import pytest

from helpers import GroupedVecEnv
from helpers.training.vec_envs import env_worker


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
            os.kill(os.getpid(), signal.SIGKILL)
        if action == 4:
            raise KeyboardInterrupt
        return np.array([self.steps]), 0.0, False, False, {"steps": self.steps}


@pytest.fixture
def venv(monkeypatch):
    monkeypatch.setattr(env_worker, "CLOSE_SECONDS", 0.3)
    venv = GroupedVecEnv([Obedient] * 3, 2, "fork")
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


@pytest.mark.parametrize("kind", [OSError, KeyError, RuntimeError, Exception, StopIteration])
def test_failure_to_make_an_env_names_it_and_ends_the_workers(kind):
    def broken():
        raise kind("no licence")

    before = psutil.Process().children()
    with pytest.raises(kind, match="Env 2 raised .*no licence"):
        GroupedVecEnv([Obedient, Obedient, broken], 2, "fork")
    assert psutil.Process().children() == before


@pytest.mark.filterwarnings("ignore:.*was stuck")
def test_death_is_reported_although_another_worker_hangs(venv):
    with pytest.raises(RuntimeError, match="envs 2 to 2 was killed by signal 9"):
        venv.step([0, 2, 3])


def test_death_between_steps_is_reported_every_time(venv):
    venv.workers[0].process.kill()
    for _ in range(2):
        with pytest.raises(RuntimeError, match="killed"):
            venv.step([0, 0, 0])


def test_close_ends_a_stopped_worker(venv):
    os.kill(venv.workers[0].process.pid, signal.SIGSTOP)
    with pytest.warns(UserWarning, match="envs 1 to 1 was stuck"):
        venv.close()
    assert venv.workers[0].process.exitcode == -signal.SIGKILL
    assert venv.workers[1].process.exitcode == 0


def test_an_os_error_keeps_its_fields(venv):
    with pytest.raises(FileNotFoundError) as caught:
        venv.env_map(lambda env: open("no/such.log"), indices=2)
    assert (caught.value.errno, caught.value.filename) == (2, "no/such.log")


def test_close_waits_for_envs_that_are_still_writing(tmp_path, monkeypatch):
    class Recorder(Obedient):
        def close(self):
            time.sleep(0.4)
            (tmp_path / f"{os.getpid()}-{id(self)}").touch()

    monkeypatch.setattr(env_worker, "CLOSE_SECONDS", 1)
    GroupedVecEnv([Recorder] * 7, 1, "fork").close()
    assert len(list(tmp_path.iterdir())) == 7


def test_a_large_message_to_a_dead_worker_fails_although_its_child_lives(venv):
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

    venv.workers[0].waiter.poller = None
    monkeypatch.setattr(venv.workers[0].inbox, "poll", poll)
    with pytest.raises(RuntimeError, match="envs 1 to 1 was killed"):
        venv.step([0, 3, 0])


@pytest.mark.parametrize("turn_seconds, spins_again", [(0.0003, True), (0.004, False)])
def test_spinning_rests_after_other_work_took_the_core(turn_seconds, spins_again, monkeypatch):
    clock, spins = [1.0], []
    inbox, outbox = multiprocessing.Pipe(False)
    waiter = env_worker.Waiter(inbox, spin=True)

    def give_way():
        clock[0] += turn_seconds
        spins.append(outbox.send(None))

    def wait():
        """Whether it spun. The message arrives at its first turn of spinning or sleeping."""
        spins.clear()
        waiter.quick = True
        waiter.wait(lambda: outbox.send(None))
        inbox.recv()
        return bool(spins)

    monkeypatch.setattr(env_worker, "CHECK_SECONDS", 0)
    monkeypatch.setattr(env_worker, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(env_worker.os, "sched_yield", give_way)
    assert [wait(), wait()] == [True, spins_again]
    clock[0] += env_worker.REST_SECONDS
    assert wait()


def test_it_goes_on_after_an_interrupt_as_in_a_notebook(venv):
    os.kill(venv.workers[0].process.pid, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        venv.step([4, 0, 0])
    obs, _, _, infos = venv.step([0, 0, 0])
    assert obs.ravel().tolist() == [info["steps"] for info in infos] == [2, 2, 2]


def test_idle_workers_sleep():
    venv = GroupedVecEnv([Obedient] * 2, 1, "fork")
    venv.reset()
    for _ in range(50):
        venv.step([0, 0])
    worker = psutil.Process(venv.workers[0].process.pid)
    before = sum(worker.cpu_times()[:2])
    time.sleep(0.5)
    assert sum(worker.cpu_times()[:2]) - before < 0.05
    del venv
    gc.collect()
    assert not worker.is_running()


SCRIPT = """
import sys, time
import gymnasium as gym

class Stuck(gym.Wrapper):
    def step(self, action):
        print("stuck", flush=True)
        time.sleep(600)

if __name__ == "__main__":
    from helpers import GroupedVecEnv
    venv = GroupedVecEnv([lambda: Stuck(gym.make("CartPole-v1"))] * 2, 1, sys.argv[1])
    venv.reset()
    venv.step([0, 0])
"""


@pytest.mark.parametrize(
    ("method", "how"),
    [("fork", "kill"), ("forkserver", "kill"), ("spawn", "kill"), ("forkserver", "ctrl-c")],
)
def test_nothing_outlives_the_parent(tmp_path, method, how):
    (tmp_path / "train.py").write_text(SCRIPT)
    parent = psutil.Popen(
        [sys.executable, tmp_path / "train.py", method],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert parent.stdout.read(12).count(b"stuck") == 2
    family = parent.children(recursive=True)
    shared = [m.path for m in parent.memory_maps() if m.path.startswith("/dev/shm")]
    os.killpg(parent.pid, signal.SIGINT) if how == "ctrl-c" else parent.kill()
    parent.communicate(timeout=60)  # ends when every process has let go of the pipe
    assert family
    alive = psutil.wait_procs(family, timeout=3)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not any(map(os.path.exists, shared))


def test_missing_main_guard_is_named(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT.replace('__name__ == "__main__"', "True"))
    command = [sys.executable, tmp_path / "train.py", "spawn"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert '__name__ == "__main__"' in done.stderr.splitlines()[-1]
