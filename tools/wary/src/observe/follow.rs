//! Follows a command's threads with ptrace, and reports them as the kernel's monitor would.
//!
//! perf can pass events on to children, but before Linux 6.12 not a group that is
//! read at each sample. So each new thread is held until it has a group of its own.

use std::collections::{HashMap, HashSet};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use nix::libc;
use nix::poll::PollFlags;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use wary_core::detector::rule::STARTUP;
use wary_core::detector::trace::Record;
use wary_core::kernel::{System, now, process};
use wary_core::text::printable;

use super::Sink;
use super::counters::{Counters, Plan};
use super::huge_pages::HugePages;
use super::thread::{self, PATIENCE_MILLISECONDS, Thread};
use crate::host::child::allow_most_files;
use crate::host::stop::Stop;

struct Follower<'a> {
    system: &'a System,
    plan: Plan,
    sink: Sink<'a>,
    threads: HashMap<u32, Thread>,
    /// The process that forked each.
    creators: HashMap<u32, u32>,
    /// New threads that stopped before their creators did.
    early: HashSet<u32>,
    huge_pages: HugePages,
}

/// The status is absent if a signal came first.
pub fn record(
    system: &System,
    stop: &Stop,
    plan: Plan,
    command: &mut Command,
    sink: Sink,
) -> Result<Option<ExitStatus>> {
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block()?;
    let news = SignalFd::with_flags(
        &child_signal,
        SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC,
    )?;
    let root = start(command)?;
    allow_most_files()?;
    let mut follower = Follower {
        system,
        plan,
        sink,
        threads: HashMap::new(),
        creators: HashMap::new(),
        early: HashSet::new(),
        huge_pages: HugePages::default(),
    };
    follower.admit(root, root, STARTUP)?;
    while stop.wait(
        news.as_fd(),
        PollFlags::POLLIN,
        PATIENCE_MILLISECONDS.into(),
    )? {
        news.read_signal()?;
        follower.drain()?;
        while let Some((tid, status)) = wait(-1, libc::WNOHANG) {
            follower.drain()?;
            follower.handle(tid, status)?;
            if tid == root && !libc::WIFSTOPPED(status) {
                return Ok(Some(ExitStatus::from_raw(status)));
            }
        }
    }
    Ok(None)
}

/// Returns once the command has stopped at its exec.
fn start(command: &mut Command) -> Result<u32> {
    let prepare = || {
        Ok(SigSet::empty()
            .thread_set_mask()
            .and_then(|()| ptrace::traceme())?)
    };
    // SAFETY: it makes two system calls.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    let name = printable(command.get_program().as_encoded_bytes());
    let root = child
        .with_context(|| format!("cannot run {name} under ptrace"))?
        .id();
    wait(root as i32, 0);
    let options = Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT;
    ptrace::setoptions(Pid::from_raw(root as i32), options)?;
    Ok(root)
}

/// nix has no names for real-time signals, so these two go to libc.
fn wait(tid: i32, flags: i32) -> Option<(u32, i32)> {
    let mut status = 0;
    // SAFETY: it writes only `status`.
    let found = unsafe { libc::waitpid(tid, &mut status, flags | libc::__WALL) };
    (found > 0).then_some((found as u32, status))
}

fn resume(tid: u32, signal: i32) {
    // SAFETY: it touches no memory of ours. It fails only if the thread was killed meanwhile.
    unsafe { libc::ptrace(libc::PTRACE_CONT, tid, 0_usize, signal as usize) };
}

impl Follower<'_> {
    fn admit(&mut self, pid: u32, tid: u32, startup: u64) -> Result<()> {
        let counters = Counters::open(self.plan, tid as i32).ok();
        if counters.is_none() {
            (self.sink)(Record::Lost { count: 1 })?;
        }
        let command = thread::name(self.system, tid);
        self.threads.insert(
            tid,
            Thread {
                pid,
                command,
                counters,
                startup,
                is_first: true,
            },
        );
        resume(tid, 0);
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        thread::drain(&mut self.threads, &mut self.huge_pages, self.sink)
    }

    fn handle(&mut self, tid: u32, status: i32) -> Result<()> {
        if !libc::WIFSTOPPED(status) {
            return self.finish(tid);
        }
        let detail = ptrace::getevent(Pid::from_raw(tid as i32))
            .ok()
            .map(|it| it as u32);
        let mut signal = 0;
        match (status >> 16, detail) {
            (0, _) if !self.threads.contains_key(&tid) => {
                self.early.insert(tid);
                return Ok(());
            }
            (0, _) => signal = libc::WSTOPSIG(status),
            (libc::PTRACE_EVENT_EXIT, _) => self.finish(tid)?,
            (libc::PTRACE_EVENT_EXEC, Some(former_tid)) => {
                self.huge_pages.forget(tid);
                if let Some(mut thread) = self.threads.remove(&former_tid) {
                    thread.command = thread::name(self.system, tid);
                    (thread.startup, thread.is_first) = (STARTUP, true);
                    self.threads.insert(tid, thread);
                }
            }
            (_, Some(child_tid)) => self.fork(tid, child_tid)?,
            (_, None) => {}
        }
        resume(tid, signal);
        Ok(())
    }

    fn fork(&mut self, tid: u32, child_tid: u32) -> Result<()> {
        if !self.early.remove(&child_tid) {
            wait(child_tid as i32, 0);
        }
        let pid = self.threads.get(&tid).map_or(tid, |thread| thread.pid);
        let child_pid =
            process::status(self.system, child_tid).map_or(child_tid, |it| it.tgid as u32);
        if child_pid != pid {
            self.creators.insert(child_pid, pid);
        }
        (self.sink)(Record::Fork {
            time: now(),
            pid,
            tid,
            child_pid,
            child_tid,
        })?;
        self.admit(child_pid, child_tid, 0)
    }

    fn finish(&mut self, tid: u32) -> Result<()> {
        let Some(thread) = self.threads.remove(&tid) else {
            return Ok(());
        };
        let pid = thread.pid;
        (self.sink)(thread.end(tid, &mut self.huge_pages)?)?;
        if self.threads.values().any(|thread| thread.pid == pid) {
            return Ok(());
        }
        let creator = self.creators.remove(&pid);
        let heir = creator.filter(|&creator| inherits(self.system, &self.threads, creator, tid));
        self.huge_pages.forget(pid);
        (self.sink)(Record::ProcessExit {
            time: now(),
            pid,
            heir,
        })
    }
}

/// Whether a process gets the score of its child, whose last thread is `tid`.
fn inherits(system: &System, threads: &HashMap<u32, Thread>, creator: u32, tid: u32) -> bool {
    let status =
        |id| process::status(system, id).map(|it| (it.ppid as u32, [it.ruid, it.euid, it.suid]));
    // A creator that has ended may still be in /proc, but can inherit nothing.
    threads.values().any(|thread| thread.pid == creator)
        && status(creator).is_some_and(|(_, uids)| status(tid) == Some((creator, uids)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_living_parent_of_the_same_user_inherits() -> Result<()> {
        let root = tempfile::tempdir()?;
        let system = System::at(root.path());
        let sample = fs::read_to_string("/proc/self/status")?;
        for (pid, parent, uid) in [(10, 1, 7), (11, 10, 7), (12, 10, 8), (13, 1, 7)] {
            let lines = sample.lines().map(|line| match line.split_once(':') {
                Some(("PPid", _)) => format!("PPid:\t{parent}\n"),
                Some(("Uid", _)) => format!("Uid:\t{uid}\t{uid}\t{uid}\t{uid}\n"),
                _ => format!("{line}\n"),
            });
            let folder = system.path(format!("/proc/{pid}"));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("status"), String::from_iter(lines))?;
        }
        let creator = Thread {
            pid: 10,
            command: String::new(),
            counters: None,
            startup: 0,
            is_first: false,
        };
        let living = HashMap::from([(10, creator)]);
        let heirs = [11, 12, 13].map(|child| inherits(&system, &living, 10, child));
        assert_eq!(heirs, [true, false, false]);
        assert!(!inherits(&system, &HashMap::new(), 10, 11));
        Ok(())
    }
}
