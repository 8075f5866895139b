"""`tether stdio` as a child process, and ops on it over JSON lines."""

import contextlib
import importlib.metadata
import itertools
import json
import logging
import os
import queue
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from typing import IO, Any, cast

Frame = dict[str, Any]
Listener = Callable[[Frame], None]

MAX_LINE_BYTES = 64 << 20
KEPT_STDERR_LINES = 20

log = logging.getLogger("tether_claude")


class Refused(Exception):
    """An op cannot be run, and would fail again."""


def locate() -> str:
    """The program that came with this package, whatever is on PATH."""
    for file in importlib.metadata.files("tether-claude") or []:
        if file.name in ("tether", "tether.exe"):
            return str(file.locate())
    raise FileNotFoundError("it is missing from the package")


class Child:
    """Starts with the first op, and again after its death or a fork. It ends with its input."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._run: _Run | None = None

    def start(self, op: Frame, listener: Listener) -> Callable[[], None]:
        """Starts an op, and gives what cancels it. This never waits for the child.

        `listener` runs on another thread. The last frame has `done`, `error`, `refused` or `lost`.
        """
        op_id = next(self._ids)
        line = _line({**op, "id": op_id})
        if len(line) > MAX_LINE_BYTES:
            raise Refused(f"the request is larger than {MAX_LINE_BYTES >> 20} MiB; shorten it")
        with self._lock:
            run = self._run
            if not run or not run.register(op_id, listener):
                try:
                    run = self._run = _Run(self._variables, op_id, listener)
                except OSError as error:
                    message = f"cannot run tether ({error}); install tether-claude again"
                    raise Refused(message) from error
        run.lines.put(line)
        return lambda: run.cancel(op_id)

    def close(self) -> None:
        """The program cancels what runs, ends its processes and exits."""
        run, self._run = self._run, None
        if run:
            run.lines.put(None)


class _Run:
    """One process. Its threads are daemons, so it never keeps the interpreter alive."""

    def __init__(self, variables: dict[str, str], op_id: int, listener: Listener) -> None:
        self.lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._listeners = {op_id: listener}
        self._has_ended = False
        self._parent = os.getpid()
        self._stderr: deque[str] = deque(maxlen=KEPT_STDERR_LINES)
        self._process = subprocess.Popen(
            [locate(), "stdio"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | variables,
            # Ctrl-C is for the host, which cancels only what it was waiting for.
            start_new_session=True,
        )
        self._logging = _daemon(self._log)
        _daemon(self._write)
        _daemon(self._read)

    def register(self, op_id: int, listener: Listener) -> bool:
        """Whether this process can still take the op."""
        if self._parent != os.getpid():
            return False
        with self._lock:
            if not self._has_ended:
                self._listeners[op_id] = listener
            return not self._has_ended

    def cancel(self, op_id: int) -> None:
        # A finaliser may call this, so it takes no lock.
        if op_id in self._listeners:
            self.lines.put(_line({"id": op_id, "op": "cancel"}))

    def _write(self) -> None:
        # A failed write means that it has ended, and `_read` says how.
        with contextlib.suppress(OSError), cast(IO[bytes], self._process.stdin) as stdin:
            for line in iter(self.lines.get, None):
                stdin.write(line)
                stdin.flush()

    def _log(self) -> None:
        with cast(IO[bytes], self._process.stderr) as stderr:
            for line in stderr:
                self._stderr.append(line.decode(errors="replace"))
                log.debug("%s", self._stderr[-1].rstrip())

    def _read(self) -> None:
        with cast(IO[bytes], self._process.stdout) as stdout:
            # A kill can cut the last line short.
            for frame in (json.loads(line) for line in stdout if line.endswith(b"\n")):
                is_verdict = "done" in frame or "error" in frame
                find = self._listeners.pop if is_verdict else self._listeners.get
                if listener := find(frame["id"], None):
                    listener(frame)
        code = self._process.wait()
        self._logging.join()
        self.lines.put(None)
        with self._lock:
            self._has_ended = True
        for listener in self._listeners.values():
            if code in (1, 2):
                listener({"refused": f"tether would not start: {''.join(self._stderr).strip()}"})
            else:
                listener(
                    {"lost": f"tether has ended ({code}), and starts again with the next call"}
                )


def _line(frame: Frame) -> bytes:
    return json.dumps(frame, separators=(",", ":")).encode() + b"\n"


def _daemon(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="tether", daemon=True)
    thread.start()
    return thread
