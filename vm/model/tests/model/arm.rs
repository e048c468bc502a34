//! Arm's page tables, invalidations and activity monitors.

use wary_model::{ArmOperation, Count, Fault, Spec};

use crate::rig::*;

/// Valid, a page, and open to user mode.
const PAGE_ENTRY: u64 = 0x43;
const NOT_GLOBAL: u64 = 1 << 11;
const LOWER: u64 = 0x40_0000;
const UPPER: u64 = 0xFFFF_8000_0040_0000;
const UPPER_ROOT: u64 = ROOT - PAGE;

const fn register(crm: u32, op2: u32) -> u32 {
    crm << 3 | op2
}

impl Rig {
    /// One page of ASID 1, and one global page in the upper half.
    fn neoverse() -> Self {
        let mut rig = Self::build(NEOVERSE, 1, 1);
        rig.machine
            .memory
            .map(ROOT, LOWER, 0, PAGE | PAGE_ENTRY | NOT_GLOBAL);
        rig.machine
            .memory
            .map(UPPER_ROOT, UPPER, 0, (2 * PAGE) | PAGE_ENTRY);
        for cpu in [1, 0] {
            rig.on(cpu).power_up(u32::MAX, true);
            rig.use_asid(1);
        }
        rig
    }

    fn use_asid(&mut self, asid: u64) {
        self.machine.perform_arm(
            self.cpu,
            ArmOperation::Tables([ROOT, UPPER_ROOT | asid << 48]),
        );
    }

    fn power_up(&mut self, enabled: u32, restores: bool) {
        self.machine
            .perform_arm(self.cpu, ArmOperation::PowerUp { enabled, restores });
    }

    /// For the lower page and the upper.
    fn walks(&mut self) -> [u64; 2] {
        [LOWER, UPPER].map(|address| self.load(address)[Count::LoadWalks])
    }

    fn amu(&mut self, crm: u32, op2: u32) -> Result<u64, Fault> {
        self.machine.read_amu(self.cpu, register(crm, op2))
    }
}

#[test]
fn an_asid_keeps_its_pages_and_global_ones_serve_all() {
    let mut rig = Rig::neoverse();
    assert_eq!([rig.walks(), rig.walks()], [[1, 1], [0, 0]]);
    rig.use_asid(2);
    assert_eq!(rig.walks(), [1, 0]);
    rig.use_asid(1);
    assert_eq!(rig.walks(), [0, 0]);
}

#[test]
fn each_invalidation_drops_what_it_names_where_it_reaches() {
    let page = |address: u64| address >> 12 & ((1 << 44) - 1);
    for (name, op2, operand, walks) in [
        ("VMALLE1", 0, 0, [1, 1]),
        ("VAE1", 1, 1 << 48 | page(LOWER), [1, 0]),
        ("VAE1 of another ASID", 1, 2 << 48 | page(LOWER), [0, 0]),
        ("ASIDE1", 2, 1 << 48, [1, 0]),
        ("ASIDE1 of another", 2, 2 << 48, [0, 0]),
        ("VALE1 of a global page", 5, 2 << 48 | page(UPPER), [0, 1]),
        ("VAALE1", 7, page(UPPER), [0, 1]),
    ] {
        for (crm, elsewhere) in [(7, [0, 0]), (3, walks)] {
            let mut rig = Rig::neoverse();
            rig.on(1).walks();
            rig.on(0).walks();
            rig.machine.perform_arm(
                0,
                ArmOperation::Tlbi {
                    op1: 0,
                    crm,
                    op2,
                    operand,
                },
            );
            assert_eq!(
                [rig.walks(), rig.on(1).walks()],
                [walks, elsewhere],
                "{name}, CRm {crm}"
            );
        }
    }
}

#[test]
fn the_registers_describe_four_counters_and_three_more() {
    let mut rig = Rig::neoverse();
    for (crm, op2, value) in [
        (2, 1, Ok(0x1000_3F06)),
        (2, 2, Ok(0x0304)),
        (2, 5, Ok(0xF)),
        (3, 1, Ok(0x7)),
        (6, 0, Ok(0x11)),
        (6, 1, Ok(0x4004)),
        (6, 2, Ok(0x08)),
        (6, 3, Ok(0x4005)),
        (14, 2, Ok(0x34)),
        (2, 6, Err(Fault)),
        (4, 4, Err(Fault)),
        (12, 3, Err(Fault)),
    ] {
        assert_eq!(rig.amu(crm, op2), value, "{crm} {op2}");
    }
}

#[test]
fn the_counters_stand_still_in_a_halt_and_only_firmware_keeps_them() {
    let mut rig = Rig::neoverse();
    rig.machine.retire(0, 1_600_000, 1_600_000, 0);
    rig.machine.wake(0, 1_000_000_000);
    assert_eq!(
        [0, 1, 2, 3].map(|n| rig.amu(4, n).unwrap() / 1000),
        [1600, 100, 1600, 0]
    );
    let stalled = rig.load(LOWER)[Count::LoadMemoryCycles];
    assert!(stalled > 300 && rig.amu(4, 3).unwrap() >= stalled);

    rig.power_up(u32::MAX, true);
    assert_eq!(rig.amu(4, 2), Ok(1_600_000));
    rig.power_up(0b1011, true);
    assert_eq!((rig.amu(4, 2), rig.amu(2, 5)), (Ok(0), Ok(0b1011)));
    rig.power_up(u32::MAX, false);
    assert_eq!(rig.amu(4, 2), Ok(0));
}

#[test]
fn each_architecture_has_its_own_keys() {
    for (file, from, to, message) in [
        (
            NEOVERSE,
            "\nisb =",
            "\nverw =",
            "a CPU of this vendor has no `verw`",
        ),
        (NEOVERSE, "\nisb =", "\n#", "missing field `isb`"),
        (
            NEOVERSE,
            "vendor = \"arm\"",
            "",
            "missing field `speculation`",
        ),
        (
            NEOVERSE,
            "tick = { value = 16",
            "tick = { value = 0",
            "cycles_per_tick must be from 1",
        ),
        (SKYLAKE, "\nverw =", "\n#", "missing field `verw`"),
    ] {
        let error = Spec::parse(&file.replacen(from, to, 1)).unwrap_err();
        assert!(error.to_string().contains(message), "{to}: {error}");
    }
}
