#!/usr/bin/env node
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { locate } from "./program.mjs";

const child = spawn(locate(), process.argv.slice(2), { stdio: "inherit" });
// The terminal sends Ctrl-C to the program too.
process.on("SIGINT", () => {});
for (const signal of /** @type {const} */ (["SIGTERM", "SIGHUP"])) {
  process.on(signal, () => child.kill(signal));
}
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
