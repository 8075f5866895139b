"""What the transport promises. The argument names a scenario.

tether-cli/tests/packages runs this, plays the model and counts the requests.
"""

import asyncio
import copy
import gc
import logging.handlers
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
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
    assert client.models.retrieve("sonnet").id.startswith("claude-sonnet-")
    with raises(anthropic.NotFoundError, match='no model "gpt"'):
        client.models.retrieve("gpt")
    counted = client.messages.count_tokens(model="sonnet", messages=request("a" * 4000)["messages"])
    assert 1000 <= counted.input_tokens < 1100
    with raises(anthropic.NotFoundError, match="/v1/files"):
        client.beta.files.upload(file=("a.bin", b"\xff"))
    with raises(anthropic.BadRequestError, match="64 MiB"):
        ask(client, "a" * (64 << 20))
    with raises(anthropic.BadRequestError, match="'soon'"):
        ask(tether_claude.Anthropic(idle_timeout="soon"), "Hi")
    with raises(TypeError, match="'api_key'"):
        tether_claude.Anthropic(api_key="placeholder")

    manual = subprocess.check_output([tether_claude.locate(), "stdio", "--help"])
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


def waiting():
    client = tether_claude.Anthropic(wait_for_reset=True, timeout=8)
    assert ask(client, "Full once") == "Slowly"


async def gather():
    client = tether_claude.AsyncAnthropic(timeout=8, max_retries=0)
    calls = [client.messages.create(**request("Full once")) for _ in range(50)]
    Path("full").touch()
    assert {reply.content[0].text for reply in await asyncio.gather(*calls)} == {"Slowly"}


def singles():
    import httpx

    # The SDK here is built on httpx2.
    transport = pickle.loads(pickle.dumps(copy.deepcopy(tether_claude.Transport())))
    answer = httpx.Client(transport=transport).post("http://any/v1/messages", json=request("Q0"))
    assert "Echo Q0" in answer.text
    pickle.dumps(transport)
    del transport, answer
    for number in range(1, 12):
        with tether_claude.Anthropic() as client:
            assert ask(client, f"Q{number}") == f"Echo Q{number}"
    assert len(children()) == 1


def batches():
    batches = tether_claude.Anthropic().messages.batches
    words = {"a": "One", "b": "Hold once", "c": "Full once", "d": "Two"}
    items = [{"custom_id": name, "params": request(it)} for name, it in words.items()]
    with raises(anthropic.BadRequestError, match='item 5: item 1 has the id "a" too'):
        batches.create(requests=[*items, items[0]])

    batch = batches.create(requests=items)
    eventually(lambda: batches.retrieve(batch.id).request_counts.succeeded == 3)
    eventually(Path("held").exists)
    with raises(anthropic.BadRequestError, match="has not ended"):
        batches.delete(batch.id)
    os.kill(children()[0], signal.SIGKILL)
    eventually(lambda: not children())
    eventually(lambda: batches.retrieve(batch.id).processing_status == "ended")
    texts = {it.custom_id: it.result.message.content[0].text for it in batches.results(batch.id)}
    assert texts == {"a": "Echo One", "b": "Echo Hold once", "c": "Slowly", "d": "Echo Two"}

    # The last report is above this threshold, so the batch waits.
    waits = tether_claude.Anthropic(stop_at_utilization=0.1).messages.batches
    second = waits.create(requests=items)
    assert [it.id for it in batches.list(limit=1)] == [second.id, batch.id]
    assert batches.cancel(second.id).cancel_initiated_at
    eventually(lambda: waits.retrieve(second.id).processing_status == "ended")
    assert [it.result.type for it in batches.results(second.id)] == ["canceled"] * 4
    batches.delete(batch.id)
    with raises(anthropic.NotFoundError):
        batches.retrieve(batch.id)


def installed():
    tether_claude.install(no_ledger=True)
    assert ask(anthropic.Anthropic(), "Hi") == "Echo Hi"
    child = Path(__file__).with_name("unchanged.py")
    subprocess.run([sys.executable, child, "child"], check=True)
    assert not Path(os.environ["TETHER_HOME"], "ledger.jsonl").exists()
    tether_claude.install(account="nobody")
    with raises(anthropic.APIStatusError, match="nobody"):
        ask(anthropic.Anthropic(), "Hi")


def forks():
    client = tether_claude.Anthropic()
    first = threading.Thread(target=ask, args=(client, "First"))
    first.start()
    # Until then the SDK imports modules, and a fork within an import hangs in Python itself.
    eventually(children)
    workers = [fork(lambda: ask(client, "Worker") == "Echo Worker") for _ in range(3)]
    first.join()
    assert [os.waitpid(worker, 0)[1] for worker in workers] == [0, 0, 0]

    # This worker lives until its pipe closes, and must not keep the child alive meanwhile.
    [child], (reading, writing) = children(), os.pipe()
    stream = client.messages.create(**request("Hold"), stream=True)
    worker = fork(lambda: os.close(writing) or not os.read(reading, 1))
    client.close()
    eventually(lambda: child not in children())
    os.close(writing)
    assert os.waitpid(worker, 0)[1] == 0 and stream


def typed_responses():
    """The SDK checks each response against its own types."""
    client = tether_claude.Anthropic()
    client._strict_response_validation = True
    for api in client, client.beta:
        api.messages.create(**request("Hi"))
        with api.messages.stream(**request("Hi")) as events:
            events.until_done()
        api.messages.count_tokens(model="sonnet", messages=request("Hi")["messages"])

        batches = api.messages.batches
        batch = batches.create(requests=[{"custom_id": "a", "params": request("Hi")}])
        eventually(lambda batch=batch, batches=batches: batches.retrieve(batch.id).ended_at)
        assert [result.result.type for result in batches.results(batch.id)] == ["succeeded"]
        assert [listed.id for listed in batches.list()] == [batch.id]
        assert batches.delete(batch.id).message_batch_id == batch.id

    first, second, *_ = every = client.models.list().data
    assert {model.lifecycle for model in every} == {"active"}
    assert client.beta.models.list(limit=1, after_id=first.id).data[0].id == second.id
    assert client.models.list(lifecycle=["retired", "deprecated"]).data == []
    assert client.models.retrieve("claude-opus-4-6[1m]").max_input_tokens == 1_000_000
    assert client.models.retrieve("claude-sonnet-4-5").lifecycle == "retired"


def fork(work):
    return os.fork() or sys.exit(not work())


if running := globals()[sys.argv[1]]():
    asyncio.run(running)
