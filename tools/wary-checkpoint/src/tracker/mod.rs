//! The ways to learn what has changed in a region.

mod automatic;
mod pages;
mod pebs;
mod pins;
mod protection;

use std::ops::Range;

use crate::Result;
use crate::chain::Changes;
use crate::chunk_set::ChunkSet;
use crate::compare::Pair;
use crate::memory::Chunk;
use automatic::Automatic;
use pages::Pages;
use pebs::Pebs;

/// How a region learns what has changed. All give the same restores.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Tracker {
    /// Moves between the next three as the writes and the kernel suit them. It needs no privilege.
    #[default]
    Default,
    /// Copies everything, so each checkpoint takes as much memory as the region.
    Full,
    /// Compares everything with a shadow copy.
    Compare,
    /// Asks the kernel which pages were written, and compares those. It needs Linux 6.7.
    Pages,
    /// Believes the caller, who must report each write that goes around the region's own API.
    Marked,
    /// Traces stores, and compares everything unless the records account for them all. The caller
    /// must report any write by the kernel or another thread, and any made while tracing is off.
    Pebs,
}

impl Tracker {
    pub(crate) fn compares(self) -> bool {
        !matches!(self, Self::Full | Self::Marked)
    }
}

/// A tracker at work on one region.
pub enum Watcher {
    Automatic(Automatic),
    Full,
    Compare,
    Pages(Pages),
    Marked,
    Pebs(Pebs),
}

impl Watcher {
    pub fn new(tracker: Tracker, region: &[Chunk]) -> Result<Self> {
        Ok(match tracker {
            Tracker::Default => Self::Automatic(Automatic::new(region)),
            Tracker::Full => Self::Full,
            Tracker::Compare => Self::Compare,
            Tracker::Pages => Self::Pages(Pages::new(region)?),
            Tracker::Marked => Self::Marked,
            Tracker::Pebs => Self::Pebs(Pebs::new()?),
        })
    }

    /// Adds to `dirty`, which has the caller's marks. `pair.saved` is only for those that compare.
    #[inline]
    pub fn find(&mut self, pair: Pair<'_>, chain_is_short: bool, dirty: &mut ChunkSet) -> Changes {
        match self {
            Self::Automatic(automatic) => return automatic.find(pair, chain_is_short, dirty),
            Self::Full => return Changes::Unknown,
            Self::Compare => drop(pair.compare_all(dirty)),
            Self::Pages(pages) => drop(pages.find(pair, dirty)),
            Self::Marked => {}
            Self::Pebs(pebs) => pebs.find(pair, dirty),
        }
        Changes::Listed
    }

    /// These bytes of the region are in use for the first time, and are still zero.
    pub fn allocated(&mut self, bytes: Range<usize>) {
        match self {
            Self::Automatic(automatic) => automatic.allocated(bytes),
            Self::Pages(pages) => pages.allocated(bytes),
            _ => {}
        }
    }

    #[inline]
    pub fn needs_marks(&self) -> bool {
        matches!(self, Self::Marked | Self::Pebs(_))
    }

    #[inline]
    pub fn is_tracing(&mut self) -> bool {
        self.pebs().is_some_and(Pebs::is_tracing)
    }

    #[inline]
    pub fn set_tracing(&mut self, on: bool) {
        if let Some(pebs) = self.pebs() {
            pebs.set_tracing(on);
        }
    }

    #[inline]
    fn pebs(&mut self) -> Option<&mut Pebs> {
        match self {
            Self::Pebs(pebs) => Some(pebs),
            _ => None,
        }
    }

    pub fn traces_and_fallbacks(&self) -> (u64, u64) {
        match self {
            Self::Pebs(pebs) => (pebs.traces, pebs.fallbacks),
            _ => (0, 0),
        }
    }
}
