// A second extension, which does what RPC has no command for.

import {
  complete,
  completeSimple,
  isContextOverflow,
  isRetryableAssistantError,
} from "@earendil-works/pi-ai/compat";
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

  pi.registerVirtualModel?.({
    provider: "router",
    id: "auto",
    name: "Auto",
    route: (_request, { modelRegistry }) => ({
      model: modelRegistry.find("tether", "claude-sonnet-5-5"),
      thinkingLevel: "off",
    }),
  });

  pi.on("after_provider_response", ({ headers }, { ui }) => {
    ui.setStatus("headers", JSON.stringify(headers));
  });

  // Calls the model once with these options, and tells what Pi would do next.
  pi.registerCommand("call", {
    handler: async (options, { model, modelRegistry, sessionManager, ui }) => {
      const context = { messages: [{ role: "user", content: "Hi", timestamp: 0 }] };
      const all = { sessionId: sessionManager.getSessionId(), ...JSON.parse(options) };
      // An agent's own loop has this hook.
      all.onPayload &&= () => undefined;
      const reply = await modelRegistry.streamSimple(model, context, all).result();
      const [compact, retry] = [isContextOverflow(reply), isRetryableAssistantError(reply)];
      ui.setStatus("call", JSON.stringify({ reply, compact, retry }));
    },
  });

  // Asks through one of pi-ai's own functions, with a tool and under the session's id.
  pi.registerCommand("aside", {
    handler: async (name, { model, sessionManager, ui }) => {
      const tools = [{ name: "verdict", description: "Judges", parameters: { type: "object" } }];
      const context = { tools, messages: [{ role: "user", content: "Judge", timestamp: 0 }] };
      const options = { sessionId: sessionManager.getSessionId() };
      const reply = await { complete, completeSimple }[name](model, context, options);
      ui.notify(reply.errorMessage ?? reply.stopReason);
    },
  });

  pi.registerCommand("tools", { handler: async (names) => pi.setActiveTools(names.split(" ")) });
  pi.registerCommand("again", { handler: (_line, context) => context.reload() });

  pi.registerCommand("branch", {
    handler: async (_line, context) => {
      const entries = context.sessionManager.getBranch();
      const firstReply = entries.find((entry) => entry.message?.role === "assistant");
      await context.navigateTree(firstReply.id, { summarize: true });
    },
  });
}
