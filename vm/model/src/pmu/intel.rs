//! Intel's architectural PMU, versions 2 to 4 (Intel SDM, volume 3, "Performance Monitoring").

use super::counters::FIRST_FIXED;
use super::pebs::{self, Pebs};
use super::{Pmu, SELECT_INTERRUPT, Setting, events::Sum, setting, slots, within};
use crate::{Count, Counts, Fault};

const PMC: u32 = 0xC1;
const EVENT_SELECT: u32 = 0x186;
const MISC_ENABLE: u32 = 0x1A0;
const FIXED_COUNTER: u32 = 0x309;
const METRICS: u32 = 0x329;
const CAPABILITIES: u32 = 0x345;
const FIXED_CONTROL: u32 = 0x38D;
const GLOBAL_STATUS: u32 = 0x38E;
const GLOBAL_CONTROL: u32 = 0x38F;
const GLOBAL_STATUS_RESET: u32 = 0x390;
const GLOBAL_STATUS_SET: u32 = 0x391;
const GLOBAL_IN_USE: u32 = 0x392;
const PEBS_ENABLE: u32 = 0x3F1;
const PEBS_DATA_CFG: u32 = 0x3F2;
const FULL_WIDTH_PMC: u32 = 0x4C1;
const DS_AREA: u32 = 0x600;

const FIXED_KERNEL: u64 = 1;
const FIXED_USER: u64 = 2;
const FIXED_INTERRUPT: u64 = 8;
const FULL_WIDTH_WRITES: u64 = 1 << 13;
const HAS_METRICS: u64 = 1 << 15;
const READ_FIXED: u32 = 1 << 30;
const READ_METRICS: u32 = 1 << 29;
const NO_BRANCH_TRACE_STORE: u64 = 1 << 11;
const SELECT_ADAPTIVE: u64 = 1 << 34;
const FIXED_ADAPTIVE: u64 = 0x1111 << 32;
/// In PEBS_ENABLE. Drivers set them for events that read zero here.
const LATENCY_BITS: u64 = 0xFF << 32 | 1 << 63;
pub const BUFFER_AT_THRESHOLD: u64 = 1 << 62;
/// Status bits that are no counter's. Most are for features that are not modelled.
const OTHER_STATUS: u64 = 1 << 55 | 0x3F << 58;

/// Reference cycles are core cycles, as the frequency never changes.
pub const FIXED_EVENTS: [Count; 3] = [Count::Instructions, Count::Cycles, Count::Cycles];
/// In the order of CPUID's bits.
const ARCHITECTURAL_EVENTS: [u16; 7] = [0x003C, 0x00C0, 0x013C, 0x4F2E, 0x412E, 0x00C4, 0x00C5];
/// With any mask, these fit every counter.
const BRANCH_EVENTS: [u8; 2] = [0xC4, 0xC5];

#[derive(Clone, Copy)]
enum Register {
    Counter(usize),
    LegacyCounter(usize),
    Select(usize),
    Metrics,
    Capabilities,
    FixedControl,
    Status,
    Control,
    StatusReset,
    StatusSet,
    InUse,
    Pebs(PebsRegister),
}

#[derive(Clone, Copy)]
enum PebsRegister {
    Area,
    Enable,
    Groups,
    MiscEnable,
}

pub fn cpuid(pmu: &Pmu) -> [u32; 4] {
    let missing = |(bit, &code)| u32::from(!pmu.events.has(code)) << bit;
    let (general, listed) = (pmu.selects.len() as u32, ARCHITECTURAL_EVENTS.len() as u32);
    [
        pmu.version | general << 8 | pmu.counters.bits << 16 | listed << 24,
        ARCHITECTURAL_EVENTS.iter().enumerate().map(missing).sum(),
        0,
        fixed_counters(pmu) as u32 | pmu.counters.bits << 5,
    ]
}

fn fixed_counters(pmu: &Pmu) -> usize {
    FIXED_EVENTS.len() + usize::from(pmu.slots.is_some())
}

fn is_adaptive(pmu: &Pmu) -> bool {
    pmu.pebs.as_ref().is_some_and(Pebs::is_adaptive)
}

/// What RDPMC reads at an `index` that is no general counter's.
pub fn read_fixed(pmu: &Pmu, index: u32) -> Option<u64> {
    if index == READ_METRICS {
        return pmu.slots.map(|_| slots::read_metrics(&pmu.counters));
    }
    let fixed = index.checked_sub(READ_FIXED)? as usize;
    (fixed < fixed_counters(pmu)).then(|| pmu.counters.values[FIRST_FIXED + fixed])
}

fn run_counters(pmu: &mut Pmu, counts: &Counts) {
    let is_on = |number: usize| pmu.control >> number & 1 != 0;
    let selects = pmu.selects.iter().copied().enumerate();
    let general = selects.filter(|&(number, select)| {
        let fits = number < pmu.counters_for_any_event
            || ARCHITECTURAL_EVENTS.contains(&(select as u16))
            || pmu.events.is_of_the_pipeline(select as u16)
            || BRANCH_EVENTS.contains(&(select as u8));
        fits && is_on(number)
    });
    let general = general.filter_map(|(number, select)| setting(&pmu.events, number, select));
    let fixed = |governor: usize, number: usize, sum: Sum| {
        let field = pmu.fixed_control >> (4 * (governor - FIRST_FIXED));
        (is_on(governor) && is_on(number.min(slots::FIRST_USE))).then_some(Setting {
            number,
            sum,
            user: field & FIXED_USER != 0,
            kernel: field & FIXED_KERNEL != 0,
            interrupts: field & FIXED_INTERRUPT != 0 && number == governor,
        })
    };
    let mut enabled = Vec::from_iter(general);
    for (number, event) in (FIRST_FIXED..).zip(FIXED_EVENTS) {
        enabled.extend(fixed(number, number, Sum::of(&[event])));
    }
    if let Some(width) = pmu
        .slots
        .filter(|_| is_on(slots::SLOTS) && pmu.fixed_control >> 12 != 0)
    {
        enabled.extend(fixed(slots::SLOTS, slots::SLOTS, slots::all(width)));
        for (number, sum) in (slots::FIRST_USE..).zip(slots::uses(width)) {
            enabled.extend(fixed(slots::SLOTS, number, sum));
        }
    }
    pmu.counters.run(enabled.into_iter(), counts);
}

/// `None` if the MSR is not the PMU's, and a fault if this PMU lacks it.
fn register(pmu: &Pmu, msr: u32) -> Option<Result<Register, Fault>> {
    let among = |first: u32| {
        msr.checked_sub(first)
            .filter(|&n| n < 8)
            .map(|n| n as usize)
    };
    let general = pmu.selects.len();
    let (register, exists) = if let Some(n) = among(PMC) {
        (Register::LegacyCounter(n), n < general)
    } else if let Some(n) = among(FULL_WIDTH_PMC) {
        (Register::Counter(n), n < general)
    } else if let Some(n) = among(EVENT_SELECT) {
        (Register::Select(n), n < general)
    } else if let Some(n) = among(FIXED_COUNTER) {
        (Register::Counter(FIRST_FIXED + n), n < fixed_counters(pmu))
    } else {
        match msr {
            METRICS => (Register::Metrics, pmu.slots.is_some()),
            CAPABILITIES => (Register::Capabilities, true),
            FIXED_CONTROL => (Register::FixedControl, true),
            GLOBAL_STATUS => (Register::Status, true),
            GLOBAL_CONTROL => (Register::Control, true),
            GLOBAL_STATUS_RESET => (Register::StatusReset, true),
            GLOBAL_STATUS_SET => (Register::StatusSet, pmu.version >= 4),
            GLOBAL_IN_USE => (Register::InUse, pmu.version >= 4),
            DS_AREA if pmu.pebs.is_some() => (Register::Pebs(PebsRegister::Area), true),
            PEBS_ENABLE if pmu.pebs.is_some() => (Register::Pebs(PebsRegister::Enable), true),
            PEBS_DATA_CFG if is_adaptive(pmu) => (Register::Pebs(PebsRegister::Groups), true),
            MISC_ENABLE if pmu.pebs.is_some() => (Register::Pebs(PebsRegister::MiscEnable), true),
            _ => return None,
        }
    };
    Some(if exists { Ok(register) } else { Err(Fault) })
}

pub fn read_msr(pmu: &Pmu, msr: u32) -> Option<Result<u64, Fault>> {
    Some(register(pmu, msr)?.map(|register| match register {
        Register::Counter(n) | Register::LegacyCounter(n) => pmu.counters.values[n],
        Register::Select(n) => pmu.selects[n],
        Register::Metrics => slots::read_metrics(&pmu.counters),
        Register::Capabilities => {
            let pebs = pmu.pebs.as_ref().map_or(0, Pebs::capabilities);
            FULL_WIDTH_WRITES | pmu.slots.map_or(0, |_| HAS_METRICS) | pebs
        }
        Register::FixedControl => pmu.fixed_control,
        Register::Status => pmu.counters.status,
        Register::Control => pmu.control,
        Register::StatusReset | Register::StatusSet => 0,
        Register::InUse => in_use(pmu),
        Register::Pebs(register) => pmu.pebs.as_ref().map_or(0, |pebs| match register {
            PebsRegister::Area => pebs.area,
            PebsRegister::Enable => pebs.enable,
            PebsRegister::Groups => pebs.groups,
            PebsRegister::MiscEnable => pebs.misc_enable | NO_BRANCH_TRACE_STORE,
        }),
    }))
}

pub fn write_msr(
    pmu: &mut Pmu,
    msr: u32,
    value: u64,
    counts: &Counts,
) -> Option<Result<(), Fault>> {
    Some(register(pmu, msr)?.and_then(|register| write(pmu, register, value, counts)))
}

fn write(pmu: &mut Pmu, register: Register, value: u64, counts: &Counts) -> Result<(), Fault> {
    let largest = pmu.counters.largest();
    let fixed = fixed_counters(pmu);
    let metrics = u64::from(pmu.slots.is_some()) << slots::FIRST_USE;
    let counters = ((1 << pmu.selects.len()) - 1) | ((1 << fixed) - 1) << FIRST_FIXED | metrics;
    let if_adaptive = u64::from(is_adaptive(pmu));
    match register {
        Register::Counter(n) => pmu.counters.values[n] = within(value, largest)?,
        Register::LegacyCounter(n) => pmu.counters.values[n] = value as i32 as u64 & largest,
        Register::Select(n) => {
            pmu.selects[n] = within(value, u64::from(u32::MAX) | (if_adaptive * SELECT_ADAPTIVE))?
        }
        Register::Metrics => {
            slots::write_metrics(&mut pmu.counters, within(value, u32::MAX.into())?)
        }
        Register::FixedControl => {
            pmu.fixed_control = within(
                value,
                ((1 << (4 * fixed)) - 1) | (if_adaptive * FIXED_ADAPTIVE),
            )?;
        }
        Register::Control => pmu.control = within(value, counters)?,
        Register::StatusReset => pmu.counters.status &= !within(value, counters | OTHER_STATUS)?,
        Register::StatusSet => {
            pmu.counters.status |= within(value, counters | OTHER_STATUS)? & counters
        }
        Register::Capabilities | Register::Status | Register::InUse => return Err(Fault),
        Register::Pebs(_) => {}
    }
    write_pebs(pmu, register, value)?;
    if matches!(
        register,
        Register::Select(_) | Register::FixedControl | Register::Control
    ) {
        run_counters(pmu, counts);
    }
    Ok(())
}

/// What a write to any of the PMU's registers does to PEBS.
fn write_pebs(pmu: &mut Pmu, register: Register, value: u64) -> Result<(), Fault> {
    let Some(pebs) = &mut pmu.pebs else {
        return Ok(());
    };
    match register {
        Register::Pebs(PebsRegister::Area) => pebs.area = value,
        Register::Pebs(PebsRegister::Groups) => pebs.groups = within(value, pebs::GROUPS)?,
        Register::Pebs(PebsRegister::MiscEnable) => pebs.misc_enable = value,
        Register::Pebs(PebsRegister::Enable) => {
            let was_enabled = pebs.enable;
            pebs.enable = within(value, pebs.capable | LATENCY_BITS)?;
            pebs.disarm(!value);
            pmu.counters.forget_activity(!was_enabled);
        }
        Register::Counter(number) | Register::LegacyCounter(number) => {
            pebs.disarm(1 << number);
            pmu.counters.forget_activity(1 << number);
        }
        Register::Select(_) | Register::FixedControl => {
            let selects = pmu.selects.iter().enumerate();
            let general = selects.map(|(n, select)| u64::from(select & SELECT_ADAPTIVE != 0) << n);
            let fixed =
                (0..4).map(|n| (pmu.fixed_control >> (32 + 4 * n) & 1) << (FIRST_FIXED + n));
            pebs.adaptive = general.chain(fixed).sum();
        }
        _ => {}
    }
    Ok(())
}

fn in_use(pmu: &Pmu) -> u64 {
    let mut in_use = 0;
    for (number, select) in pmu.selects.iter().enumerate() {
        in_use |= u64::from(select & 0xFF != 0) << number;
        in_use |= u64::from(select & SELECT_INTERRUPT != 0) << 63;
    }
    for index in 0..fixed_counters(pmu) {
        let field = pmu.fixed_control >> (4 * index);
        in_use |= u64::from(field & (FIXED_USER | FIXED_KERNEL) != 0) << (FIRST_FIXED + index);
        in_use |= u64::from(field & FIXED_INTERRUPT != 0) << 63;
    }
    in_use
}
