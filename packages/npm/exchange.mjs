// One `http` op, as a response.

import { MAX_LINE_BYTES } from "./child.mjs";
import { Client } from "./client.mjs";

/** @typedef {import("./child.mjs").Frame} Frame */

export class Exchange {
  /** @type {Promise<Response>} */
  response;
  /** @type {number | undefined} When its request left, until the response begins. */
  requestedAt;
  /** @type {ReadableStreamDefaultController<Uint8Array> | undefined} */
  #body;
  #encoder = new TextEncoder();
  #cancel;
  /** @type {(() => void)[] | undefined} Nothing, once it is over. */
  #cleanUps = [];
  /** @type {(response: Response) => void} */
  #resolve = () => {};
  /** @type {(reason?: unknown) => void} */
  #reject = () => {};

  /**
   * @param {Client<Frame>} client
   * @param {object} op
   * @param {(notice: import("./types.js").Notice) => void} onNotice
   */
  constructor(client, op, onNotice) {
    this.response = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    // Its queue holds one response at most.
    const body = new ReadableStream({
      start: (controller) => {
        this.#body = controller;
      },
      cancel: (reason) => this.stop(reason),
    });
    this.#cancel = client.start(op, (frame) => {
      const { head, chunk, notice, waiting } = frame;
      // Apart, so that a listener that throws cannot disturb the other calls.
      if (notice) queueMicrotask(() => onNotice(notice));
      if (waiting === false) this.requestedAt = performance.now();
      if (waiting || head) this.requestedAt = undefined;
      if (head) this.#resolve(new Response(body, head));
      if (chunk) this.#body?.enqueue(this.#encoder.encode(chunk));
      if (Client.isVerdict(frame)) this.end(frame);
    });
  }

  /**
   * Cancels the op, and fails whatever waits for it.
   * @param {unknown} reason
   */
  stop(reason) {
    this.#cancel();
    this.#reject(reason);
    this.#body?.error(reason);
    this.#body = undefined;
    for (const cleanUp of this.#cleanUps ?? []) cleanUp();
    this.#cleanUps = undefined;
  }

  /** @param {() => void} cleanUp */
  whenOver(cleanUp) {
    if (this.#cleanUps) this.#cleanUps.push(cleanUp);
    else cleanUp();
  }

  /** @param {Frame} verdict */
  end(verdict) {
    if (verdict.done) {
      this.#body?.close();
      this.#body = undefined;
    }
    const message = refusal(verdict);
    const error = { type: "invalid_request_error", message };
    // As a response, the SDK shows its reason and does not retry.
    if (message) this.#resolve(Response.json({ type: "error", error }, { status: 400 }));
    this.stop(new TypeError(message ?? "tether has ended, and starts again with the next call"));
  }
}

/**
 * Why an op has failed, if it would fail again.
 * @param {Frame} frame
 * @returns {string | undefined}
 */
function refusal({ fault, error, stopped }) {
  if (stopped) return "the call was cancelled, since its fetch was closed";
  switch (fault?.kind) {
    case "missing":
      return `cannot run tether (${fault.cause}); install tether-claude again, or correct TETHER_PROGRAM`;
    case "refused":
      return `tether would not start: ${fault.cause}`;
    case "tooLong":
      return `the request is larger than ${MAX_LINE_BYTES >> 20} MiB; shorten it`;
    default:
      return error?.kind === "cancelled" ? undefined : error?.message;
  }
}
