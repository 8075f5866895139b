// A connection that leads to a `fetch`, for a client that does not use the global one. It is in
// memory, with no socket.

/**
 * @param {Pick<import("./hook.cjs").Builtins, "http" | "stream">} builtins
 * @param {typeof fetch} carry
 * @returns {import("node:stream").Duplex} What a client takes for its TLS socket.
 */
exports.connect = ({ http, stream }, carry) => {
  /** @type {(other: () => import("node:stream").Duplex) => import("node:stream").Duplex} */
  const end = (other) => {
    const own = new stream.Duplex({
      read() {},
      write(chunk, _encoding, done) {
        // A client expects no answer while it is still writing.
        setImmediate(() => other().push(chunk));
        done();
      },
      final(done) {
        setImmediate(() => other().push(null));
        done();
      },
      destroy(error, done) {
        setImmediate(() => other().push(null));
        done(error);
      },
      allowHalfOpen: false,
    });
    const same = () => own;
    const options = { setNoDelay: same, setKeepAlive: same, setTimeout: same };
    return Object.assign(own, options, { ref: same, unref: same, encrypted: true });
  };
  /** @type {import("node:stream").Duplex} */
  const client = end(() => server);
  const server = end(() => client);
  const answerer = http.createServer((request, response) => {
    answer(request, response, carry).catch(() => response.destroy());
  });
  answerer.emit("connection", server);
  setImmediate(() => {
    client.emit("connect");
    client.emit("secureConnect");
  });
  return client;
};

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 * @param {typeof fetch} carry
 * @returns {Promise<void>}
 */
async function answer(request, response, carry) {
  const leaving = new AbortController();
  response.once("close", () => leaving.abort());
  const body = Buffer.concat(await request.toArray());
  const reply = await carry(`https://api.anthropic.com${request.url}`, {
    method: request.method,
    headers: Object.entries(request.headers).map(([name, value]) => [name, String(value)]),
    body: body.length > 0 ? body : undefined,
    signal: leaving.signal,
  });
  response.writeHead(reply.status, { ...Object.fromEntries(reply.headers), connection: "close" });
  for await (const chunk of reply.body ?? []) response.write(chunk);
  response.end();
}
