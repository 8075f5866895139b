// The status line.

import { PROVIDER } from "./frames.ts";
import type { Registration } from "./provider.ts";
import type { Session } from "./session.ts";
import { lastReply, tetherModel } from "./transcript.ts";
import { inert } from "./wording.ts";

/** How often the status line follows the clock and the other windows. */
const STATUS_MS = 5000;

export class StatusLine {
  private readonly session: Session;
  private readonly registration: Registration;
  private shown: string | undefined;
  private isOnTether = false;
  private following = Promise.resolve();
  private polling: NodeJS.Timeout | undefined;

  constructor(session: Session, registration: Registration) {
    this.session = session;
    this.registration = registration;
    session.watchers.push(({ status }) => {
      if (status && session.context && tetherModel(session.context)) this.set(inert(status));
    });
  }

  start(): void {
    this.stop();
    // A session that is disposed of sends no event, and then throws at each use.
    const poll = (): unknown => this.follow().catch(() => this.stop());
    if (this.session.context?.hasUI) this.polling = setInterval(poll, STATUS_MS).unref();
    poll();
  }

  stop(): void {
    clearInterval(this.polling);
  }

  /** One after the other, so that an older status never replaces a newer one. */
  follow(): Promise<void> {
    const catchUp = (): Promise<void> => this.catchUp();
    this.following = this.following.then(catchUp, catchUp);
    return this.following;
  }

  /** Brings the status line up to date, and ends a conversation that has left for another provider. */
  private async catchUp(): Promise<void> {
    const { context } = this.session;
    if (!context?.hasUI) return;
    const [model, last] = [tetherModel(context), lastReply(context)];
    const [session, hasLeft] = [context.sessionManager.getSessionId(), this.isOnTether && !model];
    this.isOnTether = model !== undefined;
    if (!model) {
      this.set(undefined);
      return hasLeft ? this.session.end(session) : undefined;
    }
    const next = last && {
      model,
      tokens: context.getContextUsage()?.tokens,
      cache_seconds: this.registration.cacheSeconds,
      last: {
        model: last.provider === PROVIDER ? last.model : undefined,
        account: last.tether?.account,
        at_ms: last.timestamp,
      },
    };
    await this.session.run({ op: "status", session, next });
  }

  private set(text: string | undefined): void {
    if (text !== this.shown) this.session.context?.ui.setStatus(PROVIDER, text);
    this.shown = text;
  }
}
