//! Notices changes of the settings. The kernel has no tracepoint for them, so a thread waits
//! for writes to their files.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{io, thread};

use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::{Error, Result, System, WARY, now};
use crate::detector::rule::Settings;
use crate::detector::trace::{Change, LONGEST_TEXT};
use crate::settings;

/// No write announces a monitor that goes blind, or a change through a container's own /sys.
const BETWEEN_LOOKS_MILLISECONDS: u16 = 1000;

pub struct Changes(Arc<Mutex<Log>>);

struct Log {
    system: System,
    known: BTreeMap<String, String>,
    changes: VecDeque<Change>,
}

impl Log {
    fn look(&mut self) {
        let time = now();
        for name in settings::ALL
            .iter()
            .map(|it| it.name)
            .chain(["monitor_state", "branch_state"])
        {
            let Ok(value) = self.system.value(name) else {
                continue;
            };
            if (self.known.insert(name.into(), value.clone())).is_some_and(|old| old != value) {
                // Only a list of CPUs can be so long, and no score depends on one.
                let (name, value) = (name.into(), value.chars().take(LONGEST_TEXT).collect());
                self.changes.push_back(Change { time, name, value });
            }
        }
    }
}

impl Changes {
    /// Those from `settings` on.
    pub fn since(system: &System, settings: &Settings) -> Result<Self> {
        let start = || -> io::Result<_> {
            let writes = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
            writes.add_watch(&system.path(WARY), AddWatchFlags::IN_MODIFY)?;
            let changes = Self(Arc::new(Mutex::new(Log {
                system: system.clone(),
                known: settings.values(),
                changes: VecDeque::new(),
            })));
            changes.look();
            let log = Arc::downgrade(&changes.0);
            hasten(&thread::Builder::new().spawn(move || follow(&writes, &log))?);
            Ok(changes)
        };
        start().map_err(Error::io("watch", WARY))
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Finds at once what the thread has yet to notice.
    pub fn look(&self) {
        self.log().look();
    }

    /// The earliest that is left, if it came by `time`.
    pub fn next_by(&self, time: u64) -> Option<Change> {
        let changes = &mut self.log().changes;
        changes.front().filter(|change| change.time <= time)?;
        changes.pop_front()
    }
}

/// A change is dated when the thread wakes, and a verdict may take only two milliseconds. So
/// it must not wait behind the programs that are traced. Without the right, it merely may.
fn hasten(thread: &thread::JoinHandle<()>) {
    use std::os::unix::thread::JoinHandleExt;
    let lowest = libc::sched_param { sched_priority: 1 };
    // SAFETY: the thread has been neither joined nor detached.
    unsafe {
        libc::pthread_setschedparam(thread.as_pthread_t(), libc::SCHED_FIFO, &raw const lowest)
    };
}

fn follow(writes: &Inotify, log: &Weak<Mutex<Log>>) {
    loop {
        let ready = PollFd::new(writes.as_fd(), PollFlags::POLLIN);
        // However these two end, a look is right.
        let _ = poll(&mut [ready], BETWEEN_LOOKS_MILLISECONDS);
        let _ = writes.read_events();
        match log.upgrade() {
            Some(log) => Changes(log).look(),
            None => return,
        }
    }
}
