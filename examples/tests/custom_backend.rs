//! Runs the custom backend example.

use std::process::Command;

#[test]
fn the_custom_backend_answers() {
    let output = Command::new(env!("CARGO_BIN_EXE_custom-backend")).output().unwrap();
    assert_eq!(output.stdout, b"AHOY\n", "{output:?}");
}
