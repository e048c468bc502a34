//! Global virtual time, before which nothing can be rolled back. All threads stop to agree on it.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

pub struct Gvt {
    is_wanted: AtomicBool,
    has_failed: AtomicBool,
    barrier: Barrier,
    earliest: Vec<AtomicU64>,
}

impl Gvt {
    pub fn new(threads: usize) -> Self {
        Self {
            is_wanted: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            barrier: Barrier::new(threads),
            earliest: (0..threads).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    pub fn ask(&self) {
        self.is_wanted.store(true, SeqCst);
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(SeqCst)
    }

    /// `earliest` is asked once nobody is sending, so it can count every message on its way here.
    /// It is `None` from a thread that has failed, and then so is the result for all.
    pub fn agree(&self, thread: usize, earliest: impl FnOnce() -> Option<u64>) -> Option<u64> {
        self.barrier.wait();
        self.is_wanted.store(false, SeqCst);
        match earliest() {
            Some(time) => self.earliest[thread].store(time, SeqCst),
            None => self.has_failed.store(true, SeqCst),
        }
        self.barrier.wait();
        let least = self.earliest.iter().map(|time| time.load(SeqCst)).min();
        least.filter(|_| !self.has_failed.load(SeqCst))
    }
}
