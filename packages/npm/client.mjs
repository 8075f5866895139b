// The tether program as a child process, and ops on it over JSON lines.

import { spawn } from "node:child_process";

/**
 * Why an op got no verdict from the program.
 * @typedef {{ kind: "missing" | "refused" | "lost" | "tooLong", cause?: string }} Fault
 */
/** @typedef {{ done?: object, stopped?: object, error?: object, fault?: Fault }} Verdict */
/** @typedef {import("node:net").Socket} Socket */
/** @typedef {import("node:child_process").ChildProcessByStdio<Socket, Socket, Socket>} Child */
/**
 * @typedef {object} Launch
 * @property {string} program
 * @property {string[]} arguments
 * @property {number} maxLineBytes
 * @property {string} [cwd]
 * @property {NodeJS.ProcessEnv} [env]
 * @property {(text: string) => void} [log] Gets what the program writes to standard error.
 */
/**
 * @template Frame
 * @typedef {{ child: Child, ops: Map<number, OpenOp<Frame>>, isHeld: boolean }} Run
 */
/**
 * @template Frame
 * @typedef {{ listener: (frame: Frame) => void, isCancelled: boolean }} OpenOp
 */

const KEPT_STDERR = 2000;

/**
 * The program starts with the first op, and again after its death. It ends with this process, and
 * keeps it alive only while an op is open.
 * @template {Verdict} Frame A frame of the program, in which every field is optional.
 */
export class Client {
  #launch;
  /** @type {Run<Frame> | undefined} */
  #run;
  #lastId = 0;

  /** @param {Launch} launch */
  constructor(launch) {
    this.#launch = launch;
  }

  /**
   * Whether this is the last frame of its op.
   * @param {Verdict} frame
   * @returns {boolean}
   */
  static isVerdict(frame) {
    return Boolean(frame.done || frame.stopped || frame.error || frame.fault);
  }

  /**
   * Starts an op.
   * @param {object} op
   * @param {(frame: Frame) => void} listener
   * @returns {() => void} What cancels it, unless it has had its verdict.
   */
  start(op, listener) {
    const id = ++this.#lastId;
    const line = JSON.stringify({ ...op, id });
    if (Buffer.byteLength(line) > this.#launch.maxLineBytes) {
      queueMicrotask(() => listener(/** @type {Frame} */ ({ fault: { kind: "tooLong" } })));
      return () => {};
    }
    this.#run ??= this.#spawn();
    const { child, ops } = this.#run;
    const open = { listener, isCancelled: false };
    ops.set(id, open);
    hold(this.#run, true);
    child.stdin.write(`${line}\n`);
    return () => {
      open.isCancelled = true;
      if (ops.has(id)) child.stdin.write(`${JSON.stringify({ id, op: "cancel" })}\n`);
    };
  }

  /**
   * Lets the open ops finish, and leaves later ones to a new process.
   * @returns {void}
   */
  retire() {
    if (this.#run?.ops.size === 0) this.#run.child.stdin.end();
    this.#run = undefined;
  }

  /**
   * Stops the open ops. The end of its input makes the program cancel them, end its processes and
   * exit.
   * @returns {void}
   */
  close() {
    const run = this.#run;
    this.#run = undefined;
    run?.child.stdin.end();
    const ops = [...(run?.ops.values() ?? [])];
    run?.ops.clear();
    for (const { listener } of ops) listener(/** @type {Frame} */ ({ stopped: {} }));
  }

  /** @returns {Run<Frame>} */
  #spawn() {
    const { program, arguments: words, cwd, env, log } = this.#launch;
    // Ctrl-C is for the host. If it ended the program, the host's other calls would be sent twice.
    const options = { cwd, env, windowsHide: true, detached: process.platform !== "win32" };
    const child = /** @type {Child} */ (spawn(program, words, options));
    /** @type {Run<Frame>["ops"]} */
    const ops = new Map();
    const run = { child, ops, isHeld: true };
    let unfinished = "";
    let stderr = "";

    // Not readline, which also splits on U+2028.
    child.stdout.setEncoding("utf8").on("data", (/** @type {string} */ chunk) => {
      const lines = (unfinished + chunk).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        /** @type {Frame & { id: number }} */
        const frame = JSON.parse(line);
        const open = ops.get(frame.id);
        // An op that stops unasked shows that the program is ending. It fails once that is over.
        if (!open || (frame.stopped && !open.isCancelled)) continue;
        if (Client.isVerdict(frame)) ops.delete(frame.id);
        open.listener(frame);
      }
      if (ops.size > 0) return;
      hold(run, false);
      if (this.#run?.child !== child) child.stdin.end();
    });
    child.stderr.setEncoding("utf8").on("data", (/** @type {string} */ chunk) => {
      stderr = (stderr + chunk).slice(-KEPT_STDERR);
      log?.(chunk);
    });
    /** @type {(fault: Fault) => void} */
    const fail = (fault) => {
      if (this.#run?.child === child) this.#run = undefined;
      for (const { listener } of ops.values()) listener(/** @type {Frame} */ ({ fault }));
      ops.clear();
    };
    // A failed write means that it has ended, and `close` says how.
    child.stdin.on("error", () => {});
    child.on("error", (error) => fail({ kind: "missing", cause: error.message }));
    child.on("close", (code) =>
      fail(code === 1 || code === 2 ? { kind: "refused", cause: stderr.trim() } : { kind: "lost" }),
    );
    return run;
  }
}

/**
 * @param {{ child: Child, isHeld: boolean }} run
 * @param {boolean} held Whether it keeps this process alive.
 * @returns {void}
 */
function hold(run, held) {
  // Bun counts each `ref`, and its input pipe has none.
  if (run.isHeld === held) return;
  run.isHeld = held;
  const { child } = run;
  for (const handle of [child, child.stdin, child.stdout, child.stderr]) {
    if (held) handle.ref?.();
    else handle.unref?.();
  }
}
