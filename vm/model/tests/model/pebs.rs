//! PEBS, against the SDM. Guest tests check the records' layouts through Linux's driver.

use wary_model::{Count, Kind, Memory, Operation, Registers};

use crate::rig::*;

const AREA: u64 = 0x10_0000;
const BUFFER: u64 = 0x20_0000;
const RECORD: u64 = 200;
const STATUS: u32 = 0x38E;
const AT_THRESHOLD: u64 = 1 << 62;

/// Samples user-mode stores at a period of 1, into a buffer of five records that interrupts at three.
fn sampling() -> Rig {
    let mut rig = Rig::skylake().flat();
    let minus_one = (1 << 48) - 1;
    let area = [
        BUFFER,
        BUFFER,
        BUFFER + 5 * RECORD,
        BUFFER + 3 * RECORD,
        minus_one,
    ];
    for (address, word) in (AREA + 0x20..).step_by(8).zip(area) {
        rig.machine.memory.write(address, word);
    }
    for (msr, value) in [
        (0x600, AREA),
        (0x4C1, minus_one),
        (0x186, 0x41_82D0),
        (0x3F1, 1),
    ] {
        rig.wrmsr(msr, value);
    }
    rig.machine.set_user_mode(0, true);
    assert!(rig.machine.boundary(0, 0, Registers::default));
    rig
}

/// One instruction, which takes `cycles`. Says whether an interrupt is then due.
fn store(rig: &mut Rig, address: u64, cycles: u64) -> bool {
    rig.machine.retire_access(0, access(Kind::Store, address));
    rig.machine.retire(0, cycles, 1, 0);
    rig.machine.boundary(0, address, Registers::default);
    rig.machine.take_interrupt(0)
}

fn recorded(rig: &Rig) -> Vec<u64> {
    let (memory, end) = (&rig.machine.memory, rig.machine.memory.read(AREA + 0x28));
    let records = (BUFFER..end).step_by(RECORD as usize);
    records.map(|record| memory.read(record + 0x98)).collect()
}

#[test]
fn an_overflow_only_arms_and_stores_pass_unrecorded_until_it_has() {
    for (cycles, expected) in [(8, [2, 4, 6, 8, 10].as_slice()), (2, &[5, 10])] {
        let mut rig = sampling();
        (1..=10).for_each(|address| _ = store(&mut rig, address, cycles));
        assert_eq!(recorded(&rig), expected);
    }
}

#[test]
fn the_threshold_interrupts_and_a_full_buffer_drops_records_in_silence() {
    let mut rig = sampling();
    let interrupted = Vec::from_iter((1..=16).filter(|&address| store(&mut rig, address, 8)));
    assert_eq!(interrupted, [6, 8, 10]);
    assert_eq!(recorded(&rig), [2, 4, 6, 8, 10]);
    assert_eq!(rig.machine.counts(0)[Count::PebsDropped], 3);
    assert_eq!(rig.rdmsr(STATUS), AT_THRESHOLD);
}

#[test]
fn a_record_costs_its_price_and_its_cache_lines() {
    let mut rig = sampling();
    store(&mut rig, 1, 8);
    let counts = rig.during(|rig| _ = store(rig, 2, 8));
    assert_eq!(
        (counts[Count::SlowCycles], counts[Count::L1WriteMisses]),
        (1000, 4)
    );
}

/// So a buffer that only the kernel's tables map would fail under PTI.
#[test]
fn a_buffer_that_the_tables_in_use_do_not_map_gets_nothing() {
    let mut rig = sampling();
    let empty = rig.machine.memory.new_table();
    rig.write_cr(3, empty);
    (1..=4).for_each(|address| _ = store(&mut rig, address, 8));
    assert_eq!(
        (recorded(&rig), rig.machine.counts(0)[Count::PebsRecords]),
        (vec![], 0)
    );
}

#[test]
fn the_kernels_stores_are_not_recorded_and_a_reset_ends_it() {
    let mut rig = sampling();
    store(&mut rig, 1, 8);
    rig.machine.set_user_mode(0, false);
    (2..=5).for_each(|address| _ = store(&mut rig, address, 8));
    assert!(recorded(&rig).is_empty());
    rig.perform(Operation::Reset);
    assert!(!rig.machine.boundary(0, 0, Registers::default));
}
