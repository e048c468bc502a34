//! Whatever threads do, the kernel's pool frames none of them and overlooks only a harmless rate.

use std::fmt::Write;
use std::process::Command;

use anyhow::{Result, ensure};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::rule::compile;
use crate::sandbox::{Sandbox, fed};

const WINDOW: u64 = 1 << 20;
/// In a window, under the default settings.
const HARMLESS: u64 = 90;
const CYCLES_IN_A_JIFFY: u64 = 4_000_000;

#[derive(Clone, Copy, Debug)]
struct Turn {
    thread: usize,
    cycles: u64,
    misses: u64,
}

struct Pool(Sandbox);

impl Pool {
    /// `fault` is a sed script for the kernel's source.
    fn compile(fault: &str) -> Result<Self> {
        let sandbox = Sandbox::empty();
        compile(&sandbox, include_str!("pool_driver.c"), fault)?;
        Ok(Self(sandbox))
    }

    /// Each thread's charged misses, and the reads. Counters that are lost raise no interrupt.
    fn play(&self, turns: &[Turn], interrupts: bool) -> Result<([u64; 4], u64)> {
        let (mut input, mut now) = (String::new(), 0);
        for turn in turns {
            let interrupt = interrupts && (now + turn.cycles) / WINDOW > now / WINDOW;
            let Turn {
                thread,
                cycles,
                misses,
            } = turn;
            let (jiffies, interrupt) = (now / CYCLES_IN_A_JIFFY, u8::from(interrupt));
            writeln!(input, "{jiffies} {thread} {cycles} {misses} {interrupt}")?;
            now += cycles;
        }
        let output = fed(&mut Command::new(self.0.path("driver")), &input);
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    fn keeps_its_promises(&self, turns: &[Turn]) -> Result<()> {
        let (charged, _) = self.play(turns, true)?;
        let mut own = [0; 4];
        turns.iter().for_each(|it| own[it.thread] += it.misses);
        let framed = (0..4).any(|thread| charged[thread] > own[thread]);
        ensure!(!framed, "framed: {charged:?} for {own:?}");

        let (mut now, mut in_window, mut loudest) = (0, 0, 0);
        for turn in turns {
            in_window += turn.misses;
            loudest = in_window.max(loudest);
            in_window *= u64::from((now + turn.cycles) / WINDOW == now / WINDOW);
            now += turn.cycles;
        }
        let overlooked = own.iter().sum::<u64>() - charged.iter().sum::<u64>();
        let most = HARMLESS * now / WINDOW + loudest + 1;
        ensure!(overlooked <= most, "hidden: {overlooked} of at most {most}");
        Ok(())
    }
}

/// The threads take `count` short turns, in which only the first one misses.
fn phase([first, second]: [usize; 2], count: usize, misses: u64) -> impl Iterator<Item = Turn> {
    let turn = |thread, misses| {
        let runs = u64::from(thread != 0);
        let (cycles, misses) = (runs * 10_000, runs * misses);
        Turn {
            thread,
            cycles,
            misses,
        }
    };
    [turn(first, misses), turn(second, 0)]
        .into_iter()
        .cycle()
        .take(count)
}

/// Thread 1 is calm again before each of its bursts.
fn poser() -> Vec<Turn> {
    let round = || phase([1, 2], 30, 0).chain(phase([1, 2], 2, 500));
    (0..100).flat_map(|_| round()).collect()
}

#[test]
fn no_schedule_frames_a_thread_or_hides_more_than_the_bound() -> Result<()> {
    let pool = Pool::compile("")?;
    pool.keeps_its_promises(&poser())?;
    let misses = prop_oneof![4 => Just(0), 1 => 0..3_u64, 1 => 0..2000_u64];
    let phases = prop::collection::vec(([0..4_usize, 0..4], 1..200_usize, misses), 1..100);
    let config = Config {
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        ..Config::default()
    };
    let check = |phases: Vec<_>| {
        let turns = phases.into_iter().flat_map(|(a, b, c)| phase(a, b, c));
        let kept = pool.keeps_its_promises(&Vec::from_iter(turns));
        kept.map_err(|error| TestCaseError::fail(error.to_string()))
    };
    Ok(TestRunner::new(config).run(&phases, check)?)
}

#[test]
fn each_promise_breaks_without_its_mechanism() -> Result<()> {
    for (fault, broken) in [("/credit -= /d", "hidden"), ("/\\*gain = /d", "framed")] {
        let error = Pool::compile(fault)?.keeps_its_promises(&poser());
        assert!(error.expect_err(fault).to_string().starts_with(broken));
    }
    Ok(())
}

#[test]
fn calm_threads_are_read_once_a_window_or_with_no_interrupts_ten_times_a_second() -> Result<()> {
    // 953 windows, in a second.
    let turns = Vec::from_iter(phase([1, 2], 100_000, 0));
    let reads = |fault, interrupts| anyhow::Ok(Pool::compile(fault)?.play(&turns, interrupts)?.1);
    let to_get_calm = 2 * 8;
    assert_eq!(reads("", true)?, to_get_calm + 953 + 1);
    assert_eq!(reads("", false)?, to_get_calm + 9 + 1);
    assert_eq!(reads("s/ && !time_after.*/;/", false)?, to_get_calm + 1);
    Ok(())
}
