"""httpx transports that carry each request to the child, which decides everything."""

import asyncio
import contextlib
import json
import queue
import weakref
from collections.abc import AsyncIterator, Iterator

import httpx2
from typing_extensions import Unpack

from ._child import Child, Frame, Listener, Refused, log
from ._options import Options, as_variables


class _Carrier:
    def __init__(self, **options: Unpack[Options]) -> None:
        self._child = Child(as_variables(options))
        weakref.finalize(self, self._child.close)


class Transport(_Carrier, httpx2.BaseTransport):
    """For an `httpx2.Client`. It opens no connection, whatever the URL."""

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        request.read()
        try:
            body = _Body(self._child, request)
            return _response(body.next(), body)
        except Refused as refused:
            return _refusal(refused)

    def close(self) -> None:
        self._child.close()


class AsyncTransport(_Carrier, httpx2.AsyncBaseTransport):
    """For an `httpx2.AsyncClient` on asyncio. It opens no connection, whatever the URL."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        await request.aread()
        try:
            body = _AsyncBody(self._child, request)
            return _response(await body.next(), body)
        except Refused as refused:
            return _refusal(refused)

    async def aclose(self) -> None:
        self._child.close()


class _Exchange:
    """One `http` op. Its queue holds one reply at most."""

    def __init__(self, child: Child, request: httpx2.Request, listener: Listener) -> None:
        self._request = request
        self._patience: float | None = request.extensions.get("timeout", {}).get("read")
        is_json = request.headers.get("content-type", "").startswith("application/json")
        op = {
            "op": "http",
            "method": request.method,
            "path": request.url.path,
            "betas": request.headers.get("anthropic-beta"),
            "body": json.loads(request.content) if is_json and request.content else None,
        }
        self._cancel = child.start(op, listener)
        # A stream that is dropped unclosed must not go on using the plan.
        weakref.finalize(self, self._cancel)

    def _is_content(self, frame: Frame) -> bool:
        """Logs a notice, and raises a failure."""
        if "notice" in frame:
            log.warning("%s", frame["notice"]["message"])
            return False
        if "refused" in frame:
            raise Refused(frame["refused"])
        if "error" in frame and frame["error"]["kind"] != "cancelled":
            raise Refused(frame["error"]["message"])
        if "error" in frame or "lost" in frame:
            raise httpx2.ReadError(frame.get("lost", "tether is ending"), request=self._request)
        return True

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        """Whatever ends a wait early ends the turn too."""
        try:
            yield
        except BaseException as error:
            self._cancel()
            if isinstance(error, queue.Empty | asyncio.TimeoutError):
                raise httpx2.ReadTimeout("tether has not answered", request=self._request) from None
            raise


class _Body(_Exchange, httpx2.SyncByteStream):
    def __init__(self, child: Child, request: httpx2.Request) -> None:
        self._frames: queue.SimpleQueue[Frame] = queue.SimpleQueue()
        super().__init__(child, request, self._frames.put)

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


class _AsyncBody(_Exchange, httpx2.AsyncByteStream):
    def __init__(self, child: Child, request: httpx2.Request) -> None:
        loop = asyncio.get_running_loop()
        self._frames = frames = asyncio.Queue[Frame]()

        def listener(frame: Frame) -> None:
            # The loop may have closed since.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(frames.put_nowait, frame)

        super().__init__(child, request, listener)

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


def _response(frame: Frame, body: _Body | _AsyncBody) -> httpx2.Response:
    return httpx2.Response(frame["head"]["status"], headers=frame["head"]["headers"], stream=body)


def _refusal(refused: Refused) -> httpx2.Response:
    """As a response, the SDK shows its reason and does not retry."""
    error = {"type": "invalid_request_error", "message": str(refused)}
    return httpx2.Response(400, json={"type": "error", "error": error})
