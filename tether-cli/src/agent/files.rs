//! Tools that read one folder and nothing outside it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;
use tether_core::{Tool, ToolCall, ToolResult};

const LIST: &str = "list_files";
const READ: &str = "read_file";

/// The most that one call gives of a file.
const MAX_BYTES: usize = 32 << 10;

/// The most that one call gives of a folder.
const MAX_ENTRIES: usize = 500;

#[derive(Debug, Clone)]
pub(super) struct Files {
    root: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(default)]
    path: PathBuf,
    #[serde(default)]
    offset: u64,
}

impl Files {
    /// `root` must be a real path: one without links.
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub(super) fn tools() -> [Tool; 2] {
        let tool = |name, description, offset: &str| {
            let properties = json!({
                "path": {"type": "string", "description": "Relative to the working directory"},
                "offset": {"type": "integer", "minimum": 0, "description": offset},
            });
            let schema = json!({"type": "object", "properties": properties, "required": ["path"]});
            Tool::new(name, description, schema)
        };
        [
            tool(LIST, "Lists a folder. The names of folders end in a slash.", "Entries to skip"),
            tool(READ, "Reads a text file. A long one comes in parts.", "Bytes to skip"),
        ]
    }

    /// This blocks.
    pub(super) fn run(&self, call: &ToolCall) -> ToolResult {
        match self.output(call) {
            Ok(text) => call.result(text),
            Err(error) => call.error(error.to_string()),
        }
    }

    fn output(&self, call: &ToolCall) -> io::Result<String> {
        let tool = match &*call.name {
            LIST => list,
            READ => read,
            _ => return Err(io::Error::other(format!("the tools are {LIST} and {READ}"))),
        };
        let Arguments { path, offset } = call.input.decode()?;
        // One answer for both, so that it does not tell what exists outside.
        let real = self.root.join(path).canonicalize().ok();
        let real = real.filter(|real| real.starts_with(&self.root));
        let outside = || io::Error::other("there is no such path inside the working directory");
        tool(real.ok_or_else(outside)?, offset)
    }
}

fn list(folder: PathBuf, offset: u64) -> io::Result<String> {
    let name = |entry: fs::DirEntry| {
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Ok(format!("{}{slash}\n", entry.file_name().display()))
    };
    let names = fs::read_dir(folder)?.map(|entry| name(entry?));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    let rest = usize::try_from(offset).ok().and_then(|skip| names.get(skip..)).unwrap_or_default();
    let part: String = rest.iter().take(MAX_ENTRIES).map(String::as_str).collect();
    Ok(continued(part, (rest.len() > MAX_ENTRIES).then(|| offset + MAX_ENTRIES as u64)))
}

fn read(path: PathBuf, offset: u64) -> io::Result<String> {
    // Opening a pipe or a device could block for ever.
    if !path.is_file() {
        return Err(io::Error::other("that is not a regular file"));
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("that is not a UTF-8 text file"));
    }
    let next = (bytes.len() > MAX_BYTES).then(|| {
        let starts_character = |&index: &usize| bytes[index] & 0b1100_0000 != 0b1000_0000;
        (1..=MAX_BYTES).rfind(starts_character).unwrap_or(MAX_BYTES)
    });
    let part = String::from_utf8_lossy(&bytes[..next.unwrap_or(bytes.len())]).into_owned();
    Ok(continued(part, next.map(|next| offset + next as u64)))
}

fn continued(part: String, next: Option<u64>) -> String {
    match next {
        Some(offset) => format!("{part}\n[There is more, from offset {offset}.]"),
        None if part.is_empty() => "[Nothing.]".into(),
        None => part,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use tempfile::TempDir;

    use super::*;

    /// Tools on `root/`, which has `secret` and `root-sibling/secret` beside it.
    fn fixture() -> (TempDir, Files) {
        let outer = TempDir::new().unwrap();
        for file in ["secret", "root-sibling/secret", "root/src/a.txt"] {
            let path = outer.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, file).unwrap();
        }
        let root = outer.path().join("root").canonicalize().unwrap();
        (outer, Files::new(root))
    }

    fn run(files: &Files, tool: &str, arguments: Value) -> Result<String, String> {
        let result = files.run(&ToolCall::new("id", tool, arguments));
        let text = result.content[0].as_text().unwrap().to_owned();
        if result.is_error { Err(text) } else { Ok(text) }
    }

    #[test]
    fn what_is_inside_can_be_listed_and_read() {
        let (_outer, files) = fixture();
        assert_eq!(run(&files, LIST, json!({"path": "."})).unwrap(), "src/\n");
        for path in ["src/a.txt".into(), "src/../src/a.txt".into(), files.root.join("src/a.txt")] {
            assert_eq!(run(&files, READ, json!({"path": path})).unwrap(), "root/src/a.txt");
        }
    }

    #[cfg(unix)]
    #[test]
    fn nothing_outside_can_be_reached() {
        let (outer, files) = fixture();
        let secret = outer.path().join("secret");
        std::os::unix::fs::symlink(&secret, files.root.join("file-link")).unwrap();
        std::os::unix::fs::symlink(outer.path(), files.root.join("folder-link")).unwrap();
        let absent = run(&files, READ, json!({"path": "absent"})).unwrap_err();
        let relative = ["..", "../secret", "../root-sibling/secret", "file-link", "folder-link"];
        for path in relative.into_iter().chain(["folder-link/secret", secret.to_str().unwrap()]) {
            for tool in [LIST, READ] {
                assert_eq!(run(&files, tool, json!({"path": path})), Err(absent.clone()), "{path}");
            }
        }
    }

    #[test]
    fn a_long_file_comes_whole_in_bounded_parts() {
        let (_outer, files) = fixture();
        let text = "€".repeat(MAX_BYTES);
        fs::write(files.root.join("long"), &text).unwrap();
        let (mut joined, mut offset) = (String::new(), 0);
        loop {
            let output = run(&files, READ, json!({"path": "long", "offset": offset})).unwrap();
            let Some((part, next)) = output.split_once("\n[There is more, from offset ") else {
                break joined += &output;
            };
            assert!(part.len() <= MAX_BYTES);
            joined += part;
            offset = next.trim_end_matches(".]").parse().unwrap();
        }
        assert!(joined == text);
    }

    #[test]
    fn a_large_folder_comes_in_parts() {
        let (_outer, files) = fixture();
        for number in 0..MAX_ENTRIES {
            fs::write(files.root.join(format!("{number:03}")), "").unwrap();
        }
        let first = run(&files, LIST, json!({"path": "."})).unwrap();
        assert!(first.ends_with("499\n\n[There is more, from offset 500.]"), "{first}");
        assert_eq!(run(&files, LIST, json!({"path": ".", "offset": 500})).unwrap(), "src/\n");
    }

    #[test]
    fn a_bad_call_is_an_error_for_the_model() {
        let (_outer, files) = fixture();
        fs::write(files.root.join("binary"), [1, 0, 2]).unwrap();
        for (tool, arguments, fault) in [
            ("write_file", json!({}), "the tools are"),
            (READ, json!({"path": 7}), "invalid type"),
            (READ, json!({"path": "src"}), "not a regular file"),
            (READ, json!({"path": "binary"}), "not a UTF-8 text file"),
        ] {
            let error = run(&files, tool, arguments).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }
}
