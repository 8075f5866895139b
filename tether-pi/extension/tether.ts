// Carries frames between Pi and the tether program, and shows what they say.
// It opens no connection. It tells that program what happens in Pi, and leaves the rest to it.

import { setTimeout as sleep } from "node:timers/promises";
import {
  type Api,
  type AssistantMessage,
  anthropicMessagesApi,
  getModels,
  isContextOverflow,
  isRetryableAssistantError,
  type Model,
  normalizeContext,
  type OAuthCredentials,
  type OAuthLoginCallbacks,
  registerApiProvider,
  type SimpleStreamOptions,
  type TranscriptContext,
} from "@earendil-works/pi-ai/compat";
import {
  type ExtensionAPI,
  type ExtensionContext,
  type ProviderModelConfig,
  VERSION,
} from "@earendil-works/pi-coding-agent";
import { Client } from "./client.mjs";

interface Complaint {
  reaction: "retry" | "compact" | "stop";
  headline: string;
  detail: string;
  is_rejection: boolean;
}

interface Setup {
  program: string;
  arguments: string[];
  maxLineBytes: number;
  commands: Record<string, string>;
  firstModels: string[];
  windows: Record<string, number>;
  installedTwice: string;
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
  compat?: Model<"anthropic-messages">["compat"];
}

interface Question {
  key: number;
  question: string;
  wants: "text" | "consent" | string[];
}

/** A reply as Pi stores it. Those from before 0.3.0 have no mark. */
interface Reply extends AssistantMessage {
  tether?: { version: 1; strict: boolean; account?: string };
}

interface Frame {
  headers?: Record<string, string>;
  event?: { type: string; delta?: { stop_reason?: string } };
  tell?: string;
  warn?: string;
  status?: string;
  ask?: Question;
  account?: string;
  answered_on?: string;
  models?: Offer[];
  cache_lifetime?: number;
  completions?: { value: string; label: string; description: string }[];
  restart?: object;
  done?: object;
  stopped?: object;
  error?: Complaint;
  fault?: { kind: "missing" | "refused" | "lost" | "tooLong"; cause?: string };
}

type Listener = (frame: Frame) => void;
type Asker = (question: Question, signal: AbortSignal) => Promise<string | undefined>;
type Adapter = ReturnType<typeof anthropicMessagesApi>;
type Sender = (op: object, signal: AbortSignal | undefined, watch: Listener) => Promise<Response>;
type Kept = { client: Client<Frame>; expiry: NodeJS.Timeout };

declare const SETUP: Setup;

const PROVIDER = "tether";
/** Pi insists on a key. A real one must not reach its adapter, which would change the prompt. */
const NO_KEY = "none";
/** Pi's own words, which it knows not to repeat. */
const ABORTED = "Request was aborted";
/** How long Pi's start waits for the stored model list, should the sidecar hang. */
const START_PATIENCE_MS = 3000;
/** How often the status line follows the clock and the other windows. */
const STATUS_MS = 5000;
/** How long a sub-agent that has given its last reply may take to ask again. */
const GRACE_MS = 2000;
/** How long a sidecar waits for a reloaded extension to take it over. */
const RELOAD_PATIENCE_MS = 30_000;
/** Pi's own value for no timeout. */
const NEVER_MS = 2 ** 31 - 1;
const STRICT_TOOLS = ["read", "bash", "edit", "write"];
/** Where a sidecar waits during a reload, which loads this file anew. */
const KEPT: unique symbol = Symbol.for("tether-claude.sidecar-v2");
/** The type of the session entries that record a switch of account. */
const ACCOUNT_ENTRY = "tether-account-v1";

/** What Pi stores after `/login`. The login itself stays with Claude Code. */
const NO_CREDENTIALS = { access: NO_KEY, refresh: NO_KEY, expires: Number.MAX_SAFE_INTEGER };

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

/** Words the failures that only this side can see. */
function explained({ fault, ...frame }: Frame): Frame {
  if (!fault) return frame;
  const { detail, ...complaint } = SETUP[fault.kind];
  return { error: { ...complaint, detail: fault.cause ? `${detail} (${fault.cause})` : detail } };
}

/** A model without prices, and with those of Pi's features that tether needs to keep the cache. */
function describe(model: Offer, cacheSeconds: number): ProviderModelConfig {
  const { id, name, maxTokens, thinkingLevelMap, inputLimits, compat } = model;
  return {
    ...{ id, name, maxTokens, thinkingLevelMap, inputLimits },
    contextWindow: SETUP.windows[id] ?? model.contextWindow,
    reasoning: model.reasoning ?? true,
    input: model.input ?? ["text", "image"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    promptCache: { short: cacheSeconds, long: cacheSeconds },
    // Claude Code sends a change of effort as a message by itself.
    compat: {
      forceAdaptiveThinking: model.adaptiveThinking,
      supportsMidConvoSystemMessages: compat?.supportsMidConvoSystemMessages,
      supportsMidConvoToolChanges: compat?.supportsMidConvoToolChanges,
      supportsStrictTools: compat?.supportsStrictTools,
      supportsMessageThreads: false,
    },
  };
}

/** Each schema that each tool has had. The adapter trims them. */
function schemas(transcript: TranscriptContext): Record<string, object[]> {
  const all = new Map<string, object[]>();
  for (const message of transcript.messages) {
    for (const { name, parameters } of (message.role === "system" && message.toolsAdded) || []) {
      all.set(name, [...(all.get(name) ?? []), parameters]);
    }
  }
  return Object.fromEntries(all);
}

/** A change of tools would cost a conversation that began without strict ones its thinking. */
function mayBeStrict({ messages }: TranscriptContext): boolean {
  const replies: Reply[] = messages.filter((message) => message.role === "assistant");
  const own = replies.filter((reply) => reply.provider === PROVIDER && isWhole(reply));
  return own.length === 0 || own.some(({ tether }) => tether?.strict);
}

function isWhole({ stopReason }: Reply): boolean {
  return stopReason !== "error" && stopReason !== "aborted";
}

function lastReply({ sessionManager }: ExtensionContext): Reply | undefined {
  const messages = sessionManager.getBranch().flatMap((it) => ("message" in it ? it.message : []));
  const replies = messages.filter((message) => message.role === "assistant");
  return replies.filter(isWhole).at(-1);
}

/** The model of tether that the session runs on. A virtual one is known by its last reply. */
function tetherModel(context: ExtensionContext): string | undefined {
  const { model } = context;
  const reply = model?.api === "pi-virtual" ? lastReply(context) : undefined;
  if (reply?.provider === PROVIDER) return reply.model;
  return model?.provider === PROVIDER ? model.id : undefined;
}

/** Each op names this account, and child processes inherit it. */
function useAccount(name: string | undefined): void {
  if (name === undefined) delete process.env.TETHER_ACCOUNT;
  else process.env.TETHER_ACCOUNT = name;
}

export default async function tether(pi: ExtensionAPI): Promise<void> {
  const inheritedAccount = process.env.TETHER_ACCOUNT;
  const rank = (id: string): number => [...SETUP.firstModels].reverse().indexOf(id);
  const pisModels = getModels("anthropic")
    .map((model) => ({ ...model, adaptiveThinking: model.compat?.forceAdaptiveThinking === true }))
    .sort((a, b) => rank(b.id) - rank(a.id));
  const known = pisModels.map((model) => model.id);
  // An hour is what a subscription gets.
  let offer = { models: [] as Offer[], cacheSeconds: 3600 };
  let registered: string | undefined;
  let hasEnded = false;
  let context: ExtensionContext | undefined;
  let sidecar = new Client<Frame>({ ...SETUP, cwd: process.cwd() });
  let status: string | undefined;
  let isOnTether = false;
  let following = Promise.resolve();
  let polling: NodeJS.Timeout | undefined;
  /** The sessions that end unless they call again. */
  const ending = new Map<string, NodeJS.Timeout>();
  const watched = new WeakSet<AbortSignal>();
  const shared = globalThis as { [KEPT]?: Kept };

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
    if (frame.models) register({ models: frame.models });
    if (frame.cache_lifetime) register({ cacheSeconds: frame.cache_lifetime });
    if (frame.restart) sidecar.retire();
    if (frame.account) {
      pi.appendEntry(ACCOUNT_ENTRY, frame.account);
      useAccount(frame.account);
    }
    if (frame.status && context && tetherModel(context)) setStatus(inert(frame.status));
  }

  function setStatus(text: string | undefined): void {
    if (text !== status) context?.ui.setStatus(PROVIDER, text);
    status = text;
  }

  /** Starts an op, whose questions go to `asker`. The result cancels it. */
  function start(op: object, listener: Listener, asker?: Asker): () => void {
    let dialog = new AbortController();
    const account = process.env.TETHER_ACCOUNT || undefined;
    return sidecar.start({ ...op, account }, (frame) => {
      if (frame.ask || Client.isVerdict(frame)) dialog.abort();
      listener(explained(frame));
      if (!frame.ask || !asker) return;
      dialog = new AbortController();
      const [{ key }, { signal }] = [frame.ask, dialog];
      const answer = (text?: string): void => {
        if (!signal.aborted) start({ op: "answer", key, text }, show);
      };
      asker(frame.ask, signal).then(answer, () => answer());
    });
  }

  /** Runs an op to its end, and gives its verdict. */
  function run(
    op: object,
    listener: Listener,
    asker?: Asker,
    signal?: AbortSignal,
  ): Promise<Frame> {
    return new Promise((resolve) => {
      const listen: Listener = (frame) => {
        listener(frame);
        if (Client.isVerdict(frame)) resolve(frame);
      };
      const cancel = start(op, listen, asker);
      signal?.addEventListener("abort", cancel, { once: true });
    });
  }

  const ask: Asker = async ({ question, wants }, signal) => {
    const [ui, text] = [context?.ui, inert(question)];
    if (wants === "text") return ui?.input(text, undefined, { signal });
    if (wants !== "consent") return ui?.select(text, wants, { signal });
    return (await ui?.confirm("tether", text, { signal })) ? "yes" : undefined;
  };

  /** Ends the processes and the probes of a session. Its prompt cache stays. */
  async function end(session: string | undefined): Promise<void> {
    if (!hasEnded) await run({ op: "end", session }, show);
  }

  /** Pi says nothing when a sub-agent ends. No user comes back to one, so its last reply will do. */
  function watchForEnd(session: string, signal: AbortSignal | undefined): Listener {
    const endSoon = (): void => {
      clearTimeout(ending.get(session));
      const now = (): unknown => ending.delete(session) && end(session);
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

  /** One after the other, so that an older status never replaces a newer one. */
  function follow(): Promise<void> {
    following = following.then(catchUp, catchUp);
    return following;
  }

  /** Brings the status line up to date, and ends a conversation that has left for another provider. */
  async function catchUp(): Promise<void> {
    if (!context?.hasUI) return;
    const [model, last] = [tetherModel(context), lastReply(context)];
    const [session, hasLeft] = [context.sessionManager.getSessionId(), isOnTether && !model];
    isOnTether = model !== undefined;
    if (!model) {
      setStatus(undefined);
      return hasLeft ? end(session) : undefined;
    }
    const next = last && {
      model,
      tokens: context.getContextUsage()?.tokens,
      cache_seconds: offer.cacheSeconds,
      last: {
        model: last.provider === PROVIDER ? last.model : undefined,
        account: last.tether?.account,
        at_ms: last.timestamp,
      },
    };
    await run({ op: "status", session, next }, show);
  }

  /** Runs an op as if it were an HTTP request. A failure comes in the stream, as bare text. */
  const respond: Sender = (op, signal, watch) => {
    signal?.throwIfAborted();
    return new Promise((resolve) => {
      const { readable, writable } = new TextEncoderStream();
      const writer = writable.getWriter();
      // A write fails only once Pi has stopped reading.
      const ignore = (): void => {};
      let headers: Frame["headers"];
      let response: Response | undefined;
      const send = (type: string, data: string): void => {
        response ??= new Response(readable, { headers });
        resolve(response);
        writer
          .write(`event: ${type}\ndata: ${data.replaceAll("\n", "\ndata: ")}\n\n`)
          .catch(ignore);
      };
      const listen: Listener = (frame) => {
        show(frame);
        watch(frame);
        headers = frame.headers ?? headers;
        if (frame.event) send(frame.event.type, JSON.stringify(frame.event));
        if (frame.stopped) send("error", ABORTED);
        if (!frame.error) return;
        const message = word(frame.error, warn);
        // Only a real 400 lets the adapter try again without strict tools.
        if (response || !frame.error.is_rejection) return send("error", message);
        const error = { type: "invalid_request_error" };
        resolve(Response.json({ message, error }, { status: 400 }));
      };
      run(op, listen, ask, signal).then(() => writer.close().catch(ignore));
    });
  };

  /** One of the adapter's functions, which sends its request to `send`. */
  function carried(adapter: Adapter["streamSimple"], send = respond): Adapter["streamSimple"] {
    return (model, transcript, options?: SimpleStreamOptions) => {
      const op = {
        op: "turn",
        schemas: schemas(transcript),
        session: options?.sessionId,
        cache_retention: options?.cacheRetention,
        max_tokens: options?.maxTokens,
        timeout_ms: options?.timeoutMs,
        hooks: options?.onPayload !== undefined,
        interactive: context?.hasUI,
      };
      const own = context?.hasUI ? context.sessionManager.getSessionId() : undefined;
      const guest = op.hooks && op.cache_retention !== "none" && op.session !== own && op.session;
      const mark: Reply["tether"] = { version: 1, strict: mayBeStrict(transcript) };
      const fetch: typeof globalThis.fetch = async (_url, init) => {
        const betas = new Headers(init?.headers).get("anthropic-beta");
        const request = JSON.parse(String(init?.body));
        const watchGuest = guest ? watchForEnd(guest, options?.signal) : undefined;
        return send({ ...op, betas, request }, init?.signal ?? undefined, (frame) => {
          mark.account ??= frame.answered_on;
          watchGuest?.(frame);
        });
      };
      const compat = { ...model.compat, ...(mark.strict ? {} : { supportsStrictTools: false }) };
      // Given a window, the adapter lowers the output cap as it fills.
      const changed = { ...model, compat, contextWindow: 0 };
      // The sidecar keeps the time, since a question or a wait for the reset must not count.
      const fixed = { apiKey: NO_KEY, fetch, timeoutMs: NEVER_MS };
      const stream = adapter(changed, transcript, { ...options, ...fixed });
      stream.result().then((reply) => Object.assign(reply, { tether: mark }));
      return stream;
    };
  }

  const adapter = anthropicMessagesApi();
  const streamSimple = carried(adapter.streamSimple);

  /** On a tether model: checks the login, and starts a process for the prompt. */
  function prepare(): void {
    if (!context?.hasUI || context.model?.provider !== PROVIDER) return;
    const send = async (turn: object): Promise<Response> => {
      const { error } = hasEnded ? {} : await run({ ...turn, op: "prepare", known }, show);
      if (error && !hasEnded) warn(`tether: ${error.detail}`);
      return new Response();
    };
    const [active, level] = [pi.getActiveTools(), pi.getThinkingLevel()];
    const tools = pi.getAllTools().filter((tool) => active.includes(tool.name));
    const strict = { constrainedSampling: { type: "json_schema", strict: "prefer" } } as const;
    const draft = normalizeContext({
      systemPrompt: context.getSystemPrompt(),
      // Pi lists its own tools without the wish to be strict.
      tools: tools.map((tool) =>
        STRICT_TOOLS.includes(tool.name) ? { ...tool, ...strict } : tool,
      ),
      messages: [],
    });
    carried(adapter.streamSimple, send)(context.model, draft, {
      reasoning: level === "off" ? undefined : level,
      sessionId: context.sessionManager.getSessionId(),
      onPayload: () => undefined,
    });
  }

  /** Pi numbers the commands of two copies, and sends one that has no number to the model. */
  function warnOfCopies(): void {
    const copies = pi.getCommands().filter(({ name }) => /^claude-accounts:\d+$/.test(name));
    if (copies.length === 0) return;
    const paths = copies.map(({ sourceInfo }) => sourceInfo.path).join("\n");
    warn(`${SETUP.installedTwice}\n${paths}`);
  }

  async function login(ui: OAuthLoginCallbacks): Promise<OAuthCredentials> {
    const op = { op: "command", name: "claude-accounts", line: "login" };
    const listen: Listener = ({ tell, ...frame }) => {
      if (tell) ui.onProgress?.(inert(tell));
      show(frame);
    };
    const asker: Asker = ({ question }) => ui.onPrompt({ message: inert(question) });
    const { done, error } = await run(op, listen, asker, ui.signal);
    if (!done) throw new Error(error ? inert(error.detail) : "Login cancelled");
    return NO_CREDENTIALS;
  }

  function register(change: Partial<typeof offer>): void {
    offer = { ...offer, ...change };
    if (registered === JSON.stringify(offer)) return;
    registered = JSON.stringify(offer);
    const name = "Claude Code (tether)";
    pi.registerProvider(PROVIDER, {
      name,
      baseUrl: "http://tether.invalid",
      apiKey: NO_KEY,
      api: PROVIDER,
      models: [...pisModels, ...offer.models].map((model) => describe(model, offer.cacheSeconds)),
      streamSimple,
      oauth: { name, login, refreshToken: async () => NO_CREDENTIALS, getApiKey: () => NO_KEY },
    });
  }

  async function command(name: string, line: string, caller: ExtensionContext): Promise<void> {
    const { mode, sessionManager } = caller;
    let told = "";
    const listen: Listener = (frame) => {
      // The terminal UI puts a notification in the place of the one before it.
      if (frame.tell && mode === "tui") {
        told = told ? `${told}\n${frame.tell}` : frame.tell;
        frame.tell = told;
      }
      show(frame);
    };
    const facts = { session: sessionManager.getSessionId(), model: caller.model?.id, pi: VERSION };
    const { error } = await run({ op: "command", name, line, known, ...facts }, listen, ask);
    if (error && !hasEnded) say(error.detail, "error");
    await follow();
  }

  async function complete(name: string, line: string): Promise<Frame["completions"]> {
    let found: Frame["completions"];
    await run({ op: "complete", name, line }, (frame) => {
      found ??= frame.completions;
    });
    return found;
  }

  for (const [name, description] of Object.entries(SETUP.commands)) {
    pi.registerCommand(name, {
      description,
      handler: (line, caller) => command(name, line, caller),
      getArgumentCompletions: async (line) => (await complete(name, line)) ?? null,
    });
  }

  pi.on("session_start", ({ reason }, started) => {
    context = started;
    hasEnded = false;
    for (const entry of started.sessionManager.getEntries()) {
      const isSwitch = entry.type === "custom" && entry.customType === ACCOUNT_ENTRY;
      if (isSwitch && typeof entry.data === "string") useAccount(entry.data);
    }
    sidecar.close();
    const kept = reason === "reload" ? shared[KEPT] : undefined;
    if (kept) delete shared[KEPT];
    clearTimeout(kept?.expiry);
    sidecar = kept?.client ?? new Client({ ...SETUP, cwd: started.cwd });
    // For the extensions that call pi-ai's own `complete`. A reload empties its registry.
    registerApiProvider({ api: PROVIDER, stream: carried(adapter.stream), streamSimple });
    warnOfCopies();
    clearInterval(polling);
    // A session that is disposed of sends no event, and then throws at each use.
    const poll = (): unknown => follow().catch(() => clearInterval(polling));
    if (started.hasUI) polling = setInterval(poll, STATUS_MS).unref();
    poll();
    prepare();
  });
  pi.on("model_select", async () => {
    await follow();
    prepare();
  });
  pi.on("thinking_level_select", prepare);
  pi.on("agent_end", follow);
  const leaveHistory = async (_event: object, caller: ExtensionContext): Promise<void> => {
    await end(caller.sessionManager.getSessionId());
    await follow();
  };
  pi.on("session_compact", leaveHistory);
  pi.on("session_tree", leaveHistory);
  pi.on("session_shutdown", ({ reason }) => {
    const client = sidecar;
    if (reason === "reload") for (const session of ending.keys()) end(session);
    context = undefined;
    hasEnded = true;
    clearInterval(polling);
    useAccount(inheritedAccount);
    // A reload keeps the conversation, and so its process and its warming.
    if (reason !== "reload" || shared[KEPT]) return client.close();
    const close = (): void => {
      delete shared[KEPT];
      client.close();
    };
    shared[KEPT] = { client, expiry: setTimeout(close, RELOAD_PATIENCE_MS).unref() };
  });

  // This comes first: without the provider, Pi would choose another one by itself.
  register({});
  const stored = run({ op: "stored_models", known }, show);
  await Promise.race([stored, sleep(START_PATIENCE_MS, undefined, { ref: false })]);
  sidecar.close();
}
