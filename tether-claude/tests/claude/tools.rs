use serde_json::json;
use tether_claude::cli::Mode;
use tether_claude::request::tools::{Toolset, alias, survives_live};
use tether_core::{Block, Tool, ToolResult};

#[test]
fn aliases_are_valid_distinct_and_the_same_in_every_release() {
    assert_eq!(alias("read_file-2", Mode::Print), "read_file-2");
    assert_eq!(alias("fs.read", Mode::Print), "fs_read_c27eb1e4");
    let long = "x".repeat(65);
    let names = ["fs.read", "fs read", "lésen", "ToolSearch", &long, &format!("{long}y")];
    let aliases: std::collections::HashSet<_> =
        names.iter().map(|name| alias(name, Mode::Print)).collect();
    assert_eq!(aliases.len(), names.len());
    assert!(aliases.iter().all(|name| alias(name, Mode::Print) == *name), "{aliases:?}");
}

#[test]
fn a_name_that_is_the_alias_of_another_is_refused() {
    let tool = |name: &str| Tool::new(name, "", json!({ "type": "object" }));
    let error = Toolset::new(&[tool("fs.read"), tool(&alias("fs.read", Mode::Print))], Mode::Print)
        .unwrap_err();
    assert!(error.to_string().contains("fs.read"), "{error}");
}

#[test]
fn only_input_that_a_live_cli_leaves_alone_is_given_to_it() {
    let result = |content: &[Block]| ToolResult::new("toolu_a", content.to_vec());
    let image = Block::image("image/png", "AAAA");
    let cases = [
        (Block::text(" text\n"), true),
        (Block::pdf("AAAA"), true),
        (image.clone(), false),
        (result(&[" a\n".into(), "b".into()]).into(), true),
        (result(&["x".repeat(500_000).into()]).into(), true),
        (result(&["😀".repeat(250_001).into()]).into(), false),
        (result(&[]).into(), false),
        (result(&[" ".into()]).into(), false),
        (result(&[image]).into(), false),
        (result(&["boom".into()]).failed().into(), true),
        (result(&["boom\n".into()]).failed().into(), false),
        (result(&["a".into(), "b".into()]).failed().into(), false),
    ];
    for (index, (block, survives)) in cases.iter().enumerate() {
        assert_eq!(survives_live(block), *survives, "case {index}");
    }
}

#[test]
fn a_prefixed_alias_still_fits_the_api() {
    assert_eq!(alias("read", Mode::Interactive), "mcp__host__read");
    for length in [53, 54, 64, 200] {
        let name = "n".repeat(length);
        let offered = alias(&name, Mode::Interactive);
        assert!(offered.len() <= 64 && offered.ends_with(&name) == (length == 53), "{offered}");
    }
}
