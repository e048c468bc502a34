//! The table of Arm's server cores. A test writes docs/reference/cpus.md's table from it.
//!
//! The rounds are those of spectre_bhb_loop_affected(), in Linux 6.12's
//! arch/arm64/kernel/proton-pack.c.

use crate::cpus::Tested;
use crate::machine::Machine;

pub struct Core {
    pub name: &'static str,
    pub implementer: u32,
    pub part: u32,
    /// Of the loop against Spectre-BHB.
    pub rounds: u64,
    pub tested: Tested,
}

const fn core(name: &'static str, implementer: u32, part: u32, rounds: u64) -> Core {
    Core {
        name,
        implementer,
        part,
        rounds,
        tested: Tested::FromSource,
    }
}

pub static CORES: &[Core] = &[
    core("Cortex-A72", 0x41, 0xd08, 8),
    core("Neoverse N1", 0x41, 0xd0c, 24),
    core("Neoverse V1", 0x41, 0xd40, 32),
    core("Neoverse N2", 0x41, 0xd49, 32),
    Core {
        tested: Tested::Modelled("neoverse"),
        ..core("Neoverse V2", 0x41, 0xd4f, 132)
    },
    core("AmpereOne", 0xc0, 0xac3, 11),
    core("HiSilicon TSV110", 0x48, 0xd01, 32),
    core("HiSilicon HIP09", 0x48, 0xd02, 24),
];

impl Core {
    pub fn of(machine: &Machine) -> Option<&'static Self> {
        let numbers = (
            machine.number("CPU implementer")?,
            machine.number("CPU part")?,
        );
        CORES.iter().find(|it| (it.implementer, it.part) == numbers)
    }
}
