//! Believes PEBS only when its records account for every store that a second counter has seen.

use std::thread::{self, ThreadId};

use crate::Result;
use crate::chunk_set::ChunkSet;
use crate::compare::Pair;
use crate::memory::CHUNK;
use crate::stores::{Trace, Tracer};

pub struct Pebs {
    /// `None` if this thread could not have one.
    tracer: Option<Tracer>,
    thread: ThreadId,
    is_on: bool,
    /// Some stores since the last search were not even counted.
    has_gap: bool,
    pub traces: u64,
    pub fallbacks: u64,
}

impl Pebs {
    pub fn new() -> Result<Self> {
        let mut pebs = Self {
            tracer: Some(Tracer::new(1)?),
            thread: thread::current().id(),
            is_on: false,
            has_gap: false,
            traces: 0,
            fallbacks: 0,
        };
        pebs.set_tracing(true);
        Ok(pebs)
    }

    /// A region may have moved to another thread, or been inherited by a child.
    fn follow_the_caller(&mut self) {
        let thread = thread::current().id();
        if thread != self.thread || self.tracer.as_ref().is_some_and(Tracer::is_inherited) {
            (self.thread, self.has_gap, self.tracer) = (thread, true, None);
            self.tracer = Tracer::new(1).ok();
            self.switch();
        }
    }

    fn switch(&mut self) {
        let switched = self.tracer.as_mut().map(|it| it.set_on(self.is_on));
        self.has_gap |= !matches!(switched, Some(Ok(())));
    }

    pub fn is_tracing(&mut self) -> bool {
        self.follow_the_caller();
        self.is_on
    }

    pub fn set_tracing(&mut self, on: bool) {
        if self.is_tracing() != on {
            self.is_on = on;
            self.switch();
        }
    }

    pub fn find(&mut self, pair: Pair<'_>, dirty: &mut ChunkSet) {
        let has_gap = std::mem::take(&mut self.has_gap);
        let trace = self.tracer.as_mut().and_then(|tracer| tracer.take().ok());
        self.traces += 1;
        if !apply(trace.filter(|_| !has_gap), pair, dirty) {
            self.fallbacks += 1;
        }
    }
}

/// Returns whether the trace was enough.
fn apply(trace: Option<Trace>, pair: Pair<'_>, dirty: &mut ChunkSet) -> bool {
    let Some(trace) = trace.filter(Trace::is_complete) else {
        pair.compare_all(dirty);
        return false;
    };
    let (base, bytes) = (pair.live.as_ptr().addr(), size_of_val(pair.live));
    for range in trace.stores.iter().filter_map(|store| store.range()) {
        let [start, end] = [range.start, range.end].map(|it| it.saturating_sub(base).min(bytes));
        dirty.insert_range(start / CHUNK..end.div_ceil(CHUNK));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunk_set::Group;
    use crate::memory::Chunk;
    use crate::stores::Store;

    /// Chunks 1, 2 and 6 have changed. Each store is an offset and a size.
    fn found(stores: &[(isize, Option<usize>)], counted: Option<u64>) -> (bool, Vec<usize>) {
        let saved = [Chunk([0; 8]); 8];
        let mut live = saved;
        [1, 2, 6].into_iter().for_each(|it| live[it].0[0] = 1);
        let store = |&(offset, size): &(isize, _)| Store {
            instruction: 0,
            address: live.as_ptr().addr().wrapping_add_signed(offset),
            size,
        };
        let stores = stores.iter().map(store).collect();
        let (live, saved, mut dirty) = (&live[..], &saved[..], ChunkSet::new(8).unwrap());
        let trusted = apply(
            Some(Trace { stores, counted }),
            Pair { live, saved },
            &mut dirty,
        );
        (trusted, dirty.groups().flat_map(Group::chunks).collect())
    }

    #[test]
    fn a_whole_trace_is_believed_and_stores_elsewhere_are_passed_over() {
        let stores = [(124, Some(8)), (-8, Some(8)), (512, Some(8))];
        assert_eq!(found(&stores, Some(3)), (true, vec![1, 2]));
    }

    #[test]
    fn a_missing_record_or_size_or_count_makes_it_compare() {
        let compared = (false, vec![1, 2, 6]);
        assert_eq!(found(&[(124, Some(8))], Some(2)), compared);
        assert_eq!(found(&[(124, None)], Some(1)), compared);
        assert_eq!(found(&[], None), compared);
    }
}
