//! The default tracker. It asks the kernel while few pages are written, compares everything while
//! many are, and copies everything while much of the region really changes.
//!
//! It can change its way at any checkpoint: whenever the kernel is next asked, it still knows every
//! page that was written since it was last asked.

use std::ops::Range;

use super::pages::Pages;
use crate::chain::Changes;
use crate::chunk_set::{ChunkSet, PAGE_CHUNKS};
use crate::compare::Pair;
use crate::memory::Chunk;

// Costs, in comparisons of one page.
const SCAN: usize = 32;
const FAULT: usize = 2;
/// Below this many pages, the region and its shadow stay in the cache and are quick to compare.
const FEWEST_PAGES: usize = 128;

/// From one changed chunk in this many, everything is copied. It bounds the memory that that wastes.
const DENSE: usize = 4;
/// The same while few checkpoints are kept, so that only time matters.
const DENSE_IN_A_SHORT_CHAIN: usize = 512;
/// A blind run on a large region ends at once if none of this many pages has changed.
const PROBES: usize = 16;
const LONGEST_BLIND_RUN: u32 = 31;
/// Here each copy that was not needed stays in memory.
const LONGEST_BLIND_RUN_IN_A_LONG_CHAIN: u32 = 3;
const LONGEST_WAIT: u32 = 256;

#[derive(Default)]
pub struct Automatic {
    /// `None` if the region is small, the kernel refuses, or descriptors are scarce.
    pages: Option<Pages>,
    /// What the last comparison of everything found.
    changed_chunks: usize,
    /// The times that everything is still to be copied without a look. Each look that finds as much
    /// makes the next run longer.
    blind: u32,
    next_blind: u32,
    /// The sparse checkpoints that must pass before the kernel is asked again.
    wait: u32,
    /// It doubles each time that asking has not paid, as a store may write what was there before.
    next_wait: u32,
    /// The kernel's next answer covers several intervals, so its size means nothing.
    has_paused: bool,
}

impl Automatic {
    pub fn new(region: &[Chunk]) -> Self {
        let is_large = region.len() / PAGE_CHUNKS >= FEWEST_PAGES;
        let pages = is_large.then(|| Pages::new(region).ok());
        Self {
            pages: pages.flatten().filter(Pages::leaves_descriptors),
            ..Self::default()
        }
    }

    pub fn allocated(&mut self, bytes: Range<usize>) {
        if let Some(pages) = &mut self.pages {
            pages.allocated(bytes);
        }
    }

    #[inline]
    pub fn find(&mut self, pair: Pair<'_>, chain_is_short: bool, dirty: &mut ChunkSet) -> Changes {
        let dense = if chain_is_short {
            DENSE_IN_A_SHORT_CHAIN
        } else {
            DENSE
        };
        let is_dense = |chunks: usize| chunks * dense >= pair.live.len();
        if !chain_is_short {
            self.blind = self.blind.min(LONGEST_BLIND_RUN_IN_A_LONG_CHAIN);
        }
        if self.blind != 0 && is_dense(self.changed_chunks) {
            self.blind -= 1;
            self.has_paused = true;
            if pair.pages() < FEWEST_PAGES || self.probe(pair, dirty) {
                return Changes::Unknown;
            }
            self.wait = 0;
        }
        let has_paid = self.search(pair, dirty);
        self.changed_chunks = dirty.chunks();
        if has_paid || !is_dense(self.changed_chunks) {
            (self.blind, self.next_blind) = (0, 0);
            return Changes::Listed;
        }
        self.blind = self.next_blind;
        self.next_blind = (4 * self.next_blind + 3).min(LONGEST_BLIND_RUN);
        Changes::Many
    }

    /// Whether any of a few pages has changed. Each time it looks at others.
    fn probe(&self, pair: Pair<'_>, dirty: &mut ChunkSet) -> bool {
        let step = pair.pages() / PROBES;
        let mut pages =
            (0..PROBES).map(|index| index * step + (7 * self.blind as usize + index) % step);
        pages.any(|page| pair.compare(page..page + 1, dirty) != 0)
    }

    /// Returns whether asking the kernel has paid, or would have.
    #[inline]
    fn search(&mut self, pair: Pair<'_>, dirty: &mut ChunkSet) -> bool {
        let pays =
            |compared: usize, faulted: usize| SCAN + compared + FAULT * faulted < pair.pages();
        let Some(pages) = self.pages.as_mut().filter(|_| pair.pages() >= FEWEST_PAGES) else {
            pair.compare_all(dirty);
            return false;
        };
        if self.wait != 0 {
            let changed = pair.compare_all(dirty);
            let would_pay = pays(2 * changed, changed);
            self.wait -= u32::from(would_pay);
            self.has_paused = true;
            return would_pay;
        }
        if std::mem::take(&mut self.has_paused) {
            pages.resume();
            pages.find(pair, dirty);
            let would_pay = pays(2 * dirty.pages(), dirty.pages());
            self.wait = u32::from(!would_pay);
            return would_pay;
        }
        let effort = pages.find(pair, dirty);
        let has_paid = pays(effort.compared, effort.faulted);
        if has_paid {
            self.next_wait -= self.next_wait.div_ceil(16);
        } else {
            self.wait = self.next_wait;
            self.next_wait = (2 * self.next_wait + 2).min(LONGEST_WAIT);
        }
        has_paid
    }
}
