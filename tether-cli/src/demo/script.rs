//! What the demo says, and what the stand-in answers.

use std::{fs, io};

use serde_json::json;
use tether_testkit::sandbox::Sandbox;
use tether_testkit::upstream::{Recorded, Response, call, text};

pub(super) const DISCLAIMER: &str = "\
No login and no cost: Claude Code is real, but it talks to a stand-in on this
machine. The replies are scripted, and the token and cache figures come from
the stand-in's model of the prompt cache, not from Anthropic's service.";

pub(super) const NEXT_STEPS: &str = "
`tether chat` runs this agent on your own Claude Code login.
`tether stdio` serves your own agent, in any language.";

const SOURCE: &str = "\
/// The rope that a number of knots takes, in centimetres.
pub fn rope_needed(knots: u32, per_knot: u32) -> u32 {
    (1..knots).map(|_| per_knot).sum()
}
";

const TEST: &str = "\
#[test]
fn three_bowlines() {
    assert_eq!(rope::rope_needed(3, 40), 120);
}
";

/// One message of the user, and the replies until it is answered.
pub(super) struct Scene {
    pub(super) title: &'static str,
    pub(super) caption: &'static str,
    pub(super) restarts: bool,
    pub(super) prompt: &'static str,
    pub(super) responses: Vec<Response>,
}

/// Puts the files that the scenes read into the working directory.
pub(super) fn with_project(sandbox: Sandbox) -> io::Result<Sandbox> {
    fs::write(sandbox.work().join("lib.rs"), SOURCE)?;
    fs::write(sandbox.work().join("test.rs"), TEST)?;
    Ok(sandbox)
}

pub(super) fn scenes() -> [Scene; 3] {
    let read = |id, path| call(id, "read_file", json!({"path": path}));
    [
        Scene {
            title: "Import, then handoff",
            caption: "The first call launches Claude Code. While the agent runs its own tools,\n\
                      the process is parked; then it is handed the results.",
            restarts: false,
            prompt: "Why does the test fail?",
            responses: vec![
                Response::blocks([
                    text("Let me see what is here."),
                    call("toolu_list", "list_files", json!({"path": "."})),
                ]),
                Response::blocks([read("toolu_test", "test.rs"), read("toolu_lib", "lib.rs")]),
                Response::text(
                    "It is off by one. `1..knots` leaves out the last knot, so three bowlines\n\
                     come to 80 cm of rope where the test expects 120.",
                ),
            ],
        },
        Scene {
            title: "Append",
            caption: "The agent sends its whole history, as to any model API. tether finds the\n\
                      warm process that holds it, and adds only what is new.",
            restarts: false,
            prompt: "What is the simplest fix?",
            responses: vec![Response::text("Drop the loop, and return `knots * per_knot`.")],
        },
        Scene {
            title: "A restart keeps the cache",
            caption: "Now tether shuts down, and Claude Code with it. A new process imports the\n\
                      history and sends the same prefix: that costs a launch, and not the cache.",
            restarts: true,
            prompt: "Write the commit message.",
            responses: vec![Response::text("Count the last knot in rope_needed")],
        },
    ]
}

/// The answer to whatever the user types after the scenes.
pub(super) fn improvise(request: &Recorded) -> Response {
    let parts = request.prompt().len();
    Response::text(format!(
        "I am only the stand-in, so all I can tell you is that your message reached me\n\
         through Claude Code, in a prompt of {parts} parts. Try Ctrl-C while I talk, and\n\
         then ask again: the cancelled turn leaves no trace, and the cache is kept."
    ))
}
