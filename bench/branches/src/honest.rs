//! Honest work of the kinds that break heuristics about branches.

use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Work {
    /// Descends 200 calls by any of three functions, as a parser of nested text does
    Recursion,
    /// Throws through 20 frames with destructors, with the unwinder that C++ uses
    Exceptions,
    /// Trains one branch to be taken, and then has it go the other way
    Training,
}

/// About this many instructions, in which all branches are easy.
pub fn spin(instructions: u64) {
    (0..instructions / 4).for_each(|round| _ = black_box(round));
}

#[inline(never)]
fn descend<const KIND: u64>(path: &[u8]) -> u64 {
    let below = match path.split_first() {
        Some((0, rest)) => descend::<3>(rest),
        Some((1, rest)) => descend::<5>(rest),
        Some((_, rest)) => descend::<7>(rest),
        None => 1,
    };
    black_box(below).wrapping_mul(KIND)
}

#[inline(never)]
fn throw(depth: u32) {
    let held = black_box(Box::new(depth));
    if *held == 0 {
        resume_unwind(held);
    }
    throw(depth - 1);
}

#[inline(never)]
fn checked(table: &[u8; 16], index: usize) -> u8 {
    table.get(index).map_or(0, |&byte| black_box(byte))
}

pub fn run(work: Work, rounds: u32, chance: &mut fastrand::Rng) {
    for _ in 0..rounds {
        match work {
            Work::Recursion => {
                let path: [u8; 200] = std::array::from_fn(|_| chance.u8(..3));
                black_box(descend::<3>(&path));
            }
            Work::Exceptions => drop(catch_unwind(|| throw(20))),
            Work::Training => {
                for index in (0..chance.usize(5..40)).map(|it| it % 16).chain([99]) {
                    black_box(checked(black_box(&[0; 16]), black_box(index)));
                }
            }
        }
    }
}
