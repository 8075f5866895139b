"""The transports, for a client of httpx or of httpx2.

The two libraries have one API but no class in common, so a response is made by the library of its
request.
"""

import functools
import sys
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar, cast

import anthropic
from typing_extensions import Unpack

from ._child import Frame
from ._exchange import AsyncExchange, Call, Carrier, Exchange
from ._options import Options, as_variables

__all__ = ["AsyncTransport", "Transport", "library"]

Body = TypeVar("Body", Exchange, AsyncExchange)


def _library_of(kind: type) -> ModuleType:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return sys.modules[next(name for name in packages if name in ("httpx", "httpx2"))]


if TYPE_CHECKING:
    import httpx2 as library
else:
    # The library that the installed SDK is built on.
    library = _library_of(anthropic.DefaultHttpxClient)


class _Carrier(Carrier):
    """A transport of both kinds."""

    def handle_request(self, request: library.Request) -> library.Response:
        request.read()
        body = _joined(Exchange, _library_of(type(request)).SyncByteStream)(self, _call(request))
        return _response(request, body.next(), body)

    async def handle_async_request(self, request: library.Request) -> library.Response:
        await request.aread()
        stream = _library_of(type(request)).AsyncByteStream
        body = _joined(AsyncExchange, stream)(self, _call(request))
        return _response(request, await body.next(), body)


class Transport(_Carrier, library.BaseTransport):
    """For a `Client`. It opens no connection, whatever the URL, and can be copied and pickled."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(as_variables(options))


class AsyncTransport(_Carrier, library.AsyncBaseTransport):
    """The same for an `AsyncClient`, on asyncio or on trio."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(as_variables(options))


def _call(request: library.Request) -> Call:
    own = _library_of(type(request))
    return Call(
        request.method,
        request.url.raw_path.decode(),
        request.headers.items(),
        request.content,
        request.extensions.get("timeout", {}).get("read"),
        functools.partial(own.ReadTimeout, request=request),
        functools.partial(own.ReadError, request=request),
    )


def _response(request: library.Request, frame: Frame, body: object) -> library.Response:
    head, own = frame["head"], _library_of(type(request))
    response = own.Response(head["status"], headers=head["headers"], stream=body)
    return cast("library.Response", response)


def _joined(body: type[Body], stream: type) -> type[Body]:
    """A library takes only a body of its own stream class."""
    return cast("type[Body]", _subclass(cast(type, body), stream))


@functools.cache
def _subclass(*bases: type) -> type:
    return type(bases[0].__name__, bases, {})
