// Runs the Agent SDK's `query()`, and speaks Claude Code's stream-json on its own standard streams.
// It only translates: the host decides, and its plan, the one argument, holds the SDK's options.

/** @import { ChildProcessByStdio } from "node:child_process" */
/** @import { Readable, Writable } from "node:stream" */
/** @import * as Sdk from "@anthropic-ai/claude-agent-sdk" */

/**
 * @typedef {object} Plan
 * @property {string} sdk The SDK's entry file.
 * @property {Sdk.Options} options
 * @property {string} variablePrefix Marks the variables that are meant for the CLI.
 * @property {number} maxLineLength
 *
 * @typedef {{ subtype: "initialize", systemPrompt: string[], systemPromptSnapshot: boolean,
 *   sdkMcpServers: string[] }} Initialize
 * @typedef {Initialize | { subtype: "get_settings" | "get_usage" | "get_session_cost" | "interrupt" }
 *   | { subtype: "apply_flag_settings", settings: Sdk.Settings }} Request
 * @typedef {{ type: "control_request", request_id: string, request: Request }} Question
 * @typedef {{ type: "control_response",
 *   response: { request_id: string, response: { mcp_response: object } } }} McpAnswer
 * @typedef {{ onmessage?: (message: object) => void, send(message: object): Promise<void> }} McpLink
 * @typedef {Sdk.Query & { getSettings(): Promise<object>,
 *   request(request: Request): Promise<{ response?: object }> }} Query The SDK's types omit these.
 * @typedef {ChildProcessByStdio<Writable, Readable, null>} Cli
 * @typedef {{ line: string, isHeld: boolean }} CliLine
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { PassThrough, Transform } from "node:stream";
import { setImmediate as settled } from "node:timers/promises";
import { pathToFileURL } from "node:url";

/** @type {Plan} */
const plan = JSON.parse(readFileSync(process.argv[2], "utf8"));
/** @type {typeof Sdk} */
const sdk = await import(pathToFileURL(plan.sdk).href);

const IS_WINDOWS = process.platform === "win32";
/** The id of the question whose answer shows that the host has read all before it. */
const CAUGHT_UP = "caught up";
const MAX_QUEUED_LINES = 4096;

const prompts = new PassThrough({ objectMode: true });
/** @type {Map<string, McpLink>} Each MCP server is its own request id: calls have ids of their own. */
const servers = new Map();
/** @type {Query | undefined} */
let query;
/** @type {Cli | undefined} */
let cli;
/** Whether a prompt has gone in whose request the CLI has yet to announce. */
let isPrompted = false;
/** How many announcements the CLI is stopped for. */
let holds = 0;

// The bridge ends when the CLI has, so that its last lines are passed on.
process.on("SIGTERM", () => (cli ? signal("SIGTERM") : process.exit()));
process.on("uncaughtException", abort);

for await (const line of lines(process.stdin, String)) {
  take(JSON.parse(line));
  await settled();
}
abort(new Error("the host is gone"));

/** @param {Question | McpAnswer | Sdk.SDKUserMessage} line */
function take(line) {
  if (line.type === "user") {
    isPrompted = true;
    prompts.write(line);
  } else if (line.type === "control_request") {
    answer(line);
  } else if (line.response.request_id === CAUGHT_UP) {
    if (--holds === 0) signal("SIGCONT");
  } else {
    servers.get(line.response.request_id)?.send(line.response.response.mcp_response);
  }
}

/** @param {Question} question */
async function answer({ request_id, request }) {
  /** @type {(outcome: object) => void} */
  const reply = (outcome) =>
    say({ type: "control_response", response: { request_id, ...outcome } });
  try {
    reply({ subtype: "success", response: await perform(request) });
  } catch (error) {
    // A CLI that has ended has refused nothing, and its exit tells the host more.
    if (!cli || isRunning(cli)) reply({ subtype: "error", error: `${error}` });
  }
}

/**
 * @param {Request} request
 * @returns {Promise<unknown>}
 */
function perform(request) {
  if (request.subtype === "initialize") {
    query = start(request);
    return query.initializationResult();
  }
  if (query && request.subtype === "get_settings") return query.getSettings();
  if (query && request.subtype === "get_session_cost") {
    return query.request(request).then((answer) => answer.response);
  }
  if (query && request.subtype === "interrupt") return query.interrupt();
  if (query && request.subtype === "get_usage") {
    return query.usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET({ skipBehaviors: true });
  }
  if (query && request.subtype === "apply_flag_settings") {
    return query.applyFlagSettings(request.settings);
  }
  throw new Error(`the bridge cannot translate ${request.subtype}`);
}

/**
 * @param {Initialize} request
 * @returns {Query}
 */
function start({ systemPrompt, systemPromptSnapshot, sdkMcpServers }) {
  const { options, variablePrefix } = plan;
  const variables = Object.entries(process.env)
    .filter(([name]) => name.startsWith(variablePrefix))
    .map(([name, value]) => [name.slice(variablePrefix.length), value]);
  const started = sdk.query({
    prompt: prompts,
    options: {
      ...options,
      env: Object.fromEntries(variables),
      systemPrompt: { type: "custom", prompt: systemPrompt, snapshot: systemPromptSnapshot },
      mcpServers: Object.fromEntries(sdkMcpServers.map((name) => [name, serverOfHost(name)])),
      spawnClaudeCodeProcess: spawnCli,
    },
  });
  relay(started);
  return /** @type {Query} */ (started);
}

/** @param {Sdk.Query} messages */
async function relay(messages) {
  for await (const message of messages) say(message);
}

/**
 * The SDK only ever connects a server, so raw schemas can pass with no MCP library between.
 * @param {string} name
 * @returns {Sdk.McpSdkServerConfigWithInstance}
 */
function serverOfHost(name) {
  /** @param {McpLink} link */
  const connect = async (link) => {
    servers.set(name, link);
    link.onmessage = (message) => {
      // The SDK answers notifications itself.
      if ("id" in message) ask(name, message);
    };
  };
  const server = /** @type {unknown} */ ({ type: "sdk", name, instance: { connect } });
  return /** @type {Sdk.McpSdkServerConfigWithInstance} */ (server);
}

/**
 * @param {Sdk.SpawnOptions} options
 * @returns {Sdk.SpawnedProcess}
 */
function spawnCli({ command, args, env }) {
  const child = spawn(command, args, {
    env,
    stdio: ["pipe", "pipe", "inherit"],
    windowsHide: true,
  });
  cli = child;
  child.on("error", abort);
  tieToBridge(child);
  const output = child.stdout;
  child.stdout = new PassThrough();
  Promise.all([once(child, "exit"), feed(output, /** @type {PassThrough} */ (child.stdout))]).then(
    () => process.stdout.write("", () => exitAs(child)),
  );
  return child;
}

/**
 * Node cannot ask for a parent-death signal. So a shell waits for the end of a pipe that only the
 * bridge holds, and then kills the bridge's process group. It also holds the CLI's input open, so
 * that the CLI has nothing to react to in the meantime. On Windows, Node's job object does this.
 * @param {Cli} child
 */
function tieToBridge(child) {
  if (IS_WINDOWS) return;
  const script = `trap '' HUP TERM; read -r _; kill -s KILL -- -${process.pid}`;
  spawn("/bin/sh", ["-c", script], { env: {}, stdio: ["pipe", "ignore", "ignore", child.stdin] });
}

/**
 * The host kills a CLI that announces a request of its own too soon for the brake, and has only
 * milliseconds for that. So that the way through the bridge costs none of them, the CLI is stopped
 * until the host has seen the announcement.
 * @param {string} line
 * @returns {CliLine}
 */
function holdIfUnprompted(line) {
  if (IS_WINDOWS || !line.includes('"status":"requesting"')) return { line, isHeld: false };
  const isHeld = !isPrompted;
  isPrompted = false;
  if (isHeld && holds++ === 0) signal("SIGSTOP");
  return { line, isHeld };
}

/**
 * The SDK hands messages, answers and MCP calls out by separate ways, and the host relies on their
 * order. So each line has gone all the way through before the SDK gets the next.
 * @param {Readable} output
 * @param {Writable} sdkInput
 */
async function feed(output, sdkInput) {
  for await (const { line, isHeld } of lines(output, holdIfUnprompted)) {
    // The SDK gives these only to a `sessionStore`, which makes it copy the user's credentials.
    const isMirror =
      line.includes('"type":"transcript_mirror"') && JSON.parse(line).type === "transcript_mirror";
    (isMirror ? process.stdout : sdkInput).write(`${line}\n`);
    if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
    await settled();
    if (isHeld) ask(CAUGHT_UP, { jsonrpc: "2.0", id: 0, method: "ping" });
  }
}

/**
 * Splits on LF alone: Node's readline also splits on U+2028, which JSON text may hold.
 * @template T
 * @param {Readable} stream
 * @param {(line: string) => T} onArrival Does not wait for earlier lines to be consumed.
 * @returns {AsyncIterable<T>}
 */
function lines(stream, onArrival) {
  let partial = "";
  const splitter = new Transform({
    decodeStrings: false,
    readableObjectMode: true,
    readableHighWaterMark: MAX_QUEUED_LINES,
    /** @param {string} chunk */
    transform(chunk, _encoding, done) {
      const pieces = chunk.split("\n");
      pieces[0] = partial + pieces[0];
      partial = pieces.pop() ?? "";
      for (const item of pieces.map(onArrival)) this.push(item);
      done(partial.length > plan.maxLineLength ? new Error("a line is too long") : null);
    },
  });
  return stream.setEncoding("utf8").pipe(splitter);
}

/**
 * Unlike `cli.kill`, this does not mark the CLI as killed, after which the SDK would not write.
 * @param {NodeJS.Signals} name
 */
function signal(name) {
  if (cli?.pid && isRunning(cli)) process.kill(cli.pid, name);
}

/**
 * @param {Cli} child
 * @returns {boolean}
 */
function isRunning({ exitCode, signalCode }) {
  return exitCode === null && signalCode === null;
}

/**
 * @param {string} request_id
 * @param {object} message MCP, for the host's server.
 */
function ask(request_id, message) {
  say({ type: "control_request", request_id, request: { subtype: "mcp_message", message } });
}

/** @param {object} line */
function say(line) {
  process.stdout.write(`${JSON.stringify(line)}\n`);
}

/** @param {Cli} child */
function exitAs({ exitCode, signalCode }) {
  if (signalCode) process.removeAllListeners(signalCode).kill(process.pid, signalCode);
  process.exit(exitCode ?? 1);
}

/** @param {Error} error */
function abort(error) {
  signal("SIGKILL");
  process.stderr.write(`Agent SDK bridge: ${error.message}\n`);
  process.exit(1);
}
