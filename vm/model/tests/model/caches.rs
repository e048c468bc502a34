//! The caches and the prefetcher, with the Skylake's geometry.

use wary_model::{Count::*, Counts, Kind, Operation};

use crate::rig::*;

const KIB: u64 = 1024;
/// Lines this far apart share a set.
const L1_WAY: u64 = 4 * KIB;
const L2_WAY: u64 = 64 * KIB;
const LLC_WAY: u64 = 512 * KIB;
/// In a set that no page table uses.
const TARGET: u64 = 5 * LINE;

/// 1, 2 or 3 for the cache that served a load, and 4 for memory.
fn served_by(load: Counts) -> u64 {
    1 + load[L1ReadMisses] + load[L2ReadMisses] + load[LlcReadMisses]
}

fn rivals(count: u64, way: u64) -> impl Iterator<Item = u64> {
    (1..=count).map(move |n| TARGET + n * way)
}

fn flush(rig: &mut Rig, address: u64) -> Counts {
    rig.perform(Operation::Clflush(access(Kind::Load, address)))
}

#[test]
fn each_level_keeps_as_many_lines_as_it_has_ways_and_has_its_latency() {
    for (count, way, level, stall) in [
        (7, L1_WAY, 1, 0..=0),
        (8, L1_WAY, 2, 8..=8),
        (8, L2_WAY, 3, 38..=38),
        (15, LLC_WAY, 3, 38..=38),
        (16, LLC_WAY, 4, 234..=250),
    ] {
        let mut rig = Rig::skylake().flat();
        assert_eq!(served_by(rig.load(TARGET)), 4);
        rig.sweep(Kind::Load, rivals(count, way));
        let again = rig.load(TARGET);
        assert_eq!(served_by(again), level, "{count} rivals {way} bytes apart");
        assert!(stall.contains(&again[Cycles]), "{again:?}");
    }
}

#[test]
fn lines_are_named_by_physical_address() {
    let mut rig = Rig::skylake().flat();
    let alias = 1 << 40;
    rig.machine.memory.map(ROOT, alias, 0, OPEN);
    rig.load(alias);
    rig.load(TARGET);
    assert_eq!(served_by(rig.load(alias + TARGET)), 1);
    flush(&mut rig, alias + TARGET);
    assert_eq!(served_by(rig.load(TARGET)), 4);
}

#[test]
fn cores_share_the_llc_and_siblings_share_everything() {
    for (threads, level) in [(1, 3), (2, 1)] {
        let mut rig = Rig::build(SKYLAKE, threads, 1).flat();
        rig.on(0).load(TARGET);
        assert_eq!(served_by(rig.on(1).load(TARGET)), level);
    }
}

#[test]
fn what_leaves_the_llc_leaves_every_core() {
    let mut rig = Rig::skylake().flat();
    rig.on(0).load(TARGET);
    rig.on(1).sweep(Kind::Load, rivals(16, LLC_WAY));
    assert_eq!(served_by(rig.on(0).load(TARGET)), 4);
}

#[test]
fn every_store_takes_the_line_from_other_cores() {
    let mut rig = Rig::skylake().flat();
    for _ in 0..3 {
        rig.on(1).store(TARGET);
        assert_eq!(served_by(rig.on(0).load(TARGET)), 3);
        assert_eq!(served_by(rig.on(0).load(TARGET)), 1);
    }
}

#[test]
fn clflush_takes_one_line_from_everywhere_and_is_slower_if_it_finds_it() {
    let mut rig = Rig::skylake().flat();
    rig.on(1).sweep(Kind::Load, [TARGET, TARGET + PAGE]);
    let cached = flush(rig.on(0), TARGET);
    let absent = flush(rig.on(0), TARGET);
    assert!(cached[Cycles] > absent[Cycles]);
    assert_eq!((cached[Clflush], cached[L1ReadMisses]), (1, 0));
    assert_eq!(served_by(rig.on(1).load(TARGET)), 4);
    assert_eq!(served_by(rig.on(1).load(TARGET + PAGE)), 1);
}

#[test]
fn wbinvd_empties_every_cache_and_the_l1d_flush_only_one() {
    let mut rig = Rig::skylake().flat();
    rig.on(1).load(TARGET);
    rig.on(0).load(TARGET);
    rig.wrmsr(0x10B, 1);
    assert_eq!(served_by(rig.on(0).load(TARGET)), 2);
    assert_eq!(served_by(rig.on(1).load(TARGET)), 1);
    rig.on(0).perform(Operation::Wbinvd);
    assert_eq!(served_by(rig.on(1).load(TARGET)), 4);
}

#[test]
fn only_written_lines_are_written_back() {
    for (kind, writebacks) in [(Kind::Load, 0), (Kind::Store, 1)] {
        let mut rig = Rig::skylake().flat();
        rig.touch(kind, TARGET);
        let counts = rig.sweep(Kind::Load, rivals(20, L2_WAY));
        assert_eq!(counts[L2Writebacks], writebacks);
    }
}

#[test]
fn code_has_its_own_l1_and_shares_the_l2() {
    let mut rig = Rig::skylake().flat();
    let fetch = rig.touch(Kind::Fetch, TARGET);
    assert_eq!((fetch[L2FetchMisses], fetch[L1ReadMisses]), (1, 0));
    assert_eq!(served_by(rig.load(TARGET)), 2);
}

#[test]
fn an_access_touches_every_line_and_page_that_it_spans() {
    let mut rig = Rig::skylake().flat();
    for (address, bytes, lines) in [(56, 8, 1), (PAGE + 60, 8, 2), (4 * PAGE - 1, 130, 4)] {
        let counts = rig.during(|rig| rig.machine.access(0, access(Kind::Load, address), bytes));
        assert_eq!(counts[L1ReadMisses], lines, "{bytes} bytes at {address}");
    }
}

#[test]
fn a_device_is_never_cached() {
    let mut rig = Rig::skylake();
    rig.machine.memory.map(ROOT, 0, 0, DEVICES | OPEN);
    rig.load(0);
    let again = rig.load(0);
    assert_eq!((again[Cycles], again[L1ReadMisses]), (96, 0));
}

#[test]
fn the_prefetcher_fills_l2_ahead_of_a_stream_and_within_its_page() {
    let up: Vec<_> = (0..64).map(|n| PAGE + n * LINE).collect();
    let down = up.iter().rev().copied().collect();
    for stream in [up, down] {
        let mut rig = Rig::skylake().flat();
        let counts = rig.sweep(Kind::Load, stream);
        // Three requests make a stream. The other fills are not demand misses.
        let misses = [L1ReadMisses, L2ReadMisses, LlcReadMisses, Prefetches];
        assert_eq!(misses.map(|count| counts[count]), [64, 3, 3, 61]);
        for outside in [PAGE - LINE, 2 * PAGE] {
            assert_eq!(served_by(rig.load(outside)), 4);
        }
    }
}

#[test]
fn the_prefetcher_ignores_scattered_lines() {
    let scattered = (0..64).map(|n| n * 23 % 64 * LINE);
    let counts = Rig::skylake().flat().sweep(Kind::Load, scattered);
    assert_eq!((counts[LlcReadMisses], counts[Prefetches]), (64, 0));
}

#[test]
fn the_seed_changes_times_and_nothing_else() {
    let run = |seed| {
        let mut rig = Rig::build(SKYLAKE, 1, seed).flat();
        rig.sweep(Kind::Load, rivals(1000, PAGE))
    };
    let (first, mut other) = (run(1), run(2));
    assert_eq!(first, run(1));
    assert_ne!(first[Cycles], other[Cycles]);
    for time in [Cycles, StallCycles, LoadMemoryCycles] {
        other[time] = first[time];
    }
    assert_eq!(first, other);
}
