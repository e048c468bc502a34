//! One write-back cache. A line is a physical address without its offset bits.

use crate::{sets::Sets, spec};

const VALID: u64 = 1 << 63;
const DIRTY: u64 = 1 << 62;

pub struct Cache(Sets<u64>);

pub struct Evicted {
    pub line: u64,
    pub dirty: bool,
}

fn holds(line: u64) -> impl Fn(&u64) -> bool {
    move |tag| tag & !DIRTY == line | VALID
}

impl Cache {
    pub fn new(spec: &spec::Cache) -> Self {
        Self(Sets::new(spec.lines(), spec.ways))
    }

    /// On a hit, says whether the line was dirty before.
    #[inline]
    pub fn touch(&mut self, line: u64, write: bool) -> Option<bool> {
        let tag = self.0.touch(line, holds(line))?;
        let was_dirty = *tag & DIRTY != 0;
        *tag |= u64::from(write) * DIRTY;
        Some(was_dirty)
    }

    pub fn contains(&mut self, line: u64) -> bool {
        self.0.peek(line, holds(line)).is_some()
    }

    pub fn fill(&mut self, line: u64, dirty: bool) -> Option<Evicted> {
        let old = self
            .0
            .insert(line, line | VALID | (u64::from(dirty) * DIRTY));
        (old & VALID != 0).then_some(Evicted {
            line: old & !(VALID | DIRTY),
            dirty: old & DIRTY != 0,
        })
    }

    pub fn soil(&mut self, line: u64) {
        if let Some(tag) = self.0.peek(line, holds(line)) {
            *tag |= DIRTY;
        }
    }

    pub fn clean(&mut self, line: u64) {
        if let Some(tag) = self.0.peek(line, holds(line)) {
            *tag &= !DIRTY;
        }
    }

    /// Says whether the line was there.
    pub fn remove(&mut self, line: u64) -> bool {
        self.0.remove(line, holds(line)).is_some()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_list_in_order_of_use(
            steps in prop::collection::vec((0..40u64, prop::bool::weighted(0.2)), 0..300),
        ) {
            const SETS: u64 = 4;
            let mut cache = Cache::new(&spec::Cache { kib: 1, ways: 4, source: String::new() });
            let mut used: Vec<u64> = Vec::new();
            for (line, remove) in steps {
                let present = used.contains(&line);
                used.retain(|&other| other != line);
                if remove {
                    prop_assert_eq!(cache.remove(line), present);
                    continue;
                }
                prop_assert_eq!(cache.touch(line, false).is_some(), present);
                if !present {
                    let mut rivals = used.iter().rev().filter(|&other| other % SETS == line % SETS);
                    let victim = rivals.nth(3).copied();
                    prop_assert_eq!(cache.fill(line, false).map(|old| old.line), victim);
                    used.retain(|&other| Some(other) != victim);
                }
                used.push(line);
            }
        }
    }
}
