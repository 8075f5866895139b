use std::fs;
use std::path::Path;

/// The public types under `path` whose documentation has no example that runs.
fn without_example(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .flat_map(|it| without_example(&it.unwrap().path()))
            .collect();
    }
    let (mut found, mut fences) = (Vec::new(), 0);
    for line in fs::read_to_string(path).unwrap().lines().map(str::trim) {
        let is_type =
            ["pub struct ", "pub enum ", "pub trait "].iter().any(|it| line.starts_with(it));
        if is_type && fences < 2 && !line.contains('$') {
            found.push(line.to_owned());
        }
        match line {
            "/// ```" => fences += 1,
            _ if line.starts_with("///") || line.starts_with("#[") => {}
            _ => fences = 0,
        }
    }
    found
}

#[test]
fn every_public_type_has_an_example() {
    assert_eq!(without_example(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")), [""; 0]);
}
