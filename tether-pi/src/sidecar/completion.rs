//! What Tab offers after a slash command.

use clap::{Arg, Command, CommandFactory};

use super::slash::Slash;
use crate::instruction::Completion;

const TAKE_AN_ACCOUNT: [&str; 4] = ["login", "remove", "status", "switch"];

/// The completions of the last word of `line`, which follows the command `name`.
pub(super) fn find(name: &str, line: &str, accounts: &[String]) -> Vec<Completion> {
    let (typed, start) = line.rsplit_once(' ').unwrap_or(("", line));
    let typed: Vec<_> = typed.split_whitespace().collect();
    let mut root = Slash::command();
    root.build();
    let (mut command, mut has_value) = (&root, false);
    for word in [name].iter().chain(&typed).filter(|word| !word.starts_with('-')) {
        match command.find_subcommand(word) {
            Some(inner) => command = inner,
            None => has_value = true,
        }
    }
    let words = match start.starts_with('-') {
        true => command.get_arguments().filter_map(flag).collect(),
        false if has_value => Vec::new(),
        false if name == "/claude-accounts" && TAKE_AN_ACCOUNT.contains(&command.get_name()) => {
            accounts.iter().map(|name| (name.clone(), String::new())).collect()
        }
        false => choices(command),
    };
    // Pi takes Enter for a choice while any is on offer, so a whole word must offer none.
    let fits = |(word, _): &(String, String)| word.starts_with(start) && word != start;
    words
        .into_iter()
        .filter(fits)
        .map(|(word, help)| Completion::new(&typed, &word, help))
        .collect()
}

fn flag(option: &Arg) -> Option<(String, String)> {
    Some((format!("--{}", option.get_long()?), text(option.get_help())))
}

fn choices(command: &Command) -> Vec<(String, String)> {
    let commands = command.get_subcommands().filter(|it| it.get_name() != "help");
    let commands = commands.map(|it| (it.get_name().to_owned(), text(it.get_about())));
    let values = command.get_positionals().flat_map(Arg::get_possible_values);
    commands.chain(values.map(|it| (it.get_name().to_owned(), text(it.get_help())))).collect()
}

fn text(help: Option<impl ToString>) -> String {
    help.map(|help| help.to_string()).unwrap_or_default()
}

#[test]
fn commands_values_flags_and_accounts_complete() {
    for (name, line, expected) in [
        ("/claude-accounts", "s", &["status", "switch"][..]),
        ("/claude-accounts", "switch  --session w", &["switch --session work"]),
        ("/claude-accounts", "switch work --s", &["switch work --session"]),
        ("/claude-accounts", "switch work ", &[]),
        ("/claude-accounts", "list", &[]),
        ("/claude-cli", "status ", &[]),
        ("/tether", "set overage ", &["set overage on", "set overage off"]),
        ("/warm", "", &["on", "off", "status"]),
    ] {
        let found = serde_json::json!(find(name, line, &["default".into(), "work".into()]));
        let values: Vec<_> = found.as_array().unwrap().iter().map(|it| &it["value"]).collect();
        assert_eq!(values, expected, "{name} {line}");
    }
}
