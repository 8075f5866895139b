// What `tether run` has each Node and Bun load as it starts. It is no part of the npm package.

/** @type {Promise<typeof fetch> | undefined} */
let carrier;

// Node before 18 has no fetch.
if (typeof fetch === "function") {
  const load = () => {
    carrier ??= import("./index.mjs").then(({ createFetch }) => createFetch());
    return carrier;
  };
  require("./hook.cjs").hook(load, require("node:dns"));
}
