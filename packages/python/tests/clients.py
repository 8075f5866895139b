"""Other ways to the API, for `tether run`. The argument names one.

tether-cli/tests/packages runs this, plays the model and counts the requests.
"""

import asyncio
import json
import os
import sys

MODEL = "claude-sonnet-5-5"


def body(words):
    return {"model": MODEL, "max_tokens": 1000, "messages": [{"role": "user", "content": words}]}


def add(a: int, b: int) -> str:
    """Adds two numbers."""
    return str(a + b)


def addresses():
    origins = "https://api.anthropic.com", os.environ["ANTHROPIC_BASE_URL"]
    return [f"{origin}/v1/messages" for origin in origins]


def with_requests():
    import requests

    whole, streamed = addresses()
    assert requests.post(whole, json=body("Hi")).json()["content"][0]["text"] == "Echo Hi"
    with requests.post(streamed, json={**body("Hi"), "stream": True}, stream=True) as response:
        assert b"event: message_stop" in list(response.iter_lines())


async def with_aiohttp():
    import aiohttp

    whole, streamed = addresses()
    async with aiohttp.ClientSession() as session:
        async with session.post(whole, json=body("Hi")) as response:
            assert (await response.json())["content"][0]["text"] == "Echo Hi"
        async with session.post(streamed, json={**body("Hi"), "stream": True}) as response:
            assert b"event: message_stop\n" in [line async for line in response.content]


def with_trio():
    import anthropic
    import trio

    async def ask():
        client = anthropic.AsyncAnthropic()
        assert (await client.messages.create(**body("Hi"))).content[0].text == "Echo Hi"
        async with client.messages.stream(**body("Again")) as events:
            assert await events.get_final_text() == "Echo Again"

    trio.run(ask)


def with_openai():
    import openai
    from pytest import raises

    create, request = openai.OpenAI().chat.completions.create, body("Add")
    request["tools"] = [{"type": "function", "function": {"name": "add"}}]
    message = create(**request).choices[0].message
    [call] = message.tool_calls
    result = add(**json.loads(call.function.arguments))
    request["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    chunks = create(**request, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "It is 5"
    with raises(openai.NotFoundError):
        create(**{**request, "model": "gpt-4o"})


async def with_openai_agents():
    import agents

    agents.set_default_openai_api("chat_completions")
    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="Adder", model=MODEL, tools=[agents.function_tool(add)])
    assert (await agents.Runner.run(agent, "Add")).final_output == "It is 5"


def threshold():
    """The run's threshold is below what the first reply reports."""
    import anthropic
    from pytest import raises

    own = anthropic.Anthropic(api_key="its-own", base_url="https://api.anthropic.com")
    assert own.messages.create(**body("One")).content[0].text == "Echo One"
    with raises(anthropic.APIStatusError, match="calls stop at 10%"):
        own.messages.create(**body("Two"))


if __name__ == "__main__" and (running := globals()[sys.argv[1]]()):
    asyncio.run(running)
