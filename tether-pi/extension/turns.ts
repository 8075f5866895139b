// Pi's adapter builds each request, and this carries it to the sidecar in place of the network.

import { type Frame, type Listener, NO_KEY, PROVIDER } from "./frames.ts";
import type { Guests } from "./guests.ts";
import { normalizeContext, type SimpleStreamOptions, type Streamer } from "./pi.ts";
import { KNOWN_MODELS } from "./provider.ts";
import type { Session } from "./session.ts";
import { mayBeStrict, type Reply, schemas } from "./transcript.ts";
import { word } from "./wording.ts";

/** Pi's own words, which it knows not to repeat. */
const ABORTED = "Request was aborted";
/** Pi's own value for no timeout. */
const NEVER_MS = 2 ** 31 - 1;
const STRICT_TOOLS = ["read", "bash", "edit", "write"];

/** Runs an op as if it were an HTTP request. A failure comes in the stream, as bare text. */
function respond(
  session: Session,
  op: object,
  signal: AbortSignal | undefined,
  watch: Listener,
): Promise<Response> {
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
      writer.write(`event: ${type}\ndata: ${data.replaceAll("\n", "\ndata: ")}\n\n`).catch(ignore);
    };
    const listen: Listener = (frame) => {
      session.show(frame);
      watch(frame);
      headers = frame.headers ?? headers;
      if (frame.event) send(frame.event.type, JSON.stringify(frame.event));
      if (frame.stopped) send("error", ABORTED);
      if (!frame.error) return;
      const message = word(frame.error, (detail) => session.say(detail, "warning"));
      // Only a real 400 lets the adapter try again without strict tools.
      if (response || !frame.error.is_rejection) return send("error", message);
      const error = { type: "invalid_request_error" };
      resolve(Response.json({ message, error }, { status: 400 }));
    };
    session.run(op, listen, session.ask, signal).then(() => writer.close().catch(ignore));
  });
}

/** One of the adapter's functions, which sends its request to `send`. */
export function carried(
  session: Session,
  guests: Guests,
  adapter: Streamer,
  send = respond,
): Streamer {
  return (model, transcript, options?: SimpleStreamOptions) => {
    const { context } = session;
    const op = {
      op: "turn",
      schemas: schemas(transcript),
      session: options?.sessionId,
      parent: process.env.TETHER_PI_SESSION,
      cache_retention: options?.cacheRetention,
      max_tokens: options?.maxTokens,
      timeout_ms: options?.timeoutMs,
      hooks: options?.onPayload !== undefined,
      interactive: context?.hasUI,
    };
    const own = context?.hasUI ? context.sessionManager.getSessionId() : undefined;
    const guest = op.hooks && op.cache_retention !== "none" && op.session !== own && op.session;
    const note: Reply["tether"] = { version: 1, strict: mayBeStrict(transcript) };
    const fetch: typeof globalThis.fetch = async (_url, init) => {
      const betas = new Headers(init?.headers).get("anthropic-beta");
      const request = JSON.parse(String(init?.body));
      const watchGuest = guest ? guests.watchForEnd(guest, options?.signal) : undefined;
      return send(session, { ...op, betas, request }, init?.signal ?? undefined, (frame) => {
        note.account ??= frame.answered_on;
        watchGuest?.(frame);
      });
    };
    const compat = { ...model.compat, ...(note.strict ? {} : { supportsStrictTools: false }) };
    // Given a window, the adapter lowers the output cap as it fills.
    const changed = { ...model, compat, contextWindow: 0 };
    // The sidecar keeps the time, since a question or a wait for the reset must not count.
    const fixed = { apiKey: NO_KEY, fetch, timeoutMs: NEVER_MS };
    const stream = adapter(changed, transcript, { ...options, ...fixed });
    stream.result().then((reply) => Object.assign(reply, { tether: note }));
    return stream;
  };
}

/** On a tether model: checks the login, and starts a process for the prompt. */
export function prepare(session: Session, guests: Guests, adapter: Streamer): void {
  const { context, pi } = session;
  if (!context?.hasUI || context.model?.provider !== PROVIDER) return;
  const send = async (_session: Session, turn: object): Promise<Response> => {
    const { error } = session.hasEnded
      ? {}
      : await session.run({ ...turn, op: "prepare", known: KNOWN_MODELS });
    if (error && !session.hasEnded) session.say(`tether: ${error.detail}`, "warning");
    return new Response();
  };
  const [active, level] = [pi.getActiveTools(), pi.getThinkingLevel()];
  const tools = pi.getAllTools().filter((tool) => active.includes(tool.name));
  const strict = { constrainedSampling: { type: "json_schema", strict: "prefer" } } as const;
  const draft = normalizeContext({
    systemPrompt: context.getSystemPrompt(),
    // Pi lists its own tools without the wish to be strict.
    tools: tools.map((tool) => (STRICT_TOOLS.includes(tool.name) ? { ...tool, ...strict } : tool)),
    messages: [],
  });
  carried(
    session,
    guests,
    adapter,
    send,
  )(context.model, draft, {
    reasoning: level === "off" ? undefined : level,
    sessionId: context.sessionManager.getSessionId(),
    onPayload: () => undefined,
  });
}
