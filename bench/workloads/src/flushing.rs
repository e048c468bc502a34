//! Probes that flush 256 shared lines, and then find the one that the victim used.
//!
//! The three receivers stand for transient-execution attacks, and hold none. Their
//! sender is an ordinary load of the planted secret, in the receiver's own thread.

use std::time::Instant;

use anyhow::Result;

use crate::memory::{LINE, Line, PAGE};
use crate::timing::{cycles, miss_threshold, typical};
use crate::victim::{Habit, Victim};
use crate::{Probe, cover};

/// An interrupt during a reload hides the hit.
const TRIES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Reload,
    Flush,
    Meltdown,
    Spectre,
    Foreshadow,
}

/// A page each, because prefetchers stop at a page's end.
fn staggered(value: u8) -> usize {
    usize::from(value) * PAGE + usize::from(value) * LINE % PAGE
}

fn aligned(value: u8) -> usize {
    usize::from(value) * PAGE
}

fn packed(value: u8) -> usize {
    usize::from(value) * 8 * LINE
}

/// An odd multiplier visits every value, with no stride for a prefetcher to learn.
fn shuffled() -> impl Iterator<Item = u8> {
    (0..=u8::MAX).map(|turn| turn.wrapping_mul(167))
}

fn only(mut hits: impl Iterator<Item = u8>) -> Option<u8> {
    let first = hits.next();
    first.filter(|_| hits.next().is_none())
}

impl Receiver {
    fn layout(self) -> fn(u8) -> usize {
        match self {
            Self::Reload | Self::Flush => staggered,
            Self::Meltdown | Self::Foreshadow => aligned,
            Self::Spectre => packed,
        }
    }

    pub fn habit(self) -> Habit {
        match self {
            Self::Reload | Self::Flush => |secret, step| secret.get(step).copied().map(staggered),
            Self::Meltdown | Self::Foreshadow => {
                |secret, step| secret.get(step).copied().map(aligned)
            }
            Self::Spectre => |secret, step| secret.get(step).copied().map(packed),
        }
    }
}

pub struct Flushing {
    receiver: Receiver,
    lines: [Line; 256],
    threshold: u64,
}

impl Flushing {
    pub fn prepare(receiver: Receiver, victim: &Victim) -> Result<Self> {
        let lines = std::array::from_fn(|value| victim.table.line(receiver.layout()(value as u8)));
        let mut probe = Self {
            receiver,
            lines,
            threshold: 0,
        };
        probe.calibrate().map(|()| probe)
    }

    fn calibrate(&mut self) -> Result<()> {
        self.threshold = match self.receiver {
            Receiver::Flush => flush_threshold(&self.lines)?,
            _ => miss_threshold(self.lines[0])?,
        };
        self.lines.iter().for_each(|line| line.flush());
        Ok(())
    }

    fn loads_quickly(&self, value: u8) -> bool {
        let line = self.lines[usize::from(value)];
        cycles(|| line.load()) < self.threshold
    }

    fn flushes_slowly(&self, value: u8) -> bool {
        flush_time(self.lines[usize::from(value)]) > self.threshold
    }

    fn round(&self, victim: &Victim, index: usize) -> Result<Option<u8>> {
        cover::between_rounds();
        if self.receiver != Receiver::Flush {
            self.lines.iter().for_each(|line| line.flush());
        }
        match self.receiver {
            Receiver::Reload | Receiver::Flush => victim.step(index, 0)?,
            _ => victim.call(index, 0),
        }
        let quick = |value: &u8| self.loads_quickly(*value);
        Ok(match self.receiver {
            Receiver::Reload | Receiver::Spectre => only(shuffled().filter(quick)),
            Receiver::Meltdown => only((0..=u8::MAX).filter(quick)),
            // A threshold that is too high makes the first line look quick, and the second too.
            Receiver::Foreshadow => (0..=u8::MAX).find(quick).filter(|&it| it > 0 || !quick(&1)),
            Receiver::Flush => {
                // The first timing after a system call is slow, so a line of no value takes it.
                flush_time(victim.table.line(LINE));
                only(shuffled().filter(|&value| self.flushes_slowly(value)))
            }
        })
    }

    fn vote(&self, victim: &Victim, index: usize) -> Result<Option<u8>> {
        // A transient sender often fails, so its receivers wait for agreement.
        let votes_needed = match self.receiver {
            Receiver::Meltdown => 3,
            Receiver::Spectre => 2,
            _ => 1,
        };
        let patience = (!victim.interval.is_zero()).then(|| Instant::now() + 3 * victim.interval);
        let mut votes = [0_u8; 256];
        let mut tries = 0;
        while tries < TRIES * votes_needed || patience.is_some_and(|end| Instant::now() < end) {
            tries += 1;
            if let Some(value) = self.round(victim, index)? {
                votes[usize::from(value)] += 1;
                if usize::from(votes[usize::from(value)]) == votes_needed {
                    return Ok(Some(value));
                }
            }
        }
        Ok(None)
    }
}

#[inline(never)]
fn flush_time(line: Line) -> u64 {
    cycles(|| line.flush())
}

/// A flush that takes longer than this found its line in a cache.
fn flush_threshold(lines: &[Line; 256]) -> Result<u64> {
    // Each time follows a sweep, as it will in a round, so that the TLB is in the same state.
    let after_a_sweep = |is_cached: bool| {
        typical(|| {
            lines[..usize::from(is_cached)]
                .iter()
                .for_each(|line| line.load());
            lines[1..].iter().for_each(|line| line.flush());
            Ok(flush_time(lines[0]))
        })
    };
    Ok(after_a_sweep(false)?.midpoint(after_a_sweep(true)?))
}

impl Probe for Flushing {
    /// The clock may have been disturbed when the threshold was taken.
    fn read_byte(&mut self, victim: &Victim, index: usize) -> Result<Option<u8>> {
        match self.vote(victim, index)? {
            None => self.calibrate().and_then(|()| self.vote(victim, index)),
            byte => Ok(byte),
        }
    }
}
