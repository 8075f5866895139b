// A second extension, which does what RPC has no command for.

import { isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai/compat";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function helper(pi: ExtensionAPI) {
  pi.registerTool({
    name: "plot",
    label: "Plot",
    description: "Plots a point",
    parameters: {
      type: "object",
      properties: { y: { $ref: "#/$defs/axis" }, x: { $ref: "#/$defs/axis" } },
      $defs: { axis: { type: "number" } },
    },
    execute: async () => ({ content: [{ type: "text", text: "plotted" }], details: {} }),
  });

  pi.on("after_provider_response", ({ headers }, { ui }) => {
    ui.setStatus("headers", JSON.stringify(headers));
  });

  // Calls the model once with these options, and tells what Pi would do next.
  pi.registerCommand("call", {
    handler: async (options, { model, modelRegistry, sessionManager, ui }) => {
      const context = { messages: [{ role: "user", content: "Hi", timestamp: 0 }] };
      const all = { sessionId: sessionManager.getSessionId(), ...JSON.parse(options) };
      const reply = await modelRegistry.streamSimple(model, context, all).result();
      const [compact, retry] = [isContextOverflow(reply), isRetryableAssistantError(reply)];
      ui.setStatus("call", JSON.stringify({ reply, compact, retry }));
    },
  });

  pi.registerCommand("branch", {
    handler: async (_line, context) => {
      const entries = context.sessionManager.getBranch();
      const firstReply = entries.find((entry) => entry.message?.role === "assistant");
      await context.navigateTree(firstReply.id, { summarize: true });
    },
  });
}
