//! Ice Lake's fourth fixed counter, which counts issue slots, and PERF_METRICS, which says how
//! they were used. Each of its bytes is a share of a counter that software cannot see.

use super::counters::Counters;
use super::events::Sum;
use crate::pipeline::State;

/// The fixed counter's number, and the first of the hidden ones.
pub const SLOTS: usize = 35;
pub const FIRST_USE: usize = 48;
/// In the order of the bytes.
const RETIRING: usize = 0;
const BAD_SPECULATION: usize = 1;
const FRONTEND: usize = 2;
const BACKEND: usize = 3;
const WHOLE: u128 = 0xFF;

pub fn all(width: u64) -> Sum {
    Sum::by_state(|_| width)
}

pub fn uses(width: u64) -> [Sum; 4] {
    std::array::from_fn(|byte| {
        Sum::by_state(|state| match (state, byte) {
            (State::Running, RETIRING) => 1,
            (State::Running, BACKEND) => width - 1,
            (State::Recovering, BAD_SPECULATION) | (State::Fetch, FRONTEND) => width,
            (State::Recovering | State::Fetch, _) => 0,
            (_, BACKEND) => width,
            _ => 0,
        })
    })
}

/// The bytes add up to 255.
pub fn read_metrics(counters: &Counters) -> u64 {
    let uses = [0, 1, 2, 3].map(|byte| u128::from(counters.values[FIRST_USE + byte]));
    let total = uses.iter().sum::<u128>().max(1);
    let (mut used, mut given) = (0, 0);
    let bytes = uses.map(|slots| {
        used += slots;
        let so_far = (used * WHOLE + total / 2) / total;
        (so_far - std::mem::replace(&mut given, so_far)) as u8
    });
    u32::from_le_bytes(bytes).into()
}

pub fn write_metrics(counters: &mut Counters, value: u64) {
    let slots = u128::from(counters.values[SLOTS]);
    for (byte, share) in (value as u32).to_le_bytes().into_iter().enumerate() {
        counters.values[FIRST_USE + byte] = (slots * u128::from(share) / WHOLE) as u64;
    }
}
