"""Adds each `turn` frame to one conversation on Anthropic's SDK, and answers with a `done`.

Its arguments are the tether program and the folder of its package, or two empty words.
"""

import importlib
import json
import os
import sys
from typing import Any


def main() -> None:
    program, package = sys.argv[1:]
    if package:
        os.environ["TETHER_PROGRAM"] = program
        sys.path.insert(0, package)
        client = importlib.import_module("tether_claude").Anthropic()
    else:
        client = importlib.import_module("anthropic").Anthropic(api_key="placeholder")
    request: dict[str, Any] = {}
    history: list[dict[str, Any]] = []
    for line in sys.stdin:
        frame = json.loads(line)
        history += frame["request"].pop("messages")
        request |= frame["request"]
        reply = client.messages.create(**request, messages=history)
        history.append({"role": "assistant", "content": reply.content[0].text})
        print(json.dumps({"id": frame["id"], "done": {"message": history[-1]}}), flush=True)


main()
