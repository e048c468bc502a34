//! Events that start, stop and are read as one, so that a ratio between them is right.

use std::io;

use nix::errno::Errno;
use perf_event::{Builder, Counter, ReadFormat};

use crate::meter::{Error, Event, Reading, Subject, builder, errno};

/// A thread that forks while its group is put together leaves a child with only a part of it.
const TRIES: usize = 10;

pub struct Group {
    size: usize,
    /// For each thread or CPU, with the leader first.
    counters: Vec<Vec<Counter>>,
}

impl Group {
    /// There must be at least one event. They count the kernel too.
    pub fn open(subject: Subject, events: &[Event]) -> Result<Self, Error> {
        let mut leader = builder(events[0], true);
        leader.attrs_mut().read_format |= ReadFormat::GROUP.bits();
        let open = |aimed: &Builder| {
            let is_partial =
                |it: &io::Result<_>| it.as_ref().is_err_and(|it| errno(it) == Errno::ECHILD);
            let mut tries = (1..TRIES).map(|_| put_together(aimed, events));
            (tries.find(|it| !is_partial(it))).unwrap_or_else(|| put_together(aimed, events))
        };
        Ok(Self {
            size: events.len(),
            counters: subject.open_each(events[0], leader, true, open)?,
        })
    }

    /// What each event has counted so far.
    pub fn totals(&mut self) -> Result<Vec<Reading>, Error> {
        let mut totals = vec![Reading::default(); self.size];
        for counters in &mut self.counters {
            let data = counters[0].read_group()?;
            let [enabled, running] = [data.time_enabled(), data.time_running()]
                .map(|time| time.unwrap_or_default().as_nanos() as u64);
            for (total, entry) in totals.iter_mut().zip(data.iter()) {
                *total += Reading {
                    count: entry.value(),
                    enabled,
                    running,
                };
            }
        }
        Ok(totals)
    }
}

fn put_together(aimed: &Builder, events: &[Event]) -> io::Result<Vec<Counter>> {
    let starts_now = aimed.attrs().disabled() == 0;
    let mut counters = vec![aimed.clone().enabled(false).build()?];
    for &event in &events[1..] {
        let (mut member, own) = (aimed.clone(), *builder(event, true).attrs());
        let attrs = member.enabled(true).attrs_mut();
        (attrs.type_, attrs.config) = (own.type_, own.config);
        let member = member.build_with_group(&mut counters[0])?;
        counters.push(member);
    }
    counters[0].read_group()?;
    if starts_now {
        counters[0].enable()?;
    }
    Ok(counters)
}
