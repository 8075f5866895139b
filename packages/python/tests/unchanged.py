"""Programs that know nothing of tether, for `tether run`. The argument names one.

The tests of tether-cli run this, play the model and count the requests.
"""

import asyncio
import os
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import HTTPServer, SimpleHTTPRequestHandler

MODEL = "claude-sonnet-5-5"


def user(words):
    return [{"role": "user", "content": words}]


def ask(client, words):
    return client.messages.create(model=MODEL, max_tokens=1000, messages=user(words))


def sdk():
    import anthropic
    import httpx
    from pytest import raises

    import sitecustomize

    assert sitecustomize.MARK == "own"
    assert "the-users-key" not in os.environ.values()
    os.chdir("own")
    assert ask(anthropic.Anthropic(), "Plain").content[0].text == "Echo Plain"
    assert asyncio.run(ask(anthropic.AsyncAnthropic(), "Async")).content[0].text == "Echo Async"
    own = anthropic.Anthropic(api_key="its-own", base_url="https://api.anthropic.com")
    assert ask(own, "Own").content[0].text == "Echo Own"
    body = {"model": MODEL, "messages": user("Raw")}
    assert "Echo Raw" in httpx.post("https://api.anthropic.com/v1/messages", json=body).text
    subprocess.run(["sh", "-c", '"$0" "$1" child', sys.executable, __file__], check=True)

    server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert "MARK" in httpx.get(f"http://127.0.0.1:{server.server_port}/sitecustomize.py").text
    mocked = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(204)))
    assert mocked.post("https://api.anthropic.com/v1/messages", json=body).status_code == 204
    with raises(urllib.error.URLError, match="tether has stopped a client"):
        urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"])


def child():
    import anthropic

    assert ask(anthropic.Anthropic(), "Child").content[0].text == "Echo Child"


async def litellm():
    from litellm import acompletion, completion

    request = {"model": f"anthropic/{MODEL}", "messages": user("Hi")}
    assert completion(**request).choices[0].message.content == "Echo Hi"
    assert (await acompletion(**request)).choices[0].message.content == "Echo Hi"
    chunks = list(completion(**request, stream=True))
    chunks += [chunk async for chunk in await acompletion(**request, stream=True)]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Echo Hi" * 2


def crewai():
    from crewai import Agent, Crew, Task

    agent = Agent(role="Sailor", goal="Know knots", backstory="At sea", llm=f"anthropic/{MODEL}")
    task = Task(description="Name a hitch", expected_output="A name", agent=agent)
    assert "Name a hitch" in Crew(agents=[agent], tasks=[task]).kickoff().raw


async def llama_index():
    from llama_index.llms.anthropic import Anthropic

    model = Anthropic(model="claude-haiku-4-5")
    assert model.complete("Hi").text == "Echo Hi"
    assert (await model.acomplete("Async")).text == "Echo Async"
    assert len(model.tokenizer.encode("word " * 400)) > 400


def inspect_ai():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import get_model
    from inspect_ai.scorer import includes

    samples = [Sample(input=word, target=f"Echo {word}") for word in ("one", "two", "three")]
    task = Task(dataset=samples, scorer=includes())
    [log] = eval(task, model=f"anthropic/{MODEL}", display="none")
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert asyncio.run(get_model(f"anthropic/{MODEL}").count_tokens("word " * 400)) > 400


def lm_eval():
    from datasets import Dataset
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    words = Dataset.from_list([{"word": word} for word in ("one", "two", "three")])
    task = {
        "task": "echo",
        "custom_dataset": lambda **_: {"test": words},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{word}}",
        "doc_to_target": "Echo {{word}}",
        "generation_kwargs": {"until": ["END"]},
        "metric_list": [{"metric": "exact_match"}],
    }
    # One call at a time goes through requests, and several through aiohttp.
    for at_once in (1, 2):
        report = simple_evaluate(
            "anthropic-chat-completions",
            {"model": "claude-haiku-4-5", "num_concurrent": at_once},
            tasks=[dict(task)],
            task_manager=TaskManager(include_defaults=False),
            apply_chat_template=True,
        )
        assert report["results"]["echo"]["exact_match,none"] == 1


if running := globals()[sys.argv[1]]():
    asyncio.run(running)
