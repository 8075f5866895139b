"""Carries a request of any HTTP library to the child, which decides everything.

`tether run` loads this into any Python 3, so it needs only the standard library.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import queue
import sys
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from ._child import Child, Frame, Listener, Refused, log

# How many seconds a child outlives its last client. A program may make a client for each call.
AFTER_CLOSE, AFTER_DROP = 2, 3600


class Call(NamedTuple):
    method: str
    # With its query.
    path: str
    headers: Iterable[tuple[str, str]]
    body: bytes | str
    timeout: float | None
    # Make the library's own errors, from a message.
    timed_out: Callable[[str], Exception]
    broken: Callable[[str], Exception]


class Carrier:
    """One client's hold on a child. With no `variables`, it follows the environment's."""

    def __init__(self, variables: dict[str, str] | None) -> None:
        self._variables = variables
        self._child: Child | None = None
        self._holder = object()

    def __getstate__(self) -> dict[str, dict[str, str] | None]:
        return {"variables": self._variables}

    def __setstate__(self, state: dict[str, dict[str, str] | None]) -> None:
        Carrier.__init__(self, state["variables"])

    def start(self, op: Frame, listener: Listener) -> Callable[[], None]:
        earlier = self._child
        child = earlier if earlier and self._variables is not None else None
        self._child = child = child or Child.shared(self._variables or {})
        if child is not earlier:
            weakref.finalize(self, child.release, self._holder, AFTER_DROP)
            if earlier:
                earlier.release(self._holder, AFTER_DROP)
        return child.start(op, listener, self._holder)

    def close(self) -> None:
        if self._child:
            self._child.cancel_all(self._holder)
            self._child.release(self._holder, AFTER_CLOSE)

    async def aclose(self) -> None:
        self.close()


class _Exchange:
    """One `http` op. Its queue holds one response at most."""

    def __init__(self, carrier: Carrier, call: Call, listener: Listener) -> None:
        self._carrier, self._call, self._listener = carrier, call._replace(body=b""), listener
        self._patience = call.timeout
        self._has_head = False
        self._cancel: Callable[[], None] = lambda: None
        headers = {name.lower(): value for name, value in call.headers}
        op = {
            "op": "http",
            "method": call.method,
            "path": call.path,
            "betas": headers.get("anthropic-beta"),
            "headers": {name: it for name, it in headers.items() if name.startswith("tether-")},
            "body": _json_of(call.body),
            "report_waits": True,
        }
        try:
            self._cancel = carrier.start(op, listener)
        except Refused as refused:
            listener({"refused": str(refused)})
        # A stream that is dropped unclosed must not go on using the plan.
        weakref.finalize(self, self._cancel)

    def close(self) -> None:
        self._cancel()

    async def aclose(self) -> None:
        self._cancel()

    def _is_content(self, frame: Frame) -> bool:
        """Logs a notice, and raises a failure."""
        if "notice" in frame:
            log.warning("%s", frame["notice"]["message"])
            return False
        if "waiting" in frame:
            # The timeout is meant for the service. Were it to cut a reply short because the call
            # had to wait for its turn, the retry would be paid for again.
            self._patience = None if frame["waiting"] else self._call.timeout
            return False
        if "head" in frame:
            self._has_head, self._patience = True, self._call.timeout
        error = frame.get("error", {})
        refusal = frame.get("refused") or (
            error.get("kind") != "cancelled" and error.get("message")
        )
        if refusal and not self._has_head:
            self._refuse(refusal)
            return False
        if refusal or error or "lost" in frame:
            closed = "the client was closed, or tether is ending"
            raise self._call.broken(refusal or frame.get("lost", closed))
        return True

    def _refuse(self, message: str) -> None:
        """As a response, the SDK shows its reason and does not retry."""
        body = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        self._listener({"head": {"status": 400, "headers": {"content-type": "application/json"}}})
        self._listener({"chunk": json.dumps(body)})
        self._listener({"done": {}})

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        """Whatever ends a wait early ends the turn too."""
        try:
            yield
        except queue.Empty:
            self._cancel()
            raise self._call.timed_out("tether has not answered") from None
        except BaseException:
            self._cancel()
            raise


class Exchange(_Exchange):
    """For a client that blocks. Its first frame has the `head`, and it iterates over the body."""

    def __init__(self, carrier: Carrier, call: Call) -> None:
        self._frames: queue.SimpleQueue[Frame] = queue.SimpleQueue()
        super().__init__(carrier, call, self._frames.put)

    def next(self) -> Frame:
        with self._waiting():
            while True:
                frame = self._frames.get(timeout=self._patience)
                if self._is_content(frame):
                    return frame

    def __iter__(self) -> Iterator[bytes]:
        while "chunk" in (frame := self.next()):
            yield frame["chunk"].encode()


class AsyncExchange(_Exchange):
    """The same on asyncio or on trio."""

    def __init__(self, carrier: Carrier, call: Call) -> None:
        try:
            listener, self._get = _asyncio_queue(asyncio.get_running_loop())
        except RuntimeError:
            listener, self._get = _trio_queue()
        super().__init__(carrier, call, listener)

    async def next(self) -> Frame:
        with self._waiting():
            while True:
                frame = await self._get(self._patience)
                if self._is_content(frame):
                    return frame

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while "chunk" in (frame := await self.next()):
            yield frame["chunk"].encode()


def _asyncio_queue(
    loop: asyncio.AbstractEventLoop,
) -> tuple[Listener, Callable[[float | None], Awaitable[Frame]]]:
    frames: asyncio.Queue[Frame] = asyncio.Queue()

    def put(frame: Frame) -> None:
        # The loop may have closed since.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(frames.put_nowait, frame)

    async def get(timeout: float | None) -> Frame:
        try:
            return await asyncio.wait_for(frames.get(), timeout)
        except asyncio.TimeoutError:
            raise queue.Empty from None

    return put, get


def _trio_queue() -> tuple[Listener, Callable[[float | None], Awaitable[Frame]]]:
    trio = sys.modules["trio"]
    token, (sender, frames) = trio.lowlevel.current_trio_token(), trio.open_memory_channel(math.inf)

    def put(frame: Frame) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(sender.send_nowait, frame)

    async def get(timeout: float | None) -> Frame:
        with trio.move_on_after(math.inf if timeout is None else timeout):
            frame: Frame = await frames.receive()
            return frame
        raise queue.Empty

    return put, get


def _json_of(body: bytes | str) -> object:
    """`None` for an upload, or for what the program is to refuse."""
    try:
        return json.loads(body)
    except ValueError:
        return None
