//! Branch monitoring, against the registers' documented layout.

use wary_model::BranchKind::{self, *};
use wary_model::{Branch, Fault};

use crate::rig::*;

const CONTROL: u32 = 0x350;
const STATUS: u32 = 0x351;
const CONFIG: u32 = 0x354;
const ON: u64 = 0b11;
const LONGEST: u64 = 1023 << 8;

fn counter(event: u64, threshold: u64) -> u64 {
    1 | event << 1 | threshold << 8
}

fn monitoring(control: u64, configs: [u64; 2]) -> Rig {
    let mut rig = Rig::build(CANNONLAKE, 1, 1);
    (CONFIG..)
        .zip(configs)
        .for_each(|(msr, value)| rig.wrmsr(msr, value));
    rig.wrmsr(CONTROL, control);
    rig.machine.set_user_mode(0, true);
    rig
}

/// Each ends a block of three instructions, and goes somewhere new. So only direct ones are foreseen.
/// Says whether an interrupt is then due.
fn run(rig: &mut Rig, kinds: &[BranchKind], times: usize) -> bool {
    for &kind in kinds.repeat(times).iter() {
        rig.machine.retire(0, 3, 3, 1);
        let next = 64 * rig.machine.counts(0)[wary_model::Count::Branches];
        rig.machine
            .branch(0, Branch { kind, next }, next + 0x10_0000);
    }
    rig.machine.take_interrupt(0)
}

fn counts(rig: &mut Rig) -> [u8; 2] {
    ((rig.rdmsr(STATUS) >> 32) as u16).to_le_bytes()
}

#[test]
fn each_event_counts_its_own_branches() {
    let mix = [
        Return,
        Return,
        Return,
        Call,
        IndirectJump,
        IndirectCall,
        Jump,
        Far,
    ];
    for (event, expected) in [(0, 6), (1, 2), (2, 6), (3, 10), (4, 4), (5, 2)] {
        let mut rig = monitoring(ON | LONGEST, [0, counter(event, 127)]);
        assert!(!run(&mut rig, &mix, 2));
        assert_eq!(rig.rdmsr(STATUS), expected << 40 | 48 << 16, "{event}");
    }
}

#[test]
fn a_trip_interrupts_once_and_freezes_all_until_it_is_cleared() {
    let mut rig = monitoring(ON | LONGEST, [counter(0, 9), counter(2, 5)]);
    assert!(!run(&mut rig, &[Return], 4) && run(&mut rig, &[Return], 1));
    assert!(!run(&mut rig, &[Return], 20));
    assert_eq!(rig.rdmsr(STATUS), 5 << 40 | 5 << 32 | 15 << 16 | 1 << 9 | 1);
    rig.wrmsr(STATUS, 5 << 32);
    assert!(run(&mut rig, &[Return], 4));
    assert_eq!(rig.rdmsr(STATUS) & 0x301, 0x101);

    let mut silent = monitoring(1 | LONGEST, [counter(0, 1), 0]);
    assert!(!run(&mut silent, &[Return], 1) && silent.rdmsr(STATUS) & 1 == 1);
}

#[test]
fn the_end_of_a_window_clears_both_counts_in_each_unit() {
    // Each round has nine instructions, three branches, one return and one indirect branch.
    for (unit, size) in [(0, 36), (1, 12), (2, 4), (3, 4)] {
        let mut rig = monitoring(ON | size << 8 | unit << 24, [counter(0, 5), counter(4, 5)]);
        let round = [Jump, Return, IndirectJump];
        assert!(!run(&mut rig, &round, 4));
        assert_eq!(counts(&mut rig), [4, 4], "{unit}");
        run(
            &mut rig,
            &[if unit == 3 { IndirectJump } else { Return }],
            1,
        );
        assert_eq!(counts(&mut rig).iter().sum::<u8>(), 1, "{unit}");
    }
}

#[test]
fn and_mode_waits_for_every_enabled_counter_and_counts_saturate() {
    let mut rig = monitoring(ON | LONGEST | 1 << 26, [counter(0, 2), counter(5, 1)]);
    assert!(!run(&mut rig, &[Return], 300) && counts(&mut rig) == [0xFF, 0]);
    assert!(run(&mut rig, &[Far], 1) && rig.rdmsr(STATUS) & 0x301 == 0x301);

    let mut alone = monitoring(ON | LONGEST | 1 << 26, [counter(1, 2), 0]);
    assert!(!run(&mut alone, &[Call], 200) && counts(&mut alone)[0] as i8 == -128);
    assert!(!run(&mut alone, &[Return], 129) && run(&mut alone, &[Return], 1));
}

#[test]
fn a_foreseen_branch_ends_a_consecutive_run() {
    let mut rig = monitoring(ON | LONGEST, [counter(3, 4) | 1 << 15, counter(3, 127)]);
    assert!(!run(&mut rig, &[Return, Return, Return, Jump], 5));
    assert_eq!(counts(&mut rig), [0, 15]);
    assert!(run(&mut rig, &[Return], 4));
}

#[test]
fn a_threshold_of_zero_trips_on_any_instruction_but_not_in_the_kernel() {
    let mut rig = monitoring(ON | LONGEST, [counter(0, 0), 0]);
    rig.machine.set_user_mode(0, false);
    assert!(!run(&mut rig, &[Return], 10) && rig.rdmsr(STATUS) == 0);
    rig.machine.set_user_mode(0, true);
    rig.machine.retire(0, 1, 1, 0);
    assert!(rig.machine.take_interrupt(0));
}

#[test]
fn reserved_bits_fault_and_other_cpus_lack_the_registers() {
    let mut rig = monitoring(0, [0; 2]);
    for (msr, bit) in [
        (CONTROL, 4),
        (CONTROL, 18),
        (CONTROL, 27),
        (STATUS, 2),
        (STATUS, 48),
        (CONFIG, 16),
    ] {
        assert_eq!(rig.machine.write_msr(0, msr, 1 << bit), Some(Err(Fault)));
    }
    assert_eq!(Rig::skylake().machine.read_msr(0, CONTROL), None);
}
