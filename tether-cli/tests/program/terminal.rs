//! `tether chat` and `tether demo` on a terminal.

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};
use tether_testkit::upstream::{Gate, Response};
use tokio::io::AsyncReadExt;

use crate::host::{Machine, soon};
use crate::pty::Terminal;

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

impl Terminal {
    async fn at_the_prompt(&mut self, keys: &str) {
        self.expect("> ").await;
        self.press(keys).await;
    }
}

#[tokio::test]
async fn ctrl_c_cancels_a_turn_and_the_chat_goes_on() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let slow = Response::text("Never whole").hold(&gate, 3);
    machine.upstream.script([Response::text("First."), slow, Response::text("Second.")]);
    let mut chat = machine.tether(&["chat", "Name a knot."]);
    let mut terminal = Terminal::run(chat.env("ANTHROPIC_API_KEY", "inherited"));
    terminal.expect("ANTHROPIC_API_KEY").await;
    terminal.expect("First.").await;

    terminal.at_the_prompt("Talk.\r").await;
    terminal.expect("Never").await;
    terminal.press(CTRL_C).await;
    terminal.expect("Cancelled.").await;

    terminal.at_the_prompt(&format!("{UP}\x7f less.\r")).await;
    terminal.expect("Second.").await;
    terminal.at_the_prompt(CTRL_D).await;
    // macOS holds an exit back until the terminal's output has been read.
    soon(terminal.pty.read_to_end(&mut terminal.unread)).await.ok();
    assert!(soon(terminal.child.wait()).await.unwrap().success());

    let last = machine.upstream.last().unwrap();
    assert!(last.contains("First.") && last.contains("Talk less."));
    assert!(!last.contains("Talk.") && !last.contains("Never whole"));
    assert_eq!((machine.sandbox.alive(), machine.upstream.count()), (vec![], 3));
}

#[tokio::test]
async fn ctrl_c_erases_the_spinner() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    machine.upstream.script([Response::text("Never").hold(&gate, 0)]);
    let mut terminal = Terminal::run(&machine.tether(&["chat", "Name a knot."]));
    terminal.expect("waiting").await;
    terminal.press(CTRL_C).await;

    let shown = terminal.expect("Cancelled.").await;
    let (spinning, after) = shown.rsplit_once("\r\x1b[2K").expect("nothing was erased");
    let is_narrow = |frame| anstream::adapter::strip_str(frame).to_string().chars().count() < 80;
    assert!(!spinning.contains('\n') && spinning.split('\r').all(is_narrow), "{shown:?}");
    assert!(!after.contains("waiting"), "{shown:?}");
}

#[tokio::test]
async fn a_demo_that_is_told_to_end_leaves_nothing() {
    let end = async |signal, cue| {
        let machine = Machine::new().await;
        let mut terminal = Terminal::run(&machine.tether(&["demo"]));
        terminal.expect(cue).await;
        let pid = Pid::from_raw(terminal.child.id().unwrap().cast_signed());
        kill_process(pid.unwrap(), signal).unwrap();
        soon(terminal.pty.read_to_end(&mut terminal.unread)).await.ok();
        assert_eq!(soon(terminal.child.wait()).await.unwrap().code(), Some(130));
        assert_eq!(std::fs::read_dir(machine.sandbox.tmp()).unwrap().count(), 0);
        assert!(machine.sandbox.alive().is_empty());
        assert!(tcgetattr(&terminal.pty).unwrap().local_modes.contains(LocalModes::ECHO));
    };
    // The line editor asks for bracketed paste once it has taken the terminal over.
    tokio::join!(end(Signal::HUP, "handoff"), end(Signal::TERM, "\x1b[?2004h"));
}
