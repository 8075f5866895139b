"""A tool loop, a stream and typed output on each framework. The argument names one.

tether-cli/tests/packages runs this, plays the model and counts the requests.
"""

import asyncio
import re
import sys
from pathlib import Path

from pydantic import BaseModel

import tether_claude

MODEL = "claude-sonnet-5-5"


class Knot(BaseModel):
    name: str


def add(a: int, b: int) -> str:
    """Adds two numbers."""
    return str(a + b)


def from_the_manual(framework, **names):
    manual = Path(__file__).parents[3].joinpath("docs/packages.md").read_text()
    line = re.search(rf"^\| {framework} \| `(.*?)`", manual, re.MULTILINE)[1]
    return eval(line, {"tether_claude": tether_claude, **names})


def python_sdk():
    from anthropic import beta_tool

    client, tool = tether_claude.Anthropic(), beta_tool(add)
    request = {"model": MODEL, "max_tokens": 1000}
    history = [{"role": "user", "content": "Add"}]
    runner = client.beta.messages.tool_runner(**request, tools=[tool], messages=list(history))
    for reply in runner:
        history.append({"role": "assistant", "content": reply.content})
        if results := runner.generate_tool_call_response():
            history.append(results)
    assert reply.content[0].text == "It is 5", reply

    history.append({"role": "user", "content": "Thanks"})
    with client.beta.messages.stream(**request, tools=[tool.to_dict()], messages=history) as stream:
        assert "".join(stream.text_stream) == "Echo Thanks"
        assert stream.response.headers["tether-route"] == "append"

    question = [{"role": "user", "content": "Name a knot"}]
    typed = client.messages.parse(**request, messages=question, output_format=Knot)
    assert typed.parsed_output == Knot(name="bowline")


async def pydantic_ai():
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model = from_the_manual(
        "Pydantic AI", AnthropicModel=AnthropicModel, AnthropicProvider=AnthropicProvider
    )
    agent = Agent(model, tools=[add])
    first = await agent.run("Add")
    assert first.output == "It is 5"
    async with agent.run_stream("Thanks", message_history=first.all_messages()) as stream:
        assert "".join([text async for text in stream.stream_text(delta=True)]) == "Echo Thanks"
    typed = await Agent(model, output_type=Knot).run("Name a knot")
    assert typed.output == Knot(name="bowline")


def langchain():
    from langchain_anthropic import ChatAnthropic
    from langchain_core.messages import HumanMessage
    from langchain_core.tools import tool

    model = from_the_manual("LangChain", ChatAnthropic=ChatAnthropic)
    adder = tool(add)
    agent, history = model.bind_tools([adder]), [HumanMessage("Add")]
    history.append(agent.invoke(history))
    history += [adder.invoke(call) for call in history[-1].tool_calls]
    history.append(agent.invoke(history))
    assert history[-1].text == "It is 5"
    chunks = agent.stream([*history, HumanMessage("Thanks")])
    assert "".join(chunk.text for chunk in chunks) == "Echo Thanks"
    typed = model.with_structured_output(Knot, method="json_schema").ainvoke("Name a knot")
    assert asyncio.run(typed) == Knot(name="bowline")
    assert model.get_num_tokens_from_messages([HumanMessage("word " * 400)]) > 400


if running := globals()[sys.argv[1]]():
    asyncio.run(running)
