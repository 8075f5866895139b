// A `fetch` that carries each request to a child `tether stdio`, which decides everything.

import { spawnSync } from "node:child_process";
import dns from "node:dns";
import http from "node:http";
import stream from "node:stream";
import tls from "node:tls";
import { Child } from "./child.mjs";
import { Exchange } from "./exchange.mjs";
import { hook } from "./hook.cjs";
import { locate } from "./program.mjs";

/** Anthropic's SDK waits 8 s at most before a retry. */
const RETRY_MS = 10_000;
/** The SDK starts its timer a moment before it calls `fetch`. */
const TIMER_SLACK_MS = 100;
const OPTIONS = [
  // Generated from the program's flags, up to the next comment.
  "backend",
  "home",
  "claude",
  "agentSdk",
  "strictVersion",
  "account",
  "passEnv",
  "allowOverage",
  "stopAtUtilization",
  "waitForReset",
  "cacheLifetime",
  "cachePolicy",
  "label",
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
  // The end of what is generated.
];

/** @type {typeof import("./types.js").createFetch} */
export function createFetch({ onNotice = warn, ...options } = {}) {
  const child = Child.shared({ ...process.env, ...asVariables(options) });
  /** @type {Set<Exchange>} */
  const open = new Set();
  /** @type {Set<{ key: string, exchange: Exchange, expiry: NodeJS.Timeout }>} */
  const awaitingRetry = new Set();

  /** @type {(op: object) => Exchange} */
  const start = (op) => {
    child.hold(open);
    const exchange = new Exchange(child.client, op, onNotice);
    open.add(exchange);
    exchange.whenOver(() => open.delete(exchange));
    return exchange;
  };

  /** @type {(op: object) => Exchange | undefined} */
  const resume = (op) => {
    const key = JSON.stringify(op);
    const found = [...awaitingRetry].find((kept) => kept.key === key);
    if (found) awaitingRetry.delete(found);
    clearTimeout(found?.expiry);
    return found?.exchange;
  };

  /** @type {(op: object, exchange: Exchange) => void} */
  const keepForRetry = (op, exchange) => {
    const expire = () => {
      awaitingRetry.delete(kept);
      exchange.stop(undefined);
    };
    const kept = {
      key: JSON.stringify(op),
      exchange,
      expiry: setTimeout(expire, RETRY_MS).unref(),
    };
    awaitingRetry.add(kept);
  };

  /** @type {typeof globalThis.fetch} */
  const fetch = async (input, init) => {
    const calledAt = performance.now();
    const request = new Request(input, init);
    const op = await asOp(request);
    // The copy's own signal stops following once the copy is collected.
    const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    signal?.throwIfAborted();
    const isRetry = Number(request.headers.get("x-stainless-retry-count")) > 0;
    const exchange = (isRetry && resume(op)) || start(op);
    const timeoutMs = Number(request.headers.get("x-stainless-timeout")) * 1000;

    return new Promise((resolve, reject) => {
      const abort = () => {
        const now = performance.now();
        const isTimeout = now - calledAt + TIMER_SLACK_MS >= timeoutMs;
        // The SDK's timer has also run while the call waited for its turn. The reply is being paid
        // for, so the SDK's retry gets it.
        const isEarly = now - (exchange.requestedAt ?? -Infinity) < timeoutMs;
        if (isTimeout && isEarly) keepForRetry(op, exchange);
        else exchange.stop(signal?.reason);
        reject(signal?.reason);
      };
      signal?.addEventListener("abort", abort, { once: true });
      exchange.whenOver(() => signal?.removeEventListener("abort", abort));
      exchange.response.then(resolve, reject);
    });
  };

  const close = () => {
    for (const exchange of open) exchange.end({ stopped: {} });
    child.release(open);
  };
  return Object.assign(fetch, { close });
}

/** @type {typeof import("./types.js").install} */
export function install({ onNotice, ...options } = {}) {
  const env = { ...process.env, ...asVariables(options) };
  const asked = spawnSync(locate(), ["run", "--print-variables"], { env, encoding: "utf8" });
  if (asked.status !== 0) {
    throw new Error(`tether would not start: ${asked.error?.message ?? asked.stderr.trim()}`);
  }
  for (const [name, value] of Object.entries(JSON.parse(asked.stdout))) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
  const carrier = createFetch({ onNotice });
  hook(() => carrier, { dns, http, stream, tls });
}

/**
 * @param {Request} request
 * @returns {Promise<object>}
 */
async function asOp(request) {
  const { pathname, search } = new URL(request.url);
  return {
    op: "http",
    method: request.method,
    path: pathname + search,
    betas: request.headers.get("anthropic-beta"),
    user_agent: request.headers.get("user-agent"),
    headers: Object.fromEntries(
      [...request.headers].filter(([name]) => name.startsWith("tether-")),
    ),
    // An upload has none, and the program refuses a call that has none.
    body: await request.json().catch(() => null),
    report_waits: true,
  };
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
