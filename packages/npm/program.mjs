import { realpathSync } from "node:fs";
import Module from "node:module";

/**
 * The path of the program: the one that `TETHER_PROGRAM` names, or that of this platform's package.
 * @returns {string}
 */
export function locate() {
  if (process.env.TETHER_PROGRAM) return process.env.TETHER_PROGRAM;
  const name = `tether-claude-${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "tether.exe" : "tether";
  // In a bundle this file has no address of its own, and only the main script leads to the package.
  const origins = [
    () => import.meta.url,
    () => resolve(realpathSync(process.argv[1] ?? ""), "tether-claude"),
  ];
  let cause;
  for (const origin of origins) {
    try {
      return resolve(origin(), `${name}/${file}`);
    } catch (error) {
      cause ??= error;
    }
  }
  const advice =
    "install tether-claude with its optional dependencies, or name the program in TETHER_PROGRAM";
  throw new Error(`the package ${name} is missing; ${advice}`, { cause });
}

/**
 * @param {string} origin
 * @param {string} wanted
 * @returns {string}
 */
function resolve(origin, wanted) {
  // Called by its name, webpack would take this for an import to resolve as it builds.
  return Reflect.get(Module, "createRequire")(origin).resolve(wanted);
}
