//! Each cycle has one state, and counter masks and PERF_METRICS follow from those.

use wary_model::Count::{self, *};
use wary_model::{Branch, BranchKind, Counts, Fault, Kind, Operation};

use crate::rig::*;

const SELECT: u32 = 0x186;
const SLOTS: u32 = 0x30C;
const METRICS: u32 = 0x329;
const FIXED_CONTROL: u32 = 0x38D;
const CONTROL: u32 = 0x38F;
const ON: u64 = 0x43_0000;
const EDGE: u64 = 1 << 18;
const INVERT: u64 = 1 << 23;

fn mask(least: u64) -> u64 {
    least << 24
}

/// A little of everything, with three mispredicted returns.
fn work(rig: &mut Rig) {
    rig.machine.retire(0, 5000, 5000, 100);
    rig.perform(Operation::Lfence);
    for number in 0..3 {
        let kind = BranchKind::Return;
        rig.machine.branch(0, Branch { kind, next: 8 }, 99 + number);
    }
    for (kind, start) in [
        (Kind::Load, 0),
        (Kind::Store, 1 << 24),
        (Kind::Fetch, 1 << 25),
    ] {
        rig.sweep(
            kind,
            (0..20).map(|page| start + page * PAGE).cycle().take(60),
        );
    }
}

fn count(select: u64) -> (u64, Counts) {
    let mut rig = Rig::skylake();
    rig.machine.memory.map(ROOT, 0, 2, OPEN | LARGE);
    rig.wrmsr(SELECT, select | ON);
    let counts = rig.during(|rig| {
        work(rig);
        rig.wrmsr(CONTROL, 0);
    });
    (rig.machine.rdpmc(0, 0).unwrap(), counts)
}

#[test]
fn the_states_add_up_to_the_cycles() {
    let (_, counts) = count(0);
    let states = Count::ALL.iter().skip_while(|&&it| it != RunningCycles);
    assert_eq!(states.map(|&it| counts[it]).sum::<u64>(), counts[Cycles]);
    for state in [
        SlowCycles,
        RecoveringCycles,
        FetchCycles,
        StoreCycles,
        LoadTlbCycles,
        LoadL2Cycles,
        LoadMemoryCycles,
    ] {
        assert_ne!(counts[state], 0, "{state:?}");
    }
}

#[test]
fn a_mask_counts_the_cycles_that_reach_it() {
    let (_, counts) = count(0);
    let fetching = counts[FetchCycles];
    for (select, expected) in [
        (0x019C, 4 * fetching),
        (0x019C | mask(4), fetching),
        (0x019C | mask(5), 0),
        (0x019C | mask(1) | INVERT, counts[Cycles] - fetching),
        (0x06A3 | mask(6), counts[LoadMemoryCycles]),
        (0x010D, 3 * 14),
        (0x010D | mask(1) | EDGE, 3),
        (0x00C4 | mask(1), 100),
        (0x00C4 | mask(2), 0),
    ] {
        assert_eq!(count(select).0, expected, "{select:#x}");
    }
}

#[test]
fn perf_metrics_shares_out_the_slots_and_can_be_restored() {
    let mut rig = Rig::build(ICELAKE, 1, 1).flat();
    rig.wrmsr(FIXED_CONTROL, 3 << 12);
    rig.wrmsr(CONTROL, 1 << 35 | 1 << 48);
    let counts = rig.during(|rig| {
        work(rig);
        rig.wrmsr(CONTROL, 0);
    });
    let (slots, metrics) = (rig.rdmsr(SLOTS), rig.rdmsr(METRICS));
    assert_eq!(slots, 5 * counts[Cycles]);
    assert_eq!(rig.machine.rdpmc(0, 1 << 29), Ok(metrics));
    let bytes = metrics.to_le_bytes().map(u64::from);
    assert_eq!(bytes.iter().sum::<u64>(), 255);
    for (byte, used) in
        bytes
            .into_iter()
            .zip([5000, 5 * counts[RecoveringCycles], 5 * counts[FetchCycles]])
    {
        assert!(byte.abs_diff(255 * used / slots) <= 1, "{bytes:?}");
    }
    rig.wrmsr(METRICS, 0);
    assert_eq!(rig.rdmsr(METRICS), 0);
    rig.wrmsr(METRICS, metrics);
    assert_eq!(rig.rdmsr(METRICS), metrics);
    assert_eq!(
        Rig::skylake().machine.read_msr(0, METRICS),
        Some(Err(Fault))
    );
}
