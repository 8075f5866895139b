// What Pi's record of a conversation says.

import { PROVIDER } from "./frames.ts";
import type { AssistantMessage, ExtensionContext, TranscriptContext } from "./pi.ts";

/** A reply as Pi stores it. Those from before 0.3.0 have no `tether` field. */
export interface Reply extends AssistantMessage {
  tether?: { version: 1; strict: boolean; account?: string };
}

/** Each schema that each tool has had. The adapter trims them. */
export function schemas(transcript: TranscriptContext): Record<string, object[]> {
  const all = new Map<string, object[]>();
  for (const message of transcript.messages) {
    for (const { name, parameters } of (message.role === "system" && message.toolsAdded) || []) {
      all.set(name, [...(all.get(name) ?? []), parameters]);
    }
  }
  return Object.fromEntries(all);
}

/** A change of tools would cost a conversation that began without strict ones its thinking. */
export function mayBeStrict({ messages }: TranscriptContext): boolean {
  const replies: Reply[] = messages.filter((message) => message.role === "assistant");
  const own = replies.filter((reply) => reply.provider === PROVIDER && isWhole(reply));
  return own.length === 0 || own.some(({ tether }) => tether?.strict);
}

function isWhole({ stopReason }: Reply): boolean {
  return stopReason !== "error" && stopReason !== "aborted";
}

export function lastReply({ sessionManager }: ExtensionContext): Reply | undefined {
  const messages = sessionManager.getBranch().flatMap((it) => ("message" in it ? it.message : []));
  const replies = messages.filter((message) => message.role === "assistant");
  return replies.filter(isWhole).at(-1);
}

/** The model of tether that the session runs on. A virtual one is known by its last reply. */
export function tetherModel(context: ExtensionContext): string | undefined {
  const { model } = context;
  const reply = model?.api === "pi-virtual" ? lastReply(context) : undefined;
  if (reply?.provider === PROVIDER) return reply.model;
  return model?.provider === PROVIDER ? model.id : undefined;
}
