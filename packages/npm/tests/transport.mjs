// What the transport promises. The argument names a scenario.
// tether-cli/tests/packages runs this, plays the model and counts the requests.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { createFetch, install } from "tether-claude";

const connect = (options, maxRetries = 2) =>
  new Anthropic({ fetch: createFetch(options), apiKey: "none", maxRetries });
const request = (content) => ({
  model: "claude-sonnet-5-5",
  max_tokens: 1000,
  messages: [{ role: "user", content }],
});
const ask = async (client, words) => (await client.messages.create(request(words))).content[0].text;

async function eventually(holds) {
  for (const deadline = Date.now() + 60_000; !holds(); await sleep(20)) {
    assert(Date.now() < deadline, String(holds));
  }
}

function cancels() {
  const ledger = `${process.env.TETHER_HOME}/ledger.jsonl`;
  const text = existsSync(ledger) ? readFileSync(ledger, "utf8") : "";
  return text.split('"error":"cancelled"').length - 1;
}

function children() {
  const found = spawnSync("pgrep", ["-P", String(process.pid)], { encoding: "utf8" });
  return found.stdout.split("\n").filter(Boolean).map(Number);
}

const scenarios = {
  async many_at_once() {
    const [client, words] = [connect(), ["a", "b", "é\u2028d", "e"]];
    const plain = words.map((word) => ask(client, word));
    const streamed = words.map((word) => client.messages.stream(request(word)).finalText());
    const expected = [...words, ...words].map((word) => `Echo ${word}`);
    assert.deepEqual(await Promise.all([...plain, ...streamed]), expected);
    const [child, ...others] = children();
    assert.deepEqual(others, []);
    // In a process group of its own, it gets no Ctrl-C from the terminal.
    process.kill(-child, 0);
  },

  async cancelling() {
    const client = connect();
    const held = { ...request("Hold"), stream: true };
    for await (const _ of await client.messages.create(held)) break;
    await eventually(() => cancels() === 1);

    const controller = new AbortController();
    const stream = client.messages.stream(request("Hold"), { signal: controller.signal });
    stream.on("text", () => controller.abort());
    await assert.rejects(stream.done(), Anthropic.APIUserAbortError);
    await eventually(() => cancels() === 2);

    await (await client.messages.create(held).asResponse()).body.cancel();
    await eventually(() => cancels() === 3);

    const response = await client.messages.create(held).asResponse();
    process.kill(children()[0], "SIGTERM");
    await assert.rejects(response.text(), /tether has ended/);
  },

  async errors() {
    const client = connect({}, 1);
    await assert.rejects(ask(client, "Overloaded"), { status: 529 });
    const limit = await client.messages
      .stream(request("Limit"))
      .done()
      .catch((error) => error);
    assert(limit instanceof Anthropic.RateLimitError, limit);
    assert(Number(limit.headers.get("retry-after")) > 3000);
  },

  async overage() {
    const client = connect();
    assert.equal(await ask(client, "Overage"), "Billed");
    await assert.rejects(ask(client, "More"), { status: 402, message: /TETHER_ALLOW_OVERAGE=1/ });
    assert.equal(await ask(connect({ allowOverage: true }), "More"), "Echo More");
    process.env.TETHER_ALLOW_OVERAGE = "1";
    await assert.rejects(ask(connect({ allowOverage: false }), "More"), { status: 402 });
  },

  async headers_and_notices() {
    const warnings = [];
    process.on("warning", (warning) => warnings.push(warning.message));
    const client = connect();
    const send = () => client.messages.create({ ...request("Hi"), novel: 1 }).withResponse();
    await send();
    const { headers } = (await send()).response;
    assert.equal(headers.get("anthropic-ratelimit-unified-5h-utilization"), "0.25");
    assert.equal(headers.get("tether-route"), "rewind");
    const betas = ["context-management-2025-06-27"];
    const reply = await client.beta.messages.create({ ...request("Betas"), betas });
    assert(reply.content[0].text.includes(betas[0]));
    assert.equal(warnings.filter((text) => text.includes("`novel`")).length, 1);
  },

  async without_a_request() {
    const client = connect();
    assert.deepEqual(children(), []);
    assert((await client.models.list()).data.some(({ id }) => id.startsWith("claude-sonnet-")));
    assert.match((await client.models.retrieve("sonnet")).id, /^claude-sonnet-/);
    const { input_tokens } = await client.messages.countTokens(request("a".repeat(4000)));
    assert(input_tokens >= 1000 && input_tokens < 1100, String(input_tokens));
    await assert.rejects(ask(client, "a".repeat(64 << 20)), { status: 400, message: /64 MiB/ });
    await assert.rejects(ask(connect({ idleTimeout: "soon" }), "Hi"), /'soon'/);
    assert.throws(() => createFetch({ allow_overage: true }), /no option "allow_overage"/);

    const program = `${import.meta.dirname}/node_modules/.bin/tether`;
    const manual = execFileSync(program, ["stdio", "--help"], { encoding: "utf8" });
    const variables = [...manual.matchAll(/env:\s+TETHER_(\w+)/g)].map(([, name]) => name);
    const camel = (name) => name.toLowerCase().replace(/_(.)/g, (_, first) => first.toUpperCase());
    assert(variables.length > 10);
    createFetch(Object.fromEntries(variables.map((name) => [camel(name), ""])));
  },

  // The SDK's timer ends while the reply comes.
  async waiting() {
    const client = connect({ waitForReset: true }).withOptions({ timeout: 8000 });
    assert.equal(await ask(client, "Full once"), "Slowly");
  },

  async singles() {
    for (let number = 0; number < 12; number++) {
      const fetch = createFetch();
      assert.equal(
        await ask(new Anthropic({ fetch, apiKey: "none" }), `Q${number}`),
        `Echo Q${number}`,
      );
      fetch.close();
    }
  },

  async batches() {
    const { batches } = connect().messages;
    const words = ["One", "Hold once", "Full once", "Two"];
    const requests = words.map((word, index) => ({ custom_id: `${index}`, params: request(word) }));
    const { id } = await batches.create({ requests });
    const until = async (holds) => {
      while (!holds(await batches.retrieve(id))) await sleep(20);
    };
    await until((batch) => batch.request_counts.succeeded === 3 && existsSync("held"));
    process.kill(children()[0], "SIGKILL");
    await eventually(() => children().length === 0);
    await until((batch) => batch.processing_status === "ended");
    const texts = [];
    for await (const { custom_id, result } of await batches.results(id)) {
      texts[custom_id] = result.message.content[0].text;
    }
    assert.deepEqual(texts, ["Echo One", "Echo Hold once", "Slowly", "Echo Two"]);
  },

  async installed() {
    install({ noLedger: true });
    assert.equal(await ask(new Anthropic(), "Hi"), "Echo Hi");
    const child = [`${import.meta.dirname}/unchanged.mjs`, "child"];
    execFileSync(process.execPath, child, { env: process.env });
    assert(!existsSync(`${process.env.TETHER_HOME}/ledger.jsonl`));
    install({ account: "nobody" });
    await assert.rejects(ask(new Anthropic(), "Hi"), /nobody/);
  },

  async lifetime() {
    const fetch = createFetch();
    const client = new Anthropic({ fetch, apiKey: "none" });
    await ask(client, "One");
    process.kill(children()[0], "SIGKILL");
    await eventually(() => children().length === 0);
    assert.equal(await ask(client, "Two"), "Echo Two");
    // The SDK must not send this again.
    const cut = assert.rejects(ask(client, "Hold"), { status: 400, message: /closed/ });
    await eventually(() => existsSync("held"));
    fetch.close();
    await cut;
    await eventually(() => children().length === 0);
    // This ends with no clean-up, and the runner checks that nothing is left.
    await ask(client, "Three");
    process.exit(0);
  },
};

await scenarios[process.argv[2]]();
