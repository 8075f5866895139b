// The slash commands, which the sidecar parses and runs.

import { type Frame, type Listener, SETUP } from "./frames.ts";
import { type ExtensionContext, VERSION } from "./pi.ts";
import { KNOWN_MODELS } from "./provider.ts";
import type { Session } from "./session.ts";
import type { StatusLine } from "./status.ts";

export function registerCommands(session: Session, status: StatusLine): void {
  async function command(name: string, line: string, caller: ExtensionContext): Promise<void> {
    const { mode, sessionManager } = caller;
    let told = "";
    const listen: Listener = (frame) => {
      // The terminal UI puts a notification in the place of the one before it.
      if (frame.tell && mode === "tui") {
        told = told ? `${told}\n${frame.tell}` : frame.tell;
        frame.tell = told;
      }
      session.show(frame);
    };
    const facts = { session: sessionManager.getSessionId(), model: caller.model?.id, pi: VERSION };
    const { error } = await session.run(
      { op: "command", name, line, known: KNOWN_MODELS, ...facts },
      listen,
      session.ask,
    );
    if (error && !session.hasEnded) session.say(error.detail, "error");
    await status.follow();
  }

  async function complete(name: string, line: string): Promise<Frame["completions"]> {
    let found: Frame["completions"];
    await session.run({ op: "complete", name, line }, (frame) => {
      found ??= frame.completions;
    });
    return found;
  }

  for (const [name, description] of Object.entries(SETUP.commands)) {
    session.pi.registerCommand(name, {
      description,
      handler: (line, caller) => command(name, line, caller),
      getArgumentCompletions: async (line) => (await complete(name, line)) ?? null,
    });
  }
}

/** Pi numbers the commands of two copies, and sends one that has no number to the model. */
export function warnOfCopies(session: Session): void {
  const copies = session.pi.getCommands().filter(({ name }) => /^claude-accounts:\d+$/.test(name));
  if (copies.length === 0) return;
  const paths = copies.map(({ sourceInfo }) => sourceInfo.path).join("\n");
  session.say(`${SETUP.installedTwice}\n${paths}`, "warning");
}
