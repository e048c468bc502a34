//! RAPL, against the Intel SDM and the prices in the CPU's file.

use wary_model::Fault;

use crate::rig::*;

const UNITS: u32 = 0x606;
const PACKAGE: u32 = 0x611;
const MEMORY: u32 = 0x619;
const CORES: u32 = 0x639;
const SECOND: u64 = 1_000_000_000;

fn millijoules(rig: &mut Rig, msr: u32, unit: u64) -> u64 {
    (rig.rdmsr(msr) * 1000 + (1 << (unit - 1))) >> unit
}

#[test]
fn every_cpu_reads_the_work_of_all_and_the_time_that_passed() {
    let mut rig = Rig::skylake();
    assert_eq!(rig.rdmsr(UNITS) >> 8 & 0x1F, 14);
    rig.machine.retire(1, SECOND, SECOND / 2, 0);
    rig.machine.wake(0, 2 * SECOND);
    for cpu in [0, 1] {
        let read = [CORES, PACKAGE, MEMORY].map(|msr| millijoules(rig.on(cpu), msr, 14));
        assert_eq!(read, [1600 + 400, 2000 + 2 * 1250, 2 * 250]);
    }
}

#[test]
fn a_servers_memory_has_a_unit_of_its_own_and_a_counter_wraps_at_32_bits() {
    let mut rig = Rig::build(ICELAKE, 1, 1);
    rig.machine.wake(0, 3 * SECOND);
    assert_eq!(millijoules(&mut rig, MEMORY, 16), 3000);
    rig.machine.wake(0, (65536 + 5) * SECOND);
    assert_eq!(millijoules(&mut rig, MEMORY, 16), 5000);
}

#[test]
fn it_is_read_only_and_a_guest_has_none() {
    assert_eq!(
        Rig::skylake().machine.write_msr(0, PACKAGE, 0),
        Some(Err(Fault))
    );
    assert_eq!(
        Rig::build(SKYLAKE_VM, 1, 1).machine.read_msr(0, PACKAGE),
        None
    );
}
