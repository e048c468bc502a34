//! What the tests of the kernel, the tool and the lab share.
//!
//! The tests beside it boot guests and read the series. They know the rig, and must not know
//! the lab: its commands are tested in its own crate. Nothing but tests may depend on this one.

pub mod arm;
pub mod assembly;
pub mod counts;
pub mod cpus;
pub mod foreground;
mod gdb;
pub mod json;
pub mod knockout;
pub mod kselftest;
pub mod ktap;
pub mod released;
pub mod sandbox;
pub mod sections;
pub mod selftests;
pub mod shell;
pub mod wait;

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, thread};

use anyhow::Result;
use wary_rig::Lab;

/// All tests share one lab, and so one set of builds.
pub fn lab() -> &'static Lab {
    static LAB: LazyLock<Lab> = LazyLock::new(|| Lab::open().expect("the lab opens"));
    &LAB
}

/// Whether the guests run Linux 6.12, and not a port.
pub fn on_linux_6_12() -> bool {
    lab().target().linux.version == "6.12"
}

/// For a test that finds it cannot run here. Rust's harness takes it for a pass, and
/// `cargo xtask test` corrects that from the file in `WARY_SKIP_LOG`.
pub fn skip(reason: &str) -> Result<()> {
    let thread = thread::current();
    let line = format!("{}: {reason}\n", thread.name().unwrap_or("a test"));
    eprint!("skipped {line}");
    if let Some(log) = env::var_os("WARY_SKIP_LOG") {
        let mut log = fs::File::options().append(true).open(log)?;
        log.write_all(line.as_bytes())?;
    }
    Ok(())
}

pub const NO_PROMTOOL: &str = "there is no promtool, on PATH or in Debian's prometheus";

pub fn promtool() -> Option<PathBuf> {
    let unpacked = || Some(lab().unpack("prometheus").ok()?.join("usr/bin/promtool"));
    let path = which::which("promtool").ok().or_else(unpacked);
    path.filter(|path| path.exists())
}
