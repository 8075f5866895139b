"""Sends what a program addresses to Anthropic's API through tether.

`tether run` loads this as each Python starts, so it imports a module only once the program has.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.abc import Loader
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

API_HOST = "api.anthropic.com"
# No name under .invalid resolves.
NOWHERE_HOST = "tether.invalid"
HOSTS = (API_HOST, NOWHERE_HOST)

# The HTTP libraries that are patched. `_libraries` has a function for each.
_LIBRARIES = {"httpx", "httpx2", "httpcore", "httpcore2", "requests", "aiohttp"}
_TOX = "tox.tox_env.api"
_PATCHED = {"socket", _TOX, *_LIBRARIES}


def hook() -> None:
    for name in _PATCHED & sys.modules.keys():
        _patch(sys.modules[name])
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
        if name not in _PATCHED or name in self._finding:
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
        _patch(sys.modules[name])


def _patch(module: ModuleType) -> None:
    # A second patch would lie above any mock that has come since.
    if vars(module).get("_is_tethered"):
        return
    vars(module).update(_is_tethered=True)
    if module.__name__ == "socket":
        _block(module)
    elif module.__name__ == _TOX:
        _pass_through_tox(module)
    else:
        from . import _libraries

        getattr(_libraries, f"hook_{module.__name__.rstrip('2')}")(module)


def _block(socket: ModuleType) -> None:
    """Stops a client that escapes the hook with an address and a key of its own."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host: object, *arguments: object, **keywords: object) -> object:
        if (host.decode() if isinstance(host, bytes) else host) in HOSTS:
            message = "tether has stopped a client that uses none of httpx, requests and aiohttp"
            raise socket.gaierror(socket.EAI_FAIL, message)
        return resolve(host, *arguments, **keywords)

    vars(socket).update(getaddrinfo=getaddrinfo)


def _pass_through_tox(api: ModuleType) -> None:
    """Gives each task the run's variables, whatever its own `pass_env` and `set_env` say."""
    import json
    import os

    run = os.environ.get("TETHER_RUNS", "").split(os.pathsep)[0]
    if not run:
        return  # The program has cleared its environment, so there is nothing to pass on.
    with open(os.path.join(run, "variables.json"), encoding="utf-8") as stored:
        names = {*json.load(stored), *os.environ.get("TETHER_CARRIED", "").split(",")}
    ours = {key: it for key, it in os.environ.items() if key in names or key.startswith("TETHER_")}
    filtered, hooks = api.ToxEnv.environment_variables.fget, os.path.join(run, "python")

    def environment_variables(environment: object) -> dict[str, str]:
        variables: dict[str, str] = filtered(environment)
        variables.update({**ours, **variables})
        others = [it for it in variables.get("PYTHONPATH", "").split(os.pathsep) if it]
        variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([hooks, *others]))
        return variables

    api.ToxEnv.environment_variables = property(environment_variables)
