// Carries frames between Pi and the tether program, and shows what they say.
// It opens no connection, and leaves every decision to that program.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Socket } from "node:net";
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

interface Frame {
  headers?: Record<string, string>;
  event?: { type: string };
  tell?: string;
  warn?: string;
  status?: string;
  done?: object;
  error?: Complaint;
}

type Child = ChildProcessByStdio<Socket, Socket, Socket>;
type Listener = (frame: Frame) => void;

declare const SETUP: Setup;

const PROVIDER = "tether";
/** Pi insists on a key. A real one must not reach its adapter, which would change the prompt. */
const NO_KEY = "none";
/** Pi's own words, which it knows not to repeat. */
const ABORTED = "Request was aborted";
const KEPT_STDERR = 2000;

/** The tether program as a child process. It starts with the first op, and again after its death. */
class Sidecar {
  private child: Child | undefined;
  private listeners = new Map<number, Listener>();
  private lastId = 0;
  private readonly cwd: string;

  constructor(cwd: string) {
    this.cwd = cwd;
  }

  /** Starts an op, whose last frame is `done` or `error`. The result cancels it if it is open. */
  start(op: object, listener: Listener): () => void {
    const id = ++this.lastId;
    const line = JSON.stringify({ ...op, id, account: process.env.TETHER_ACCOUNT || undefined });
    if (Buffer.byteLength(line) > SETUP.maxLineBytes) {
      listener({ error: SETUP.tooLong });
      return () => {};
    }
    const child = this.child ?? this.spawn();
    const listeners = this.listeners;
    listeners.set(id, listener);
    hold(child, true);
    child.stdin.write(`${line}\n`);
    return () => {
      if (listeners.has(id)) child.stdin.write(`${JSON.stringify({ id, op: "cancel" })}\n`);
    };
  }

  /** The end of its input makes it cancel what runs, end its processes and exit. */
  close(): void {
    this.child?.stdin.end();
    this.child = undefined;
  }

  private spawn(): Child {
    const options = { cwd: this.cwd, windowsHide: true };
    const child = spawn(SETUP.program, SETUP.arguments, options) as Child;
    const listeners = new Map<number, Listener>();
    let unfinished = "";
    let stderr = "";

    // Not readline, which also splits on U+2028.
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = (unfinished + chunk).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        const frame: Frame & { id: number } = JSON.parse(line);
        const listener = listeners.get(frame.id);
        if (frame.done || frame.error) listeners.delete(frame.id);
        listener?.(frame);
      }
      if (listeners.size === 0) hold(child, false);
    });
    child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      stderr = (stderr + chunk).slice(-KEPT_STDERR);
    });
    const fail = (complaint: Complaint, cause?: string): void => {
      if (this.child === child) this.child = undefined;
      const detail = cause ? `${complaint.detail} (${cause.trim()})` : complaint.detail;
      for (const listener of listeners.values()) listener({ error: { ...complaint, detail } });
      listeners.clear();
    };
    // A failed write means that it has ended, and `close` says how.
    child.stdin.on("error", () => {});
    child.on("error", (error) => fail(SETUP.missing, error.message));
    child.on("close", (code) =>
      code === 1 || code === 2 ? fail(SETUP.refused, stderr) : fail(SETUP.lost),
    );
    this.listeners = listeners;
    this.child = child;
    return child;
  }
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

/** One of Pi's Claude models, without prices and without features that Claude Code cannot send. */
function offer(model: Model<"anthropic-messages">): ProviderModelConfig {
  const { id, name, reasoning, input, inputLimits, contextWindow, maxTokens, compat } = model;
  return {
    ...{ id, name, reasoning, input, inputLimits, contextWindow, maxTokens },
    thinkingLevelMap: model.thinkingLevelMap,
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    compat: { forceAdaptiveThinking: compat?.forceAdaptiveThinking, supportsMessageThreads: false },
  };
}

export default function tether(pi: ExtensionAPI): void {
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
    if (frame.tell) say(frame.tell, "info");
    if (frame.warn) warn(frame.warn);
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
        if (frame.error) send("error", signal?.aborted ? ABORTED : word(frame.error, warn));
        if (frame.done || frame.error) writer.close().catch(ignore);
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

  pi.registerProvider(PROVIDER, {
    name: "Claude Code (tether)",
    baseUrl: "http://tether.invalid",
    apiKey: NO_KEY,
    api: PROVIDER,
    models: getModels("anthropic").map(offer),
    streamSimple,
  });

  for (const [name, description] of Object.entries(SETUP.commands)) {
    pi.registerCommand(name, {
      description,
      handler: (line, { sessionManager }) =>
        new Promise((resolve) => {
          const op = { op: "command", name, line, session: sessionManager.getSessionId() };
          sidecar.start(op, (frame) => {
            show(frame);
            if (frame.error) say(frame.error.detail, "error");
            if (frame.done || frame.error) resolve();
          });
        }),
    });
  }

  pi.on("session_start", (_event, started) => {
    context = started;
    sidecar.close();
    sidecar = new Sidecar(started.cwd);
    showStatus();
  });
  pi.on("model_select", showStatus);
  pi.on("session_shutdown", () => {
    context = undefined;
    sidecar.close();
  });
}
