//! What has a price in a CPU's file, and the cycles that each has taken.

use serde::Deserialize;

use crate::spec::Figure;

macro_rules! costs {
    ($($(#[$attribute:meta])* $variant:ident $field:ident,)*) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Costs {
            $($(#[$attribute])* pub $field: Figure),*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Cost {
            $($variant,)*
        }

        impl Cost {
            pub const ALL: &[Cost] = &[$(Cost::$variant),*];

            /// Its key in a CPU's file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Cost::$variant => stringify!($field)),*
                }
            }
        }

        impl Costs {
            #[inline]
            pub fn of(&self, cost: Cost) -> u64 {
                match cost {
                    $(Cost::$variant => self.$field.get()),*
                }
            }
        }
    };
}

costs! {
    Syscall syscall,
    Sysret sysret,
    Cr3Write cr3_write,
    Verw verw,
    Ibpb ibpb,
    Lfence lfence,
    SpecCtrlWrite spec_ctrl_write,
    L1dFlush l1d_flush,
    MsrWrite msr_write,
    MsrRead msr_read,
    Cr3Read cr3_read,
    ControlRegisterWrite control_register_write,
    Interrupt interrupt,
    Iret iret,
    Invlpg invlpg,
    Invpcid invpcid,
    Mfence mfence,
    Cpuid cpuid,
    Rdtsc rdtsc,
    Rdpmc rdpmc,
    ClflushAbsent clflush_absent,
    ClflushCached clflush_cached,
    Wbinvd wbinvd,
    StringStart string_start,
    StringLine string_line,
    #[serde(default)]
    Mispredict mispredict,
    /// Nonzero makes the CPU a guest's, whose counters the hypervisor emulates.
    #[serde(default)]
    Exit exit,
    #[serde(default)]
    PebsRecord pebs_record,
}
