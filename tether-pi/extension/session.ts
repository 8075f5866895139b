// One session of Pi, and its line to the sidecar.

import { Client } from "./client.mjs";
import { type Asker, type Frame, type Listener, SETUP } from "./frames.ts";
import type { ExtensionAPI, ExtensionContext } from "./pi.ts";
import { explained, inert } from "./wording.ts";

/** How long a sidecar waits for a reloaded extension to take it over. */
const RELOAD_PATIENCE_MS = 30_000;
/** Where a sidecar waits during a reload, which loads the extension anew. */
const KEPT: unique symbol = Symbol.for("tether-claude.sidecar-v2");
/** The type of the session entries that record a switch of account. */
const ACCOUNT_ENTRY = "tether-account-v1";

const shared = globalThis as { [KEPT]?: { client: Client<Frame>; expiry: NodeJS.Timeout } };

/** Each op names this account, and child processes inherit it. */
function useAccount(name: string | undefined): void {
  if (name === undefined) delete process.env.TETHER_ACCOUNT;
  else process.env.TETHER_ACCOUNT = name;
}

export class Session {
  readonly pi: ExtensionAPI;
  /** Each gets every frame that is shown. */
  readonly watchers: Listener[] = [];
  context: ExtensionContext | undefined;
  hasEnded = false;
  sidecar = new Client<Frame>({ ...SETUP, cwd: process.cwd() });
  private readonly inheritedAccount = process.env.TETHER_ACCOUNT;
  /** Whether it has named itself to its sub-agents, which run in this process or in its children. */
  private isOutermost = false;

  constructor(pi: ExtensionAPI) {
    this.pi = pi;
  }

  begin(context: ExtensionContext, isReload: boolean): void {
    this.context = context;
    this.hasEnded = false;
    for (const entry of context.sessionManager.getEntries()) {
      const isSwitch = entry.type === "custom" && entry.customType === ACCOUNT_ENTRY;
      if (isSwitch && typeof entry.data === "string") useAccount(entry.data);
    }
    this.isOutermost ||= !process.env.TETHER_PI_SESSION;
    if (this.isOutermost) process.env.TETHER_PI_SESSION = context.sessionManager.getSessionId();
    this.sidecar.close();
    const kept = isReload ? shared[KEPT] : undefined;
    if (kept) delete shared[KEPT];
    clearTimeout(kept?.expiry);
    this.sidecar = kept?.client ?? new Client({ ...SETUP, cwd: context.cwd });
  }

  /** A reload keeps the conversation, and so its process and its warming. */
  shutDown(isReload: boolean): void {
    const client = this.sidecar;
    this.context = undefined;
    this.hasEnded = true;
    useAccount(this.inheritedAccount);
    if (this.isOutermost) delete process.env.TETHER_PI_SESSION;
    this.isOutermost = false;
    const close = (): void => {
      delete shared[KEPT];
      client.close();
    };
    if (!isReload || shared[KEPT]) client.close();
    else shared[KEPT] = { client, expiry: setTimeout(close, RELOAD_PATIENCE_MS).unref() };
  }

  say(text: string, level: "info" | "warning" | "error"): void {
    if (this.context?.hasUI) this.context.ui.notify(inert(text), level);
    else process.stderr.write(`tether: ${inert(text)}\n`);
  }

  readonly show: Listener = (frame) => {
    // Pi refuses any use of an extension whose session has ended.
    if (this.hasEnded) return;
    if (frame.tell) this.say(frame.tell, "info");
    if (frame.warn) this.say(frame.warn, "warning");
    if (frame.restart) this.sidecar.retire();
    if (frame.account) {
      this.pi.appendEntry(ACCOUNT_ENTRY, frame.account);
      useAccount(frame.account);
    }
    for (const watch of this.watchers) watch(frame);
  };

  /** Puts a question in Pi's own dialogs. */
  readonly ask: Asker = async ({ question, wants }, signal) => {
    const [ui, text] = [this.context?.ui, inert(question)];
    if (wants === "text") return ui?.input(text, undefined, { signal });
    if (wants !== "consent") return ui?.select(text, wants, { signal });
    return (await ui?.confirm("tether", text, { signal })) ? "yes" : undefined;
  };

  /** Runs an op to its end, and gives its verdict. Its questions go to `asker`. */
  run(op: object, listener = this.show, asker?: Asker, signal?: AbortSignal): Promise<Frame> {
    return new Promise((resolve) => {
      const listen: Listener = (frame) => {
        listener(frame);
        if (Client.isVerdict(frame)) resolve(frame);
      };
      const cancel = this.start(op, listen, asker);
      signal?.addEventListener("abort", cancel, { once: true });
    });
  }

  /** Ends the processes and the probes of a conversation. Its prompt cache stays. */
  async end(session: string | undefined): Promise<void> {
    if (!this.hasEnded) await this.run({ op: "end", session });
  }

  /** Starts an op. The result cancels it. */
  private start(op: object, listener: Listener, asker?: Asker): () => void {
    let dialog = new AbortController();
    const account = process.env.TETHER_ACCOUNT || undefined;
    return this.sidecar.start({ ...op, account }, (frame) => {
      if (frame.ask || Client.isVerdict(frame)) dialog.abort();
      listener(explained(frame));
      if (!frame.ask || !asker) return;
      dialog = new AbortController();
      const [{ key }, { signal }] = [frame.ask, dialog];
      const answer = (text?: string): void => {
        if (!signal.aborted) this.start({ op: "answer", key, text }, this.show);
      };
      asker(frame.ask, signal).then(answer, () => answer());
    });
  }
}
