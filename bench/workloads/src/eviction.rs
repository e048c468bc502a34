//! Finds memory of the probe's own that competes with a line for its set of the last-level cache.

use anyhow::Result;

use crate::cover;
use crate::memory::{LINE, Line, PAGE, Region};
use crate::timing::cycles;

/// The watched line's place in its page, away from the line of zeros that page walks end at.
pub const WATCHED: usize = 21 * LINE;
const ENTRY: usize = 8;
/// The addresses that one page table maps.
const TABLE_SPAN: usize = PAGE / ENTRY * PAGE;
/// Pages to choose from: half as many again as an 8 MiB cache has room for.
const CANDIDATES: usize = 3072;
/// More pages than a Skylake's or an Ice Lake's TLB holds.
const TLB_SWEEP: usize = 2560;
const MOST_RIVALS: usize = 32;
/// Enough candidates to push the rivals out of the inner caches.
const INNER_WAYS: usize = 128;

/// What fills the set.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    /// Lines of data.
    Loads,
    /// The same, in pages that lie in memory in the order of their addresses. Rivals then
    /// compete for one set of the TLB too, which adds page walks to every timing.
    OrderedLoads,
    /// Page-table entries, which the MMU loads. The data stays in one line throughout.
    Walks,
}

pub struct Pool {
    candidates: Vec<Line>,
    /// Empty unless the TLB must miss.
    sweep: Vec<Line>,
}

/// Touches each line, so that its page and its page table exist.
fn lines(
    region: &Region,
    first: usize,
    step: usize,
    numbers: impl IntoIterator<Item = usize>,
) -> Vec<Line> {
    let line = |number: usize| {
        if number.is_multiple_of(16) {
            cover::between_rounds();
        }
        region.line(first + number * step)
    };
    let lines = numbers.into_iter().map(line);
    lines.inspect(|line| line.load()).collect()
}

impl Pool {
    pub fn new(medium: Medium) -> Result<Self> {
        if medium != Medium::Walks {
            let region = Region::shared_on_demand(CANDIDATES * PAGE)?;
            let mut pages = Vec::from_iter(0..CANDIDATES);
            if medium == Medium::Loads {
                fastrand::Rng::with_seed(1).shuffle(&mut pages);
            }
            return Ok(Self {
                candidates: lines(&region, WATCHED, PAGE, pages),
                sweep: Vec::new(),
            });
        }
        // One page in each of many page tables, with its entry at the watched line's offset.
        let region = Region::zeros((CANDIDATES + 1) * TABLE_SPAN)?;
        let first = region.first_aligned(TABLE_SPAN) + WATCHED / ENTRY * PAGE;
        Ok(Self {
            candidates: lines(&region, first, TABLE_SPAN, 0..CANDIDATES),
            sweep: lines(&Region::zeros(TLB_SWEEP * PAGE)?, 0, PAGE, 0..TLB_SWEEP),
        })
    }

    /// The time to bring in each. The TLB's indexing is not assumed, so all of it is displaced first.
    pub fn fill(&self, rivals: &[Line]) -> u64 {
        self.fill_untimed(&[]);
        cycles(|| rivals.iter().for_each(|line| line.load()))
    }

    pub fn fill_untimed(&self, rivals: &[Line]) {
        self.sweep.iter().chain(rivals).for_each(|line| line.load());
    }

    /// A line that is loaded again and again stays in L1 while it ages in the last level.
    /// The access after which it is slow has evicted it from there, and so is a rival.
    pub fn rivals_of(&self, target: Line, miss: u64) -> Option<Vec<Line>> {
        // Anything far slower than a miss was an interrupt or a trap.
        let evicts = |line: &Line| {
            line.load();
            (miss..8 * miss).contains(&cycles(|| target.load()))
        };
        let (mut rivals, mut others) = (Vec::new(), self.candidates.clone());
        for _ in 0..2 * MOST_RIVALS {
            cover::between_rounds();
            self.fill_untimed(&others[others.len() - INNER_WAYS..]);
            target.flush();
            target.load();
            if rivals.iter().any(evicts) {
                return Some(rivals);
            }
            if let Some(found) = others.iter().position(evicts) {
                rivals.push(others.remove(found));
            }
        }
        None
    }
}
