"""Sends what any client of httpx or httpx2 addresses to Anthropic's API through tether.

`tether run` loads this as each Python starts, so it imports a module only once the program has.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    from httpx2 import URL

    Choice = Callable[[object, URL], object]

API_HOST = "api.anthropic.com"
# No name under .invalid resolves.
NOWHERE_HOST = "tether.invalid"


def hook() -> None:
    for name in _PATCHES.keys() & sys.modules.keys():
        _PATCHES[name](sys.modules[name])
    # A second copy of this module has a finder of the same name.
    if all(type(finder).__name__ != TetherFinder.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, TetherFinder())


class TetherFinder:
    """Lets the other finders load a module, and then patches it."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _PATCHES or name in self._finding:
            return None
        import importlib.util

        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)
        return spec or None


class _Loader:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self.__dict__["_loader"], name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _PATCHES[name](sys.modules[name])


def _reroute(library: ModuleType) -> None:
    """A client asks this method for the transport of each request, be it a proxy's or its own."""
    from ._exchange import Carrier

    carrier = Carrier({})

    def rerouted(choose: Choice) -> Choice:
        def _transport_for_url(client: object, url: URL) -> object:
            own = choose(client, url)
            # A mock must not become a request.
            stays = hasattr(own, "is_tethered") or isinstance(own, library.MockTransport)
            return carrier if url.host in (API_HOST, NOWHERE_HOST) and not stays else own

        return _transport_for_url

    for client in (library.Client, library.AsyncClient):
        client._transport_for_url = rerouted(client._transport_for_url)


def _block(socket: ModuleType) -> None:
    """Stops a client that escapes the hook with an address and a key of its own."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host: object, *arguments: object, **keywords: object) -> object:
        if (host.decode() if isinstance(host, bytes) else host) in (API_HOST, NOWHERE_HOST):
            message = "tether has stopped a client that uses neither httpx nor httpx2"
            raise socket.gaierror(socket.EAI_FAIL, message)
        return resolve(host, *arguments, **keywords)

    vars(socket).update(getaddrinfo=getaddrinfo)


_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    "httpx": _reroute,
    "httpx2": _reroute,
    "socket": _block,
}
