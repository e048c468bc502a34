//! What a counter adds up under an event selector.

use std::collections::BTreeMap;

use crate::pipeline::State;
use crate::spec::{self, EventCode};
use crate::{Count, Counts};

// Both vendors' selectors have these.
const EDGE: u64 = 1 << 18;
const INVERT: u64 = 1 << 23;
const MASK_SHIFT: u32 = 24;

/// Counts, each with a weight.
#[derive(Clone, Default)]
pub struct Sum(Vec<(Count, u64)>);

impl Sum {
    pub fn of(counts: &[Count]) -> Self {
        Self(counts.iter().map(|&count| (count, 1)).collect())
    }

    /// Adds `weight(state)` in each cycle.
    pub fn by_state(weight: impl Fn(State) -> u64) -> Self {
        let terms = State::ALL.map(|state| (state.cycles(), weight(state)));
        Self(
            terms
                .into_iter()
                .filter(|&(_, weight)| weight != 0)
                .collect(),
        )
    }

    pub fn value(&self, counts: &Counts) -> u64 {
        let terms = self.0.iter();
        terms.map(|&(count, weight)| counts[count] * weight).sum()
    }

    pub fn counts(&self) -> impl Iterator<Item = Count> {
        self.0.iter().map(|&(count, _)| count)
    }

    /// Paces the checks for overflow. A faster event only makes its interrupt late.
    pub fn most_per_cycle(&self) -> u64 {
        match self.0[..] {
            [(Count::Cycles, weight)] => weight,
            _ => self.0.iter().map(|&(_, weight)| weight).fold(4, u64::max),
        }
    }
}

pub struct Events {
    occurrences: BTreeMap<EventCode, Vec<Count>>,
    levels: BTreeMap<EventCode, BTreeMap<State, u8>>,
}

impl Events {
    pub fn new(spec: &spec::Pmu) -> Self {
        let pipeline = spec.pipeline.as_ref();
        Self {
            occurrences: spec.events.counts.clone(),
            levels: pipeline.map(|it| it.levels.clone()).unwrap_or_default(),
        }
    }

    pub fn has(&self, code: u16) -> bool {
        self.occurrences.contains_key(&EventCode(code))
    }

    pub fn is_of_the_pipeline(&self, code: u16) -> bool {
        self.levels.contains_key(&EventCode(code))
    }

    /// `None` if it reads zero.
    pub fn sum(&self, select: u64) -> Option<Sum> {
        let code = EventCode(select as u16);
        let mask = (select >> MASK_SHIFT) as u8;
        let (edge, invert) = (select & EDGE != 0, select & INVERT != 0);
        let Some(levels) = self.levels.get(&code) else {
            // No cycle has two of these. Linux samples cycles precisely as those with fewer than 16.
            if invert && mask > 1 && !edge && self.has(code.0) {
                return Some(Sum::of(&[Count::Cycles]));
            }
            let is_plain = !edge && (mask == 0 || mask == 1 && !invert);
            let counts = self.occurrences.get(&code).filter(|_| is_plain)?;
            return Some(Sum::of(counts));
        };
        let level = |state| levels.get(&state).copied().unwrap_or(0);
        let passes = |state| (level(state) >= mask.max(1)) != (invert && mask != 0);
        Some(if edge {
            let states = State::ALL.into_iter().filter(|&state| passes(state));
            Sum::of(&Vec::from_iter(states.flat_map(State::beginnings).copied()))
        } else if mask == 0 {
            Sum::by_state(|state| level(state).into())
        } else {
            Sum::by_state(|state| passes(state).into())
        })
    }
}
