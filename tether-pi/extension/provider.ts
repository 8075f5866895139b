// The provider that Pi lists: its models, and its login.

import { type Asker, type Listener, NO_KEY, type Offer, PROVIDER, SETUP } from "./frames.ts";
import {
  getBuiltinModels,
  type OAuthCredentials,
  type OAuthLoginCallbacks,
  type ProviderModelConfig,
  type Streamer,
} from "./pi.ts";
import type { Session } from "./session.ts";
import { inert } from "./wording.ts";

/** What Pi stores after `/login`. The login itself stays with Claude Code. */
const NO_CREDENTIALS = { access: NO_KEY, refresh: NO_KEY, expires: Number.MAX_SAFE_INTEGER };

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

/** Pi's own Claude models. Pi takes the first if the user has no default. */
function pisModels(): Offer[] {
  const rank = (id: string): number => [...SETUP.firstModels].reverse().indexOf(id);
  return getBuiltinModels("anthropic")
    .map((model) => ({ ...model, adaptiveThinking: model.compat?.forceAdaptiveThinking === true }))
    .sort((a, b) => rank(b.id) - rank(a.id));
}

/** The ids of the models that Pi has by itself. */
export const KNOWN_MODELS = getBuiltinModels("anthropic").map((model) => model.id);

async function login(session: Session, ui: OAuthLoginCallbacks): Promise<OAuthCredentials> {
  const op = { op: "command", name: "claude-accounts", line: "login" };
  const listen: Listener = ({ tell, ...frame }) => {
    if (tell) ui.onProgress?.(inert(tell));
    session.show(frame);
  };
  const asker: Asker = ({ question }) => ui.onPrompt({ message: inert(question) });
  const { done, error } = await session.run(op, listen, asker, ui.signal);
  if (!done) throw new Error(error ? inert(error.detail) : "Login cancelled");
  return NO_CREDENTIALS;
}

/** Registers the provider, and again whenever the sidecar has news of its models or its cache. */
export class Registration {
  /** An hour is what a subscription gets. */
  cacheSeconds = 3600;
  private offered: Offer[] = [];
  private registered: string | undefined;
  private readonly session: Session;
  private readonly streamSimple: Streamer;

  constructor(session: Session, streamSimple: Streamer) {
    this.session = session;
    this.streamSimple = streamSimple;
    this.register();
    session.watchers.push(({ models, cache_lifetime }) => {
      this.offered = models ?? this.offered;
      this.cacheSeconds = cache_lifetime || this.cacheSeconds;
      if (models || cache_lifetime) this.register();
    });
  }

  private register(): void {
    const { session, streamSimple, offered, cacheSeconds } = this;
    const state = JSON.stringify([offered, cacheSeconds]);
    if (state === this.registered) return;
    this.registered = state;
    const name = "Claude Code (tether)";
    session.pi.registerProvider(PROVIDER, {
      name,
      baseUrl: "http://tether.invalid",
      apiKey: NO_KEY,
      api: PROVIDER,
      models: [...pisModels(), ...offered].map((model) => describe(model, cacheSeconds)),
      streamSimple,
      oauth: {
        name,
        login: (ui) => login(session, ui),
        refreshToken: async () => NO_CREDENTIALS,
        getApiKey: () => NO_KEY,
      },
    });
  }
}
