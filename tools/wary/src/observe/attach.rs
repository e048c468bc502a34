//! Counts the threads of running processes without ptrace, so nothing is ever stopped.
//!
//! A thread is counted from the first look that finds it. One that lives for less is missed.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use procfs::process::{Process, StatFlags};
use wary_core::detector::rule::STARTUP;
use wary_core::detector::trace::Record;
use wary_core::kernel::{System, errno, now};

use super::Sink;
use super::counters::{Counters, Plan, explained};
use super::huge_pages::HugePages;
use super::running::{BETWEEN_LOOKS, Running};
use super::thread::{self, PATIENCE_MILLISECONDS, Thread};
use crate::host::child::allow_most_files;
use crate::host::stop::Stop;

struct Attached<'a> {
    system: &'a System,
    plan: Plan,
    sink: Sink<'a>,
    threads: HashMap<u32, Thread>,
    huge_pages: HugePages,
}

pub fn record(
    system: &System,
    stop: &Stop,
    plan: Plan,
    running: &Running,
    duration: Option<Duration>,
    sink: Sink,
) -> Result<()> {
    allow_most_files()?;
    let mut attached = Attached {
        system,
        plan,
        sink,
        threads: HashMap::new(),
        huge_pages: HugePages::default(),
    };
    let (start, mut last_look) = (Instant::now(), None::<Instant>);
    while duration.is_none_or(|most| start.elapsed() < most) {
        if last_look.is_none_or(|last| last.elapsed() >= BETWEEN_LOOKS) {
            let Some(members) = running.members(system)? else {
                break;
            };
            attached.look(&members, last_look.is_none())?;
            last_look = Some(Instant::now());
        }
        if !stop.pause(PATIENCE_MILLISECONDS)? {
            break;
        }
        attached.drain()?;
    }
    attached.drain()
}

impl Attached<'_> {
    fn drain(&mut self) -> Result<()> {
        thread::drain(&mut self.threads, &mut self.huge_pages, self.sink)
    }

    fn look(&mut self, members: &[u32], is_first_look: bool) -> Result<()> {
        let mut alive = HashSet::new();
        for &pid in members {
            let tasks = Process::new(pid as i32).and_then(|process| process.tasks());
            for task in tasks.into_iter().flatten().flatten() {
                let tid = task.tid as u32;
                alive.insert(tid);
                match self.threads.get_mut(&tid) {
                    Some(known) => known.rename(thread::name(self.system, tid)),
                    None => {
                        let flags = task.stat().and_then(|stat| stat.flags());
                        let has_execed =
                            flags.is_ok_and(|it| !it.contains(StatFlags::PF_FORKNOEXEC));
                        self.admit(pid, tid, is_first_look, has_execed)?;
                    }
                }
            }
        }
        self.drain()?;
        let ended = Vec::from_iter(self.threads.extract_if(|tid, _| !alive.contains(tid)));
        let mut pids = HashSet::<u32>::from_iter(ended.iter().map(|(_, thread)| thread.pid));
        for (tid, thread) in ended {
            (self.sink)(thread.end(tid, &mut self.huge_pages)?)?;
        }
        pids.retain(|pid| !members.contains(pid));
        for pid in pids {
            self.huge_pages.forget(pid);
            let (time, heir) = (now(), None);
            (self.sink)(Record::ProcessExit { time, pid, heir })?;
        }
        Ok(())
    }

    fn admit(&mut self, pid: u32, tid: u32, is_old: bool, has_execed: bool) -> Result<()> {
        let counters = match Counters::open(self.plan, tid as i32) {
            Ok(counters) => Some(counters),
            Err(error) if errno(&error) == Errno::ESRCH => return Ok(()),
            // A scan that could see nothing must not pass for a clean one.
            Err(error) if is_old => {
                return Err(explained(error).context(format!("cannot watch process {pid}")));
            }
            Err(_) => (self.sink)(Record::Lost { count: 1 }).map(|()| None)?,
        };
        let thread = Thread {
            pid,
            command: thread::name(self.system, tid),
            counters,
            startup: if has_execed && !is_old { STARTUP } else { 0 },
            is_first: false,
        };
        self.threads.insert(tid, thread);
        Ok(())
    }
}
