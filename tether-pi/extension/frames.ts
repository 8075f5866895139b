// What the sidecar says, and what an install has told the extension.

import type { Api, Model } from "./pi.ts";

export interface Complaint {
  reaction: "retry" | "compact" | "stop";
  headline: string;
  detail: string;
  is_rejection: boolean;
}

export interface Setup {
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

export interface Offer {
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

export interface Question {
  key: number;
  question: string;
  wants: "text" | "consent" | string[];
}

export interface Frame {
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

export type Listener = (frame: Frame) => void;
export type Asker = (question: Question, signal: AbortSignal) => Promise<string | undefined>;

export declare const SETUP: Setup;

export const PROVIDER = "tether";
/** Pi insists on a key. A real one must not reach its adapter, which would change the prompt. */
export const NO_KEY = "none";
