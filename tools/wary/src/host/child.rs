//! The command that the tool runs and waits for.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use wary_core::text::printable;

pub fn command_of(words: &[OsString]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments);
    Some(command)
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    // SAFETY: it makes one system call, which undoes what `Stop` blocked.
    let spawned = unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }.spawn();
    let name = command.get_program().as_encoded_bytes();
    spawned.with_context(|| format!("cannot run {}", printable(name)))
}

/// As a shell gives it.
pub fn code_of(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.unwrap_or(1) as u8
}

pub fn passed_on(status: ExitStatus) -> ExitCode {
    code_of(status).into()
}

/// perf takes a file for each event and thread. A command that starts later inherits the limit.
pub fn allow_most_files() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}
