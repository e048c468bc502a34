//! The mitigations that slow kernel entries: which a wary kernel would run here, and which the
//! running kernel does. The rules and texts are those of arch/x86/kernel/cpu/bugs.c.

use std::collections::BTreeSet;

use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr};

use super::traits::Traits;
use crate::arm_cores::Core;
use crate::machine::{Linux, Machine};

/// The comment on each is what `wary doctor` prints as its cost.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, EnumMessage, IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mitigation {
    /// page-table switch at entry and exit
    Pti,
    /// buffer clearing at exit
    Verw,
    /// branch-history clearing at entry
    Bhb,
    /// MSR write at entry and exit
    Ibrs,
    /// return-stack fill at each switch
    Rsb,
    /// return untraining at entry
    Untrain,
    /// predictor flush at entry
    Ibpb,
    /// retpolines and return thunks
    Thunks,
    /// a thunk for each indirect call
    Retpolines,
    /// a thunk that mispredicts each return
    SafeRet,
    /// a thunk for each return
    ReturnThunks,
    /// a thunk for some returns and indirect calls
    ItsThunks,
}

use Mitigation::*;

impl Mitigation {
    /// Those that a trusted process can skip, in the order of /sys/kernel/wary/skipped.
    pub const SHEDDABLE: [Self; 8] = [Pti, Verw, Bhb, Ibrs, Rsb, Untrain, Ibpb, Thunks];
    /// What [`Thunks`] may stand for.
    pub const THUNKS: [Self; 4] = [Retpolines, SafeRet, ReturnThunks, ItsThunks];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn description(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// Where one of these runs, all the defences against the predictors are skipped together.
    pub fn guards_entry(self) -> bool {
        matches!(self, Ibrs | Untrain | Ibpb)
    }

    pub fn is_about_predictors(self) -> bool {
        !matches!(self, Pti | Verw)
    }
}

/// What a wary kernel would run here. Options that choose between mitigations are heeded, and those
/// that turn one off are not.
pub struct Selection {
    pub runs: BTreeSet<Mitigation>,
    /// Those of [`Mitigation::SHEDDABLE`] that run, but cannot go by level beside the others.
    pub global: BTreeSet<Mitigation>,
    /// Why an IBPB may not keep the levels apart.
    pub barrier_flaw: Option<&'static str>,
    /// The flaw against which a VERW would be run, but for the CPU's microcode.
    pub lacks_microcode_for: Option<&'static str>,
    pub assumed: Vec<&'static str>,
}

impl Selection {
    /// As spectre_bhb_enable_mitigation() in arch/arm64/kernel/proton-pack.c. KPTI never goes by level.
    fn of_arm(machine: &Machine) -> Self {
        let pti = paid(machine, Pti);
        let bhb = Core::of(machine).is_some() && machine.says("spectre_v2") != "Not affected";
        Self {
            runs: those_that_hold([(Pti, pti), (Bhb, bhb)]),
            global: those_that_hold([(Pti, pti)]),
            barrier_flaw: None,
            lacks_microcode_for: None,
            assumed: Vec::from_iter(
                bhb.then_some("it lacks ECBHB, which only a wary kernel shows"),
            ),
        }
    }

    pub fn of(machine: &Machine) -> Self {
        if machine.is_arm() {
            return Self::of_arm(machine);
        }
        let mut cpu = Traits::of(machine);
        let (verw, lacks_microcode_for) = verw(machine, &mut cpu);
        let chosen = machine.option("spectre_v2").unwrap_or_default();
        let stuffs = machine.says("retbleed").contains("Stuffing");
        let ibrs = machine.is_intel()
            && cpu.ibrs()
            && match chosen {
                "ibrs" => true,
                _ if chosen.starts_with("retpoline") => false,
                "on" if machine.linux == Linux::V7_3 => false,
                _ => !cpu.enhanced_ibrs() && cpu.retbleed() && !stuffs,
            };
        let only_retpolines = !ibrs && (!cpu.enhanced_ibrs() || chosen.starts_with("retpoline"));
        let retpolines = only_retpolines || chosen == "eibrs,retpoline";
        // Retpolines are enough, unless a register that only the kernel reads says otherwise.
        let bhb = paid(machine, Bhb) || (cpu.bhi() && !retpolines && !cpu.bhi_control());
        let asks_for_ibpb = |option| machine.option(option) == Some("ibpb");
        let ibpb = (cpu.srso() && asks_for_ibpb("spec_rstack_overflow"))
            || (cpu.retbleed() && asks_for_ibpb("retbleed"));
        let safe_ret = cpu.srso() && !ibpb;
        let untrain = safe_ret || (cpu.retbleed() && !machine.is_intel() && !ibpb);
        let return_thunks = stuffs || (untrain && !safe_ret);
        let its = cpu.its() && !stuffs;
        let pti = cpu.meltdown() || paid(machine, Pti);
        let thunks = retpolines || safe_ret || return_thunks || its;
        let runs = [
            (Pti, pti),
            (Verw, verw),
            (Bhb, bhb),
            (Ibrs, ibrs),
            (Rsb, ibrs || only_retpolines),
            (Untrain, untrain),
            (Ibpb, ibpb),
            (Thunks, thunks),
            (Retpolines, retpolines),
            (SafeRet, safe_ret),
            (ReturnThunks, return_thunks),
            (ItsThunks, its),
        ];
        // As rsb_must_stay_full() and find_obstacle() in arch/x86/kernel/wary.
        let may_run_empty = (cpu.retbleed() || stuffs) && !(ibrs || untrain || ibpb);
        let no_twin = pti || stuffs || machine.switched_off("wary.twin");
        let global = [
            (Rsb, only_retpolines && may_run_empty),
            (Thunks, thunks && no_twin),
        ];
        Self {
            runs: those_that_hold(runs),
            global: those_that_hold(global),
            barrier_flaw: barrier_flaw(machine, &cpu),
            lacks_microcode_for,
            assumed: cpu.assumed,
        }
    }
}

fn those_that_hold(all: impl IntoIterator<Item = (Mitigation, bool)>) -> BTreeSet<Mitigation> {
    let held = all.into_iter().filter(|&(_, holds)| holds);
    held.map(|(mitigation, _)| mitigation).collect()
}

pub const NO_IBPB: &str = "This CPU shows no IBPB";

/// As wary_barrier_flaw() in arch/x86/kernel/wary/predictors.c.
fn barrier_flaw(machine: &Machine, cpu: &Traits) -> Option<&'static str> {
    if !machine.has_flag("ibpb") {
        Some(NO_IBPB)
    } else if machine.switched_on("wary.trust_barrier") {
        None
    } else if (cpu.srso() || cpu.srso_needs_a_sibling()) && !cpu.srso_microcode() {
        Some("This CPU does not show the microcode for SRSO")
    } else {
        cpu.its()
            .then_some("No CPU shows whether it has the microcode for ITS")
    }
}

/// MMIO Stale Data alone costs a VERW only on the way into a guest.
fn verw(machine: &Machine, cpu: &mut Traits) -> (bool, Option<&'static str>) {
    let given = |has_microcode: bool, flaw| (has_microcode, (!has_microcode).then_some(flaw));
    if cpu.mds() || cpu.taa_with_tsx() {
        (true, None)
    } else if cpu.rfds() {
        given(cpu.rfds_microcode(), "RFDS")
    } else if cpu.tsa() {
        // On 6.12 a guest tries it anyway, since its host may have the microcode.
        let tries = machine.is_virtual() && machine.linux == Linux::V6_12;
        given(tries || cpu.tsa_microcode(), "TSA")
    } else {
        (false, None)
    }
}

/// Whether the running kernel says that it runs one of [`Mitigation::SHEDDABLE`].
pub fn paid(machine: &Machine, mitigation: Mitigation) -> bool {
    let branches = machine.says("spectre_v2");
    let retpolines = branches.to_lowercase().contains("retpoline");
    let returns = ["spec_rstack_overflow", "retbleed"].map(|file| machine.says(file));
    let clears = |file| {
        let text = machine.says(file);
        let tried = file != "tsa" || !text.contains("attempted") || machine.is_virtual();
        text.contains(": Clear ") && !text.ends_with(": VM") && tried
    };
    match mitigation {
        // pti=on works on any CPU, and then only the flag shows it. Some kernels have no flag.
        Pti => machine.has_flag("pti") || machine.says("meltdown").starts_with("Mitigation: PTI"),
        Verw => ["mds", "tsx_async_abort", "reg_file_data_sampling", "tsa"]
            .into_iter()
            .any(clears),
        // A core that clears its history by itself has the same text.
        Bhb if machine.is_arm() => {
            Core::of(machine).is_some()
                && (branches.ends_with(", BHB") || branches.contains("eBPF"))
        }
        // The warning about eBPF takes the place of the whole text.
        Bhb if branches.contains("unprivileged eBPF") => {
            machine.has_bug("bhi") && !Traits::of(machine).bhi_control()
        }
        Bhb => branches.contains("BHI: SW loop"),
        Ibrs => branches.starts_with("Mitigation: IBRS"),
        Rsb => paid(machine, Ibrs) || (retpolines && !branches.contains("Enhanced")),
        Untrain => returns
            .iter()
            .any(|it| it.contains("Safe RET") || it.contains("untrained")),
        Ibpb => returns
            .iter()
            .any(|it| it.split(';').next() == Some("Mitigation: IBPB")),
        Thunks => {
            retpolines
                || paid(machine, Untrain)
                || machine.says("indirect_target_selection").contains("thunks")
        }
        _ => false,
    }
}
