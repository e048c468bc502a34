//! The way to memory has a limit, which all cores share.

use wary_model::Count::*;
use wary_model::Kind;

use crate::rig::*;

const TURN: u64 = 2000;
const CYCLES: u64 = 5_000_000;

/// Both CPUs, or only the first, fill memory in turns. Returns the bytes that moved in a thousand
/// cycles, and the lines that each filled.
fn fill(file: &str, cpus: usize) -> (u64, [u64; 2]) {
    let (mut rig, mut lines) = (Rig::build(file, 1, 1).flat(), [0; 2]);
    for end in (TURN..=CYCLES).step_by(TURN as usize) {
        for (cpu, lines) in lines.iter_mut().enumerate().take(cpus) {
            while rig.machine.counts(cpu)[Cycles] < end {
                rig.on(cpu).store(((cpu as u64) << 29) + *lines * LINE);
                *lines += 1;
            }
        }
    }
    let moved: u64 = (0..2).map(|cpu| rig.machine.counts(cpu)[MemoryLines]).sum();
    (moved * LINE * 1000 / CYCLES, lines)
}

#[test]
fn two_streams_share_a_narrow_way_evenly_and_a_wide_one_slows_neither() {
    let (_, [alone, _]) = fill(SKYLAKE, 1);
    let (bytes, lines) = fill(&SKYLAKE.replace("value = 8500", "value = 4000"), 2);
    assert!((3950..=4080).contains(&bytes), "{bytes}");
    assert!(
        lines[0].abs_diff(lines[1]) < lines[0] / 20 && lines[0] < alone / 2,
        "{lines:?}"
    );
    let (_, lines) = fill(&SKYLAKE.replace("memory_bandwidth =", "#"), 2);
    assert!(lines[0].abs_diff(alone) < alone / 100, "{lines:?}, {alone}");
}

#[test]
fn one_core_alone_never_waits_for_it() {
    for file in [SKYLAKE, ICELAKE, ZEN3] {
        assert_eq!(
            fill(file, 1),
            fill(&file.replace("memory_bandwidth =", "#"), 1)
        );
    }
}

#[test]
fn only_a_line_that_was_written_goes_back() {
    let twice_the_llc = (0..16 << 20).step_by(LINE as usize);
    let lines = |kind| Rig::skylake().flat().sweep(kind, twice_the_llc.clone())[MemoryLines];
    assert_eq!((lines(Kind::Load), lines(Kind::Store)), (2 << 17, 3 << 17));
}
