//! RAPL's energy counters (Intel SDM, volume 3, "Power and Thermal Management").

use crate::spec::{Energy, Part};
use crate::{Counts, Fault};

const POWER_UNIT: u32 = 0x606;
const PACKAGE: u32 = 0x611;
const MEMORY: u32 = 0x619;
const CORES: u32 = 0x639;

/// The units of power and of time, as after a reset.
const OTHER_UNITS: u64 = 0xA_0003;
const PICOJOULES: u128 = 1_000_000_000_000;

/// `None` if the register is not RAPL's. `cpus` has every CPU's counts.
pub fn read_msr<'a>(
    energy: &Energy,
    msr: u32,
    cpus: impl Iterator<Item = &'a Counts> + Clone,
) -> Option<u64> {
    let (parts, unit): (&[&Part], _) = match msr {
        POWER_UNIT => return Some(OTHER_UNITS | energy.unit.get() << 8),
        PACKAGE => (&[&energy.cores, &energy.uncore], &energy.unit),
        CORES => (&[&energy.cores], &energy.unit),
        MEMORY => (&[&energy.memory], &energy.memory_unit),
        _ => return None,
    };
    let now = cpus.clone().map(Counts::now).max()?;
    let used = |part: &&Part| {
        let prices = part.each.iter();
        let work = prices.map(|(&count, &price)| {
            let total: u64 = cpus.clone().map(|counts| counts[count]).sum();
            u128::from(total) * u128::from(price)
        });
        u128::from(now) * u128::from(part.always) + work.sum::<u128>()
    };
    let picojoules: u128 = parts.iter().map(used).sum();
    Some(u64::from(((picojoules << unit.get()) / PICOJOULES) as u32))
}

/// They are all read-only.
pub fn write_msr(msr: u32) -> Option<Result<(), Fault>> {
    matches!(msr, POWER_UNIT | PACKAGE | MEMORY | CORES).then_some(Err(Fault))
}
