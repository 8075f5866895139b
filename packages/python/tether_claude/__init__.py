"""Anthropic's own clients, on the official Claude Code CLI and your own login."""

from collections.abc import Mapping
from typing import Any

import anthropic
import httpx2
from typing_extensions import Unpack

from ._options import Options
from ._transport import AsyncTransport, Transport

__all__ = ["Anthropic", "AsyncAnthropic", "AsyncTransport", "Options", "Transport"]

# With a key of its own, the SDK looks for no credentials. No name under .invalid resolves.
_NOWHERE = {"api_key": "none", "base_url": "http://tether.invalid"}


class _Keywords(Options, total=False):
    timeout: float | httpx2.Timeout | None
    max_retries: int
    default_headers: Mapping[str, str]


def _split(keywords: _Keywords) -> tuple[dict[str, Any], dict[str, Any]]:
    """tether's options, and the SDK's arguments."""
    options: dict[str, Any] = dict(keywords)
    sdks = _Keywords.__optional_keys__ - Options.__optional_keys__
    return options, {name: options.pop(name) for name in sdks if name in options} | _NOWHERE


def Anthropic(**keywords: Unpack[_Keywords]) -> anthropic.Anthropic:
    """The official client. Keep it, and Claude Code stays warm; it can serve many threads."""
    options, arguments = _split(keywords)
    http_client = httpx2.Client(transport=Transport(**options))
    return anthropic.Anthropic(http_client=http_client, **arguments)


def AsyncAnthropic(**keywords: Unpack[_Keywords]) -> anthropic.AsyncAnthropic:
    """The official client for asyncio. Keep it, and Claude Code stays warm."""
    options, arguments = _split(keywords)
    http_client = httpx2.AsyncClient(transport=AsyncTransport(**options))
    return anthropic.AsyncAnthropic(http_client=http_client, **arguments)
