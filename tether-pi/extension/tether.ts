// Carries frames between Pi and the tether program, and shows what they say.
// It opens no connection, and leaves every decision to that program.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Api,
  type AssistantMessage,
  type AssistantMessageEventStream,
  anthropicMessagesApi,
  getCurrentTools,
  getModels,
  isContextOverflow,
  isRetryableAssistantError,
  type Model,
  type SimpleStreamOptions,
  type TranscriptContext,
} from "@earendil-works/pi-ai/compat";
import type {
  ExtensionAPI,
  ExtensionContext,
  ProviderModelConfig,
} from "@earendil-works/pi-coding-agent";

interface Complaint {
  reaction: "retry" | "compact" | "stop";
  headline: string;
  detail: string;
}

interface Setup {
  program: string;
  arguments: string[];
  maxLineBytes: number;
  commands: Record<string, string>;
  missing: Complaint;
  refused: Complaint;
  lost: Complaint;
  tooLong: Complaint;
}

interface Offer {
  id: string;
  name: string;
  contextWindow: number;
  maxTokens: number;
  adaptiveThinking: boolean;
  thinkingLevelMap?: Model<Api>["thinkingLevelMap"];
  reasoning?: boolean;
  input?: Model<Api>["input"];
  inputLimits?: Model<Api>["inputLimits"];
}

interface Question {
  key: number;
  question: string;
  yes_or_no: boolean;
}

interface Frame {
  headers?: Record<string, string>;
  event?: { type: string };
  tell?: string;
  warn?: string;
  status?: string;
  ask?: Question;
  account?: string;
  models?: Offer[];
  done?: object;
  stopped?: object;
  error?: Complaint;
}

type Child = ChildProcessByStdio<Socket, Socket, Socket>;
type Listener = (frame: Frame) => void;

interface OpenOp {
  listener: Listener;
  isCancelled: boolean;
}

declare const SETUP: Setup;

const PROVIDER = "tether";
/** Pi insists on a key. A real one must not reach its adapter, which would change the prompt. */
const NO_KEY = "none";
/** Pi's own words, which it knows not to repeat. */
const ABORTED = "Request was aborted";
const KEPT_STDERR = 2000;
/** How long Pi's start waits for the stored model list, should the sidecar hang. */
const START_PATIENCE_MS = 3000;
/** The type of the session entries that record a switch of account. */
const ACCOUNT_ENTRY = "tether-account-v1";

/** The tether program as a child process. It starts with the first op, and again after its death. */
class Sidecar {
  private child: Child | undefined;
  private ops = new Map<number, OpenOp>();
  private lastId = 0;
  private readonly cwd: string;

  constructor(cwd: string) {
    this.cwd = cwd;
  }

  /** Starts an op. The result cancels it, unless it has had its verdict. */
  start(op: object, listener: Listener): () => void {
    const id = ++this.lastId;
    const line = JSON.stringify({ ...op, id, account: process.env.TETHER_ACCOUNT || undefined });
    if (Buffer.byteLength(line) > SETUP.maxLineBytes) {
      listener({ error: SETUP.tooLong });
      return () => {};
    }
    const child = this.child ?? this.spawn();
    const [ops, open] = [this.ops, { listener, isCancelled: false }];
    ops.set(id, open);
    hold(child, true);
    child.stdin.write(`${line}\n`);
    return () => {
      open.isCancelled = true;
      if (ops.has(id)) child.stdin.write(`${JSON.stringify({ id, op: "cancel" })}\n`);
    };
  }

  /** Runs an op to its end. */
  run(op: object, listener: Listener): Promise<void> {
    return new Promise((resolve) => {
      this.start(op, (frame) => {
        listener(frame);
        if (isVerdict(frame)) resolve();
      });
    });
  }

  /** The end of its input makes it cancel what runs, end its processes and exit. */
  close(): void {
    for (const open of this.ops.values()) open.isCancelled = true;
    this.child?.stdin.end();
    this.child = undefined;
  }

  private spawn(): Child {
    const options = { cwd: this.cwd, windowsHide: true };
    const child = spawn(SETUP.program, SETUP.arguments, options) as Child;
    const ops = new Map<number, OpenOp>();
    let unfinished = "";
    let stderr = "";

    // Not readline, which also splits on U+2028.
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = (unfinished + chunk).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        const frame: Frame & { id: number } = JSON.parse(line);
        const open = ops.get(frame.id);
        // An op that stops unasked shows that the sidecar is ending. It fails once that is over.
        if (!open || (frame.stopped && !open.isCancelled)) continue;
        if (isVerdict(frame)) ops.delete(frame.id);
        open.listener(frame);
      }
      if (ops.size === 0) hold(child, false);
    });
    child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      stderr = (stderr + chunk).slice(-KEPT_STDERR);
    });
    const fail = (complaint: Complaint, cause?: string): void => {
      if (this.child === child) this.child = undefined;
      const detail = cause ? `${complaint.detail} (${cause.trim()})` : complaint.detail;
      for (const { listener } of ops.values()) listener({ error: { ...complaint, detail } });
      ops.clear();
    };
    // A failed write means that it has ended, and `close` says how.
    child.stdin.on("error", () => {});
    child.on("error", (error) => fail(SETUP.missing, error.message));
    child.on("close", (code) =>
      code === 1 || code === 2 ? fail(SETUP.refused, stderr) : fail(SETUP.lost),
    );
    this.ops = ops;
    this.child = child;
    return child;
  }
}

function isVerdict(frame: Frame): boolean {
  return Boolean(frame.done || frame.stopped || frame.error);
}

/** An idle sidecar must not keep `pi -p` from exiting. */
function hold(child: Child, held: boolean): void {
  for (const handle of [child, child.stdin, child.stdout, child.stderr]) {
    if (held) handle.ref();
    else handle.unref();
  }
}

/** Text from outside, which a terminal must not take for a command. */
function inert(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
}

function reactionTo(errorMessage: string): Complaint["reaction"] {
  const message = { stopReason: "error", errorMessage } as AssistantMessage;
  if (isContextOverflow(message)) return "compact";
  return isRetryableAssistantError(message) ? "retry" : "stop";
}

/** The error's text for Pi. A detail that Pi would misread goes to `aside` instead. */
function word(complaint: Complaint, aside: (detail: string) => void): string {
  const whole = inert(`${complaint.headline}: ${complaint.detail}`);
  if (reactionTo(whole) === complaint.reaction) return whole;
  aside(complaint.detail);
  return complaint.headline;
}

/** A model without prices, and without those of Pi's features that Claude Code cannot send. */
function describe(model: Offer): ProviderModelConfig {
  const { id, name, contextWindow, maxTokens, thinkingLevelMap, inputLimits } = model;
  return {
    ...{ id, name, contextWindow, maxTokens, thinkingLevelMap, inputLimits },
    reasoning: model.reasoning ?? true,
    input: model.input ?? ["text", "image"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    compat: { forceAdaptiveThinking: model.adaptiveThinking, supportsMessageThreads: false },
  };
}

/** Each op names this account, and child processes inherit it. */
function useAccount(name: string | undefined): void {
  if (name === undefined) delete process.env.TETHER_ACCOUNT;
  else process.env.TETHER_ACCOUNT = name;
}

async function ask(
  ui: ExtensionContext["ui"],
  { question, yes_or_no }: Question,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (!yes_or_no) return ui.input(inert(question), undefined, { signal });
  return (await ui.confirm("tether", inert(question), { signal })) ? "yes" : undefined;
}

export default async function tether(pi: ExtensionAPI): Promise<void> {
  const inheritedAccount = process.env.TETHER_ACCOUNT;
  const pisModels = getModels("anthropic").map((model) => ({
    ...model,
    adaptiveThinking: model.compat?.forceAdaptiveThinking === true,
  }));
  const known = pisModels.map((model) => model.id);
  let offered: string | undefined;
  let hasEnded = false;
  let context: ExtensionContext | undefined;
  let sidecar = new Sidecar(process.cwd());

  function say(text: string, level: "info" | "warning" | "error"): void {
    if (context?.hasUI) context.ui.notify(inert(text), level);
    else process.stderr.write(`tether: ${inert(text)}\n`);
  }

  function warn(text: string): void {
    say(text, "warning");
  }

  function show(frame: Frame): void {
    // Pi refuses any use of an extension whose session has ended.
    if (hasEnded) return;
    if (frame.tell) say(frame.tell, "info");
    if (frame.warn) warn(frame.warn);
    if (frame.models) register(frame.models);
    if (frame.account) {
      pi.appendEntry(ACCOUNT_ENTRY, frame.account);
      useAccount(frame.account);
    }
    if (frame.status && context?.model?.provider === PROVIDER) {
      context.ui.setStatus(PROVIDER, inert(frame.status));
    }
  }

  function showStatus(): void {
    if (!context?.hasUI) return;
    if (context.model?.provider === PROVIDER) sidecar.start({ op: "status" }, show);
    else context.ui.setStatus(PROVIDER, undefined);
  }

  /** Runs a turn as if it were an HTTP request. A failure comes in the stream, as bare text. */
  function respond(op: object, signal: AbortSignal | null | undefined): Promise<Response> {
    signal?.throwIfAborted();
    return new Promise((resolve) => {
      const { readable, writable } = new TextEncoderStream();
      const writer = writable.getWriter();
      // A write fails only once Pi has stopped reading.
      const ignore = (): void => {};
      const send = (type: string, data: string): void => {
        writer
          .write(`event: ${type}\ndata: ${data.replaceAll("\n", "\ndata: ")}\n\n`)
          .catch(ignore);
      };
      let response: Response | undefined;
      const cancel = sidecar.start(op, (frame) => {
        show(frame);
        // The headers come first, unless the turn fails before them.
        response ??= new Response(readable, { headers: frame.headers });
        resolve(response);
        if (frame.event) send(frame.event.type, JSON.stringify(frame.event));
        if (frame.error) send("error", word(frame.error, warn));
        if (frame.stopped) send("error", ABORTED);
        if (isVerdict(frame)) writer.close().catch(ignore);
      });
      signal?.addEventListener("abort", cancel, { once: true });
    });
  }

  function streamSimple(
    model: Model<Api>,
    transcript: TranscriptContext,
    options?: SimpleStreamOptions,
  ): AssistantMessageEventStream {
    const tools = getCurrentTools(transcript.messages);
    const op = {
      op: "turn",
      schemas: Object.fromEntries(tools.map((tool) => [tool.name, tool.parameters])),
      session: options?.sessionId,
      cache_retention: options?.cacheRetention,
      max_tokens: options?.maxTokens,
    };
    const fetch: typeof globalThis.fetch = async (_url, init) =>
      respond({ ...op, request: JSON.parse(String(init?.body)) }, init?.signal);
    // Given a window, the adapter lowers the output cap as it fills, at a launch for each change.
    const windowless = { ...model, contextWindow: 0 };
    const carried = { ...options, apiKey: NO_KEY, fetch };
    return anthropicMessagesApi().streamSimple(windowless, transcript, carried);
  }

  function register(newer: Offer[]): void {
    if (offered === JSON.stringify(newer)) return;
    offered = JSON.stringify(newer);
    pi.registerProvider(PROVIDER, {
      name: "Claude Code (tether)",
      baseUrl: "http://tether.invalid",
      apiKey: NO_KEY,
      api: PROVIDER,
      models: [...pisModels, ...newer].map(describe),
      streamSimple,
    });
  }

  async function command(name: string, line: string, caller: ExtensionContext): Promise<void> {
    const session = caller.sessionManager.getSessionId();
    let dialog = new AbortController();
    let told = "";
    await sidecar.run({ op: "command", name, line, session, known }, (frame) => {
      // The terminal UI puts a notification in the place of the one before it.
      if (frame.tell && caller.mode === "tui") {
        told = told ? `${told}\n${frame.tell}` : frame.tell;
        frame.tell = told;
      }
      show(frame);
      if (frame.error && !hasEnded) say(frame.error.detail, "error");
      if (frame.ask) {
        dialog.abort();
        dialog = new AbortController();
        const [{ key }, { signal }] = [frame.ask, dialog];
        ask(caller.ui, frame.ask, signal).then((text) => {
          if (!signal.aborted) sidecar.start({ op: "answer", key, text }, show);
        });
      }
    });
    dialog.abort();
  }

  for (const [name, description] of Object.entries(SETUP.commands)) {
    pi.registerCommand(name, { description, handler: (line, ctx) => command(name, line, ctx) });
  }

  pi.on("session_start", (_event, started) => {
    context = started;
    hasEnded = false;
    for (const entry of started.sessionManager.getEntries()) {
      const isSwitch = entry.type === "custom" && entry.customType === ACCOUNT_ENTRY;
      if (isSwitch && typeof entry.data === "string") useAccount(entry.data);
    }
    sidecar.close();
    sidecar = new Sidecar(started.cwd);
    showStatus();
    if (started.hasUI) sidecar.start({ op: "refresh_models", known }, show);
  });
  pi.on("model_select", showStatus);
  pi.on("session_shutdown", () => {
    context = undefined;
    hasEnded = true;
    useAccount(inheritedAccount);
    sidecar.close();
  });

  // This comes first: without the provider, Pi would choose another one by itself.
  register([]);
  const stored = sidecar.run({ op: "stored_models", known }, show);
  await Promise.race([stored, sleep(START_PATIENCE_MS, undefined, { ref: false })]);
  sidecar.close();
}
