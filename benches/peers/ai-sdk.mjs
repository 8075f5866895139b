// Sends each `turn` frame through ai-sdk-provider-claude-code, and answers with a `done`.
// Arguments: the Claude Code program, and the folder in which the provider is installed.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

/** @typedef {{text: string, cache_control?: object}} Block */
/** @typedef {{role: string, content: Block[]}} Message */
/** @typedef {{model: string, system: string | Block[], messages: Message[]}} Body */

const [claude, folder] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { generateText } = await import(require.resolve("ai"));
const { claudeCode } = await import(require.resolve("ai-sdk-provider-claude-code"));

/** @param {Block} block */
const part = ({ text, cache_control }) => ({
  type: "text",
  text,
  providerOptions: cache_control && { anthropic: { cacheControl: cache_control } },
});

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {{id: number, request: Body}} */
  const { id, request } = JSON.parse(line);
  const { system, messages } = request;
  const model = claudeCode(request.model, {
    pathToClaudeCodeExecutable: claude,
    env: { ...process.env },
    systemPrompt: typeof system === "string" ? system : system.map((block) => block.text),
    tools: [],
    logger: false,
  });
  const { text } = await generateText({
    model,
    messages: messages.map(({ role, content }) => ({ role, content: content.map(part) })),
  });
  console.log(JSON.stringify({ id, done: { message: { role: "assistant", content: text } } }));
}
