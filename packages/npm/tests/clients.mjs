// Other ways to the API, for `tether run`. The argument names one.
// tether-cli/tests/packages runs this, plays the model and counts the requests.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { request } from "node:https";
import { text } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";

const model = "claude-sonnet-5-5";
const body = (content) => ({ model, max_tokens: 1000, messages: [{ role: "user", content }] });
const own = () => new Anthropic({ apiKey: "its-own", baseURL: "https://api.anthropic.com" });
const ask = (client, words) => client.messages.stream(body(words)).finalText();

const scenarios = {
  async undici() {
    const { install, MockAgent, ProxyAgent, setGlobalDispatcher } = await import("undici");
    install();
    assert.equal(await ask(new Anthropic(), "Installed"), "Echo Installed");

    let seen = 0;
    const proxy = createServer().listen(0, "127.0.0.1");
    proxy.on("connect", (_, socket) => {
      socket.on("data", (bytes) => (seen += bytes.length)).on("error", () => {});
      socket.unref().write("HTTP/1.1 200 OK\r\n\r\n");
    });
    await once(proxy.unref(), "listening");
    setGlobalDispatcher(new ProxyAgent(`http://127.0.0.1:${proxy.address().port}`));
    assert.equal(await ask(own(), "Proxied"), "Echo Proxied");
    assert.equal(seen, 0);

    const mock = new MockAgent();
    const messages = { path: "/v1/messages", method: "POST" };
    mock.get("https://api.anthropic.com").intercept(messages).reply(200, "Mocked");
    setGlobalDispatcher(mock);
    const mocked = await fetch("https://api.anthropic.com/v1/messages", { method: "POST" });
    assert.equal(await mocked.text(), "Mocked");
  },

  async https() {
    const sent = request("https://api.anthropic.com/v1/messages", { method: "POST" });
    const [response] = await once(sent.end(JSON.stringify(body("Raw"))), "response");
    assert.match(await text(response), /Echo Raw/);
  },

  async openai() {
    const { default: OpenAI } = await import("openai");
    const completions = new OpenAI().chat.completions;
    const parameters = { type: "object", properties: { a: {}, b: {} } };
    const add = { name: "add", parameters, parse: JSON.parse, function: ({ a, b }) => a + b };
    const loop = { ...body("Add"), tools: [{ type: "function", function: add }], stream: true };
    assert.equal(await completions.runTools(loop).finalContent(), "It is 5");
    assert.equal((await completions.create(body("Hi"))).choices[0].message.content, "Echo Hi");
    await assert.rejects(completions.create({ ...body("Hi"), model: "gpt-4o" }), { status: 404 });
  },

  /** The run's threshold is below what the first reply reports. */
  async threshold() {
    assert.equal(await ask(own(), "One"), "Echo One");
    await assert.rejects(ask(own(), "Two"), /calls stop at 10%/);
  },
};

await scenarios[process.argv[2]]();
