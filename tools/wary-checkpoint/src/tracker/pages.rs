//! Compares only the pages that the kernel has seen written.
//!
//! A fault costs many comparisons. So written pages are left open, and compared each time, until
//! enough of those comparisons have found nothing.

use std::ops::Range;
use std::os::fd::AsRawFd;

use nix::sys::resource::{Resource, getrlimit};

use super::protection::Protection;
use crate::Result;
use crate::chunk_set::{ChunkSet, PAGE_CHUNKS};
use crate::compare::Pair;
use crate::memory::{CHUNK, Chunk};

const PAGE: usize = PAGE_CHUNKS * CHUNK;
/// About as many comparisons as it costs to protect again.
const PATIENCE: usize = 48;
/// Where leaving pages open has been wasteful at once, they are protected this many times running.
const EAGER_RUN: u32 = 15;

/// What a search has cost, in pages.
pub struct Effort {
    pub compared: usize,
    pub faulted: usize,
}

pub struct Pages {
    /// `None` once it has failed, as it may in a child. Then everything is compared.
    protection: Option<Protection>,
    /// Pages that the last search left unprotected.
    open: usize,
    /// Comparisons that have found nothing, since pages were last protected.
    in_vain: usize,
    eager: u32,
    /// Each of these adds to the cost of protecting.
    descriptors: usize,
}

impl Pages {
    pub fn new(region: &[Chunk]) -> Result<Self> {
        let Range { start, end } = region.as_ptr_range();
        Ok(Self {
            protection: Some(Protection::new(start.addr()..end.addr())?),
            open: 0,
            in_vain: 0,
            eager: 0,
            descriptors: 0,
        })
    }

    /// Whether the program still has half of those that it may open.
    pub fn leaves_descriptors(&self) -> bool {
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
        (self.protection.as_ref()).is_some_and(|it| (it.pins.0.as_raw_fd() as u64) < limit / 2)
    }

    fn protection(&mut self) -> Option<&Protection> {
        if let Some(parents) = (self.protection).take_if(|it| it.witness.is_in_a_child()) {
            self.protection = Protection::new(parents.region.clone()).ok();
        }
        self.protection.as_ref()
    }

    /// Protects a large block that is new, or the next search would read all its zeros.
    pub fn allocated(&mut self, bytes: Range<usize>) {
        if bytes.len() >= PATIENCE * PAGE
            && let Some(protection) = self.protection()
            && !protection.pins.may_exist(&mut 0)
        {
            // If it fails, those pages only count as written.
            let _ = protection.scan(protection.inside(bytes), true, drop);
        }
    }

    /// Others have compared in its place, so the open pages say nothing of which are in use.
    pub fn resume(&mut self) {
        self.in_vain = usize::MAX;
    }

    pub fn find(&mut self, pair: Pair<'_>, dirty: &mut ChunkSet) -> Effort {
        let mut descriptors = self.descriptors;
        let patience = PATIENCE + 4 * descriptors;
        let is_due = self.in_vain >= patience || self.eager != 0;
        let (mut compared, mut changed, mut protects) = (0, 0, false);
        let scanned = self.protection().is_some_and(|protection| {
            protects = is_due && !protection.pins.may_exist(&mut descriptors);
            let each = |bytes: Range<usize>| {
                let pages = bytes.start / PAGE..pair.pages().min(bytes.end / PAGE);
                compared += pages.len();
                changed += pair.compare(pages, dirty);
            };
            (protection.scan(0..size_of_val(pair.live), protects, each)).is_ok()
        });
        if !scanned {
            compared = pair.pages();
            changed = pair.compare_all(dirty);
        }
        let faulted = compared.saturating_sub(self.open);
        let in_vain = compared - changed;
        if is_due {
            self.in_vain = 0;
            self.eager = if changed < patience {
                0
            } else {
                self.eager.saturating_sub(1)
            };
        } else {
            self.in_vain += in_vain;
            self.eager = if in_vain >= patience.max(changed / 2) {
                EAGER_RUN
            } else {
                0
            };
        }
        self.descriptors = descriptors;
        self.open = if protects { 0 } else { compared };
        Effort { compared, faulted }
    }
}
