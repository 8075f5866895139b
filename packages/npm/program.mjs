import { createRequire } from "node:module";

/**
 * The path of the program, which is in the package for this platform.
 * @returns {string}
 */
export function locate() {
  const name = `tether-claude-${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "tether.exe" : "tether";
  try {
    return createRequire(import.meta.url).resolve(`${name}/${file}`);
  } catch (cause) {
    const advice = "install tether-claude with its optional dependencies, on a supported platform";
    throw new Error(`the package ${name} is missing; ${advice}`, { cause });
  }
}
