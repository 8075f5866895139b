// A `fetch` that carries each request to a child `tether stdio`, which decides everything.

import { Client } from "./client.mjs";
import { locate } from "./program.mjs";

/**
 * @typedef {object} Frame
 * @property {{ status: number, headers: Record<string, string> }} [head]
 * @property {string} [chunk]
 * @property {import("./types.js").Notice} [notice]
 * @property {object} [done]
 * @property {object} [stopped]
 * @property {{ kind: string, message: string }} [error]
 * @property {import("./client.mjs").Fault} [fault]
 */

const MAX_LINE_BYTES = 64 << 20;
const OPTIONS = [
  "backend",
  "home",
  "claude",
  "agentSdk",
  "strictVersion",
  "account",
  "passEnv",
  "allowOverage",
  "stopAtUtilization",
  "cacheLifetime",
  "noLedger",
  "workingDir",
  "trustWorkingDir",
  "claudeSettings",
  "claudeNotes",
  "thinkingDisplay",
  "maxParked",
  "keepAlive",
  "idleTimeout",
  "handoffWait",
  "warm",
  "warmInterval",
];

/** @type {typeof import("./types.js").createFetch} */
export function createFetch({ onNotice = warn, ...options } = {}) {
  /** @type {Client<Frame>} */
  const client = new Client({
    program: locate(),
    arguments: ["stdio"],
    maxLineBytes: MAX_LINE_BYTES,
    env: { ...process.env, ...asVariables(options) },
    log: process.env.TETHER_LOG ? (text) => process.stderr.write(text) : undefined,
  });

  /** @type {typeof globalThis.fetch} */
  const fetch = async (input, init) => {
    const request = new Request(input, init);
    const isJson = request.headers.get("content-type")?.startsWith("application/json");
    const op = {
      op: "http",
      method: request.method,
      path: new URL(request.url).pathname,
      betas: request.headers.get("anthropic-beta"),
      user_agent: request.headers.get("user-agent"),
      body: isJson && request.body ? await request.json() : null,
    };
    // The copy's own signal stops following once the copy is collected.
    const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    signal?.throwIfAborted();
    return respond(client, op, signal, onNotice);
  };
  return Object.assign(fetch, { close: () => client.close() });
}

/**
 * @param {Client<Frame>} client
 * @param {object} op
 * @param {AbortSignal | undefined} signal
 * @param {(notice: import("./types.js").Notice) => void} onNotice
 * @returns {Promise<Response>}
 */
function respond(client, op, signal, onNotice) {
  return new Promise((resolve, reject) => {
    const encoder = new TextEncoder();
    /** @type {ReadableStreamDefaultController<Uint8Array> | undefined} */
    let reply;
    /** @type {(reason?: unknown) => void} */
    const stop = (reason) => {
      signal?.removeEventListener("abort", abort);
      cancel();
      reject(reason);
      reply?.error(reason);
      reply = undefined;
    };
    /** @type {() => void} */
    const abort = () => stop(signal?.reason);
    // Its queue holds one reply at most.
    const body = new ReadableStream({
      start: (controller) => {
        reply = controller;
      },
      cancel: stop,
    });
    const cancel = client.start(op, (frame) => {
      const { head, chunk, notice, done } = frame;
      // Apart, so that a listener that throws cannot disturb the other calls.
      if (notice) queueMicrotask(() => onNotice(notice));
      if (head) resolve(new Response(body, head));
      if (chunk) reply?.enqueue(encoder.encode(chunk));
      if (!Client.isVerdict(frame)) return;
      if (done) {
        reply?.close();
        reply = undefined;
      }
      const message = refusal(frame);
      const error = { type: "invalid_request_error", message };
      // As a response, the SDK shows its reason and does not retry.
      if (message) resolve(Response.json({ type: "error", error }, { status: 400 }));
      stop(new TypeError("tether has ended, and starts again with the next call"));
    });
    signal?.addEventListener("abort", abort);
  });
}

/**
 * Why an op has failed, if it would fail again.
 * @param {Frame} frame
 * @returns {string | undefined}
 */
function refusal({ fault, error, stopped }) {
  if (stopped) return "the call was cancelled, since its fetch was closed";
  switch (fault?.kind) {
    case "missing":
      return `cannot run tether (${fault.cause}); install tether-claude again`;
    case "refused":
      return `tether would not start: ${fault.cause}`;
    case "tooLong":
      return `the request is larger than ${MAX_LINE_BYTES >> 20} MiB; shorten it`;
    default:
      return error?.kind === "cancelled" ? undefined : error?.message;
  }
}

/**
 * The program checks the values. As variables, none can be taken for a flag.
 * @param {object} options
 * @returns {Record<string, string>}
 */
function asVariables(options) {
  const given = Object.entries(options).filter(([, value]) => value != null);
  const variables = given.map(([name, value]) => {
    if (!OPTIONS.includes(name)) {
      throw new TypeError(`tether has no option "${name}"; it has: ${OPTIONS.join(", ")}`);
    }
    return [`TETHER_${name.replace(/[A-Z]/g, "_$&").toUpperCase()}`, String(value)];
  });
  return Object.fromEntries(variables);
}

/**
 * @param {import("./types.js").Notice} notice
 * @returns {void}
 */
function warn({ kind, message }) {
  process.emitWarning(message, { type: "TetherNotice", code: kind });
}
