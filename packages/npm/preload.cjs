// What `tether run` has each Node and Bun load as it starts. It is no part of the npm package.

// A launcher may have filtered the environment, and kept only what loads this.
if (!process.env.TETHER_RUNS) {
  const stored = require("node:fs").readFileSync(`${__dirname}/../variables.json`, "utf8");
  for (const [name, value] of Object.entries(JSON.parse(stored))) {
    if (value !== null) process.env[name] ??= value;
  }
}

/** @type {Promise<typeof fetch> | undefined} */
let carrier;

// Node before 18 has no fetch.
if (typeof fetch === "function") {
  const load = () => {
    carrier ??= import("./index.mjs").then(({ createFetch }) => createFetch());
    return carrier;
  };
  require("./hook.cjs").hook(load, {
    dns: require("node:dns"),
    tls: require("node:tls"),
    // Few programs need these, so they load only then.
    get http() {
      return require("node:http");
    },
    get stream() {
      return require("node:stream");
    },
  });
}
