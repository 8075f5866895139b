// The conversations of sub-agents, which run beside the session's own.

import { Client } from "./client.mjs";
import type { Listener } from "./frames.ts";
import type { Session } from "./session.ts";

/** How long a sub-agent that has given its last reply may take to ask again. */
const GRACE_MS = 2000;

export class Guests {
  private readonly host: Session;
  /** The sessions that end unless they call again. */
  private readonly ending = new Map<string, NodeJS.Timeout>();
  private readonly watched = new WeakSet<AbortSignal>();

  constructor(host: Session) {
    this.host = host;
  }

  /** Pi says nothing when a sub-agent ends. No user comes back to one, so its last reply will do. */
  watchForEnd(session: string, signal: AbortSignal | undefined): Listener {
    const { host, ending, watched } = this;
    const endSoon = (): void => {
      clearTimeout(ending.get(session));
      const now = (): unknown => ending.delete(session) && host.end(session);
      ending.set(session, setTimeout(now, GRACE_MS).unref());
    };
    clearTimeout(ending.get(session));
    ending.delete(session);
    // It may be stopped while one of its tools runs.
    if (signal && !watched.has(signal)) signal.addEventListener("abort", endSoon, { once: true });
    if (signal) watched.add(signal);
    let callsTools = false;
    return (frame) => {
      callsTools ||= frame.event?.delta?.stop_reason === "tool_use";
      if (Client.isVerdict(frame) && !(frame.done && callsTools)) endSoon();
    };
  }

  /** Ends those that are about to end, without waiting. */
  dismiss(): void {
    for (const session of this.ending.keys()) this.host.end(session);
  }
}
