// registry.mjs FOLDER SCRIPT [ARGUMENT]...
// Runs a Node script with npm's registry on loopback. It has only the packages in FOLDER.

import { execFileSync, spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

const [folder, ...command] = process.argv.slice(2);
const pages = new Map();
const server = createServer(({ url }, response) => {
  response.writeHead(pages.has(url) ? 200 : 404).end(pages.get(url) ?? "{}");
});
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const registry = `http://127.0.0.1:${server.address().port}`;

for (const file of readdirSync(folder).filter((name) => name.endsWith(".tgz"))) {
  const path = join(folder, file);
  const manifest = JSON.parse(execFileSync("tar", ["-xzOf", path, "package/package.json"]));
  const { name, version } = manifest;
  const versions = { [version]: { ...manifest, dist: { tarball: `${registry}/${file}` } } };
  pages.set(`/${name}`, JSON.stringify({ name, versions, "dist-tags": { latest: version } }));
  pages.set(`/${file}`, readFileSync(path));
}

const env = { ...process.env, npm_config_registry: registry };
spawn(process.execPath, command, { env, stdio: "inherit" }).on("exit", (code) =>
  process.exit(code ?? 1),
);
