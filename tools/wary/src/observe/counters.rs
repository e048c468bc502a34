//! One thread's windows, from a group of perf events.

use std::io::{self, ErrorKind};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use perf_event::data::Record;
use perf_event::events::{Hardware, Raw};
use perf_event::{Builder, Clock, Counter, ReadFormat, SampleFlag, Sampler};
use wary_core::detector::rule::{EVENTS, Window};
use wary_core::kernel::errno;
use wary_pmu::branches::ChainEvents;
use wary_pmu::cpu_events::Codes;

use super::trips::Trips;

pub const NO_COUNTERS: &str =
    "there are no performance counters (a virtual machine gets them only from its hypervisor)";
/// About a hundred windows. Samples hold running totals, so one that is lost joins two windows.
const BUFFER: usize = 2 << 12;

#[derive(Clone, Copy)]
pub struct Plan {
    pub codes: Codes,
    pub clock: Hardware,
    pub window: u32,
    pub branches: Option<&'static ChainEvents>,
}

pub struct Counters {
    leader: Sampler,
    _members: Vec<Counter>,
    /// The cycles, then the events.
    seen: [u64; 1 + EVENTS],
    trips: Trips,
}

impl Counters {
    /// For a thread that is stopped, or our own.
    pub fn open(plan: Plan, tid: i32) -> io::Result<Self> {
        let mut leader = Builder::new(plan.clock)
            .observe_pid(tid)
            .pinned(true)
            .sample_period(plan.window.into())
            .sample(SampleFlag::TIME | SampleFlag::READ)
            .clockid(Clock::MONOTONIC)
            .read_format(ReadFormat::GROUP)
            .build()?;
        let member = |&code: &u16| {
            Builder::new(Raw::new(code.into()))
                .observe_pid(tid)
                .clockid(Clock::MONOTONIC)
                .enabled(true)
                .build_with_group(&mut leader)
        };
        let members = plan.codes.iter().map(member).collect::<io::Result<_>>()?;
        let mut leader = leader.sampled(BUFFER)?;
        leader.enable()?;
        Ok(Self {
            leader,
            _members: members,
            seen: [0; _],
            trips: Trips::open(plan.branches, tid)?,
        })
    }

    /// The next window that has ended, and when.
    pub fn next_window(&mut self) -> Result<Option<(u64, Window)>> {
        while let Some(record) = self.leader.next_record() {
            if let Record::Sample(sample) = record.parse_record()? {
                let totals = sample.values().context("a sample has no counts")?.entries();
                let (time, totals) = (
                    sample.time().unwrap_or(0),
                    totals.map(|entry| entry.value()),
                );
                return Ok(Some((
                    time,
                    gain(&mut self.seen, totals, self.trips.until(time)),
                )));
            }
        }
        Ok(None)
    }

    /// What was counted after the last window.
    pub fn rest(&mut self) -> io::Result<Window> {
        let totals = self.leader.read_group()?;
        Ok(gain(
            &mut self.seen,
            totals.iter().map(|entry| entry.value()),
            self.trips.rest()?,
        ))
    }
}

fn gain(seen: &mut [u64; 1 + EVENTS], totals: impl Iterator<Item = u64>, trips: u64) -> Window {
    let mut gains = [0; 1 + EVENTS];
    for ((gain, seen), total) in gains.iter_mut().zip(seen).zip(totals) {
        *gain = total.saturating_sub(std::mem::replace(seen, total));
    }
    let [cycles, events @ ..] = gains;
    Window {
        cycles,
        events,
        timed: 0,
        trips,
    }
}

pub fn explained(error: io::Error) -> anyhow::Error {
    match errno(&error) {
        Errno::EACCES | Errno::EPERM => anyhow!(
            "this user may not use perf events: run as root, or set kernel.perf_event_paranoid to 2"
        ),
        Errno::ENOENT | Errno::EOPNOTSUPP | Errno::ENODEV => anyhow!(NO_COUNTERS),
        // A pinned group that does not fit reads as empty.
        code if code == Errno::EBUSY || error.kind() == ErrorKind::UnexpectedEof => {
            anyhow!("the performance counters are taken")
        }
        _ => anyhow!(error).context("cannot count events"),
    }
}
