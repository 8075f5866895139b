// A plugin for OpenCode, which puts its Anthropic provider on tether.

import { createFetch } from "./index.mjs";

/** @typedef {{ provider?: Record<string, { options?: object }> }} Config */

/** @typedef {{ tui: { showToast(toast: { body: object }): Promise<unknown> } }} Client */

/**
 * @param {{ client: Client }} opencode
 * @returns {Promise<{ config(config: Config): Promise<void> }>}
 */
export async function TetherPlugin({ client }) {
  const fetch = createFetch({
    onNotice: ({ message }) => {
      client.tui
        .showToast({ body: { title: "tether", message, variant: "warning" } })
        .catch(() => {});
    },
  });
  return {
    async config(config) {
      const anthropic = config.provider?.anthropic;
      // Should OpenCode ever pass over the `fetch`, this address leads nowhere.
      const own = { fetch, apiKey: "none", baseURL: "https://tether.invalid/v1" };
      const options = { ...anthropic?.options, ...own };
      config.provider = { ...config.provider, anthropic: { ...anthropic, options } };
    },
  };
}
