//! The way to memory, which carries only so many lines a cycle.
//!
//! An emulator runs each CPU ahead of the others for a while, so a queue would serve whichever
//! ran first. Here every line waits in step with the backlog, which holds all CPUs to the limit alike.

use crate::{LINE_BITS, Spec};

/// Times here are in thousandths of a cycle.
const PARTS: u64 = 1000;
/// A backlog of this many cycles may be only the turns' disorder, and delays nothing.
const DISORDER: u64 = 4000;
/// For each backlog of this many more, a line waits as long as it takes to carry.
const STEP: u64 = 32_000;

pub struct Channel {
    line_time: u64,
    free_at: u64,
}

impl Channel {
    pub fn new(spec: &Spec) -> Self {
        let bandwidth = spec.memory_bandwidth.as_ref();
        Self {
            line_time: bandwidth.map_or(0, |it| ((PARTS * PARTS) << LINE_BITS) / it.get()),
            free_at: 0,
        }
    }

    /// Asks for lines at the cycle `now`, and says how many cycles they must wait.
    pub fn carry(&mut self, now: u64, lines: u64) -> u64 {
        let time = lines * self.line_time;
        if time == 0 {
            return 0;
        }
        let backlog = (self.free_at / PARTS).saturating_sub(now + DISORDER);
        self.free_at = self.free_at.max(now * PARTS) + time;
        time * backlog / STEP / PARTS
    }
}
