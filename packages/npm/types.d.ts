/**
 * Each is the program's flag of that name, and outranks its `TETHER_*` variable. A time is text
 * with a unit, such as `"90s"` or `"10m"`.
 */
export interface Options {
  // Generated from the program's flags, up to the next comment.
  backend?: "print" | "sdk" | "tui";
  home?: string;
  claude?: string;
  agentSdk?: string;
  strictVersion?: boolean;
  account?: string;
  passEnv?: string[];
  allowOverage?: boolean;
  stopAtUtilization?: number | string;
  waitForReset?: boolean;
  cacheLifetime?: "5m" | "default" | "1h";
  cachePolicy?: "auto" | "uncut" | "off";
  label?: string;
  noLedger?: boolean;
  workingDir?: string;
  trustWorkingDir?: boolean;
  claudeSettings?: string;
  claudeNotes?: boolean;
  thinkingDisplay?: "summarized" | "omitted" | "updates" | "titles";
  maxParked?: number;
  keepAlive?: string;
  idleTimeout?: string;
  handoffWait?: string;
  warm?: "off" | "idle" | "tools" | "both";
  warmInterval?: string;
  /** Gets each notice, in place of `process.emitWarning`. */
  onNotice?: (notice: Notice) => void;
}

/** What you should know about a call that did not fail for it. */
export interface Notice {
  /** Such as `option_ignored` or `cache_miss`. */
  kind: string;
  message: string;
}

export type Fetch = typeof fetch & {
  /** Cancels its calls. The child ends soon after its last fetch is closed, or with this process. */
  close(): void;
};

/**
 * A `fetch` that answers the Messages API from Claude Code. It opens no connection, whatever the
 * URL. All those with equal options share one child, which keeps Claude Code warm.
 */
export function createFetch(options?: Options): Fetch;

/**
 * Does for this program and its later children what `tether run` does. Call it before any client is
 * made, since a client keeps the `fetch` that it finds.
 */
export function install(options?: Options): void;
