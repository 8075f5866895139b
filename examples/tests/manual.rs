//! What the manual says that the code can check.

use std::fs;

use tether_testkit::tools::{CEILING, FLOOR};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn every_page_with_rust_is_compiled() {
    let compiled = include_str!("../manual.rs");
    let pages = [ROOT.to_owned(), format!("{ROOT}/docs")]
        .into_iter()
        .flat_map(|it| fs::read_dir(it).unwrap());
    for page in
        pages.map(|entry| entry.unwrap().path()).filter(|it| it.extension() == Some("md".as_ref()))
    {
        let (text, name) =
            (fs::read_to_string(&page).unwrap(), page.file_name().unwrap().display());
        assert!(!text.contains("```rust,ignore"), "{name} has Rust that is not compiled");
        assert!(
            !text.contains("```rust") || compiled.contains(&format!("/{name}\"")),
            "add {name} to manual.rs"
        );
    }
}

#[test]
fn the_stated_range_of_versions_is_the_supported_one() {
    for page in ["README.md", "docs/claude-code.md"] {
        let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
        assert!(text.contains(&format!("{FLOOR} to {CEILING}")), "{page}");
    }
}
