"""Sends each `turn` frame through langchain-claude-cli, and answers with a `done`.

Its first argument is the Claude Code program.
"""

import importlib
import json
import sys
import warnings
from typing import Any


def content(blocks: list[dict[str, Any]]) -> str | list[dict[str, Any]]:
    """A lone text is a string, as in the replies by which the model knows a session."""
    return blocks[0]["text"] if len(blocks) == 1 else blocks


def main() -> None:
    warnings.simplefilter("ignore")
    # Only the benchmarks install it, so the type checker cannot see it.
    chat = importlib.import_module("langchain_claude_cli").ChatClaudeCli
    model = None
    for line in sys.stdin:
        frame = json.loads(line)
        request = frame["request"]
        model = model or chat(model=request["model"], cli_path=sys.argv[1], auth="inherit")
        history = [
            (message["role"], content(message["content"])) for message in request["messages"]
        ]
        reply = model.invoke([("system", request["system"]), *history])
        done = {"message": {"role": "assistant", "content": reply.text}}
        print(json.dumps({"id": frame["id"], "done": done}), flush=True)


main()
