//! What the screen shows. It explains a stuck start and guards the Enter key; no reply, and no end
//! of a turn, is read from it.

use tether_claude::import::Import;
use tether_core::{Error, ErrorKind, Remedy};

const MAX_EXCERPT_CHARS: usize = 500;

/// The rows of the terminal.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Screen(pub(crate) Vec<String>);

/// A question at which the UI has stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialog {
    Trust,
    Onboarding,
    KeyApproval,
    Settings,
}

const HEADINGS: [(&str, Dialog); 7] = [
    ("Yes, I trust this folder", Dialog::Trust),
    ("Welcome to Claude Code", Dialog::Onboarding),
    ("Choose the text style", Dialog::Onboarding),
    ("Select login method", Dialog::Onboarding),
    ("Detected a custom API key", Dialog::KeyApproval),
    ("Settings Error", Dialog::Settings),
    ("Settings Warning", Dialog::Settings),
];

impl Screen {
    /// The line of the input box, unless something else has taken its place.
    pub(crate) fn input(&self) -> Option<&str> {
        self.0.array_windows().rev().find_map(|[above, line, below]| {
            (is_rule(above) && is_rule(below)).then_some(line.as_str())
        })
    }

    /// Above an input box is the conversation, which may say anything.
    pub(crate) fn dialog(&self) -> Option<Dialog> {
        let shown = HEADINGS.iter().find(|(text, _)| self.0.iter().any(|row| row.contains(text)));
        shown.map(|(_, dialog)| *dialog).filter(|_| self.input().is_none())
    }

    /// Whether Enter would now grant trust.
    pub(crate) fn has_trust_selected(&self) -> bool {
        self.0.iter().any(|row| row.trim_start().starts_with('❯') && row.contains("Yes, I trust"))
    }

    /// The last words on the screen, without the conversation or any part of a key.
    pub(crate) fn excerpt(&self) -> String {
        let below_the_conversation = self.0.rsplit(|row| is_rule(row)).next().unwrap_or_default();
        let rows = below_the_conversation.iter();
        let rows = rows.filter(|row| !row.contains("sk-ant") && !row.contains("API_KEY"));
        let words: Vec<_> = rows.flat_map(|row| row.split_whitespace()).collect();
        let text: Vec<_> = words.join(" ").chars().filter(|c| !c.is_control()).collect();
        text[text.len().saturating_sub(MAX_EXCERPT_CHARS)..].iter().collect()
    }

    /// The error for a UI that has stopped at `dialog`. `claude` is from [`by_hand`].
    pub(crate) fn explain(&self, dialog: Dialog, claude: &str) -> Error {
        let message = match dialog {
            Dialog::Trust => format!(
                "Claude Code does not trust the working directory yet; run {claude} there once \
                 and accept, or let tether accept"
            ),
            Dialog::Onboarding => format!(
                "Claude Code's interactive UI has not been set up; run {claude} once and finish \
                 its onboarding"
            ),
            Dialog::KeyApproval => format!(
                "Claude Code asks whether to use the ANTHROPIC_API_KEY that was passed on; run \
                 {claude} once and answer, or do not pass the key"
            ),
            Dialog::Settings => {
                format!("Claude Code refuses the settings; correct them ({})", self.excerpt())
            }
        };
        match dialog {
            Dialog::Trust => {
                Error::new(ErrorKind::NeedsTrust, message).with_remedy(Remedy::TrustWorkingDir)
            }
            _ => Error::new(ErrorKind::Config, message),
        }
    }
}

/// How the user runs this Claude Code on this account. It need not be on `PATH`.
pub(crate) fn by_hand(import: &Import) -> String {
    let program = import.cli.path.display();
    match &import.launch.account.profile {
        Some(profile) => format!("`{program}` with CLAUDE_CONFIG_DIR={}", profile.display()),
        None => format!("`{program}`"),
    }
}

fn is_rule(row: &str) -> bool {
    row.starts_with("────────")
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: &str = "────────────";

    fn screen(rows: &[&str]) -> Screen {
        Screen(rows.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn a_conversation_about_a_dialog_is_neither_one_nor_quoted() {
        let screen = screen(&["❯ Yes, I trust this folder", RULE, "❯ ", RULE, "  don't ask on"]);
        assert_eq!((screen.dialog(), screen.input()), (None, Some("❯ ")));
        assert_eq!(screen.excerpt(), "don't ask on");
    }

    #[test]
    fn an_excerpt_holds_no_part_of_a_key() {
        let screen = screen(&[RULE, "Use this?", "ANTHROPIC_API_KEY: sk-ant-...tail", "❯ No"]);
        assert_eq!((screen.excerpt().as_str(), screen.input()), ("Use this? ❯ No", None));
    }
}
