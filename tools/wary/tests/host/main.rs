//! The program on this machine, with awkward files and streams. It needs no wary kernel.

mod doctor;
mod limits;
mod replay;
mod streams;

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use wary_core::detector::rule::{Kind, Settings};

/// Runs a shell's line in a new folder, with `wary` and a file named `input`.
fn shell(line: &str, input: impl AsRef<[u8]>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), input).unwrap();
    let script = format!("wary() {{ \"$0\" \"$@\"; }}; {line}");
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_wary")]);
    command.current_dir(&folder).output().unwrap()
}

#[track_caller]
fn prints(line: &str, input: impl AsRef<[u8]>) -> String {
    let output = shell(line, input);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn fails(line: &str, input: impl AsRef<[u8]>, cause: &str) {
    let output = shell(line, input);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && error.contains(cause),
        "{line}: {error}"
    );
}

fn trace(records: impl IntoIterator<Item = String>) -> String {
    let settings = Settings {
        rule: Kind::Surplus,
        ..Settings::default()
    };
    let header = json!({
        "format": 1, "source": "kernel", "cpu": "Test", "events": 4, "settings": settings,
    });
    let lines = [header.to_string()].into_iter().chain(records);
    lines.map(|line| line + "\n").collect()
}

/// With 2,000 misses, it adds 17 points.
fn window(time: u64, pid: u32, misses: u64, command: &str) -> String {
    let command = Value::from(command);
    format!(
        r#"{{"event":"window","time":{time},"pid":{pid},"tid":{pid},"cycles":1048576,"events":[{misses},{misses},{misses},0,0,0],"huge":false,"command":{command}}}"#
    )
}
