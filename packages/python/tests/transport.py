"""What the transport promises. The argument names a scenario.

tether-cli/tests/packages.rs runs this, plays the model and counts the requests.
"""

import asyncio
import gc
import logging.handlers
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
from pytest import raises

import tether_claude


def request(words):
    messages = [{"role": "user", "content": words}]
    return {"model": "claude-sonnet-5-5", "max_tokens": 1000, "messages": messages}


def ask(client, words):
    return client.messages.create(**request(words)).content[0].text


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def cancels():
    ledger = Path(os.environ["TETHER_HOME"], "ledger.jsonl")
    return ledger.read_text().count('"error":"cancelled"') if ledger.exists() else 0


def children():
    found = subprocess.run(["pgrep", "-P", str(os.getpid())], capture_output=True, check=False)
    return [int(pid) for pid in found.stdout.split()]


async def many_at_once():
    client, words = tether_claude.Anthropic(), ["a", "b", "é\u2028d", "e"]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda word: ask(client, word), words))
    assert answers == [f"Echo {word}" for word in words]
    # In a process group of its own, it gets no Ctrl-C from the terminal.
    assert [os.getpgid(child) == child for child in children()] == [True]

    async def stream(word):
        async with waiting.messages.stream(**request(word)) as events:
            return await events.get_final_text()

    async with tether_claude.AsyncAnthropic() as waiting:
        assert await asyncio.gather(*map(stream, words)) == answers


async def cancelling():
    client = tether_claude.Anthropic()
    with client.messages.stream(**request("Hold")) as stream:
        next(stream.text_stream)
    eventually(lambda: cancels() == 1)

    client.messages.create(**request("Hold"), stream=True)
    gc.collect()
    eventually(lambda: cancels() == 2)

    stream = client.messages.create(**request("Hold"), stream=True)
    os.kill(children()[0], signal.SIGTERM)
    with raises(Exception, match="tether is ending"):
        list(stream)
    eventually(lambda: cancels() == 3)

    client = tether_claude.AsyncAnthropic()
    stream = await client.messages.create(**request("Hold"), stream=True)
    with raises(asyncio.TimeoutError):
        await asyncio.wait_for(drain(stream), 0.1)
    eventually(lambda: cancels() == 4)


async def drain(stream):
    async for _ in stream:
        pass


def errors():
    client = tether_claude.Anthropic(max_retries=1)
    with raises(anthropic.APIStatusError) as overloaded:
        ask(client, "Overloaded")
    assert overloaded.value.status_code == 529
    with raises(anthropic.RateLimitError, match="used up its plan") as limit:
        client.messages.create(**request("Limit"), stream=True)
    assert 3000 < int(limit.value.response.headers["retry-after"]) <= 3600


def overage():
    client = tether_claude.Anthropic()
    assert ask(client, "Overage") == "Billed"
    with raises(anthropic.APIStatusError, match="TETHER_ALLOW_OVERAGE=1") as refused:
        ask(client, "More")
    assert refused.value.status_code == 402
    assert ask(tether_claude.Anthropic(allow_overage=True), "More") == "Echo More"
    os.environ["TETHER_ALLOW_OVERAGE"] = "1"
    with raises(anthropic.APIStatusError, match="usage credits"):
        ask(tether_claude.Anthropic(allow_overage=False), "More")


def headers_and_notices():
    records = logging.handlers.BufferingHandler(100)
    logging.getLogger("tether_claude").addHandler(records)
    os.environ["HTTP_PROXY"] = "http://127.0.0.1:1"
    client = tether_claude.Anthropic()
    del os.environ["HTTP_PROXY"]
    for _ in range(2):
        raw = client.messages.with_raw_response.create(**request("Hi"), extra_body={"novel": 1})
    assert raw.headers["anthropic-ratelimit-unified-5h-utilization"] == "0.25"
    assert raw.headers["tether-route"] == "rewind"
    assert sum("`novel`" in record.getMessage() for record in records.buffer) == 1
    reply = client.beta.messages.create(**request("Betas"), betas=["context-management-2025-06-27"])
    assert "context-management-2025-06-27" in reply.content[0].text


def without_a_request():
    client = tether_claude.Anthropic()
    assert type(client) is anthropic.Anthropic and not children()
    assert any(model.id.startswith("claude-sonnet-") for model in client.models.list())
    with raises(anthropic.NotFoundError, match="has not sent POST /v1/messages/count_tokens"):
        client.messages.count_tokens(model="sonnet", messages=request("Hi")["messages"])
    with raises(anthropic.NotFoundError, match="/v1/files"):
        client.beta.files.upload(file=("a.bin", b"\xff"))
    with raises(anthropic.BadRequestError, match="64 MiB"):
        ask(client, "a" * (64 << 20))
    with raises(anthropic.BadRequestError, match="'soon'"):
        ask(tether_claude.Anthropic(idle_timeout="soon"), "Hi")
    with raises(TypeError, match="'api_key'"):
        tether_claude.Anthropic(api_key="placeholder")

    manual = subprocess.check_output([Path(sys.executable).with_name("tether"), "stdio", "--help"])
    variables = set(re.findall(r"env:\s+TETHER_(\w+)", manual.decode()))
    assert variables == {name.upper() for name in tether_claude.Options.__annotations__}


def lifetime():
    client = tether_claude.Anthropic()
    ask(client, "One")
    os.kill(children()[0], signal.SIGKILL)
    eventually(lambda: not children())
    assert ask(client, "Two") == "Echo Two"
    with ThreadPoolExecutor() as threads:
        # The SDK must not send this again.
        cut = threads.submit(ask, client, "Hold")
        eventually(Path("held").exists)
        client.close()
        assert cut.exception()
    eventually(lambda: not children())
    # This ends with no clean-up, and the runner checks that nothing is left.
    client = tether_claude.Anthropic()
    ask(client, "Three")
    os._exit(0)


if running := globals()[sys.argv[1]]():
    asyncio.run(running)
