// Carries frames between Pi and the tether program, and shows what they say.
// It opens no connection, and leaves every decision to that program.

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
import type {
  ExtensionAPI,
  ExtensionContext,
  ProviderModelConfig,
} from "@earendil-works/pi-coding-agent";
import { Client } from "./client.mjs";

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
  firstModel: string;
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

declare const SETUP: Setup;

const PROVIDER = "tether";
/** Pi insists on a key. A real one must not reach its adapter, which would change the prompt. */
const NO_KEY = "none";
/** Pi's own words, which it knows not to repeat. */
const ABORTED = "Request was aborted";
/** How long Pi's start waits for the stored model list, should the sidecar hang. */
const START_PATIENCE_MS = 3000;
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

/** Each op names this account, and child processes inherit it. */
function useAccount(name: string | undefined): void {
  if (name === undefined) delete process.env.TETHER_ACCOUNT;
  else process.env.TETHER_ACCOUNT = name;
}

export default async function tether(pi: ExtensionAPI): Promise<void> {
  const inheritedAccount = process.env.TETHER_ACCOUNT;
  const pisModels = getModels("anthropic")
    .map((model) => ({ ...model, adaptiveThinking: model.compat?.forceAdaptiveThinking === true }))
    .sort((a, b) => Number(b.id === SETUP.firstModel) - Number(a.id === SETUP.firstModel));
  const known = pisModels.map((model) => model.id);
  // An hour is what a subscription gets.
  let offer = { models: [] as Offer[], cacheSeconds: 3600 };
  let registered: string | undefined;
  let hasEnded = false;
  let context: ExtensionContext | undefined;
  let sidecar = new Client<Frame>({ ...SETUP, cwd: process.cwd() });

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
    if (frame.status && context?.model?.provider === PROVIDER) {
      context.ui.setStatus(PROVIDER, inert(frame.status));
    }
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

  /** Unlike Pi's own confirmation, this starts on no. */
  const askCautiously: Asker = async ({ question }, signal) => {
    const choice = await context?.ui.select(inert(question), ["No", "Yes"], { signal });
    return choice === "Yes" ? "yes" : undefined;
  };

  /** Runs an op as if it were an HTTP request. A failure comes in the stream, as bare text. */
  function respond(op: object, signal: AbortSignal | undefined): Promise<Response> {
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
      const listen: Listener = (frame) => {
        show(frame);
        // The headers come before the events, unless the turn fails first.
        if (!response && !frame.headers && !Client.isVerdict(frame)) return;
        response ??= new Response(readable, { headers: frame.headers });
        resolve(response);
        if (frame.event) send(frame.event.type, JSON.stringify(frame.event));
        if (frame.error) send("error", word(frame.error, warn));
        if (frame.stopped) send("error", ABORTED);
      };
      run(op, listen, askCautiously, signal).then(() => writer.close().catch(ignore));
    });
  }

  /** One of the adapter's functions, which sends its request to `send`. */
  function carried(
    adapter: Adapter["streamSimple"],
    send: (op: object, signal: AbortSignal | undefined) => Promise<Response> = respond,
  ): Adapter["streamSimple"] {
    return (model, transcript, options?: SimpleStreamOptions) => {
      const op = {
        op: "turn",
        schemas: schemas(transcript),
        session: options?.sessionId,
        cache_retention: options?.cacheRetention,
        max_tokens: options?.maxTokens,
        hooks: options?.onPayload !== undefined,
        interactive: context?.hasUI,
      };
      const fetch: typeof globalThis.fetch = async (_url, init) => {
        const betas = new Headers(init?.headers).get("anthropic-beta");
        const request = JSON.parse(String(init?.body));
        return send({ ...op, betas, request }, init?.signal ?? undefined);
      };
      // Given a window, the adapter lowers the output cap as it fills.
      const windowless = { ...model, contextWindow: 0 };
      return adapter(windowless, transcript, { ...options, apiKey: NO_KEY, fetch });
    };
  }

  const adapter = anthropicMessagesApi();
  const streamSimple = carried(adapter.streamSimple);

  /** On a tether model: shows the status, checks the login, and starts a process for the prompt. */
  function prepare(): void {
    if (!context?.hasUI) return;
    const { model, ui } = context;
    if (model?.provider !== PROVIDER) {
      ui.setStatus(PROVIDER, undefined);
      return;
    }
    start({ op: "status" }, show);
    const send = async (turn: object): Promise<Response> => {
      const { error } = hasEnded ? {} : await run({ ...turn, op: "prepare", known }, show);
      if (error && !hasEnded) warn(`tether: ${error.detail}`);
      return new Response();
    };
    const [active, level] = [pi.getActiveTools(), pi.getThinkingLevel()];
    const draft = normalizeContext({
      systemPrompt: context.getSystemPrompt(),
      tools: pi.getAllTools().filter((tool) => active.includes(tool.name)),
      messages: [],
    });
    carried(adapter.streamSimple, send)(model, draft, {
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
    const { ui, mode, sessionManager } = caller;
    let told = "";
    const listen: Listener = (frame) => {
      // The terminal UI puts a notification in the place of the one before it.
      if (frame.tell && mode === "tui") {
        told = told ? `${told}\n${frame.tell}` : frame.tell;
        frame.tell = told;
      }
      show(frame);
    };
    const asker: Asker = async ({ question, yes_or_no }, signal) => {
      if (!yes_or_no) return ui.input(inert(question), undefined, { signal });
      return (await ui.confirm("tether", inert(question), { signal })) ? "yes" : undefined;
    };
    const op = { op: "command", name, line, session: sessionManager.getSessionId(), known };
    const { error } = await run(op, listen, asker);
    if (error && !hasEnded) say(error.detail, "error");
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

  pi.on("session_start", (_event, started) => {
    context = started;
    hasEnded = false;
    for (const entry of started.sessionManager.getEntries()) {
      const isSwitch = entry.type === "custom" && entry.customType === ACCOUNT_ENTRY;
      if (isSwitch && typeof entry.data === "string") useAccount(entry.data);
    }
    sidecar.close();
    sidecar = new Client({ ...SETUP, cwd: started.cwd });
    // For the extensions that call pi-ai's own `complete`. A reload empties its registry.
    registerApiProvider({ api: PROVIDER, stream: carried(adapter.stream), streamSimple });
    warnOfCopies();
    prepare();
  });
  pi.on("model_select", prepare);
  pi.on("thinking_level_select", prepare);
  pi.on("session_shutdown", () => {
    context = undefined;
    hasEnded = true;
    useAccount(inheritedAccount);
    sidecar.close();
  });

  // This comes first: without the provider, Pi would choose another one by itself.
  register({});
  const stored = run({ op: "stored_models", known }, show);
  await Promise.race([stored, sleep(START_PATIENCE_MS, undefined, { ref: false })]);
  sidecar.close();
}
