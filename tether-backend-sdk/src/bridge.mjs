// Runs one `query()` of the Agent SDK for each session, between the host's stream-json and the CLI's.
// It only translates: the host decides, and runs the CLIs. `bridge.rs` has the form of the lines.

/** @import * as Sdk from "@anthropic-ai/claude-agent-sdk" */

/**
 * @typedef {{ subtype: "initialize", systemPrompt: string[], systemPromptSnapshot: boolean,
 *   sdkMcpServers: string[] }} Initialize
 * @typedef {Initialize | { subtype: "apply_flag_settings", settings: Sdk.Settings } | { subtype:
 *   "get_settings" | "get_usage" | "get_session_cost" | "get_binary_version" | "get_context_usage" |
 *   "interrupt" | "rewind_conversation" }} Request
 * @typedef {{ type: "control_request", request_id: string, request: Request }} Question
 * @typedef {{ type: "control_response",
 *   response: { request_id: string, response: { mcp_response: object } } }} McpAnswer
 * @typedef {{ onmessage?: (message: object) => void, send(message: object): Promise<void> }} McpLink
 * @typedef {Sdk.Query & { getSettings(): Promise<object>,
 *   request(request: Request): Promise<{ response?: object }> }} Query The SDK's types omit these.
 */

import { EventEmitter, once } from "node:events";
import { PassThrough, Transform } from "node:stream";
import { setImmediate as settled } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const [sdkFile, maxLineLength] = process.argv.slice(-2);
/** @type {typeof Sdk} */
const sdk = await import(pathToFileURL(sdkFile).href);

/** @type {Map<string, Session>} */
const sessions = new Map();

/** What the SDK takes for its child. */
class RemoteCli extends EventEmitter {
  stdin = lines();
  stdout = new PassThrough();
  killed = false;
  /** @type {number | null} */
  exitCode = null;

  /** @returns {boolean} */
  kill() {
    this.killed = true;
    return true;
  }
}

class Session {
  cli = new RemoteCli();
  prompts = new PassThrough({ objectMode: true });
  /** @type {Map<string, McpLink>} Each MCP server is its own request id: calls have ids of their own. */
  servers = new Map();
  /** @type {Query | undefined} */
  query;

  /**
   * @param {string} number
   * @param {Sdk.Options} options
   */
  constructor(number, options) {
    this.number = number;
    this.options = options;
    sessions.set(number, this);
  }

  /** Says which command the SDK would run, and runs nothing. */
  plan() {
    const blank = { systemPrompt: [""], systemPromptSnapshot: false, sdkMcpServers: [] };
    this.start(blank, ({ command, args, env }) => {
      this.write("p", JSON.stringify({ command, args, env }));
    });
  }

  /**
   * @param {Omit<Initialize, "subtype">} host
   * @param {(options: Sdk.SpawnOptions) => void} onSpawn
   * @returns {Query}
   */
  start({ systemPrompt, systemPromptSnapshot, sdkMcpServers }, onSpawn) {
    const query = sdk.query({
      prompt: this.prompts,
      options: {
        ...this.options,
        env: {},
        systemPrompt: { type: "custom", prompt: systemPrompt, snapshot: systemPromptSnapshot },
        mcpServers: Object.fromEntries(sdkMcpServers.map((name) => [name, this.server(name)])),
        spawnClaudeCodeProcess: (options) => {
          onSpawn(options);
          return this.cli;
        },
      },
    });
    this.query = /** @type {Query} */ (query);
    this.relay(query).catch((error) => this.end(error));
    return this.query;
  }

  /** @param {Sdk.Query} messages */
  async relay(messages) {
    for await (const message of messages) this.say(message);
  }

  /** @param {Question | McpAnswer | Sdk.SDKUserMessage} line */
  fromHost(line) {
    if (line.type === "control_request") {
      this.answer(line);
    } else if (line.type === "control_response") {
      this.servers.get(line.response.request_id)?.send(line.response.response.mcp_response);
    } else {
      this.prompts.write(line);
    }
  }

  /** @param {string} line */
  fromCli(line) {
    // The SDK gives these only to a `sessionStore`, which makes it copy the user's credentials.
    const isMirror =
      line.includes("transcript_mirror") && JSON.parse(line).type === "transcript_mirror";
    if (isMirror) this.write("h", line);
    else this.cli.stdout.write(`${line}\n`);
  }

  /** @param {Question} question */
  async answer({ request_id, request }) {
    /** @type {(outcome: object) => void} */
    const reply = (outcome) =>
      this.say({ type: "control_response", response: { request_id, ...outcome } });
    try {
      reply({ subtype: "success", response: await this.perform(request) });
    } catch (error) {
      reply({ subtype: "error", error: `${error}` });
    }
  }

  /**
   * @param {Request} request
   * @returns {Promise<unknown>}
   */
  perform(request) {
    if (request.subtype === "initialize") {
      const connect = () => this.cli.stdin.on("data", (line) => this.write("c", line));
      return this.start(request, connect).initializationResult();
    }
    const { query } = this;
    if (!query) throw new Error("the session has not begun");
    switch (request.subtype) {
      case "get_settings":
        return query.getSettings();
      case "interrupt":
        return query.interrupt();
      case "get_usage":
        return query.usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET({
          skipBehaviors: true,
        });
      case "apply_flag_settings":
        return query.applyFlagSettings(request.settings);
      default:
        return query.request(request).then((answer) => answer.response);
    }
  }

  /**
   * The SDK only ever connects a server, so raw schemas can pass with no MCP library between.
   * @param {string} name
   * @returns {Sdk.McpSdkServerConfigWithInstance}
   */
  server(name) {
    /** @param {McpLink} link */
    const connect = async (link) => {
      this.servers.set(name, link);
      link.onmessage = (message) => {
        // The SDK answers notifications itself.
        if (!("id" in message)) return;
        const request = { subtype: "mcp_message", message };
        this.say({ type: "control_request", request_id: name, request });
      };
    };
    const server = /** @type {unknown} */ ({ type: "sdk", name, instance: { connect } });
    return /** @type {Sdk.McpSdkServerConfigWithInstance} */ (server);
  }

  /** @param {unknown} [error] */
  end(error) {
    this.write("e", error === undefined ? "" : JSON.stringify(`${error}`));
    if (!sessions.delete(this.number)) return;
    this.cli.exitCode = 0;
    this.cli.stdout.end();
    this.cli.emit("exit", 0, null);
    this.prompts.end();
    this.query?.close();
  }

  /** @param {object} line */
  say(line) {
    this.write("h", JSON.stringify(line));
  }

  /**
   * @param {string} kind
   * @param {string} payload
   */
  write(kind, payload) {
    if (sessions.has(this.number)) process.stdout.write(`${this.number} ${kind} ${payload}\n`);
  }
}

/**
 * Splits on LF alone: Node's readline also splits on U+2028, which JSON text may hold.
 * @returns {Transform}
 */
function lines() {
  let partial = "";
  return new Transform({
    decodeStrings: false,
    readableObjectMode: true,
    /** @param {string} chunk */
    transform(chunk, _encoding, done) {
      const pieces = chunk.split("\n");
      pieces[0] = partial + pieces[0];
      partial = pieces.pop() ?? "";
      for (const line of pieces) this.push(line);
      done(partial.length > Number(maxLineLength) ? new Error("a line is too long") : null);
    },
  });
}

/** @param {string} line */
function take(line) {
  const space = line.indexOf(" ");
  const [number, kind, payload] = [line.slice(0, space), line[space + 1], line.slice(space + 3)];
  try {
    if (kind === "p") new Session(number, JSON.parse(payload)).plan();
    else if (kind === "o") new Session(number, JSON.parse(payload));
    else if (kind === "h") sessions.get(number)?.fromHost(JSON.parse(payload));
    else if (kind === "c") sessions.get(number)?.fromCli(payload);
    else if (number === "-") process.stdout.write(`${line}\n`);
    else if (kind === "s") sessions.get(number)?.write("s", "");
    else sessions.get(number)?.end();
  } catch (error) {
    sessions.get(number)?.end(error);
  }
}

// The SDK rejects what a session that has ended was still waiting for. That must not end the others.
process.on("unhandledRejection", () => {});

// The SDK hands messages, answers and MCP calls out by separate ways, and the host relies on their
// order. So each line has gone all the way through before the next is taken.
for await (const line of process.stdin.setEncoding("utf8").pipe(lines())) {
  take(line);
  if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
  await settled();
}
process.exit();
