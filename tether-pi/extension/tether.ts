// Carries frames between Pi and the tether program, and shows what they say.
// It opens no connection. It tells that program what happens in Pi, and leaves the rest to it.

import { registerCommands, warnOfCopies } from "./commands.ts";
import { PROVIDER } from "./frames.ts";
import { Guests } from "./guests.ts";
import {
  anthropicAdapter,
  type ExtensionAPI,
  type ExtensionContext,
  registerGlobally,
  sleep,
} from "./pi.ts";
import { KNOWN_MODELS, Registration } from "./provider.ts";
import { Session } from "./session.ts";
import { StatusLine } from "./status.ts";
import { carried, prepare } from "./turns.ts";

/** How long Pi's start waits for the stored model list, should the sidecar hang. */
const START_PATIENCE_MS = 3000;

export default async function tether(pi: ExtensionAPI): Promise<void> {
  const session = new Session(pi);
  const [guests, adapter] = [new Guests(session), anthropicAdapter()];
  const stream = carried(session, guests, adapter.stream);
  const streamSimple = carried(session, guests, adapter.streamSimple);
  // This comes before any wait: without the provider, Pi would choose another one by itself.
  const status = new StatusLine(session, new Registration(session, streamSimple));
  const prepareProcess = (): void => prepare(session, guests, adapter.streamSimple);
  registerCommands(session, status);

  pi.on("session_start", ({ reason }, context) => {
    session.begin(context, reason === "reload");
    // A reload empties that registry.
    registerGlobally(PROVIDER, { stream, streamSimple });
    warnOfCopies(session);
    status.start();
    prepareProcess();
  });
  pi.on("model_select", async () => {
    await status.follow();
    prepareProcess();
  });
  pi.on("thinking_level_select", prepareProcess);
  pi.on("agent_end", () => status.follow());
  const leaveHistory = async (_event: object, caller: ExtensionContext): Promise<void> => {
    await session.end(caller.sessionManager.getSessionId());
    await status.follow();
  };
  pi.on("session_compact", leaveHistory);
  pi.on("session_tree", leaveHistory);
  pi.on("session_shutdown", ({ reason }) => {
    if (reason === "reload") guests.dismiss();
    status.stop();
    session.shutDown(reason === "reload");
  });

  const stored = session.run({ op: "stored_models", known: KNOWN_MODELS });
  await Promise.race([stored, sleep(START_PATIENCE_MS, undefined, { ref: false })]);
  session.sidecar.close();
}
