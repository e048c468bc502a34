//! What Linux 6.12 would find in this CPU, by the rules of cpu_set_bug_bits() in
//! arch/x86/kernel/cpu/common.c and of tsa_init() in amd.c.
//!
//! CPUID is believed first. The running kernel is believed where it read the same bit of a
//! register that only a kernel can read. Its silence means nothing, and the table then answers.

use crate::cpus::{Cpu, Trait};
use crate::machine::Machine;

/// The first microcode of each Zen 3 and Zen 4 that lets VERW mitigate TSA. All but the last byte
/// of a revision names its CPU.
const TSA_MICROCODE: [u32; 16] = [
    0x0a00_11d7,
    0x0a00_123b,
    0x0a00_820d,
    0x0a10_114c,
    0x0a10_124c,
    0x0a10_8109,
    0x0a20_102e,
    0x0a20_1211,
    0x0a40_4108,
    0x0a50_0012,
    0x0a60_120a,
    0x0a70_4108,
    0x0a70_5208,
    0x0a70_8008,
    0x0a70_c008,
    0x0aa0_0216,
];
const ZEN_3_AND_4: u32 = 0x19;
const ZEN_5: u32 = 0x1a;

pub struct Traits<'a> {
    machine: &'a Machine,
    row: Option<&'static Cpu>,
    /// What had to be guessed, in the questions that were asked.
    pub assumed: Vec<&'static str>,
}

impl<'a> Traits<'a> {
    pub fn of(machine: &'a Machine) -> Self {
        let (row, assumed) = (Cpu::of(machine), Vec::new());
        Self {
            machine,
            row,
            assumed,
        }
    }

    fn listed(&self, wanted: Trait) -> bool {
        self.row.is_some_and(|row| row.has(wanted))
    }

    /// None if the running kernel has not heard of the flaw.
    fn reported(&self, bug: &str, file: &str) -> Option<bool> {
        match self.machine.says(file) {
            _ if self.machine.has_bug(bug) => Some(true),
            "" => None,
            text => Some(text != "Not affected"),
        }
    }

    fn assume(&mut self, answer: bool, what: &'static str) -> bool {
        self.assumed.push(what);
        answer
    }

    fn is_amd_or_hygon(&self) -> bool {
        ["AuthenticAMD", "HygonGenuine"].contains(&self.machine.field("vendor_id"))
    }

    /// An Intel CPU has every early flaw unless IA32_ARCH_CAPABILITIES denies it.
    fn denies_no_flaw(&self) -> bool {
        let has_register = match self.machine.cpuid {
            Some(cpuid) => cpuid.arch_capabilities,
            None => self.row.is_some() || self.enhanced_ibrs(),
        };
        self.machine.is_intel() && !has_register
    }

    pub fn meltdown(&self) -> bool {
        let has_pti = self.machine.is_intel() && self.machine.has_flag("pti");
        (self.reported("cpu_meltdown", "meltdown"))
            .unwrap_or(self.listed(Trait::Meltdown) || self.denies_no_flaw() || has_pti)
    }

    pub fn mds(&self) -> bool {
        let is_early = self.machine.is_intel() && self.meltdown();
        (self.reported("mds", "mds")).unwrap_or(self.listed(Trait::Mds) || is_early)
    }

    /// TSX is taken as it is now, because a wary kernel is built from the present configuration.
    pub fn taa_with_tsx(&self) -> bool {
        let affected = self.reported("taa", "tsx_async_abort");
        self.machine.has_flag("rtm") && affected.unwrap_or(self.listed(Trait::Taa))
    }

    pub fn rfds(&self) -> bool {
        (self.reported("rfds", "reg_file_data_sampling")).unwrap_or(self.listed(Trait::Rfds))
    }

    pub fn rfds_microcode(&mut self) -> bool {
        match self.machine.says("reg_file_data_sampling") {
            text if text.starts_with("Mitigation") => true,
            text if text.ends_with("No microcode") => false,
            _ => self.assume(true, "its microcode lets VERW clear the register file"),
        }
    }

    /// Earlier kernels know two kinds of TSA and 6.12 knows three, so their "Not affected" does
    /// not clear a CPU. The rule for guests on any Zen never fires, as that flag is set later.
    pub fn tsa(&mut self) -> bool {
        let family = self.machine.number("cpu family");
        let in_family = self.is_amd_or_hygon() && matches!(family, Some(ZEN_3_AND_4 | ZEN_5));
        // tsa_init() clears what follows Zen 5, but only on bare metal.
        let suspect = self.listed(Trait::Tsa) || (in_family && self.machine.is_virtual());
        match (self.reported("tsa", "tsa"), self.machine.cpuid) {
            (Some(true), _) => true,
            _ if !suspect => false,
            (_, Some(cpuid)) => !cpuid.free_of_tsa,
            _ if family == Some(ZEN_3_AND_4) => true,
            _ => self.assume(true, "its CPUID does not deny all three kinds of TSA"),
        }
    }

    pub fn tsa_microcode(&mut self) -> bool {
        let (says, cpuid) = (self.machine.says("tsa"), self.machine.cpuid);
        // A guest's revision is made up, and Linux goes by CPUID there.
        let revision = (self.machine.number("microcode")).filter(|_| !self.machine.is_virtual());
        let suffices =
            |own: u32| (TSA_MICROCODE.iter()).any(|&it| it >> 8 == own >> 8 && own >= it);
        if says.starts_with("Mitigation")
            || cpuid.is_some_and(|it| it.verw_clears_tsa)
            || revision.is_some_and(suffices)
        {
            return true;
        }
        match (self.machine.number("cpu family"), revision) {
            _ if cpuid.is_some() || says.ends_with("o microcode") => false,
            _ if self.machine.is_virtual() => {
                self.assume(false, "its hypervisor hides the microcode for TSA")
            }
            (Some(ZEN_3_AND_4), Some(_)) => false,
            (Some(ZEN_3_AND_4), None) => self.assume(true, "its microcode mitigates TSA"),
            _ => self.assume(false, "its microcode does not mitigate TSA"),
        }
    }

    pub fn retbleed(&self) -> bool {
        (self.reported("retbleed", "retbleed")).unwrap_or(self.listed(Trait::Retbleed))
    }

    /// Zen 1 and 2 need one to be attacked, and this machine has none.
    pub fn srso_needs_a_sibling(&self) -> bool {
        (self.machine.says("spec_rstack_overflow")).ends_with("SMT disabled")
    }

    pub fn srso(&self) -> bool {
        let says = self.machine.says("spec_rstack_overflow");
        let is_zen_5 = self.is_amd_or_hygon() && self.machine.number("cpu family") == Some(ZEN_5);
        match self.machine.cpuid {
            _ if self.srso_needs_a_sibling() => false,
            Some(cpuid) if is_zen_5 || self.listed(Trait::Srso) => !cpuid.free_of_srso,
            // Its hypervisor may hide the bit that denies the flaw.
            _ if is_zen_5 => self.machine.is_virtual() && says.contains("Safe RET"),
            _ => {
                (self.reported("srso", "spec_rstack_overflow")).unwrap_or(self.listed(Trait::Srso))
            }
        }
    }

    /// Bare metal is taken to have it, unless its kernel says otherwise.
    pub fn srso_microcode(&self) -> bool {
        match (
            self.machine.says("spec_rstack_overflow"),
            self.machine.cpuid,
        ) {
            (_, Some(cpuid)) if cpuid.ibpb_clears_types => true,
            (text, _) if text.ends_with("o microcode") => false,
            // Linux 7.3 says that without looking.
            (_, Some(_)) if self.srso_needs_a_sibling() => !self.machine.is_virtual(),
            (text, _) => text.starts_with("Mitigation") || !self.machine.is_virtual(),
        }
    }

    pub fn its(&self) -> bool {
        let may_be = self.listed(Trait::Its) || self.machine.is_virtual();
        let is_later = self.known_bhi_control();
        let is_later = is_later.unwrap_or(self.listed(Trait::BhiControl));
        (self.reported("its", "indirect_target_selection"))
            .unwrap_or(self.machine.is_intel() && may_be && !is_later)
    }

    /// Early kernels call the flag `spec_ctrl`.
    pub fn ibrs(&self) -> bool {
        let flags = ["ibrs", "spec_ctrl"].map(|it| self.machine.has_flag(it));
        flags.contains(&true) || self.machine.cpuid.is_some_and(|it| it.ibrs)
    }

    pub fn enhanced_ibrs(&self) -> bool {
        let machine = self.machine;
        let in_silicon = match machine.cpuid {
            Some(cpuid) if self.is_amd_or_hygon() => cpuid.automatic_ibrs,
            // A hypervisor may hide it.
            _ => self.listed(Trait::EnhancedIbrs) && !machine.is_virtual(),
        };
        machine.has_flag("ibrs_enhanced")
            || machine.says("spectre_v2").contains("Enhanced")
            || (in_silicon && !machine.has_flag("sev_snp"))
    }

    /// Unlike earlier kernels, 6.12 does not let BHI_NO clear a CPU.
    pub fn bhi(&self) -> bool {
        let exposed = self.enhanced_ibrs() || self.machine.is_virtual();
        self.machine.has_bug("bhi") || (self.machine.is_intel() && exposed)
    }

    fn known_bhi_control(&self) -> Option<bool> {
        let says = self.machine.says("spectre_v2");
        match self.machine.cpuid {
            Some(cpuid) => Some(cpuid.bhi_control),
            _ if says.contains("BHI_DIS_S") || self.machine.has_flag("bhi_ctrl") => Some(true),
            // No kernel chooses the loop, even for KVM alone, if it has the control.
            _ if says.contains("SW loop") || self.machine.has_bug("its") => Some(false),
            _ => None,
        }
    }

    pub fn bhi_control(&mut self) -> bool {
        match self.known_bhi_control() {
            Some(known) => known,
            None if self.listed(Trait::BhiControl) => {
                self.assume(true, "its microcode, and any hypervisor, offer BHI_DIS_S")
            }
            None if self.row.is_some() => false,
            None => self.assume(false, "it lacks BHI_DIS_S"),
        }
    }
}
