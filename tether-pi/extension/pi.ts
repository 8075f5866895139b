// What the extension takes from Pi. An install joins all parts into one file, so only this one
// imports from packages.

import { setTimeout as sleep } from "node:timers/promises";
import * as piAi from "@earendil-works/pi-ai";
import {
  type Api,
  type AssistantMessage,
  isContextOverflow,
  isRetryableAssistantError,
  type Model,
  normalizeContext,
  type OAuthCredentials,
  type OAuthLoginCallbacks,
  type Provider,
  type SimpleStreamOptions,
  type TranscriptContext,
} from "@earendil-works/pi-ai";
import { builtinProviders, getBuiltinModels } from "@earendil-works/pi-ai/providers/all";
import {
  type ExtensionAPI,
  type ExtensionContext,
  type ProviderModelConfig,
  VERSION,
} from "@earendil-works/pi-coding-agent";

export type {
  Api,
  AssistantMessage,
  ExtensionAPI,
  ExtensionContext,
  Model,
  OAuthCredentials,
  OAuthLoginCallbacks,
  ProviderModelConfig,
  SimpleStreamOptions,
  TranscriptContext,
};
export {
  getBuiltinModels,
  isContextOverflow,
  isRetryableAssistantError,
  normalizeContext,
  sleep,
  VERSION,
};

export type Streamer = Provider["streamSimple"];
export type Streamers = { stream: Streamer; streamSimple: Streamer };

/** Pi's own adapter for the Messages API, which builds each request and reads each reply. */
export function anthropicAdapter(): Streamers {
  const provider = builtinProviders().find(({ id }) => id === "anthropic");
  if (!provider) throw new Error("This Pi has no adapter for Anthropic's API.");
  return provider;
}

/** Serves the extensions that call pi-ai's global `complete`, for as long as Pi has that. */
export function registerGlobally(api: string, streamers: Streamers): void {
  const registry = piAi as {
    registerApiProvider?: (provider: Streamers & { api: string }) => void;
  };
  registry.registerApiProvider?.({ api, ...streamers });
}
