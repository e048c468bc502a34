//! One thread's trips of the branch monitor, by the time of each.

use std::io;

use perf_event::data::Record;
use perf_event::{Clock, SampleFlag, Sampler};
use wary_pmu::branches::ChainEvents;

/// 256 trips. Any more before a drain are lost, but are far more than a verdict needs.
const BUFFER: usize = 1 << 12;

#[derive(Default)]
pub struct Trips {
    samplers: Vec<Sampler>,
    /// Of those that have been read, and belong to a later window.
    times: Vec<u64>,
}

impl Trips {
    pub fn open(events: Option<&ChainEvents>, tid: i32) -> io::Result<Self> {
        let mut trips = Self::default();
        for mut builder in events.into_iter().flat_map(ChainEvents::builders) {
            let builder = builder
                .observe_pid(tid)
                .sample_period(1)
                .sample(SampleFlag::TIME);
            (trips.samplers).push(builder.clockid(Clock::MONOTONIC).build()?.sampled(BUFFER)?);
        }
        Ok(trips)
    }

    /// Those up to this time that have not been taken.
    pub fn until(&mut self, time: u64) -> u64 {
        for sampler in &mut self.samplers {
            while let Some(record) = sampler.next_record() {
                if let Ok(Record::Sample(sample)) = record.parse_record() {
                    self.times.extend(sample.time());
                }
            }
        }
        let before = self.times.len();
        self.times.retain(|&it| it > time);
        (before - self.times.len()) as u64
    }

    /// It fails if the events have lost their counters.
    pub fn rest(&mut self) -> io::Result<u64> {
        self.samplers
            .iter_mut()
            .try_for_each(|it| it.read().map(drop))?;
        Ok(self.until(u64::MAX))
    }
}
