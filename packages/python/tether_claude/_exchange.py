"""Carries a request of httpx or httpx2 to the child, which decides everything.

The two libraries have one API but no class in common, so a response is made by the library of its
request. `tether run` loads this into any Python 3, so it imports neither.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import queue
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._child import Child, Frame, Listener, Refused, log

if TYPE_CHECKING:
    from httpx2 import Request, Response

Body = TypeVar("Body", bound="_Exchange")

LIBRARIES = ("httpx", "httpx2")
# How many seconds a child outlives its last client. A program may make a client for each call.
AFTER_CLOSE, AFTER_DROP = 2, 3600


class Carrier:
    """A transport of both kinds. It opens no connection, whatever the URL."""

    # The hook goes by this, since `tether run` has a copy of the class.
    is_tethered = True

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._child: Child | None = None
        self._holder = object()

    def __getstate__(self) -> dict[str, Any]:
        return {"variables": self._variables}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Carrier.__init__(self, state["variables"])

    def start(self, op: Frame, listener: Listener) -> Callable[[], None]:
        if not self._child:
            self._child = Child.shared(self._variables)
            weakref.finalize(self, self._child.release, self._holder, AFTER_DROP)
        return self._child.start(op, listener, self._holder)

    def handle_request(self, request: Request) -> Response:
        request.read()
        library = library_of(type(request))
        try:
            body = _joined(_Body, library.SyncByteStream)(self, request)
            return body.response(body.next())
        except Refused as refused:
            return _refusal(library, refused)

    async def handle_async_request(self, request: Request) -> Response:
        await request.aread()
        library = library_of(type(request))
        try:
            body = _joined(_AsyncBody, library.AsyncByteStream)(self, request)
            return body.response(await body.next())
        except Refused as refused:
            return _refusal(library, refused)

    def close(self) -> None:
        if self._child:
            self._child.cancel_all(self._holder)
            self._child.release(self._holder, AFTER_CLOSE)

    async def aclose(self) -> None:
        self.close()


class _Exchange:
    """One `http` op. Its queue holds one response at most."""

    def __init__(self, carrier: Carrier, request: Request, listener: Listener) -> None:
        self._carrier, self._request, self._library = carrier, request, library_of(type(request))
        self._timeout: float | None = request.extensions.get("timeout", {}).get("read")
        self._patience = self._timeout
        op = {
            "op": "http",
            "method": request.method,
            "path": request.url.raw_path.decode(),
            "betas": request.headers.get("anthropic-beta"),
            "headers": {k: v for k, v in request.headers.items() if k.startswith("tether-")},
            "body": _json_of(request),
            "report_waits": True,
        }
        self._cancel = carrier.start(op, listener)
        # A stream that is dropped unclosed must not go on using the plan.
        weakref.finalize(self, self._cancel)

    def response(self, frame: Frame) -> Response:
        head, self._patience = frame["head"], self._timeout
        response = self._library.Response(head["status"], headers=head["headers"], stream=self)
        return cast("Response", response)

    def _is_content(self, frame: Frame) -> bool:
        """Logs a notice, and raises a failure."""
        if "notice" in frame:
            log.warning("%s", frame["notice"]["message"])
            return False
        if "waiting" in frame:
            # The timeout is meant for the service. Were it to cut a reply short because the call
            # had to wait for its turn, the retry would be paid for again.
            self._patience = None if frame["waiting"] else self._timeout
            return False
        if "refused" in frame:
            raise Refused(frame["refused"])
        if "error" in frame and frame["error"]["kind"] != "cancelled":
            raise Refused(frame["error"]["message"])
        if "error" in frame or "lost" in frame:
            message = frame.get("lost", "the client was closed, or tether is ending")
            raise self._library.ReadError(message, request=self._request)
        return True

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        """Whatever ends a wait early ends the turn too."""
        try:
            yield
        except (queue.Empty, asyncio.TimeoutError):
            self._cancel()
            message = "tether has not answered"
            raise self._library.ReadTimeout(message, request=self._request) from None
        except BaseException:
            self._cancel()
            raise


class _Body(_Exchange):
    def __init__(self, carrier: Carrier, request: Request) -> None:
        self._frames: queue.SimpleQueue[Frame] = queue.SimpleQueue()
        super().__init__(carrier, request, self._frames.put)

    def next(self) -> Frame:
        with self._waiting():
            while True:
                frame = self._frames.get(timeout=self._patience)
                if self._is_content(frame):
                    return frame

    def __iter__(self) -> Iterator[bytes]:
        while "chunk" in (frame := self.next()):
            yield frame["chunk"].encode()

    def close(self) -> None:
        self._cancel()


class _AsyncBody(_Exchange):
    def __init__(self, carrier: Carrier, request: Request) -> None:
        loop = asyncio.get_running_loop()
        self._frames = frames = asyncio.Queue[Frame]()

        def listener(frame: Frame) -> None:
            # The loop may have closed since.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(frames.put_nowait, frame)

        super().__init__(carrier, request, listener)

    async def next(self) -> Frame:
        with self._waiting():
            while True:
                frame = await asyncio.wait_for(self._frames.get(), self._patience)
                if self._is_content(frame):
                    return frame

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while "chunk" in (frame := await self.next()):
            yield frame["chunk"].encode()

    async def aclose(self) -> None:
        self._cancel()


def library_of(kind: type) -> ModuleType:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return sys.modules[next(name for name in packages if name in LIBRARIES)]


def _joined(body: type[Body], stream: type) -> type[Body]:
    """A library takes only a body of its own stream class."""
    return cast("type[Body]", _subclass(cast(type, body), stream))


@functools.cache
def _subclass(*bases: type) -> type:
    return type(bases[0].__name__, bases, {})


def _json_of(request: Request) -> object:
    """`None` for an upload, or for what the program is to refuse."""
    try:
        return json.loads(request.content)
    except ValueError:
        return None


def _refusal(library: ModuleType, refused: Refused) -> Response:
    """As a response, the SDK shows its reason and does not retry."""
    error = {"type": "invalid_request_error", "message": str(refused)}
    return cast("Response", library.Response(400, json={"type": "error", "error": error}))
