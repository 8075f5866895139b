"""A connection of asyncio's that leads to the child, for a library with no higher seam."""

from __future__ import annotations

import asyncio

from ._exchange import AsyncExchange, Call, Carrier


class Wire(asyncio.Transport):
    """Takes one request in HTTP/1.1, answers it, and closes. It is in memory, with no socket."""

    def __init__(self, carrier: Carrier, protocol: asyncio.Protocol) -> None:
        super().__init__()
        self._carrier, self._protocol = carrier, protocol
        self._loop = asyncio.get_running_loop()
        self._written = bytearray()
        self._answering: asyncio.Task[None] | None = None
        self._is_closing = False

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._written += data
        if not self._answering and (call := _parse(self._written)):
            self._answering = self._loop.create_task(self._answer(call))

    async def _answer(self, call: Call) -> None:
        exchange, receive = AsyncExchange(self._carrier, call), self._protocol.data_received
        try:
            head = (await exchange.next())["head"]
            headers = head["headers"] | {"transfer-encoding": "chunked", "connection": "close"}
            lines = [f"HTTP/1.1 {head['status']} -", *(f"{k}: {v}" for k, v in headers.items())]
            receive("\r\n".join([*lines, "\r\n"]).encode())
            async for chunk in exchange:
                receive(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            receive(b"0\r\n\r\n")
        except ConnectionError:
            # The library reports a response that has broken off.
            pass
        finally:
            exchange.close()
            self.close()

    def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self._loop.call_soon(self._protocol.connection_lost, None)
            if self._answering:
                self._answering.cancel()

    def abort(self) -> None:
        self.close()

    def is_closing(self) -> bool:
        return self._is_closing

    def pause_reading(self) -> None:
        """A reply is small enough to hold."""

    def resume_reading(self) -> None:
        """It was never paused."""


def _parse(written: bytearray) -> Call | None:
    """The request, once it is whole."""
    end = written.find(b"\r\n\r\n")
    if end < 0:
        return None
    first, *lines = written[:end].decode(errors="replace").split("\r\n")
    headers = {name.lower(): it.strip() for name, _, it in (line.partition(":") for line in lines)}
    if headers.get("transfer-encoding") == "chunked":
        body = _unchunked(written, end + 4)
    else:
        is_whole = len(written) - end - 4 >= int(headers.get("content-length", 0))
        body = bytes(written[end + 4 :]) if is_whole else None
    method, path, _ = first.split(" ", 2)
    if body is None:
        return None
    return Call(method, path, headers.items(), body, None, ConnectionError, ConnectionError)


def _unchunked(written: bytearray, at: int) -> bytes | None:
    if not written.endswith(b"0\r\n\r\n"):
        return None
    body = bytearray()
    while (end := written.find(b"\r\n", at)) >= 0:
        size = int(written[at:end], 16)
        if not size:
            return bytes(body)
        body += written[end + 2 : end + 2 + size]
        at = end + size + 4
    return None
