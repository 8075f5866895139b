// Sends what `fetch` addresses to Anthropic's API through tether. This is CommonJS, since
// `tether run` has to load it before the program, and with no change to how that is loaded.

/** No name under .invalid resolves. */
const HOSTS = ["api.anthropic.com", "tether.invalid"];
/** `tether run` has a copy of this file, and a program may call `install` under it. */
const CARRIER = Symbol.for("tether-claude.carrier");

/** @typedef {() => typeof fetch | Promise<typeof fetch>} Carrier */

/**
 * @param {Carrier} carrier Gives the `fetch` for those requests.
 * @param {typeof import("node:dns")} dns A bundle that is an ES module could not `require` it here.
 * @returns {void}
 */
exports.hook = (carrier, dns) => {
  const shared = /** @type {{ [CARRIER]?: Carrier }} */ (globalThis);
  const isHooked = CARRIER in shared;
  shared[CARRIER] = carrier;
  if (isHooked) return;

  // A proxy keeps what a runtime has put on the function, such as Bun's `preconnect`.
  globalThis.fetch = new Proxy(globalThis.fetch, {
    apply(fetch, self, /** @type {Parameters<typeof globalThis.fetch>} */ words) {
      if (!isForAnthropic(words[0])) return Reflect.apply(fetch, self, words);
      return Promise.resolve((shared[CARRIER] ?? carrier)()).then((carry) => carry(...words));
    },
  });

  // This stops a client that escapes the hook with an address and a key of its own.
  dns.lookup = new Proxy(dns.lookup, {
    apply(lookup, self, words) {
      if (!HOSTS.includes(words[0])) return Reflect.apply(lookup, self, words);
      const message = "tether has stopped a client that does not use the global fetch";
      process.nextTick(words.at(-1), Object.assign(new Error(message), { code: "EREFUSED" }));
    },
  });
};

/**
 * @param {string | URL | Request} input
 * @returns {boolean}
 */
function isForAnthropic(input) {
  const url = String(/** @type {Request} */ (input)?.url ?? input);
  return URL.canParse(url) && HOSTS.includes(new URL(url).hostname);
}
