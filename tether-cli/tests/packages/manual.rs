//! The Python and the TypeScript of the manual, as they stand.

use std::fs;

use tether_testkit::tools;

use crate::machine::{Machine, packages};
use crate::{BUN, NODE};

/// Each page, and how many requests its Python and its TypeScript make.
const PAGES: [(&str, usize, usize); 3] =
    [("README.md", 1, 0), ("docs/packages.md", 1, 1), ("docs/batches.md", 2, 0)];

/// The blocks of a page in one language, as one program.
fn program(page: &str, language: &str) -> String {
    let page = fs::read_to_string(packages().join("..").join(page)).unwrap();
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")))
        .collect()
}

#[tokio::test]
async fn python() {
    for (page, requests, _) in PAGES {
        let machine = Machine::new().await;
        machine.run(tools::find("python-test/bin/python"), &["-c", &program(page, "python")]).await;
        assert_eq!(machine.upstream.count(), requests, "{page}");
    }
}

#[tokio::test]
async fn typescript() {
    for (page, _, requests) in PAGES {
        let file =
            tempfile::Builder::new().suffix(".mts").tempfile_in(tools::find("npm-test")).unwrap();
        fs::write(&file, program(page, "ts")).unwrap();
        for runtime in [NODE, BUN] {
            let machine = Machine::new().await;
            machine.run(tools::find(runtime), &[file.path().to_str().unwrap()]).await;
            assert_eq!(machine.upstream.count(), requests, "{page} on {runtime}");
        }
    }
}
