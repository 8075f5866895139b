// A tool loop, a stream and typed output on each framework. The argument names one.
// tether-cli/tests/packages runs this, plays the model and counts the requests.

import assert from "node:assert/strict";
import { createAnthropic } from "@ai-sdk/anthropic";
import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { zodOutputFormat } from "@anthropic-ai/sdk/helpers/zod";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { createFetch } from "tether-claude";
import { z } from "zod";

const MODEL = "claude-sonnet-5-5";
const Knot = z.object({ name: z.string() });
const adding = { description: "Adds", inputSchema: z.object({ a: z.number(), b: z.number() }) };
const add = ({ a, b }) => String(a + b);
const user = (content) => ({ role: "user", content });
const settings = { fetch: createFetch(), apiKey: "none" };

const scenarios = {
  async typescript_sdk() {
    const client = new Anthropic(settings);
    const request = { model: MODEL, max_tokens: 1000 };
    const tools = [betaZodTool({ name: "add", ...adding, run: add })];
    const runner = client.beta.messages.toolRunner({ ...request, tools, messages: [user("Add")] });
    assert.equal((await runner).content[0].text, "It is 5");

    const messages = [...runner.params.messages, user("Thanks")];
    const stream = client.beta.messages.stream({ ...request, tools, messages });
    assert.equal(await stream.finalText(), "Echo Thanks");

    const output_config = { format: zodOutputFormat(Knot) };
    const question = { ...request, output_config, messages: [user("Name a knot")] };
    assert.deepEqual((await client.messages.parse(question)).parsed_output, { name: "bowline" });
  },

  async vercel_ai() {
    const model = createAnthropic(settings)(MODEL);
    const agent = { model, tools: { add: tool({ ...adding, execute: add }) } };
    const first = await generateText({ ...agent, stopWhen: stepCountIs(5), prompt: "Add" });
    assert.equal(first.text, "It is 5");

    const messages = [user("Add"), ...first.responseMessages, user("Thanks")];
    const texts = await Array.fromAsync(streamText({ ...agent, messages }).textStream);
    assert.equal(texts.join(""), "Echo Thanks");

    const output = Output.object({ schema: Knot });
    const typed = await generateText({ model, output, prompt: "Name a knot" });
    assert.deepEqual(typed.output, { name: "bowline" });
  },

  async vercel_limit() {
    const model = createAnthropic(settings)(MODEL);
    await assert.rejects(generateText({ model, prompt: "Limit" }), /used up its plan/);
  },
};

await scenarios[process.argv[2]]();
