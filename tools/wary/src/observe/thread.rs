//! A thread whose windows come from perf, reported as the kernel's monitor would.

use std::collections::HashMap;

use anyhow::Result;
use wary_core::detector::rule::Window;
use wary_core::detector::trace::{self, Counts, Record};
use wary_core::kernel::{System, now, process};

use super::Sink;
use super::counters::{Counters, explained};
use super::huge_pages::HugePages;

/// Well within the time in which a thread's buffer fills.
pub const PATIENCE_MILLISECONDS: u16 = 10;

pub struct Thread {
    pub pid: u32,
    pub command: String,
    /// Absent if they were refused, as when there are too many threads.
    pub counters: Option<Counters>,
    /// The cycles that are left of its start.
    pub startup: u64,
    pub is_first: bool,
}

pub fn name(system: &System, tid: u32) -> String {
    trace::command(&process::name(system, tid).unwrap_or_default())
}

impl Thread {
    fn counts(
        &mut self,
        tid: u32,
        time: u64,
        window: Window,
        huge_pages: &mut HugePages,
    ) -> Counts {
        let starting = self.startup > 0;
        self.startup = self.startup.saturating_sub(window.cycles);
        Counts {
            time,
            pid: self.pid,
            tid,
            window,
            huge: huge_pages.of(self.pid, &window),
            starting,
            first: std::mem::take(&mut self.is_first),
            guarded: false,
            score: None,
            command: self.command.clone(),
        }
    }

    /// A thread that has just ended has no name.
    pub fn rename(&mut self, name: String) {
        if !name.is_empty() {
            self.command = name;
        }
    }

    /// Its exit, with the unfinished window.
    pub fn end(mut self, tid: u32, huge_pages: &mut HugePages) -> Result<Record> {
        let window = self.counters.as_mut().map(Counters::rest).transpose();
        let window = window.map_err(explained)?.unwrap_or_default();
        Ok(Record::ThreadExit(self.counts(
            tid,
            now(),
            window,
            huge_pages,
        )))
    }
}

/// Passes on the windows that have ended, in their order.
pub fn drain(
    threads: &mut HashMap<u32, Thread>,
    huge_pages: &mut HugePages,
    sink: Sink,
) -> Result<()> {
    let mut windows = Vec::new();
    for (&tid, thread) in threads {
        while let Some(counters) = &mut thread.counters
            && let Some((time, window)) = counters.next_window()?
        {
            windows.push(thread.counts(tid, time, window, huge_pages));
        }
    }
    windows.sort_by_key(|counts| counts.time);
    windows.into_iter().map(Record::Window).try_for_each(sink)
}
