//! What has a price in a CPU's file, and the cycles that each has taken.

use serde::Deserialize;

use crate::spec::Figure;

macro_rules! costs {
    ($($(#[$attribute:meta])* $variant:ident $field:ident,)*) => {
        /// The file's checks say which of them must be there.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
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
    Mispredict mispredict,
    /// Nonzero makes the CPU a guest's, whose counters the hypervisor emulates.
    Exit exit,
    PebsRecord pebs_record,
    // From here on they are Arm's alone.
    Eret eret,
    Isb isb,
    Dsb dsb,
    TtbrWrite ttbr_write,
    Tlbi tlbi,
    /// Of the generic timer, or of an activity monitor.
    CounterRead counter_read,
}

impl Cost {
    /// Those that a CPU of Arm's can pay, or else one of x86's.
    pub fn all_of(is_arm: bool) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(move |&cost| {
            let is_shared = matches!(cost, Self::Syscall | Self::Interrupt | Self::Mispredict);
            is_shared || is_arm == (cost as usize >= Self::Eret as usize)
        })
    }

    pub(crate) fn is_optional(self) -> bool {
        matches!(self, Self::Mispredict | Self::Exit | Self::PebsRecord)
    }
}
