// A program for bundlers to take in.

import Anthropic from "@anthropic-ai/sdk";
import { createFetch } from "tether-claude";

new Anthropic({ fetch: createFetch(), apiKey: "none" }).messages
  .create({ model: "sonnet", max_tokens: 1000, messages: [{ role: "user", content: "Bundled" }] })
  .then((reply) => console.log(reply.content[0].text));
