// Text for Pi, which decides by the words of an error whether to retry, compact or stop.

import { type Complaint, type Frame, SETUP } from "./frames.ts";
import { type AssistantMessage, isContextOverflow, isRetryableAssistantError } from "./pi.ts";

/** Text from outside, which a terminal must not take for a command. */
export function inert(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
}

function reactionTo(errorMessage: string): Complaint["reaction"] {
  const message = { stopReason: "error", errorMessage } as AssistantMessage;
  if (isContextOverflow(message)) return "compact";
  return isRetryableAssistantError(message) ? "retry" : "stop";
}

/** The error's text for Pi. A detail that Pi would misread goes to `aside` instead. */
export function word(complaint: Complaint, aside: (detail: string) => void): string {
  const whole = inert(`${complaint.headline}: ${complaint.detail}`);
  if (reactionTo(whole) === complaint.reaction) return whole;
  aside(complaint.detail);
  return complaint.headline;
}

/** Words the failures that only this side can see. */
export function explained({ fault, ...frame }: Frame): Frame {
  if (!fault) return frame;
  const { detail, ...complaint } = SETUP[fault.kind];
  return { error: { ...complaint, detail: fault.cause ? `${detail} (${fault.cause})` : detail } };
}
