// The child `tether stdio` that all fetches with equal options share.

import { Client } from "./client.mjs";
import { locate } from "./program.mjs";

/**
 * @typedef {object} Frame
 * @property {{ status: number, headers: Record<string, string> }} [head]
 * @property {string} [chunk]
 * @property {boolean} [waiting]
 * @property {import("./types.js").Notice} [notice]
 * @property {object} [done]
 * @property {object} [stopped]
 * @property {{ kind: string, message: string }} [error]
 * @property {import("./client.mjs").Fault} [fault]
 */

export const MAX_LINE_BYTES = 64 << 20;
/** How long a child outlives the close of its last fetch. A program may make one for each call. */
const LINGER_MS = 2000;
/** The variables that tell one child from another. */
const DECISIVE = /^(TETHER_|CLAUDE|HOME)/;

/** @type {Map<string, Child>} */
const children = new Map();

export class Child {
  /** @type {Set<object>} */
  #holders = new Set();
  /** @type {NodeJS.Timeout | undefined} */
  #ending;

  /**
   * @param {NodeJS.ProcessEnv} env
   * @returns {Child}
   */
  static shared(env) {
    const decisive = Object.entries(env).filter(([name]) => DECISIVE.test(name));
    const key = JSON.stringify(decisive.sort());
    const child = children.get(key) ?? new Child(env);
    children.set(key, child);
    return child;
  }

  /** @param {NodeJS.ProcessEnv} env */
  constructor(env) {
    /** @type {Client<Frame>} */
    this.client = new Client({
      program: locate(),
      arguments: ["stdio"],
      maxLineBytes: MAX_LINE_BYTES,
      env,
      log: env.TETHER_LOG ? (text) => process.stderr.write(text) : undefined,
    });
  }

  /** @param {object} holder */
  hold(holder) {
    clearTimeout(this.#ending);
    this.#holders.add(holder);
  }

  /** @param {object} holder */
  release(holder) {
    if (this.#holders.delete(holder) && this.#holders.size === 0) {
      this.#ending = setTimeout(() => this.client.close(), LINGER_MS).unref();
    }
  }
}
