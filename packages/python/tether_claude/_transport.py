"""The transports, for a client of httpx or of httpx2."""

from typing import TYPE_CHECKING

import anthropic
from typing_extensions import Unpack

from ._exchange import Carrier, library_of
from ._options import Options, as_variables

if TYPE_CHECKING:
    import httpx2 as library
else:
    # The library that the installed SDK is built on.
    library = library_of(anthropic.DefaultHttpxClient)

__all__ = ["AsyncTransport", "Transport", "library"]


class Transport(Carrier, library.BaseTransport):
    """For a `Client`. It opens no connection, whatever the URL, and can be copied and pickled."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(as_variables(options))


class AsyncTransport(Carrier, library.AsyncBaseTransport):
    """The same for an `AsyncClient` on asyncio."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(as_variables(options))
