//! The bits of CPUID that decide Linux's mitigations, and that /proc/cpuinfo leaves out.

#[derive(Clone, Copy, Debug, Default)]
pub struct Cpuid {
    pub ibrs: bool,
    pub arch_capabilities: bool,
    pub bhi_control: bool,
    pub automatic_ibrs: bool,
    /// The microcode makes VERW clear what TSA leaks.
    pub verw_clears_tsa: bool,
    /// Of all three kinds.
    pub free_of_tsa: bool,
    /// At least between a user and the kernel.
    pub free_of_srso: bool,
    /// The microcode for SRSO.
    pub ibpb_clears_types: bool,
}

impl Cpuid {
    #[cfg(not(target_arch = "x86_64"))]
    pub fn of_this_cpu() -> Option<Self> {
        None
    }

    #[cfg(target_arch = "x86_64")]
    pub fn of_this_cpu() -> Option<Self> {
        use raw_cpuid::cpuid;
        let bit = |register: u32, number: u32| register >> number & 1 == 1;
        // A leaf past the last one answers with another's contents.
        let leaf = |number: u32, part: u32| {
            (cpuid!(number & 0x8000_0000).eax >= number).then(|| cpuid!(number, part))
        };
        let (parts, features) = leaf(7, 0).map_or((0, 0), |it| (it.eax, it.edx));
        let controls = leaf(7, 2).filter(|_| parts >= 2).map_or(0, |it| it.edx);
        let (amd, tsa) = leaf(0x8000_0021, 0).map_or((0, 0), |it| (it.eax, it.ecx));
        Some(Self {
            ibrs: bit(features, 26),
            arch_capabilities: bit(features, 29),
            bhi_control: bit(controls, 4),
            automatic_ibrs: bit(amd, 8),
            verw_clears_tsa: bit(amd, 5),
            free_of_tsa: bit(tsa, 1) && bit(tsa, 2) && bit(tsa, 7),
            free_of_srso: bit(amd, 29) || bit(amd, 30),
            ibpb_clears_types: bit(amd, 28),
        })
    }
}
