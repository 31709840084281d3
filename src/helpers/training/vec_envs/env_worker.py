"""A process that holds an `EnvGroup`, and the pipe to it: quick to answer, and sure to end."""

import contextlib
import math
import multiprocessing
import os
import pickle
import select
import signal
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle

from helpers.training.vec_envs import messages
from helpers.training.vec_envs.env_group import Env, EnvGroup, blame

SPIN_SECONDS = 0.002  # longer than a small policy's forward pass, shorter than a gradient update
LOST_CORE_SECONDS = 0.001  # a turn of the spin that takes this long gave its core to other work
REST_SECONDS = 0.25  # without spinning, after that: a sleeping process gets a busy core back sooner
CHECK_SECONDS = 0.2  # between looks at whether the other side is alive
CLOSE_SECONDS = 3.0  # for a worker to notice that it should close; one that does not is stuck
CLOSE_ENV_SECONDS = 60.0  # then for each env's close(), which may have a video to write
PIPE_BYTES = 4096  # a message of this size fits into any empty pipe, so sending it cannot block

# Each side learns of the other's end when the pipe closes, so no forked child may keep a copy of it.
_PIPE_ENDS: "weakref.WeakSet[Any]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: [end.close() for end in _PIPE_ENDS])


class Waiter:
    """Waits for a message. Waking a sleeping process costs more than a cheap env's step, so it
    first spins for a moment: only while messages arrive that quickly, and the core is free."""

    def __init__(self, connection: Any, spin: bool) -> None:
        self.connection, self.quick = connection, False
        self.poller = select.poll() if hasattr(select, "poll") else None  # not on Windows
        self.spin_from = 0.0 if spin else math.inf  # a time on the clock
        if self.poller:
            self.poller.register(connection, select.POLLIN)

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Return when there is a message or the pipe has closed. `meanwhile` may raise."""
        now = time.perf_counter()
        deadline = now + SPIN_SECONDS
        while self.poller and self.quick and self.spin_from <= now < deadline:
            if self.poller.poll(0):
                return
            os.sched_yield()
            before, now = now, time.perf_counter()
            if now - before > LOST_CORE_SECONDS:
                self.spin_from = now + REST_SECONDS
        while not self._is_ready():
            meanwhile()
        self.quick = time.perf_counter() < deadline

    def _is_ready(self) -> bool:
        if self.poller:  # quicker than the connection's poll, which builds a selector each time
            return bool(self.poller.poll(1000 * CHECK_SECONDS))
        try:
            return bool(self.connection.poll(CHECK_SECONDS))
        except BrokenPipeError:  # how Windows says that the pipe has closed
            return True


class Worker:
    """The main process's handle on one worker."""

    def __init__(
        self,
        context: Any,
        env_fns: Mapping[int, Callable[[], Env]],
        arrays: tuple[Any, ...],
        spin: bool,
    ) -> None:
        self.rows = slice(min(env_fns), max(env_fns) + 1)
        forked = context.get_start_method() == "fork"
        sent_env_fns = env_fns if forked else cloudpickle.dumps(env_fns)
        # Two one-way pipes are twice as quick as the socket that a two-way Pipe uses.
        (inbox, self.outbox), (self.inbox, outbox) = context.Pipe(False), context.Pipe(False)
        _PIPE_ENDS.update([self.inbox, self.outbox])
        self.closing = context.RawValue("b", False)  # set by the worker
        self.process = context.Process(
            target=_serve,
            args=(inbox, outbox, sent_env_fns, self.rows.start, arrays, spin, self.closing),
            daemon=True,
        )
        with inbox, outbox:
            self.process.start()
        self.waiter = Waiter(self.inbox, spin)
        self.owes_reply = True  # the first reply says that the envs are made
        self.started = self.torn = False

    def send(self, request: bytes) -> None:
        """Ask for a pickled `(method, arguments)` of the worker's `EnvGroup`."""
        if self.torn:
            self.check()
            raise RuntimeError("An interrupt cut a message to a worker. Make a new GroupedVecEnv.")
        if self.owes_reply:  # to a call that an error or Ctrl-C cut short
            self._read(self.check)
        if len(request) > PIPE_BYTES:
            self.check()
        self._transfer(self.outbox.send_bytes, request)

    def receive(self, meanwhile: Callable[[], None]) -> Any:
        """The result of the last request. An env's error is raised here."""
        error, result = pickle.loads(self._read(meanwhile))
        self.started = True
        if error is not None:
            raise error
        return result

    def check(self) -> None:
        """Raise if the process has ended."""
        if not self.process.is_alive():
            code = self.process.exitcode
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            hint = (
                "A crash in native code or a lack of memory does this."
                if self.started
                else 'In a script, make the VecEnv under `if __name__ == "__main__":`.'
            )
            raise RuntimeError(
                f"The worker for envs {self.rows.start} to {self.rows.stop - 1} {how}. {hint}"
            )

    def _read(self, meanwhile: Callable[[], None]) -> bytes:
        self.waiter.wait(meanwhile)
        reply: bytes = self._transfer(self.inbox.recv_bytes)
        return reply

    def _transfer(self, move: Callable[..., Any], *message: bytes) -> Any:
        self.torn = True  # stays set if an interrupt leaves half a message in the pipe
        try:
            result = move(*message)
        except (EOFError, ConnectionError):
            self.process.join(1)
            self.check()
            raise
        self.owes_reply, self.torn = bool(message), False
        return result


def stop(workers: Sequence[Worker], owner: int) -> None:
    """Let the workers close their envs. Kill any that is stuck, and say so."""
    if os.getpid() != owner:  # a forked child is dropping its copy of the VecEnv
        return
    deadline = time.monotonic() + CLOSE_SECONDS
    try:
        for worker in workers:
            worker.outbox.close()
            worker.inbox.close()
        for worker in workers:
            worker.process.join(max(0.0, deadline - time.monotonic()))
            if worker.closing.value:
                worker.process.join(CLOSE_ENV_SECONDS * (worker.rows.stop - worker.rows.start))
    finally:
        stuck = [worker for worker in workers if worker.process.is_alive()]
        for worker in stuck:
            worker.process.kill()
            worker.process.join(1)
    for worker in stuck:
        warnings.warn(
            f"The worker for envs {worker.rows.start} to {worker.rows.stop - 1} was stuck, and was "
            "killed before it could close them. What they were writing may be incomplete.",
            stacklevel=2,
        )


def _serve(
    inbox: Any,
    outbox: Any,
    sent_env_fns: Any,
    first: int,
    arrays: tuple[Any, ...],
    spin: bool,
    closing: Any,
) -> None:
    _PIPE_ENDS.update([inbox, outbox])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, args=(closing,), daemon=True).start()
    group, waiter = EnvGroup(*arrays), Waiter(inbox, spin)

    def start() -> None:
        group.add(pickle.loads(sent_env_fns) if isinstance(sent_env_fns, bytes) else sent_env_fns)

    def handle_request(request: bytes) -> Any:
        method, arguments = messages.read_request(request)
        return getattr(group, method)(*arguments)

    try:
        with contextlib.suppress(EOFError, ConnectionError):
            outbox.send_bytes(_reply(first, start))
            while True:
                waiter.wait()
                outbox.send_bytes(_reply(first, handle_request, inbox.recv_bytes()))
    finally:
        closing.value = True
        group.close()


def _reply(first: int, work: Callable[..., Any], *arguments: Any) -> bytes:
    try:
        return messages.reply(None, work(*arguments))
    except Exception as error:
        blame(first, error)
        return messages.reply(error, None)


def _end_with_parent(closing: Any) -> None:
    """A worker that is stuck in an env would not notice its pipe close."""
    parent, born_to = multiprocessing.parent_process(), os.getppid()
    assert parent is not None
    while parent.is_alive() and os.getppid() == born_to:
        parent.join(1)
    time.sleep(1)
    if closing.value:  # it is not stuck, and ends by itself once its envs are closed
        time.sleep(CLOSE_ENV_SECONDS)
    os._exit(1)
