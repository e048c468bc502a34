//! Whether the detector's events really count. KVM lets a guest program an event that the host
//! has filtered out, and the counter then stays at zero, so each event is made to happen.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm_clflush, _mm_mfence};
use std::io::{self, ErrorKind};
use std::ptr::read_volatile;

use memmap2::{Advice, Mmap, MmapMut};
use nix::errno::Errno;
use perf_event::events::{Hardware, Raw};
use perf_event::{Builder, ReadFormat};
use serde::Serialize;
use strum::{Display, VariantArray};

use crate::cpu_events;

const LINE: usize = 64;
const PAGE: usize = 4096;
/// An exercise makes about this many of its event, or more.
pub const LOADS: usize = 256;
/// Four times the L2 cache of any CPU whose write-backs the detector counts.
const BEYOND_L2: usize = 4 << 20;

/// The clock that ends a window, and then a window's events in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    #[strum(to_string = "cycles")]
    Cycles,
    #[strum(to_string = "L1 misses")]
    L1Misses,
    #[strum(to_string = "L2 misses")]
    L2Misses,
    #[strum(to_string = "LLC misses")]
    LlcMisses,
    #[strum(to_string = "TLB walks")]
    TlbWalks,
    #[strum(to_string = "L2 write-backs")]
    L2Writebacks,
    #[strum(to_string = "L2 fills")]
    L2Fills,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Never zero.
    Counted(u64),
    /// It had a counter throughout, which stayed at zero.
    Dead,
    /// perf took the event, but had no counter for it. That says nothing of the event.
    Unscheduled,
    /// perf refused the event. That too says nothing of it.
    Unopened(Errno),
}

impl Outcome {
    /// Of a counter that ran while its event happened.
    #[must_use]
    pub fn of_count(count: u64) -> Self {
        match count {
            0 => Self::Dead,
            _ => Self::Counted(count),
        }
    }
}

/// What became of each event that was tried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Liveness(pub Vec<(Event, Outcome)>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the counters do not count {}, as when a hypervisor filters events", names(.0))]
pub struct Dead(pub Vec<Event>);

fn names(events: &[Event]) -> String {
    Vec::from_iter(events.iter().map(Event::to_string)).join(" or ")
}

impl Liveness {
    /// Fails if any event is known to be dead. See [`Self::untried`] for those that may be.
    pub fn none_dead(&self) -> Result<(), Dead> {
        let dead = self.0.iter().filter(|(_, it)| *it == Outcome::Dead);
        let dead = Vec::from_iter(dead.map(|&(event, _)| event));
        dead.is_empty().then_some(()).ok_or(Dead(dead))
    }

    /// The first event that got no counter, and why.
    #[must_use]
    pub fn untried(&self) -> Option<(Event, Outcome)> {
        let mut all = self.0.iter().copied();
        all.find(|(_, it)| matches!(it, Outcome::Unscheduled | Outcome::Unopened(_)))
    }
}

/// What a window is measured in, by the `vendor_id` of /proc/cpuinfo.
#[must_use]
pub fn clock(vendor: &str) -> Hardware {
    match vendor {
        cpu_events::INTEL => Hardware::REF_CPU_CYCLES,
        _ => Hardware::CPU_CYCLES,
    }
}

/// Tries the vendor's [`clock`] and each of [`cpu_events::codes`] on the calling thread. It takes
/// one counter at a time, and touches only memory of its own.
pub fn check(vendor: &str, codes: &[u16]) -> io::Result<Liveness> {
    let raw = codes.iter().map(|&it| Builder::new(Raw::new(it.into())));
    let builders = [Builder::new(clock(vendor))].into_iter().chain(raw);
    let tried = (Event::VARIANTS.iter().zip(builders))
        .map(|(&event, builder)| Ok((event, count(event, builder)?)));
    tried.collect::<io::Result<_>>().map(Liveness)
}

fn count(event: Event, mut builder: Builder) -> io::Result<Outcome> {
    let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    let mut counter = match builder.pinned(true).read_format(times).build() {
        Ok(counter) => counter,
        Err(error) => {
            let errno = error.raw_os_error().ok_or(error)?;
            return Ok(Outcome::Unopened(Errno::from_raw(errno)));
        }
    };
    let exercise = Exercise::prepare(event)?;
    counter.enable()?;
    exercise.run();
    counter.disable()?;
    match counter.read_count_and_time() {
        // As on the efficiency core of a hybrid.
        Ok(read) if read.count == 0 && read.time_running < read.time_enabled => {
            Ok(Outcome::Unscheduled)
        }
        Ok(read) => Ok(Outcome::of_count(read.count)),
        // A pinned event that does not fit reads as empty.
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Outcome::Unscheduled),
        Err(error) => Err(error),
    }
}

/// Makes these events happen in user mode, for a caller that has another way to count them.
pub fn cause(events: &[Event]) -> io::Result<()> {
    (events.iter()).try_for_each(|&event| Exercise::prepare(event).map(|it| it.run()))
}

/// Memory that is ready to make an event happen, once.
enum Exercise {
    /// Pages that are in no TLB, each with a line that is in no cache.
    Cold(Mmap),
    /// Dirty lines, which reading the whole of it pushes out of L2.
    Dirty(MmapMut),
}

impl Exercise {
    fn prepare(event: Event) -> io::Result<Self> {
        if event == Event::L2Writebacks {
            let mut memory = MmapMut::map_anon(BEYOND_L2)?;
            memory.iter_mut().step_by(LINE).for_each(|byte| *byte = 1);
            return Ok(Self::Dirty(memory));
        }
        let mut memory = MmapMut::map_anon(LOADS * PAGE)?;
        // It fails only on a kernel that has no huge pages to avoid.
        let _ = memory.advise(Advice::NoHugePage);
        // Unwritten pages would all be the one page of zeros.
        scattered().for_each(|at| memory[at] = 1);
        // SAFETY: every x86-64 CPU has these instructions, and the lines are ours.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            scattered().for_each(|at| _mm_clflush(&memory[at]));
            _mm_mfence();
        }
        // Taking away a permission makes the kernel flush the TLB.
        memory.make_read_only().map(Self::Cold)
    }

    fn run(&self) {
        let load = |byte: &u8| {
            // SAFETY: it is a reference.
            unsafe { read_volatile(byte) };
        };
        match self {
            Self::Cold(memory) => scattered().for_each(|at| load(&memory[at])),
            Self::Dirty(memory) => memory.iter().step_by(LINE).for_each(load),
        }
    }
}

/// One line of each page, in an order with no steady stride for a prefetcher to follow.
fn scattered() -> impl Iterator<Item = usize> {
    let pages = (0..LOADS).map(|n| n * (n + 1) / 2 % LOADS);
    pages.map(|page| page * PAGE + page * LINE % PAGE)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_load_has_a_page_of_its_own() {
        let pages: HashSet<_> = scattered().map(|at| at / PAGE).collect();
        assert_eq!(pages, HashSet::from_iter(0..LOADS));
    }

    #[test]
    fn only_a_counter_that_ran_is_called_dead() {
        let mut tried = Liveness(vec![
            (Event::Cycles, Outcome::of_count(1)),
            (Event::L1Misses, Outcome::Unscheduled),
            (Event::L2Misses, Outcome::Unopened(Errno::EBUSY)),
        ]);
        assert_eq!(tried.none_dead(), Ok(()));
        assert_eq!(tried.untried(), Some(tried.0[1]));
        let dead = [Event::LlcMisses, Event::TlbWalks];
        tried.0.extend(dead.map(|it| (it, Outcome::of_count(0))));
        let error = tried.none_dead().unwrap_err();
        assert_eq!(error.0, dead);
        assert!(error.to_string().contains("LLC misses or TLB walks"));
    }
}
