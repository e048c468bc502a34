//! The one table of CPUs. A test writes docs/reference/cpus.md's tables from it.
//!
//! A row says what the silicon is. What Linux then does about it is [`crate::judge`]'s to say,
//! and its counters' events are `wary-pmu`'s. The flaws are those of `cpu_vuln_blacklist` in
//! Linux 6.12's arch/x86/kernel/cpu/common.c, and of the bits that each CPU sets in
//! IA32_ARCH_CAPABILITIES.

use std::ops::RangeInclusive;

use wary_pmu::cpu_events::{AMD, INTEL};

use self::Trait::*;
use crate::machine::Machine;

/// A flaw that costs something at kernel entries, or a control that replaces such a cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    Meltdown,
    Mds,
    /// It matters only while TSX is on.
    Taa,
    Rfds,
    Tsa,
    Retbleed,
    /// Between a user and the kernel.
    Srso,
    Its,
    /// Or AMD's Automatic IBRS.
    EnhancedIbrs,
    /// BHI_DIS_S.
    BhiControl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tested {
    /// The guest tests run on this CPU file of the model's.
    Modelled(&'static str),
    FromSource,
}

pub struct Cpu {
    pub name: &'static str,
    pub vendor: &'static str,
    pub family: u32,
    pub models: &'static [Models],
    pub traits: &'static [Trait],
    pub tested: Tested,
}

pub struct Models {
    pub numbers: RangeInclusive<u32>,
    pub steppings: RangeInclusive<u32>,
}

const fn models(numbers: RangeInclusive<u32>) -> Models {
    let steppings = 0..=0xf;
    Models { numbers, steppings }
}

const fn model(number: u32) -> Models {
    models(number..=number)
}

const fn stepped(number: u32, steppings: RangeInclusive<u32>) -> Models {
    let numbers = number..=number;
    Models { numbers, steppings }
}

const AN_INTEL: Cpu = Cpu {
    name: "",
    vendor: INTEL,
    family: 6,
    models: &[],
    traits: &[],
    tested: Tested::FromSource,
};

const AN_AMD: Cpu = Cpu {
    vendor: AMD,
    ..AN_INTEL
};

#[rustfmt::skip]
pub static CPUS: &[Cpu] = &[
    Cpu {
        name: "Ivy Bridge",
        models: &[model(0x3a), model(0x3e)],
        traits: &[Meltdown, Mds],
        ..AN_INTEL
    },
    Cpu {
        name: "Haswell, Broadwell",
        models: &[
            models(0x3c..=0x3d), model(0x3f), models(0x45..=0x47), model(0x4f), model(0x56),
        ],
        traits: &[Meltdown, Mds, Taa],
        ..AN_INTEL
    },
    Cpu {
        name: "Skylake, Kaby Lake, Coffee Lake",
        models: &[
            model(0x4e), model(0x5e), stepped(0x55, 0..=4), stepped(0x8e, 0..=10),
            stepped(0x9e, 0..=11),
        ],
        traits: &[Meltdown, Mds, Taa, Retbleed],
        tested: Tested::Modelled("skylake"),
        ..AN_INTEL
    },
    Cpu {
        name: "Cannon Lake",
        models: &[model(0x66)],
        traits: &[Meltdown, Mds, Retbleed],
        tested: Tested::Modelled("cannonlake"),
        ..AN_INTEL
    },
    Cpu {
        name: "Whiskey Lake, Coffee Lake Refresh",
        models: &[stepped(0x8e, 11..=11), stepped(0x9e, 12..=12)],
        traits: &[Mds, Taa, Retbleed],
        ..AN_INTEL
    },
    Cpu {
        name: "Cascade Lake, Comet Lake",
        models: &[
            stepped(0x55, 6..=7), stepped(0x8e, 12..=15), stepped(0x9e, 13..=15),
            models(0xa5..=0xa6),
        ],
        traits: &[Taa, Retbleed, Its, EnhancedIbrs],
        ..AN_INTEL
    },
    Cpu {
        name: "Cooper Lake, Tiger Lake, Rocket Lake",
        models: &[stepped(0x55, 10..=11), models(0x8c..=0x8d), model(0xa7)],
        traits: &[Its, EnhancedIbrs],
        ..AN_INTEL
    },
    Cpu {
        name: "Ice Lake",
        models: &[model(0x6a), model(0x6c), model(0x7e)],
        traits: &[Its, EnhancedIbrs],
        tested: Tested::Modelled("icelake"),
        ..AN_INTEL
    },
    Cpu {
        name: "Alder Lake, Raptor Lake",
        models: &[model(0x97), model(0x9a), model(0xb7), model(0xba), model(0xbf)],
        traits: &[Rfds, EnhancedIbrs, BhiControl],
        ..AN_INTEL
    },
    Cpu {
        name: "Sapphire Rapids, Emerald Rapids",
        models: &[model(0x8f), model(0xcf)],
        traits: &[EnhancedIbrs, BhiControl],
        ..AN_INTEL
    },
    Cpu {
        name: "Granite Rapids",
        models: &[models(0xad..=0xae)],
        traits: &[EnhancedIbrs, BhiControl],
        ..AN_INTEL
    },
    Cpu {
        name: "Sierra Forest, Meteor Lake, Arrow Lake, Lunar Lake",
        models: &[
            model(0xaf), model(0xaa), model(0xac), model(0xb5), models(0xc5..=0xc6), model(0xbd),
        ],
        traits: &[EnhancedIbrs, BhiControl],
        ..AN_INTEL
    },
    Cpu {
        name: "Zen 1",
        family: 0x17,
        models: &[models(0x00..=0x2f), models(0x50..=0x5f)],
        traits: &[Retbleed, Srso],
        ..AN_AMD
    },
    Cpu {
        name: "Zen 2",
        family: 0x17,
        models: &[
            models(0x30..=0x4f), models(0x60..=0x7f), models(0x90..=0x91), models(0xa0..=0xaf),
        ],
        traits: &[Retbleed, Srso],
        ..AN_AMD
    },
    Cpu {
        name: "Zen 3",
        family: 0x19,
        models: &[models(0x00..=0x0f), models(0x20..=0x5f)],
        traits: &[Srso, Tsa],
        tested: Tested::Modelled("zen3"),
        ..AN_AMD
    },
    Cpu {
        name: "Zen 4",
        family: 0x19,
        models: &[models(0x10..=0x1f), models(0x60..=0xaf)],
        traits: &[Srso, Tsa, EnhancedIbrs],
        ..AN_AMD
    },
    Cpu {
        name: "Zen 5",
        family: 0x1a,
        models: &[
            models(0x00..=0x2f), models(0x40..=0x4f), models(0x60..=0x7f), models(0xd0..=0xd7),
        ],
        traits: &[Tsa, EnhancedIbrs],
        ..AN_AMD
    },
];

impl Cpu {
    pub fn of(machine: &Machine) -> Option<&'static Self> {
        let (family, model) = (machine.number("cpu family")?, machine.number("model")?);
        let stepping = machine.number("stepping");
        let fits = |it: &Models| {
            it.numbers.contains(&model) && stepping.is_none_or(|own| it.steppings.contains(&own))
        };
        let vendor = machine.field("vendor_id");
        let rows = CPUS.iter().filter(|cpu| {
            (cpu.vendor, cpu.family) == (vendor, family) && cpu.models.iter().any(fits)
        });
        // With no stepping, this flag tells the later parts of a model from the earlier.
        rows.min_by_key(|cpu| cpu.has(EnhancedIbrs) != machine.has_flag("ibrs_enhanced"))
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }
}
