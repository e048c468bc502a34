//! A process to experiment on, so that the caller keeps its own level and score.

mod kernel_text;
mod orders;

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};
use serde::de::DeserializeOwned;
use wary_core::kernel::NEXT_EXEC;
use wary_core::level::Level;

pub use self::orders::{Order, Worked, serve};
use super::trial::Trial;
use crate::host::child::spawn;

/// It ends when this is dropped. If we are killed instead, it ends at the end of its input.
pub struct Subject<'a> {
    trial: &'a Trial<'a>,
    orders: ChildStdin,
    answers: BufReader<ChildStdout>,
    group: Pid,
    pub pid: u32,
}

fn command() -> Command {
    // This name works for a user who cannot reach the program's folder.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("wary").arg("selftest-subject");
    command
}

impl<'a> Subject<'a> {
    /// Root's starts at `level` with no score. Another user's starts as any of its children would.
    pub fn start(trial: &'a Trial, level: Level) -> Result<Self> {
        let (system, is_root) = (trial.system.clone(), trial.is_root);
        let become_orphan = move || {
            // A child hands its score to its parent, and so on up to the caller. An orphan does not.
            // SAFETY: this process has one thread.
            if let ForkResult::Parent { .. } = unsafe { fork() }? {
                // SAFETY: it has nothing to clear up.
                unsafe { libc::_exit(0) };
            }
            match is_root {
                true => system.write(NEXT_EXEC, level.into()),
                false => Ok(()),
            }
        };
        let mut command = command();
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        // SAFETY: we have one thread, so the child may allocate.
        unsafe { command.process_group(0).pre_exec(become_orphan) };
        let mut parent = spawn(&mut command)?;
        let mut subject = Self {
            trial,
            orders: parent.stdin.take().context("it has no input")?,
            answers: BufReader::new(parent.stdout.take().context("it has no output")?),
            group: Pid::from_raw(parent.id() as i32),
            pid: 0,
        };
        parent.wait()?;
        subject.pid = subject.answer()?;
        Ok(subject)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, order: Order) -> Result<T> {
        let line = serde_json::to_string(&order)? + "\n";
        // As an io::Error, this would pass for the leaving of our own reader.
        (self.orders.write_all(line.as_bytes())).map_err(|_| anyhow!("a test process died"))?;
        self.answer()
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.trial.until_readable(self.answers.get_ref().as_fd())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let answer: Result<T, String> =
            serde_json::from_str(&line).map_err(|_| anyhow!("a test process died"))?;
        answer.map_err(anyhow::Error::msg)
    }

    /// As the kernel writes it. A broken one may write what is no level.
    pub fn level(&mut self) -> Result<String> {
        self.ask(Order::Level)
    }

    /// Whether the kernel took the request.
    pub fn ask_for(&mut self, level: Level) -> Result<bool> {
        self.ask(Order::AskFor(level.to_string()))
    }

    /// The level at which its next program runs.
    pub fn level_after_exec(&mut self) -> Result<String> {
        self.ask::<u32>(Order::Exec)?;
        self.level()
    }
}

impl Drop for Subject<'_> {
    fn drop(&mut self) {
        // The number is still this group's, because we have not waited for its last member.
        let _ = killpg(self.group, Signal::SIGKILL);
        let members = Pid::from_raw(-self.group.as_raw());
        while matches!(waitpid(members, None), Ok(_) | Err(Errno::EINTR)) {}
    }
}
