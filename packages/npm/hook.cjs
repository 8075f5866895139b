// Sends what a program addresses to Anthropic's API through tether. This is CommonJS, since
// `tether run` has to load it before the program, and with no change to how that is loaded.

const { connect } = require("./wire.cjs");

/** No name under .invalid resolves. */
const HOSTS = ["api.anthropic.com", "tether.invalid"];
/** `tether run` has a copy of this file, and a program may call `install` under it. */
const CARRIER = Symbol.for("tether-claude.carrier");
const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

/** @typedef {() => typeof fetch | Promise<typeof fetch>} Carrier */
/**
 * A bundle that is an ES module could not `require` them here.
 * @typedef {object} Builtins
 * @property {typeof import("node:dns")} dns
 * @property {typeof import("node:http")} http
 * @property {typeof import("node:stream")} stream
 * @property {typeof import("node:tls")} tls
 */

/**
 * @param {Carrier} carrier Gives the `fetch` for those requests.
 * @param {Builtins} builtins
 * @returns {void}
 */
exports.hook = (carrier, builtins) => {
  const shared = /** @type {{ [CARRIER]?: Carrier }} */ (globalThis);
  const isHooked = CARRIER in shared;
  shared[CARRIER] = carrier;
  if (isHooked) return;

  /** @type {typeof fetch} */
  const carry = async (...words) => (await (shared[CARRIER] ?? carrier)())(...words);

  // A proxy keeps what a runtime has put on the function, such as Bun's `preconnect`.
  globalThis.fetch = new Proxy(globalThis.fetch, {
    apply(fetch, self, /** @type {Parameters<typeof globalThis.fetch>} */ words) {
      const isOurs = isForAnthropic(words[0]) && !isMocked(words[1]);
      return isOurs ? carry(...words) : Reflect.apply(fetch, self, words);
    },
  });

  // The program may replace `fetch`, as `undici.install` does, or never use it. Every client still
  // comes here, also through a proxy's tunnel, and a mock has answered before.
  const { dns, tls } = builtins;
  tls.connect = new Proxy(tls.connect, {
    apply(open, self, words) {
      const options = words.find((word) => typeof word === "object") ?? {};
      const hosts = [options.servername, options.host, words[1]];
      if (!hosts.some((host) => HOSTS.includes(host))) return Reflect.apply(open, self, words);
      options.socket?.destroy();
      const wire = connect(builtins, carry);
      const listener = words.find((word) => typeof word === "function");
      return listener ? wire.once("secureConnect", listener) : wire;
    },
  });

  // This stops a client that escapes both with an address and a key of its own.
  dns.lookup = new Proxy(dns.lookup, {
    apply(lookup, self, words) {
      if (!HOSTS.includes(words[0])) return Reflect.apply(lookup, self, words);
      const message = "tether has stopped a client that has escaped its hook";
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

/**
 * undici's mocks work below `fetch`. What they pass on is caught at its connection.
 * @param {(RequestInit & { dispatcher?: object }) | undefined} init
 * @returns {boolean}
 */
function isMocked(init) {
  let type = (init?.dispatcher ?? Reflect.get(globalThis, DISPATCHER))?.constructor;
  while (type && !/^Mock(Agent|Pool|Client)$/.test(type.name)) type = Object.getPrototypeOf(type);
  return Boolean(type);
}
