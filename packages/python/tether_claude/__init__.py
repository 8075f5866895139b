"""Anthropic's own clients, on the official Claude Code CLI and your own login."""

import json
import os
import subprocess
from collections.abc import Mapping
from typing import Any

import anthropic
from typing_extensions import Unpack

from ._child import locate
from ._hook import NOWHERE_HOST, hook
from ._options import Options, as_variables
from ._transport import AsyncTransport, Transport, library

__all__ = ["Anthropic", "AsyncAnthropic", "AsyncTransport", "Options", "Transport", "install"]

_DEFAULTS = {
    # With a key of its own, the SDK looks for no credentials.
    "api_key": "none",
    "base_url": f"https://{NOWHERE_HOST}",
    # With its own default, the SDK refuses a large `max_tokens` unless the call streams. tether
    # always streams from the service, and notices a stall by itself.
    "timeout": 3600.0,
}


class _Keywords(Options, total=False):
    timeout: float | anthropic.Timeout | None
    max_retries: int
    default_headers: Mapping[str, str]


def _split(keywords: _Keywords) -> tuple[dict[str, Any], dict[str, Any]]:
    """tether's options, and the SDK's arguments."""
    options: dict[str, Any] = dict(keywords)
    sdks = _Keywords.__optional_keys__ - Options.__optional_keys__
    return options, _DEFAULTS | {name: options.pop(name) for name in sdks if name in options}


def Anthropic(**keywords: Unpack[_Keywords]) -> anthropic.Anthropic:
    """The official client. It can serve many threads."""
    options, arguments = _split(keywords)
    http_client = library.Client(transport=Transport(**options))
    return anthropic.Anthropic(http_client=http_client, **arguments)


def AsyncAnthropic(**keywords: Unpack[_Keywords]) -> anthropic.AsyncAnthropic:
    """The official client for asyncio or trio."""
    options, arguments = _split(keywords)
    http_client = library.AsyncClient(transport=AsyncTransport(**options))
    return anthropic.AsyncAnthropic(http_client=http_client, **arguments)


def install(**options: Unpack[Options]) -> None:
    """Does for this program and its later children what `tether run` does.

    Call it before any client is made. A later call changes the options that it names.
    """
    asked = subprocess.run(
        [locate(), "run", "--print-variables"],
        env=os.environ | as_variables(options),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if asked.returncode:
        raise ValueError(f"tether would not start: {asked.stderr.decode(errors='replace').strip()}")
    for name, value in json.loads(asked.stdout).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    hook()
