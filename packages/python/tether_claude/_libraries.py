"""Where each HTTP library is hooked: as near to the network as can be, so that a mock stays a mock.

Mocks replace the same functions or higher ones. They match on Anthropic's own address, so a request
that the environment has addressed to nowhere is given that address on its way down.
"""

from __future__ import annotations

import io
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ._exchange import AsyncExchange, Call, Carrier, Exchange
from ._hook import API_HOST, HOSTS, NOWHERE_HOST
from ._wire import Wire

if TYPE_CHECKING:
    from collections.abc import Callable

    from _typeshed import WriteableBuffer

    # None of the libraries need be installed, so their types are not known here.
    Foreign = Any

_carrier = Carrier(None)


def hook_httpx(httpx: ModuleType) -> None:
    # Any other transport might reach the network past httpcore, and so keeps the dead address.
    known = (httpx.HTTPTransport, httpx.AsyncHTTPTransport, httpx.MockTransport)

    def readdressed(send: Callable[..., object]) -> Callable[..., object]:
        def readdress(client: Foreign, request: Foreign, **options: object) -> object:
            url = request.url
            if url.host == NOWHERE_HOST and isinstance(client._transport_for_url(url), known):
                request.url, request.headers["host"] = url.copy_with(host=API_HOST), API_HOST
            return send(client, request, **options)

        return readdress

    send = readdressed(httpx.AsyncClient.send)

    async def send_async(client: Foreign, request: Foreign, **options: object) -> object:
        sending: Foreign = send(client, request, **options)
        return await sending

    httpx.Client.send, httpx.AsyncClient.send = readdressed(httpx.Client.send), send_async


def hook_httpcore(core: ModuleType) -> None:
    """The pools for proxies inherit these methods."""
    handle = core.ConnectionPool.handle_request
    handle_async = getattr(core.AsyncConnectionPool, "handle_async_request", None)

    def call(request: Foreign, body: bytes) -> Call:
        headers = [
            (name.decode(), value.decode(errors="replace")) for name, value in request.headers
        ]
        timeout = request.extensions.get("timeout", {}).get("read")
        method, path = request.method.decode(), request.url.target.decode()
        return Call(method, path, headers, body, timeout, core.ReadTimeout, core.ReadError)

    def response(head: dict[str, Any], body: object) -> object:
        return core.Response(head["status"], headers=head["headers"], content=body)

    def handle_request(pool: object, request: Foreign) -> object:
        if request.url.host.decode() not in HOSTS:
            return handle(pool, request)
        exchange = Exchange(_carrier, call(request, b"".join(request.stream)))
        return response(exchange.next()["head"], exchange)

    async def handle_async_request(pool: object, request: Foreign) -> object:
        if handle_async and request.url.host.decode() not in HOSTS:
            return await handle_async(pool, request)
        body = b"".join([part async for part in request.stream])
        exchange = AsyncExchange(_carrier, call(request, body))
        return response((await exchange.next())["head"], exchange)

    core.ConnectionPool.handle_request = handle_request
    core.AsyncConnectionPool.handle_async_request = handle_async_request


def hook_requests(requests: ModuleType) -> None:
    urllib3, adapter = sys.modules["urllib3"], requests.adapters.HTTPAdapter
    send_own, send_session = adapter.send, requests.Session.send

    def readdress(session: Foreign, request: Foreign, **options: object) -> object:
        is_known = type(session.get_adapter(request.url)) is adapter
        if urlsplit(request.url).hostname == NOWHERE_HOST and is_known:
            request.url = request.url.replace(NOWHERE_HOST, API_HOST, 1)
        return send_session(session, request, **options)

    def send(own: Foreign, request: Foreign, *arguments: object, **options: Foreign) -> object:
        # vcrpy works below this, by replacing the class of connections.
        is_recorded = urllib3.HTTPSConnectionPool.ConnectionCls.__module__.startswith("vcr")
        if urlsplit(request.url).hostname not in HOSTS or is_recorded:
            return send_own(own, request, *arguments, **options)
        timeout = options.get("timeout")
        timeout = timeout[1] if isinstance(timeout, tuple) else timeout
        call = Call(
            request.method,
            request.path_url,
            request.headers.items(),
            request.body if isinstance(request.body, (bytes, str)) else b"",
            timeout if isinstance(timeout, (int, float)) else None,
            requests.ReadTimeout,
            requests.ConnectionError,
        )
        exchange = Exchange(_carrier, call)
        head = exchange.next()["head"]
        raw = urllib3.HTTPResponse(
            _Reader(exchange), head["headers"], head["status"], preload_content=False
        )
        return own.build_response(request, raw)

    adapter.send, requests.Session.send = send, readdress


class _Reader(io.RawIOBase):
    """A response's body as a file, whose reads give what has come so far."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._chunks, self._rest = exchange, iter(exchange), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        target, rest = memoryview(buffer), self._rest or memoryview(next(self._chunks, b""))
        size = min(len(target), len(rest))
        target[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        self._exchange.close()
        super().close()


def hook_aiohttp(aiohttp: ModuleType) -> None:
    connect, request_own = aiohttp.TCPConnector._create_connection, aiohttp.ClientSession._request

    async def readdress(session: Foreign, method: str, url: object, **options: object) -> object:
        nowhere = f"https://{NOWHERE_HOST}/"
        if str(url).startswith(nowhere) and type(session.connector) is aiohttp.TCPConnector:
            url = str(url).replace(NOWHERE_HOST, API_HOST, 1)
        return await request_own(session, method, url, **options)

    async def create_connection(connector: Foreign, request: Foreign, *rest: object) -> object:
        if request.url.host not in HOSTS:
            return await connect(connector, request, *rest)
        protocol = connector._factory()
        protocol.connection_made(Wire(_carrier, protocol))
        return protocol

    aiohttp.TCPConnector._create_connection = create_connection
    aiohttp.ClientSession._request = readdress
