//! The packages' lists of options, which are generated from the program's flags.
//!
//! After a change of a flag, run this test with `TETHER_TEST_GENERATE=1`.

use std::any::TypeId;
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::{Arg, ArgAction, Args, Command};
use tether_claude::accounts::threshold::Threshold;
use tether_frontend::options::Options;

const BEGIN: &str = "Generated from the program's flags, up to the next comment.\n";

/// The type of an option, in Python and in TypeScript.
fn types(option: &Arg) -> [String; 2] {
    let choices = option.get_possible_values().into_iter();
    let choices = Vec::from_iter(choices.map(|choice| format!("{:?}", choice.get_name())));
    let is = |kind| option.get_value_parser().type_id() == kind;
    let plain = match option.get_action() {
        ArgAction::SetTrue => ["bool", "boolean"],
        ArgAction::Append => ["list[str]", "string[]"],
        _ if !choices.is_empty() => {
            return [format!("Literal[{}]", choices.join(", ")), choices.join(" | ")];
        }
        _ if is(TypeId::of::<PathBuf>()) => ["str | PathLike[str]", "string"],
        _ if is(TypeId::of::<usize>()) => ["int", "number"],
        _ if is(TypeId::of::<Threshold>()) => ["float | str", "number | string"],
        _ => ["str", "string"],
    };
    plain.map(str::to_owned)
}

fn camel_case(name: &str) -> String {
    let (first, rest) = name.split_once('_').unwrap_or((name, ""));
    let words = rest.split_terminator('_').map(|word| word[..1].to_uppercase() + &word[1..]);
    first.to_owned() + &words.collect::<String>()
}

#[test]
fn they_have_each_flag_with_its_type() {
    let command = Options::augment_args(Command::new(""));
    let (mut python, mut declarations, mut names) = <(String, String, String)>::default();
    for option in command.get_arguments() {
        let (name, [in_python, in_typescript]) = (option.get_id().as_str(), types(option));
        python += &format!("    {name}: {in_python}\n");
        declarations += &format!("  {}?: {in_typescript};\n", camel_case(name));
        names += &format!("  {:?},\n", camel_case(name));
    }
    for (file, list) in [
        ("python/tether_claude/_options.py", python),
        ("npm/types.d.ts", declarations),
        ("npm/index.mjs", names),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../packages").join(file);
        let text = fs::read_to_string(&path).unwrap();
        let (before, rest) = text.split_once(BEGIN).unwrap();
        let is_listed = |line: &&str| !line.trim_start().starts_with(['#', '/']);
        let stored: String = rest.split_inclusive('\n').take_while(is_listed).collect();
        if env::var_os("TETHER_TEST_GENERATE").is_some() {
            fs::write(path, [before, BEGIN, &list, &rest[stored.len()..]].concat()).unwrap();
        } else {
            assert_eq!(stored, list, "{file} is outdated; run this with TETHER_TEST_GENERATE=1");
        }
    }
}
