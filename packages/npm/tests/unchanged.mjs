// A program that knows nothing of tether, for `tether run`.
// tether-cli/tests/packages runs this, plays the model and counts the requests.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import dns from "node:dns";
import { once } from "node:events";
import { createServer } from "node:http";
import { promisify } from "node:util";
import { createAnthropic } from "@ai-sdk/anthropic";
import Anthropic from "@anthropic-ai/sdk";
import { generateText } from "ai";

const model = "claude-sonnet-5-5";
const request = (content) => ({ model, max_tokens: 1000, messages: [{ role: "user", content }] });

assert.equal(await new Anthropic().messages.stream(request("Hi")).finalText(), "Echo Hi");
if (process.argv[2] !== "child") {
  assert.equal(globalThis.mark, "own");
  assert(!Object.values(process.env).includes("the-users-key"));
  const own = new Anthropic({ apiKey: "its-own", baseURL: "https://api.anthropic.com" });
  assert.equal((await own.messages.create(request("Own"))).content[0].text, "Echo Own");
  const { text } = await generateText({ model: createAnthropic()(model), prompt: "Vercel" });
  assert.equal(text, "Echo Vercel");
  execFileSync(process.execPath, [process.argv[1], "child"], { stdio: "inherit" });

  const server = createServer((_, response) => response.end("elsewhere")).listen(0, "127.0.0.1");
  await once(server, "listening");
  assert.equal(
    await (await fetch(`http://127.0.0.1:${server.address().port}`)).text(),
    "elsewhere",
  );
  server.close();
  await assert.rejects(
    promisify((done) => dns.lookup("tether.invalid", done))(),
    /tether has stopped a client/,
  );
}
