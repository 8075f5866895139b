//! The program's arguments, beside its manual and its advice.

// The packages list every flag, also those that only Unix has.
#[cfg(unix)]
mod packages;

use tether_core::Remedy;

use super::*;

#[test]
fn every_subcommand_has_examples_of_itself() {
    for command in Program::command().get_subcommands() {
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(examples.contains(&format!("tether {}", command.get_name())), "{command}");
    }
}

#[test]
fn the_manual_lists_every_command_option_and_choice() {
    let (program, manual) = (Program::command(), include_str!("../../docs/cli.md"));
    let row = |start: String| {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{start}")));
        row.unwrap_or_else(|| panic!("docs/cli.md has no row for {start}"))
    };
    program.get_subcommands().for_each(|command| _ = row(format!("tether {}", command.get_name())));
    let options: Vec<_> = program.find_subcommand("stdio").unwrap().get_arguments().collect();
    options.iter().for_each(|option| _ = row(format!("--{}", option.get_long().unwrap())));
    // Those that are shared have a variable.
    let options: Vec<_> = options.into_iter().filter(|option| option.get_env().is_some()).collect();
    for option in &options {
        let row = row(format!("--{}", option.get_long().unwrap()));
        assert!(row.contains(&format!("`{}`", option.get_env().unwrap().display())), "{row}");
        for choice in
            option.get_possible_values().iter().filter(|_| option.get_action().takes_values())
        {
            assert!(row.contains(&format!("`{}`", choice.get_name())), "{row} lacks {choice:?}");
        }
    }
    let table =
        manual.split("## Options").nth(1).and_then(|rest| rest.split("\n## ").next()).unwrap();
    assert_eq!(table.lines().filter(|line| line.starts_with("| `--")).count(), options.len());
}

fn all() -> [Remedy; 18] {
    use Remedy::*;
    let (log_in, purge) = (Remedy::log_in("work"), PurgeAccount { account: "work".into() });
    [
        AllowOverage,
        RaiseThreshold,
        WaitForReset,
        UseAccount { account: "work".into() },
        RaiseIdleTimeout,
        KeepWarm,
        log_in,
        AddAccount,
        purge,
        InstallCli,
        NameCli,
        InstallSdk,
        NameSdk,
        NameHome,
        PassEnv,
        TrustWorkingDir,
        RunDoctor,
        UseSdk,
    ]
}

/// Fails unless `text` names something, and each command, flag and variable in it exists.
fn check(text: &str, is_valid: impl Fn(&[&str]) -> bool) {
    let program = Program::command();
    let options = || program.find_subcommand("chat").unwrap().get_arguments();
    let words = text.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    let variables: Vec<_> = words.filter(|word| word.starts_with("TETHER_")).collect();
    let quotes: Vec<_> = text.split('`').skip(1).step_by(2).collect();
    assert!(variables.len() + quotes.len() > 0, "{text}");
    for variable in variables {
        assert!(options().any(|it| it.get_env() == Some(variable.as_ref())), "{text}");
    }
    for quote in quotes {
        assert!(is_valid(&quote.split(' ').collect::<Vec<_>>()), "{quote} in {text}");
    }
}

fn is_command(words: &[&str]) -> bool {
    words[0] == "tether" && Program::try_parse_from(words).is_ok()
}

#[test]
fn each_remedy_works_where_it_is_shown() {
    let program = Program::command();
    let is_flag = |word: &str| {
        let mut options = program.find_subcommand("chat").unwrap().get_arguments();
        options.any(|option| option.get_long().is_some_and(|it| word == format!("--{it}")))
    };
    for remedy in all() {
        let advise = |advice: Advice| advice.add_to("", [&remedy]);
        let is_variable = |words: &[&str]| words[0].starts_with("TETHER_");
        check(&advise(Advice::Flags(Shell::default())), |it| is_command(it) || is_flag(it[0]));
        check(&advise(Advice::Variables(Shell::default())), |it| is_command(it) || is_variable(it));
        check(&advise(Advice::Pi), |it| tether_pi::is_command(it) || is_variable(it));
    }
}
