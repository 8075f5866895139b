// Adds each `turn` frame to one conversation on Anthropic's SDK, and answers with a `done`.
// Arguments: the tether program and its package, or two empty words, and the folder of the SDK.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [program, ours, folder] = process.argv.slice(2);
const { Anthropic } = createRequire(`${folder}/`)("@anthropic-ai/sdk");
if (program) process.env.TETHER_PROGRAM = program;
const fetch = ours ? (await import(ours)).createFetch() : undefined;
const client = new Anthropic({ fetch, apiKey: "placeholder" });

const request = {};
/** @type {object[]} */
const messages = [];
for await (const line of createInterface({ input: process.stdin })) {
  const { id, request: news } = JSON.parse(line);
  messages.push(...news.messages);
  const reply = await client.messages.create(Object.assign(request, news, { messages }));
  messages.push({ role: "assistant", content: reply.content[0].text });
  console.log(JSON.stringify({ id, done: { message: messages.at(-1) } }));
}
