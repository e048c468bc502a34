//! Traces one thread's user-mode stores with Intel's PEBS, through perf.
//!
//! PEBS misses stores, even at a period of 1. So a second counter counts them all, and a
//! [`Trace`] says whether it is complete.

mod drain;
mod size;

use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::time::Duration;

use perf_event::events::Raw;
use perf_event::{Builder, Counter, ReadFormat, SampleFlag, SampleSkid};

use crate::memory::ForkWitness;
use crate::{Error, Result};
use drain::Drain;
pub use drain::MOST_RECORDS;

/// MEM_INST_RETIRED.ALL_STORES.
const ALL_STORES: u64 = 0x82D0;
const RING_BYTES: usize = 128 << 10;
const NEEDS_PEBS: &str =
    "tracing stores needs an Intel CPU's PEBS, and kernel.perf_event_paranoid at 2 or less";
const NEEDS_COUNTERS: &str = "tracing stores needs two of the first four counters";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    pub instruction: usize,
    pub address: usize,
    /// A record has no size, so this comes from the instruction. It is `None` where that does not
    /// tell: for a repeated string instruction, a scatter, a masked store or XSAVE.
    pub size: Option<usize>,
}

impl Store {
    pub fn range(&self) -> Option<Range<usize>> {
        Some(self.address..self.address.checked_add(self.size?)?)
    }
}

#[derive(Debug, Default)]
pub struct Trace {
    /// Those that were recorded, in order.
    pub stores: Vec<Store>,
    /// How many there were. `None` if other users of perf had the counters for part of the time.
    pub counted: Option<u64>,
}

impl Trace {
    /// Whether its ranges cover every byte that the thread wrote in user mode.
    pub fn is_complete(&self) -> bool {
        self.counted == Some(self.stores.len() as u64)
            && self.stores.iter().all(|store| store.size.is_some())
    }
}

/// Follows the thread that made it, and none that it starts.
pub struct Tracer {
    /// It leads the group, so switching it switches the sampler too.
    counter: Counter,
    drain: ManuallyDrop<Drain>,
    witness: ForkWitness,
    decoding: iced_x86::InstructionInfoFactory,
    is_on: bool,
    counted: u64,
    time_missed: Duration,
}

/// The event's number means something else elsewhere.
fn is_intel() -> bool {
    #[cfg(target_arch = "x86_64")]
    return (raw_cpuid::CpuId::new().get_vendor_info())
        .is_some_and(|it| it.as_str() == "GenuineIntel");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn open(period: u64) -> io::Result<(Counter, Drain)> {
    if !is_intel() {
        return Err(ErrorKind::Unsupported.into());
    }
    let mut builder = Builder::new(Raw::new(ALL_STORES));
    builder.exclude_kernel(true).exclude_hv(true);
    let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    let mut counter = builder.clone().read_format(times).build()?;
    // With a fixed period and a watermark, Linux lets records gather before it takes an interrupt.
    let sampler = builder
        .enabled(true)
        .sample_period(period)
        .precise_ip(SampleSkid::RequireZero)
        .sample(SampleFlag::IP | SampleFlag::ADDR)
        .wakeup_watermark(RING_BYTES / 4)
        .build_with_group(&mut counter)?;
    Ok((counter, Drain::start(sampler.sampled(RING_BYTES)?)?))
}

impl Tracer {
    /// Asks for a record after every `period` stores. It starts switched off.
    pub fn new(period: u64) -> Result<Self> {
        if period == 0 {
            return Err(Error::lacks("a tracer needs a period of 1 or more")(
                ErrorKind::InvalidInput,
            ));
        }
        let witness = ForkWitness::new()?;
        let (counter, drain) = open(period).map_err(Error::lacks(NEEDS_PEBS))?;
        let mut tracer = Self {
            counter,
            drain: ManuallyDrop::new(drain),
            witness,
            decoding: size::prepare(),
            is_on: false,
            counted: 0,
            time_missed: Duration::ZERO,
        };
        // A counter that reads zero would vouch for every empty trace.
        tracer.set_on(true)?;
        std::hint::black_box(&mut [0_u8; 1]);
        tracer.set_on(false)?;
        match tracer.take()?.counted {
            Some(1..) => Ok(tracer),
            Some(0) => Err(Error::lacks(NEEDS_PEBS)(ErrorKind::Unsupported)),
            None => Err(Error::lacks(NEEDS_COUNTERS)(ErrorKind::ResourceBusy)),
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Whether this is a forked child, in which the parent's tracer does not work.
    pub fn is_inherited(&self) -> bool {
        self.witness.is_in_a_child()
    }

    fn refuse_a_child(&self) -> Result<()> {
        let refusal = Error::lacks("a forked child needs a tracer of its own");
        (!self.is_inherited())
            .then_some(())
            .ok_or_else(|| refusal(ErrorKind::Unsupported))
    }

    /// One system call. A few of the library's own stores, to the stack, are traced too.
    pub fn set_on(&mut self, on: bool) -> Result<()> {
        self.refuse_a_child()?;
        self.is_on = on;
        let switched = if on {
            self.counter.enable()
        } else {
            self.counter.disable()
        };
        switched.map_err(Error::lacks(NEEDS_PEBS))
    }

    /// What was traced since the last call. Their instructions must still be in memory.
    pub fn take(&mut self) -> Result<Trace> {
        self.refuse_a_child()?;
        // Switching off also makes Linux hand over the records that the CPU has gathered.
        let was_on = self.is_on;
        if was_on {
            self.set_on(false)?;
        }
        let read = self.counter.read_full().map_err(Error::lacks(NEEDS_PEBS))?;
        let [enabled, running] =
            [read.time_enabled(), read.time_running()].map(Option::unwrap_or_default);
        let time_missed = enabled.saturating_sub(running);
        let was_counting = time_missed == std::mem::replace(&mut self.time_missed, time_missed);
        let counted = read.count() - std::mem::replace(&mut self.counted, read.count());
        let mut stores = self.drain.take();
        size::fill_in(&mut stores, &mut self.decoding);
        if was_on {
            self.set_on(true)?;
        }
        let counted = was_counting.then_some(counted);
        Ok(Trace { stores, counted })
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        // A child has neither the draining thread nor the ring.
        if !self.is_inherited() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.drain) };
        }
    }
}
