"""A process that holds an `EnvGroup`, and the pipes to it. It imports no torch."""

import copyreg
import io
import multiprocessing
import os
import pickle
import select
import signal
import threading
import time
import traceback
import warnings
import weakref
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import cloudpickle
import numpy as np

from helpers.training.vec_envs.env_group import EnvGroup

SPIN_SECONDS = 0.002  # longer than a small policy's forward pass, shorter than a gradient update
LOST_CORE_SECONDS = 0.001  # a turn of the spin that takes this long gave its core to other work
REST_SECONDS = 0.25  # without spinning, after that: a sleeping process gets a busy core back sooner
STEP_SECONDS = 3.0  # at close, for a worker to finish its last call; one that does not is stuck
CLOSE_SECONDS = 60.0  # then for each env's close(), which may have a video to write

# Pickle is slow on NumPy's scalars. As plain numbers, MuJoCo's infos travel in 40% of the time.
_SCALARS: dict[type, Any] = {
    np.float64: lambda value: (np.float64, (float(value),)),
    np.float32: lambda value: (np.float32, (float(value),)),
}

# Each side learns of the other's end when a pipe closes, so no forked child may keep a copy of one.
_PIPE_ENDS: weakref.WeakSet[Any] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: [end.close() for end in _PIPE_ENDS])


class Spinner:
    """Watches a pipe for a moment, since waking a sleeping process costs more than a cheap step."""

    def __init__(self, pipe: Any) -> None:
        self.poller = select.poll() if hasattr(select, "poll") else None  # not on Windows
        self.rests_until = 0.0
        if self.poller:
            self.poller.register(pipe, select.POLLIN)

    def sees_message(self) -> bool:
        """Whether a message arrives within the spin. It spins only while its core is free."""
        now = time.perf_counter()
        deadline = now + SPIN_SECONDS
        while self.poller and self.rests_until <= now < deadline:
            if self.poller.poll(0):
                return True
            os.sched_yield()
            before, now = now, time.perf_counter()
            if now - before > LOST_CORE_SECONDS:
                self.rests_until = now + REST_SECONDS
        return False


class Worker:
    """The main process's handle on one worker, which holds the envs of `rows`."""

    def __init__(self, context: Any, rows: range, env_fns: Any, arrays: tuple[Any, ...]) -> None:
        self.rows, self.name = rows, f"The worker for envs {rows[0]} to {rows[-1]}"
        (inbox, self.outbox), (self.inbox, outbox) = context.Pipe(False), context.Pipe(False)
        _PIPE_ENDS.update([self.inbox, self.outbox])
        own = {index: env_fns[index] for index in rows}
        sent = own if context.get_start_method() == "fork" else cloudpickle.dumps(own)
        self.process = context.Process(target=_serve, args=(inbox, outbox, sent, arrays))
        self.process.daemon = True
        with inbox, outbox:
            self.process.start()
        self.spinner = Spinner(self.inbox)
        self.owes_reply, self.is_torn = True, False  # the first reply says that the envs are made

    def send(self, request: bytes) -> None:
        """Ask for a pickled `(method, arguments)` of the worker's `EnvGroup`."""
        if self.owes_reply:  # to a call that an error or Ctrl-C cut short
            self._read()
        self._transfer(self.outbox.send_bytes, request)

    def receive(self) -> Any:
        """The result of the last request. An env's error is raised here."""
        failure, result = pickle.loads(self._read())
        if failure:
            cls, base, arguments, attributes = failure
            error = base.__new__(cls, *arguments)  # its own __init__ may want other arguments
            base.__init__(error, *arguments)
            vars(error).update(attributes)
            raise error
        return result

    def _read(self) -> Any:
        with suppress(BrokenPipeError):  # how Windows says that the pipe has closed
            while not (self.spinner.sees_message() or self.inbox.poll(0.2)):
                self._check()  # a simulator that a dead worker started may hold the pipe open
        return self._transfer(self.inbox.recv_bytes)

    def _transfer(self, move: Any, *message: bytes) -> Any:
        if self.is_torn:
            self._check()
            raise RuntimeError("An interrupt cut a message to a worker. Make a new GroupedVecEnv.")
        self.is_torn = True  # stays set if an interrupt leaves half a message in the pipe
        try:
            result = move(*message)
        except (EOFError, ConnectionError):
            self.process.join(5)
            self._check()
            raise
        self.owes_reply, self.is_torn = bool(message), False
        return result

    def _check(self) -> None:
        if (code := self.process.exitcode) is not None:
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise RuntimeError(
                f"{self.name} {how}. A crash in native code or a lack of memory does this, and so "
                'does a script that makes the VecEnv outside `if __name__ == "__main__":`.'
            )


def stop(workers: Sequence[Worker], owner: int) -> None:
    """Let the workers close their envs. Kill any that is stuck, and say so."""
    if os.getpid() != owner:  # a forked child is dropping its copy of the VecEnv
        return
    for worker in workers:
        with suppress(BrokenPipeError), worker.outbox, worker.inbox:
            worker.owes_reply = worker.owes_reply and not worker.inbox.poll(STEP_SECONDS)
    for worker in workers:
        worker.process.join(1 if worker.owes_reply else CLOSE_SECONDS * len(worker.rows))
        if worker.process.is_alive():
            worker.process.kill()
            worker.process.join()
            loss = "What its envs were writing may be incomplete."
            warnings.warn(f"{worker.name} was stuck, and was killed. {loss}", stacklevel=2)


def step_request(actions: Any) -> bytes:
    """A request to step. Pickling an array takes as long as a cheap step, so it goes as bytes."""
    if type(actions) is np.ndarray and actions.dtype.kind in "biuf":
        return pickle.dumps(("step_packed", [actions.shape, actions.dtype.str, actions.tobytes()]))
    return dumps(("step", [actions]))


def dumps(value: Any) -> bytes:
    """Pickle quickly, or with cloudpickle what needs it, such as a class from a notebook."""
    try:
        pickler = pickle.Pickler(file := io.BytesIO())
        pickler.dispatch_table = copyreg.dispatch_table | _SCALARS
        pickler.dump(value)
        return file.getvalue()
    except Exception:
        return bytes(cloudpickle.dumps(value))


def _serve(inbox: Any, outbox: Any, env_fns: Any, arrays: tuple[Any, ...]) -> None:
    _PIPE_ENDS.update([inbox, outbox])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_after_parent, daemon=True).start()
    spinner = Spinner(inbox)
    with closing(EnvGroup(*arrays)) as group, suppress(EOFError, ConnectionError):
        request = None
        while True:
            try:
                if request is None:
                    group.add(pickle.loads(env_fns) if isinstance(env_fns, bytes) else env_fns)
                    reply = dumps((None, None))
                else:
                    method, arguments = pickle.loads(request)
                    reply = dumps((None, getattr(group, method)(*arguments)))
            except Exception as error:
                reply = dumps((_parts_of(error), None))
            outbox.send_bytes(reply)
            spinner.sees_message()
            request = inbox.recv_bytes()


def _end_after_parent() -> None:
    """A worker that is stuck in an env would not notice that the main process was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(CLOSE_SECONDS)  # one that is not stuck closes its envs, and ends by itself
        os._exit(1)


def _parts_of(error: Exception) -> tuple[Any, ...]:
    """The error's class, its built-in base, its arguments, and its attributes with the traceback."""
    base: Any = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
    arguments = [_sendable(value) for value in base.__reduce__(error)[1]]
    attributes = {name: _sendable(value) for name, value in vars(error).items()}
    attributes["__notes__"] = ["In the worker:\n" + "".join(traceback.format_exception(error))]
    return type(error), base, arguments, attributes


def _sendable(value: Any) -> Any:
    """`value`, or its `repr` if it cannot leave its process, as an open socket cannot."""
    try:
        pickle.loads(dumps(value))
    except Exception:
        return repr(value)
    return value
