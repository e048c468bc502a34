//! The architectural PMU, against the Intel SDM.

use wary_model::{Fault, Kind, Operation};

use crate::rig::*;

const PMC: u32 = 0xC1;
const SELECT: u32 = 0x186;
const FULL_WIDTH_PMC: u32 = 0x4C1;
const FIXED: u32 = 0x309;
const FIXED_CONTROL: u32 = 0x38D;
const STATUS: u32 = 0x38E;
const CONTROL: u32 = 0x38F;
const STATUS_RESET: u32 = 0x390;

const USR: u64 = 1 << 16;
const OS: u64 = 1 << 17;
const INT: u64 = 1 << 20;
const ENABLE: u64 = 1 << 22;
const INSTRUCTIONS: u64 = 0x00C0;
const BRANCHES: u64 = 0x00C4;
const L1_MISSES: u64 = 0xE124;
const WRAP: u64 = 1 << 48;

/// Runs instructions, a tenth of them branches. Says whether a PMI is then due.
fn run(rig: &mut Rig, user: bool, instructions: u64) -> bool {
    let machine = &mut rig.machine;
    machine.set_user_mode(rig.cpu, user);
    machine.retire(rig.cpu, instructions, instructions, instructions / 10);
    machine.take_interrupt(rig.cpu)
}

/// Starts general counters from 0, one for each event select.
fn start(rig: &mut Rig, selects: &[u64]) {
    for (msr, select) in (SELECT..).zip(selects) {
        rig.wrmsr(msr, select | ENABLE);
    }
    rig.wrmsr(CONTROL, (1 << selects.len()) - 1);
}

fn values<const N: usize>(rig: &mut Rig) -> [u64; N] {
    std::array::from_fn(|n| rig.machine.rdpmc(rig.cpu, n as u32).unwrap())
}

#[test]
fn counts_are_exact_between_two_writes_of_global_control() {
    let mut rig = Rig::skylake();
    run(&mut rig, false, 77);
    start(&mut rig, &[INSTRUCTIONS | OS, BRANCHES | OS]);
    run(&mut rig, false, 1230);
    rig.wrmsr(CONTROL, 0);
    run(&mut rig, false, 55);
    assert_eq!(values(&mut rig), [1230, 123]);
    assert_eq!(values(rig.on(1)), [0, 0]);
}

#[test]
fn the_filters_choose_the_mode() {
    let mut rig = Rig::skylake();
    start(
        &mut rig,
        &[USR, OS, USR | OS, 0].map(|mode| INSTRUCTIONS | mode),
    );
    run(&mut rig, true, 100);
    run(&mut rig, false, 20);
    run(&mut rig, true, 3);
    assert_eq!(values(&mut rig), [103, 20, 123, 0]);
}

#[test]
fn a_counter_needs_its_own_enable_bit_too() {
    let mut rig = Rig::skylake();
    start(&mut rig, &[INSTRUCTIONS | OS]);
    rig.wrmsr(SELECT, INSTRUCTIONS | OS);
    run(&mut rig, false, 10);
    assert_eq!(values(&mut rig), [0]);
}

#[test]
fn an_overflow_sets_its_status_and_interrupts_only_if_asked() {
    for interrupt in [0, INT] {
        let mut rig = Rig::skylake();
        rig.wrmsr(FULL_WIDTH_PMC, WRAP - 100);
        start(&mut rig, &[INSTRUCTIONS | OS | interrupt]);
        assert!(!run(&mut rig, false, 99));
        assert_eq!(rig.rdmsr(STATUS), 0);
        assert_eq!(run(&mut rig, false, 1), interrupt != 0);
        assert!(!run(&mut rig, false, 5));
        assert_eq!((rig.rdmsr(STATUS), rig.rdmsr(PMC)), (1, 5));
        rig.wrmsr(STATUS_RESET, 1);
        assert_eq!(rig.rdmsr(STATUS), 0);
    }
}

#[test]
fn fixed_counter_1_interrupts_after_each_window_of_user_cycles() {
    const USER_WITH_PMI: u64 = 0xA << 4;
    const BIT: u64 = 1 << 33;
    let mut rig = Rig::skylake();
    rig.wrmsr(FIXED_CONTROL, USER_WITH_PMI);
    rig.wrmsr(CONTROL, BIT);
    for _ in 0..2 {
        rig.wrmsr(FIXED + 1, WRAP - 1000);
        assert!(!run(&mut rig, true, 600));
        // Delivery is the kernel's time, and a stall in user mode is the user's.
        rig.perform(Operation::Interrupt);
        assert!(!run(&mut rig, false, 5000));
        assert!(!run(&mut rig, true, 379));
        rig.perform(Operation::Lfence);
        assert!(!run(&mut rig, true, 0));
        assert!(run(&mut rig, true, 1));
        run(&mut rig, false, 0);
        assert_eq!(rig.rdmsr(STATUS), BIT);
        assert_eq!(rig.machine.rdpmc(0, 1 << 30 | 1), Ok(0));
        rig.wrmsr(STATUS_RESET, BIT);
    }
}

#[test]
fn an_overflow_just_before_an_entry_interrupts_the_kernel() {
    let mut rig = Rig::skylake();
    rig.wrmsr(FULL_WIDTH_PMC, WRAP - 10);
    start(&mut rig, &[INSTRUCTIONS | USR | INT]);
    run(&mut rig, true, 0);
    rig.machine.retire(0, 10, 10, 0);
    assert!(run(&mut rig, false, 0));
}

#[test]
fn a_legacy_write_extends_bit_31_and_a_full_one_does_not() {
    let mut rig = Rig::skylake();
    for (msr, value, expected) in [
        (PMC, 0x8000_0000, 0xFFFF_8000_0000),
        (PMC, 0x1234_7000_0000, 0x7000_0000),
        (FULL_WIDTH_PMC, 0x1234_8000_0000, 0x1234_8000_0000),
    ] {
        rig.wrmsr(msr, value);
        assert_eq!(rig.rdmsr(PMC), expected);
    }
}

#[test]
fn a_running_counter_goes_on_from_what_is_written() {
    let mut rig = Rig::skylake();
    start(&mut rig, &[INSTRUCTIONS | OS | INT]);
    run(&mut rig, false, 500);
    rig.wrmsr(FULL_WIDTH_PMC, WRAP - 3);
    assert!(run(&mut rig, false, 10));
    assert_eq!(values(&mut rig), [7]);
}

#[test]
fn reserved_bits_and_missing_counters_fault_and_change_nothing() {
    let mut rig = Rig::skylake();
    for (msr, value) in [
        (SELECT, 1 << 32 | 1),
        (FULL_WIDTH_PMC, WRAP | 1),
        (FIXED + 1, WRAP | 1),
        (FIXED_CONTROL, 1 << 12 | 1),
        (CONTROL, 1 << 8),
        (CONTROL, 1 << 35),
        (STATUS, 1),
        (STATUS_RESET, 1 << 8),
    ] {
        let before = rig.rdmsr(msr);
        let written = rig.machine.write_msr(0, msr, value);
        assert_eq!(written, Some(Err(Fault)), "{msr:#x}");
        assert_eq!(rig.rdmsr(msr), before, "{msr:#x}");
    }
    assert_eq!(rig.machine.read_msr(0, FIXED + 3), Some(Err(Fault)));
    for index in [8, 1 << 30 | 3, 1 << 29] {
        assert_eq!(rig.machine.rdpmc(0, index), Err(Fault), "{index:#x}");
    }
}

#[test]
fn cpuid_tells_the_counters_and_smt_halves_a_skylakes() {
    for (file, threads, counters, fixed) in
        [(SKYLAKE, 1, 8, 3), (SKYLAKE, 2, 4, 3), (ICELAKE, 2, 8, 4)]
    {
        let mut machine = Rig::build(file, threads, 1).machine;
        let [eax, missing, _, edx] = machine.cpuid(0, 0xA, 0, [0; 4]);
        assert_eq!(eax.to_le_bytes(), [4, counters, 48, 7]);
        assert_eq!((missing, edx), (0, fixed | 48 << 5));
        assert_eq!(machine.rdpmc(0, counters.into()), Err(Fault));
    }
}

#[test]
fn an_ice_lakes_upper_counters_take_only_architectural_events() {
    for (file, upper) in [(SKYLAKE, 1), (ICELAKE, 0)] {
        let mut rig = Rig::build(file, 1, 1).flat();
        let mut selects = [L1_MISSES | OS; 6];
        selects[5] = INSTRUCTIONS | OS;
        start(&mut rig, &selects);
        rig.load(0);
        run(&mut rig, false, 9);
        assert_eq!(values(&mut rig), [1, 1, 1, 1, upper, 9]);
    }
}

#[test]
fn the_six_cache_and_tlb_events_count_what_they_name() {
    let six = [L1_MISSES, 0x2124, 0x10B0, 0x40F0, 0x1FF1, 0x0108];
    let mut rig = Rig::skylake().flat();
    rig.load(0);
    rig.wrmsr(0x10B, 1);
    rig.on(1).load(PAGE);
    start(rig.on(0), &six.map(|event| event | OS));
    // From L2, from the LLC and from memory.
    rig.sweep(Kind::Load, [0, PAGE, 2 * PAGE]);
    assert_eq!(values(&mut rig), [3, 2, 1, 0, 2, 0]);

    // Stores to one set, of which L1 and L2 keep the last eight to twelve.
    rig.sweep(Kind::Store, (0..100).map(|n| (n << 16) + 5 * LINE));
    let [l1, l2, llc, writebacks, fills, _] = values(&mut rig);
    assert_eq!([l1, l2, llc, fills], [3, 2, 1, 102]);
    assert!((88..=92).contains(&writebacks), "{writebacks}");

    rig.write_cr(3, ROOT);
    rig.load(0);
    assert_eq!(values::<6>(&mut rig)[5], 1);
}

#[test]
fn a_reset_clears_and_stops_the_counters() {
    let mut rig = Rig::skylake();
    start(&mut rig, &[INSTRUCTIONS | USR]);
    run(&mut rig, true, 100);
    assert_eq!(values(&mut rig), [100]);
    rig.machine.perform(rig.cpu, Operation::Reset);
    run(&mut rig, true, 100);
    assert_eq!([PMC, SELECT].map(|msr| rig.rdmsr(msr)), [0, 0]);
}
