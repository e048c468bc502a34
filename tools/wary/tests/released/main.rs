//! What scripts, programs and stored files rely on in `wary` 0.1.0.
//!
//! The lists and the stored files come from that release. Add to them, but change nothing in them.
//! Apart from `library`, these tests know only the built program.

mod commands;
mod library;
mod stored;

use std::process::Command;

use wary_tests::json;
use wary_tests::released::printed;

/// Runs in the folder of stored files.
fn wary(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wary"));
    command.current_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/released/stored"
    ));
    command.args(line.split_whitespace());
    command
}
