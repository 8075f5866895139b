"""`tether stdio` as a child process, and ops on it over JSON lines.

`tether run` loads this into any Python 3, so it needs only the standard library.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import itertools
import json
import logging
import os
import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, cast

Frame = dict[str, Any]
Listener = Callable[[Frame], None]

MAX_LINE_BYTES = 64 << 20
KEPT_STDERR_LINES = 20
# The inherited variables that tell one child from another.
DECISIVE = ("TETHER_", "CLAUDE", "HOME")

log = logging.getLogger("tether_claude")

# A fork takes this too, so that no worker inherits pipes which are not known here yet.
_lock = threading.RLock()
_children: dict[frozenset[tuple[str, str]], Child] = {}
_runs: set[_Run] = set()


class Refused(Exception):
    """An op cannot be run, and would fail again."""


def locate() -> str:
    """The program that `TETHER_PROGRAM` names, or else this package's, whatever is on PATH."""
    if named := os.environ.get("TETHER_PROGRAM"):
        return named
    name = "tether.exe" if os.name == "nt" else "tether"
    # `pip install --target` puts it here, and records a path that is wrong.
    beside = Path(__file__).parent.with_name("bin") / name
    if beside.is_file():
        return str(beside)
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("tether-claude") or []:
            if file.name == name:
                return str(file.locate())
    raise FileNotFoundError("it is missing from the package")


class Child:
    """Starts with the first op, and again after its death or a fork. It ends with its input."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self._ids = itertools.count(1)
        self._run: _Run | None = None
        self._holders: set[object] = set()
        self._ends_at = 0.0

    @staticmethod
    def shared(options: dict[str, str]) -> Child:
        """The one child of all clients with these options."""
        inherited = {name: it for name, it in os.environ.items() if name.startswith(DECISIVE)}
        variables = inherited | options
        with _lock:
            return _children.setdefault(frozenset(variables.items()), Child(variables))

    def start(self, op: Frame, listener: Listener, holder: object) -> Callable[[], None]:
        """Starts an op, and gives what cancels it. This never waits for the child.

        `listener` runs on another thread. The last frame has `done`, `error`, `refused` or `lost`.
        """
        op_id = next(self._ids)
        line = _line({**op, "id": op_id})
        if len(line) > MAX_LINE_BYTES:
            raise Refused(f"the request is larger than {MAX_LINE_BYTES >> 20} MiB; shorten it")
        with _lock:
            self._holders.add(holder)
            if not self._run or self._run.has_ended:
                try:
                    self._run = _Run(self)
                except OSError as error:
                    remedy = "install tether-claude again, or correct TETHER_PROGRAM"
                    raise Refused(f"cannot run tether ({error}); {remedy}") from error
            run = self._run
            run.ops[op_id] = (listener, holder)
            run.lines.put(line)
        return lambda: run.cancel(op_id)

    def cancel_all(self, holder: object) -> None:
        if run := self._run:
            for op_id in [op_id for op_id, op in run.ops.copy().items() if op[1] is holder]:
                run.cancel(op_id)

    def release(self, holder: object, linger: float) -> None:
        """Lets the program end `linger` seconds after its last holder has gone.

        A finaliser may call this, so it takes no lock.
        """
        if holder in self._holders:
            self._ends_at = time.monotonic() + linger
            self._holders.discard(holder)
            if run := self._run:
                run.lines.put(b"")

    def time_left(self) -> float | None:
        return None if self._holders else max(self._ends_at - time.monotonic(), 0)


class _Run:
    """One process. Its threads are daemons, so it never keeps the interpreter alive."""

    def __init__(self, child: Child) -> None:
        # An empty line only wakes the writer.
        self.lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.ops: dict[int, tuple[Listener, object]] = {}
        self.has_ended = False
        self._child = child
        self._stderr: deque[str] = deque(maxlen=KEPT_STDERR_LINES)
        self._process = process = subprocess.Popen(
            [locate(), "stdio"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | child.variables,
            # Ctrl-C is for the host, which cancels only what it was waiting for.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._pipes = cast(list[IO[bytes]], [process.stdin, process.stdout, process.stderr])
        _runs.add(self)
        self._logging = _daemon(self._log)
        self._writing = _daemon(self._write)
        _daemon(self._read)

    def cancel(self, op_id: int) -> None:
        # A finaliser may call this, so it takes no lock.
        if op_id in self.ops:
            self.lines.put(_line({"id": op_id, "op": "cancel"}))

    def disown(self) -> None:
        """In a forked worker. With the pipes open here, the program would outlive its host."""
        self.has_ended = True
        with open(os.devnull, "r+b") as nothing:
            # The descriptors stay taken, since their objects may still close them.
            for pipe in self._pipes:
                if not pipe.closed:
                    os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)
        self._fail({"lost": "this call belongs to the process that has forked this one"})

    def _write(self) -> None:
        stdin = self._pipes[0]
        # A failed write means that it has ended, and `_read` says how.
        with contextlib.suppress(OSError):
            while not self.has_ended:
                try:
                    stdin.write(self.lines.get(timeout=self._child.time_left()))
                    stdin.flush()
                except queue.Empty:
                    with _lock:
                        self.has_ended |= self._child.time_left() == 0
        with _lock, contextlib.suppress(OSError):
            stdin.close()

    def _log(self) -> None:
        for line in self._pipes[2]:
            self._stderr.append(line.decode(errors="replace"))
            log.debug("%s", self._stderr[-1].rstrip())

    def _read(self) -> None:
        # The first op is not known before the lock is free.
        with _lock:
            stdout = self._pipes[1]
        # A kill can cut the last line short.
        for frame in (json.loads(line) for line in stdout if line.endswith(b"\n")):
            find = self.ops.pop if "done" in frame or "error" in frame else self.ops.get
            if op := find(frame["id"], None):
                op[0](frame)
        code = self._process.wait()
        with _lock:
            self.has_ended = True
        self.lines.put(b"")
        self._logging.join()
        self._writing.join()
        with _lock:
            _runs.discard(self)
            for pipe in self._pipes[1:]:
                pipe.close()
        if code in (1, 2):
            self._fail({"refused": f"tether would not start: {''.join(self._stderr).strip()}"})
        else:
            self._fail({"lost": f"tether has ended ({code}), and starts again with the next call"})

    def _fail(self, frame: Frame) -> None:
        while self.ops:
            self.ops.popitem()[1][0](frame)


def _line(frame: Frame) -> bytes:
    return json.dumps(frame, separators=(",", ":")).encode() + b"\n"


def _daemon(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="tether", daemon=True)
    thread.start()
    return thread


def _start_worker() -> None:
    while _runs:
        _runs.pop().disown()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_start_worker
    )
